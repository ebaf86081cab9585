// Sets `sums`, which is `[batches, parts, channels]`, to the sum of each part over `divisor`.
#include "stored.h"
#include "walk.h"

// Of 16-bit floats, the sums of parts are `real`s.
#if READS_REALS
typedef real value_t;
#define READ(value) (value)
#else
typedef stored value_t;
#define READ TO_REAL
#endif
#if WRITES_REALS
typedef real sum_t;
#define WRITTEN(sum) (sum)
#else
typedef stored sum_t;
#define WRITTEN TO_STORED
#endif

#if READS_REALS || STORED_BYTES > 2
typedef Pack Values;
#define IN_FLIGHT LOADS
#else
typedef struct __align__(LANES < 8 ? 2 * LANES : 16) { value_t lane[LANES]; } Values;
#define IN_FLIGHT (SERIAL ? LOADS : 8)
#endif

__global__ void __launch_bounds__(MAX_BLOCK, 2)
    sum_channels(const Plan p, __global const value_t* RESTRICT values,
                 __global sum_t* RESTRICT sums, real divisor) {
    TEAM_SCRATCH;
    const Seat seat = seat_of(p);
    Place place = first_place(p, seat);
    Pack sum = {{0}}, recent = {{0}};
    for (int left = seat.terms; left > 0; left -= IN_FLIGHT) {
        Values loaded[IN_FLIGHT];
        UNROLLED(i, IN_FLIGHT) {
            EACH_LANE loaded[i].lane[k] = 0;
            if (i < left) loaded[i] = ((__global const Values*)values)[place.at];
            place = next_place(p, place);
        }
        UNROLLED(i, IN_FLIGHT) EACH_LANE recent.lane[k] += READ(loaded[i].lane[k]);
        EACH_LANE CARRY(sum.lane[k], recent.lane[k]);
    }
    channel_sum(p, seat, &sum, 1, scratch);
    const size_t channels = p.lanes_differ ? p.units * LANES : p.units;
    sums += (seat.batch * p.parts + seat.part) * channels;
    EACH_LANE if (speaks_for(p, seat, k)) {
        sums[channel_of(p, seat, k)] = WRITTEN(sum.lane[k] * (p.lanes_differ ? 1 : LANES) / divisor);
    }
}
