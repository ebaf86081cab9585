// Rows that a team of TEAM threads holds in registers. Each member has PACKS packs of LANES elements.
#pragma once

#include "attention.h"

#define HELD (PACKS * LANES)
#define PLACE(pack) (((pack) * TEAM + threadIdx.x % TEAM) * LANES)
#define IS_INSIDE(pack) (HELD * TEAM == SIZE || PLACE(pack) < SIZE)

#if SERIAL
typedef struct { stored lane[LANES]; } Pack;
// Each lane has a sum of its own, so that the loop over them vectorises.
#define CHAINS LANES
#define EACH_HELD(i) for (int i = 0; i < HELD; i++)
#else
typedef PACK(stored, LANES) Pack;
#define CHAINS 1
#define EACH_HELD(i) UNROLLED(i, HELD)
#endif

typedef struct { Pack pack[PACKS]; } Packs;
typedef struct { real at[HELD]; } Row;

FUNCTION Packs load_packs(__global const stored* from) {
    Packs packs;
    UNROLLED(i, PACKS) {
        if (IS_INSIDE(i)) packs.pack[i] = *(__global const Pack*)(from + PLACE(i));
        else UNROLLED(l, LANES) packs.pack[i].lane[l] = 0;
    }
    return packs;
}

FUNCTION void widen_row(Row* row, const Packs* packs) {
    UNROLLED(i, PACKS) for (int l = 0; l < LANES; l++) row->at[i * LANES + l] = TO_REAL(packs->pack[i].lane[l]);
}

FUNCTION void load_row(Row* row, __global const stored* from) {
#if SERIAL
    EACH_HELD(i) row->at[i] = TO_REAL(from[i]);
#else
    const Packs packs = load_packs(from);
    widen_row(row, &packs);
#endif
}

FUNCTION void store_row(__global stored* to, const Row* row, real factor) {
    UNROLLED(i, PACKS) {
        Pack pack;
        UNROLLED(l, LANES) pack.lane[l] = TO_STORED(row->at[i * LANES + l] * factor);
        if (IS_INSIDE(i)) *(__global Pack*)(to + PLACE(i)) = pack;
    }
}

// This member's part of the product of two rows.
FUNCTION real dot(const Row* a, const Row* b) {
    real chains[CHAINS];
    for (int c = 0; c < CHAINS; c++) chains[c] = 0;
    UNROLLED(i, HELD / CHAINS)
        for (int c = 0; c < CHAINS; c++) chains[c] += a->at[i * CHAINS + c] * b->at[i * CHAINS + c];
#define FOLD(half) if (CHAINS >= 2 * half) for (int c = 0; c < half; c++) chains[c] += chains[(c + half) % CHAINS];
    FOLD(8) FOLD(4) FOLD(2) FOLD(1)
    return chains[0];
}

FUNCTION void add_scaled(Row* sums, real factor, const Row* row) {
    EACH_HELD(i) sums->at[i] += factor * row->at[i];
}

// Declares `Dots`, which is `count` numbers, and SUM_IN_TEAM(dots). The whole block calls that, in a
// kernel that has DOTS_SCRATCH.
#if SERIAL
#define DECLARE_DOTS(count) typedef struct { real at[count]; } Dots;
#define DOTS_SCRATCH
#define SUM_IN_TEAM(dots) (void)0
#else
#define DECLARE_DOTS(count)                         \
    typedef struct { real at[count]; } Dots;        \
    FUNCTION Dots add_dots(Dots a, Dots b) {        \
        UNROLLED(i, count) a.at[i] += b.at[i];      \
        return a;                                   \
    }                                               \
    TEAM_REDUCTION(team_dots, Dots, add_dots)
#define DOTS_SCRATCH __shared__ Dots scratch[SCRATCH(THREADS)];
#ifdef WARPLINE_OPENCL
#define SUM_IN_TEAM(dots) dots = team_dots(dots, TEAM, scratch); __syncthreads()
#else
#define SUM_IN_TEAM(dots) dots = team_dots(dots, TEAM, scratch)
#endif
#endif
