// Sets `sums`, which is `[batches, parts, channels]`, to the sum of each part over `divisor`.
#include "walk.h"

__global__ void __launch_bounds__(MAX_BLOCK, 2)
    sum_channels(const Plan p, __global const real* RESTRICT values,
                 __global real* RESTRICT sums, real divisor) {
    TEAM_SCRATCH;
    const Seat seat = seat_of(p);
    Place place = first_place(p, seat);
    Pack sum = {{0}}, recent = {{0}};
    for (int left = seat.terms; left > 0; left -= LOADS) {
        Pack loaded[LOADS];
        UNROLLED(i, LOADS) {
            EACH_LANE loaded[i].lane[k] = 0;
            if (i < left) loaded[i] = PACKS(values)[place.at];
            place = next_place(p, place);
        }
        UNROLLED(i, LOADS) EACH_LANE recent.lane[k] += loaded[i].lane[k];
        EACH_LANE CARRY(sum.lane[k], recent.lane[k]);
    }
    channel_sum(p, seat, &sum, 1, scratch);
    const size_t channels = p.lanes_differ ? p.units * LANES : p.units;
    sums += (seat.batch * p.parts + seat.part) * channels;
    EACH_LANE if (speaks_for(p, seat, k)) {
        sums[channel_of(p, seat, k)] = sum.lane[k] * (p.lanes_differ ? 1 : LANES) / divisor;
    }
}
