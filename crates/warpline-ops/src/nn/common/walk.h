// How threads share the channels of a tensor. `walk.rs` explains the words, and fills the `Plan`.
#pragma once

#include "axes.h"
#include "early.h"

#define PACK_BYTES (LANES * REAL_BYTES)
typedef struct __align__(PACK_BYTES % 16 ? REAL_BYTES : 16) { real lane[LANES]; } Pack;

#define EACH_LANE UNROLLED(k, LANES)
#define PACKS(pointer) ((__global const Pack*)(pointer))
#define PACKS_MUT(pointer) ((__global Pack*)(pointer))

typedef struct {
    uint64_t all_units, units, terms, run;
    // Whether the lanes of a pack are different channels.
    uint64_t lanes_differ;
    uint64_t width_bits, team_bits;
    // The parts take turns at `share` terms. Each gets `even` of them, and the first ones share `rest`.
    uint64_t parts, blocks, share, even, rest;
    // From a thread's term to its next, what that adds to a column and to a place, and what more if
    // the column wraps.
    uint64_t step, column_step, jump, other_units;
    uint64_t units_reciprocal, run_reciprocal, blocks_reciprocal;
} Plan;

// A thread's role. One that is past the last unit sits at that unit, and has no terms.
typedef struct {
    index_t batch, unit, part, first_term;
    unsigned member;
    int terms;
    bool has_unit;
} Seat;

FUNCTION index_t terms_in(Plan p, index_t part) {
    const index_t before = min(part * (index_t)p.share, (index_t)p.rest);
    return (index_t)p.even + min((index_t)p.rest - before, (index_t)p.share);
}

// It also waits for earlier kernels, so a kernel calls it first.
FUNCTION Seat seat_of(Plan p) {
    const unsigned width_bits = (unsigned)p.width_bits, team_bits = (unsigned)p.team_bits;
    Seat seat;
    seat.part = blockIdx.x;
    const index_t block = coordinate(&seat.part, p.blocks, p.blocks_reciprocal);
    const unsigned column = threadIdx.x & ((1u << width_bits) - 1), line = threadIdx.x >> width_bits;
    const index_t wanted = block * (blockDim.x >> team_bits) + (line >> team_bits << width_bits) + column;
    seat.member = line & ((1u << team_bits) - 1);
    seat.has_unit = wanted < (index_t)p.all_units;
    seat.batch = seat.has_unit ? wanted : (index_t)p.all_units - 1;
    seat.unit = coordinate(&seat.batch, p.units, p.units_reciprocal);
    seat.first_term = seat.part * (index_t)p.share + seat.member;
    const index_t terms = terms_in(p, seat.part);
    const bool has_terms = seat.has_unit && seat.member < terms;
    seat.terms = has_terms ? (int)((terms - seat.member - 1) >> team_bits) + 1 : 0;
    await_earlier_kernels();
    return seat;
}

// The channel of a lane, within its batch.
FUNCTION index_t channel_of(Plan p, Seat seat, int lane) {
    return p.lanes_differ ? seat.unit * LANES + lane : seat.unit;
}

// Whether it is this thread and lane that store a channel's result in each part.
FUNCTION bool speaks_for(Plan p, Seat seat, int lane) {
    return seat.has_unit && seat.member == 0 && (p.lanes_differ || lane == 0);
}

// The pack of a term, and its column in its run.
typedef struct {
    index_t at, column;
} Place;

FUNCTION Place place_of(Plan p, Seat seat, index_t term) {
    const index_t column = coordinate(&term, p.run, p.run_reciprocal), units = (index_t)p.units;
    const index_t line = (term * units + seat.unit) * (index_t)p.run;
    Place place = {seat.batch * (index_t)p.terms * units + line + column, column};
    return place;
}

FUNCTION Place first_place(Plan p, Seat seat) { return place_of(p, seat, seat.first_term); }

FUNCTION Place last_place(Plan p, Seat seat) {
    return place_of(p, seat, seat.first_term + (index_t)max(seat.terms - 1, 0) * (index_t)p.step);
}

