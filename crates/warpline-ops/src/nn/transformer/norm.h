// What the kernels of layer normalisation share. Unless CENTERED, it is RMS normalisation.
//
// A row's first value is taken from all of them before they are summed. That is exact where they lie
// close together, so a large mean costs no accuracy.
#pragma once

#include "rows.h"

FUNCTION real plus(real a, real b) { return a + b; }

FUNCTION real origin_of(__global const stored* row) { return CENTERED ? TO_REAL(row[0]) : 0; }

// What centered values are multiplied by.
FUNCTION real scale_for(real squares, real share, real epsilon) {
    return MATH(rsqrt)(squares * share + epsilon);
}

#if SERIAL

// Sums keep this many partial results, so that they vectorise, and start them afresh after each
// STRETCH, so that rounding errors stay small.
#define WAYS 16
#define STRETCH 2048

// Declares `sum`, and adds to it `term` for each index `i` below `len`.
#define SUM(sum, term)                                                        \
    real sum = 0;                                                             \
    for (size_t from = 0; from < len; from += STRETCH) {                      \
        const size_t to = min(from + STRETCH, (size_t)len);                   \
        const size_t whole = to - (to - from) % WAYS;                         \
        real ways[WAYS] = {0}, rest = 0;                                      \
        for (size_t group = from; group < whole; group += WAYS)               \
            for (size_t way = 0; way < WAYS; way++) {                         \
                const size_t i = group + way;                                 \
                ways[way] += term;                                            \
            }                                                                 \
        for (size_t i = whole; i < to; i++) rest += term;                     \
        for (size_t way = 0; way < WAYS; way++) rest += ways[way];            \
        sum += rest;                                                          \
    }

#define CENTER(i) (TO_REAL(x[i]) - origin - mean)

// Declares the `origin`, `mean` and `scale` of the row `x`.
#if CENTERED
#define MEAN SUM(total, TO_REAL(x[i]) - origin) const real mean = total * share;
#else
#define MEAN const real mean = 0;
#endif
#define STATISTICS                      \
    const real origin = origin_of(x);   \
    MEAN                                \
    SUM(squares, CENTER(i) * CENTER(i)) \
    const real scale = scale_for(squares, share, epsilon);

#else

TEAM_REDUCTION(team_sum, real, plus)

// A thread holds HELD elements. Its team's make a tile, which is the whole row unless LONG.
#define PACKS (HELD / LANES)
#define PACK_INDEX(p) (tile + (p) * TEAM + MEMBER)
#define IS_INSIDE (PACK_INDEX(p) < len / LANES)

// Runs the statement for the `k`th lane of each pack `p`, which is element `e` of those held.
#define EACH_HELD(statement)                            \
    UNROLL for (unsigned p = 0; p < PACKS; p++)       \
        UNROLL for (unsigned k = 0; k < LANES; k++) { \
            const unsigned e = p * LANES + k;           \
            statement;                                  \
        }

// Adds `term` to `sum` for each element that is inside the row.
#define ADD_HELD(sum, term)                                  \
    UNROLL for (unsigned p = 0; p < PACKS; p++) {          \
        real part = 0;                                       \
        UNROLL for (unsigned k = 0; k < LANES; k++) {      \
            const unsigned e = p * LANES + k;                \
            part += term;                                    \
        }                                                    \
        if (IS_INSIDE) sum += part;                          \
    }

// Beyond the row's end it reads the last pack again, since a branch would keep loads apart.
#define LOAD(packs, row)                          \
    UNROLL for (unsigned p = 0; p < PACKS; p++) \
        packs[p] = PACK_OF(row, min(PACK_INDEX(p), len / LANES - 1))

#define STORE(row, packs)                         \
    UNROLL for (unsigned p = 0; p < PACKS; p++) \
        if (IS_INSIDE) PACK_TO(row, PACK_INDEX(p)) = packs[p]

#define VALUE(packs) TO_REAL(packs[p].lane[k])

// A pass over the row. Only if it is LONG must each pass load what it needs.
#if LONG
#define EACH_TILE for (unsigned tile = 0; tile < len / LANES; tile += PACKS * TEAM)
#else
#define EACH_TILE
#endif

#endif