FUNCTION Place next_place(Plan p, Place place) {
    place.at += (index_t)p.jump, place.column += (index_t)p.column_step;
    const bool wraps = place.column >= (index_t)p.run;
    place.at += wraps ? (index_t)p.other_units : 0, place.column -= wraps ? (index_t)p.run : 0;
    return place;
}

FUNCTION Place earlier_place(Plan p, Place place) {
    const bool wraps = place.column < (index_t)p.column_step;
    place.at -= (index_t)p.jump + (wraps ? (index_t)p.other_units : 0);
    place.column += (wraps ? (index_t)p.run : 0) - (index_t)p.column_step;
    return place;
}

// The loads of one tensor that a thread has in flight.
#define LOADS (SERIAL ? 2 : LANES == 1 ? 8 : 4)

// Sets each of the thread's packs of `out`, the last first, since an earlier pass has left those in
// the cache. `load` reads the `i`th of `count` inputs from `place`, and `value` is the lane `k`.
#define WRITE_TERMS(p, seat, count, load, out, value)              \
    Place place = last_place(p, seat);                             \
    for (int left = seat.terms; left > 0; left -= count) {         \
        index_t places[count];                                     \
        UNROLLED(i, count) {                                       \
            if (i < left) load;                                    \
            places[i] = place.at, place = earlier_place(p, place); \
        }                                                          \
        UNROLLED(i, count) if (i < left) {                         \
            Pack result;                                           \
            EACH_LANE result.lane[k] = value;                      \
            PACKS_MUT(out)[places[i]] = result;                    \
        }                                                          \
    }

// The most packs that `team_sum` takes at once, and the `scratch` that it needs for them.
#ifndef SUMMED
#define SUMMED 1
#endif
#if SERIAL
#define TEAM_SCRATCH __local Pack* scratch = 0
#else
#define TEAM_SCRATCH __shared__ Pack scratch[SUMMED * MAX_BLOCK]
#endif

// Packs are copied lane by lane, as rusticl 22.3 crashes on a copy of a whole one.
#define EACH_SUM UNROLLED(i, SUMMED) if (i < count)
#define SLOT(thread) scratch[i * MAX_BLOCK + (thread)].lane[k]

// Replaces each lane of `count` packs with its sum over the team. The whole block calls it. A tree with
// eight branches moves far less than shuffles would, and needs few barriers.
FUNCTION void team_sum(Plan p, Seat seat, Pack* sums, int count, __local Pack* scratch) {
#if !SERIAL
    const unsigned self = threadIdx.x, width = 1u << p.width_bits;
    int left = 1 << p.team_bits;
    if (left == 1) return;
    __syncthreads();
    EACH_SUM EACH_LANE SLOT(self) = sums[i].lane[k];
    __syncthreads();
    while (left > 1) {
        const int branches = min(left, 8);
        left = max(left >> 3, 1);
        EACH_SUM if ((int)seat.member < left) {
            real others[8][LANES];
            UNROLLED(j, 8) EACH_LANE others[j][k] = SLOT(self + (j < branches ? j : 0) * left * width);
            UNROLLED(j, 8) if (j > 0 && j < branches) EACH_LANE sums[i].lane[k] += others[j][k];
            EACH_LANE SLOT(self) = sums[i].lane[k];
        }
        __syncthreads();
    }
    EACH_SUM EACH_LANE sums[i].lane[k] = SLOT(self - seat.member * width);
#endif
}

// As `team_sum`, but lanes of one channel all get the mean of their sums.
FUNCTION void channel_sum(Plan p, Seat seat, Pack* sums, int count, __local Pack* scratch) {
    EACH_SUM if (!p.lanes_differ) {
        real mean = 0;
        EACH_LANE mean += sums[i].lane[k] / LANES;
        EACH_LANE sums[i].lane[k] = mean;
    }
    team_sum(p, seat, sums, count, scratch);
}
