// The kernel `normalize_rows`, for softmax and what is built on it. A row is `len` elements that lie
// `stride` apart. The kernel sums a term for each element of `x`, and then writes one of `out`.
//
// With BACKWARD there is an element of `dy` too. Otherwise the terms are `exp(x - peak)`, where
// subtracting the row's peak keeps them from overflowing. That also gives NaN throughout a row that
// has NaN or +inf, or nothing but -inf.
//
// The file that includes this defines:
// - PARAMETERS, the kernel's first ones, which include those tensors;
// - with BACKWARD, TERM(x, dy);
// - SUMMARISE, statements that may use `row`, `start`, `peak`, `sum` and `is_leader`, which holds for
//   one thread of each row;
// - RESULT(x, dy, term, at) for the element `at` of the row, unless nothing more is written;
// - KEEPS_TERMS, if that uses the term.
#pragma once

#include "axes.h"
#include "early.h"
#include "stored.h"

// It passes over NaN, which reaches the result through the sum.
FUNCTION real larger(real a, real b) { return b > a ? b : a; }
FUNCTION real plus(real a, real b) { return a + b; }

// A GPU's quick form is exact enough for 16 bits.
#if STORED_BYTES == 2 && !SERIAL
#define EXP __expf
#else
#define EXP MATH(exp)
#endif

#if BACKWARD
#define NEUTRAL 0
#else
#define NEUTRAL (-INFINITY)
#define TERM(x, dy) EXP((x) - peak)
// Nothing looks at what is read from it.
#define dy x
#endif

#define SIZES size_t rows, size_t len, size_t stride, unsigned team_bits

FUNCTION size_t start_of(size_t row, size_t len, size_t stride) {
    return stride == 1 ? row * len : row / stride * len * stride + row % stride;
}

#if SERIAL

// Independent chains let the loops vectorise. They start afresh with each stretch of a row, so that
// rounding errors stay small.
#define CHAINS 16
#define STRETCH 4096

#define TAKE_larger(result, recent, part) (void)recent, result = larger(result, part)
#define TAKE_plus(result, recent, part) recent += part; CARRY(result, recent)

// Declares `result`, and folds into it `element` for each index `i` of the row.
#define FOLD(result, combine, neutral, element)                               \
    real result = neutral, result##_recent = 0;                               \
    for (size_t at = 0; at < len;) {                                          \
        const size_t stop = len - at < STRETCH ? len : at + STRETCH;          \
        real part = neutral, chains[CHAINS];                                  \
        if (at + CHAINS <= stop) {                                            \
            for (int k = 0; k < CHAINS; k++) chains[k] = neutral;             \
            for (; at + CHAINS <= stop; at += CHAINS)                         \
                for (int k = 0; k < CHAINS; k++) {                            \
                    const size_t i = start + (at + k) * STEP;                 \
                    chains[k] = combine(chains[k], element);                  \
                }                                                             \
            for (int k = 0; k < CHAINS; k++) part = combine(part, chains[k]); \
        }                                                                     \
        for (; at < stop; at++) {                                             \
            const size_t i = start + at * STEP;                               \
            part = combine(part, element);                                    \
        }                                                                     \
        TAKE_##combine(result, result##_recent, part);                        \
    }

#define STEP (CONTIGUOUS ? 1 : stride)
#define OWN_TERM TERM(TO_REAL(x[i]), TO_REAL(dy[i]))

__global__ void normalize_rows(PARAMETERS, SIZES) {
    const size_t row = THREAD_INDEX, start = start_of(row, len, STEP);
    const bool is_leader = true;
    if (row >= rows) return;
#if !BACKWARD
    FOLD(peak, larger, -INFINITY, TO_REAL(x[i]))
#endif
#if KEEPS_TERMS && STORED_BYTES > 2
    // That saves working them out again.
    FOLD(sum, plus, 0, (out[i] = OWN_TERM))
#undef OWN_TERM
#define OWN_TERM out[i]
#else
    FOLD(sum, plus, 0, OWN_TERM)
#endif
    SUMMARISE
#ifdef RESULT
    for (size_t at = 0, i = start; at < len; at++, i += STEP) {
        out[i] = TO_STORED(RESULT(TO_REAL(x[i]), TO_REAL(dy[i]), OWN_TERM, at));
    }
#endif
}

#else

TEAM_REDUCTION(team_max, real, larger)
TEAM_REDUCTION(team_sum, real, plus)

// If LANES is more than 1, the stride is 1 and each tensor starts with a pack.
typedef PACK(stored, LANES) Pack;
#define EACH_LANE UNROLLED(k, LANES)
#define LANE(packs) TO_REAL(packs[p].lane[k])

#define TAKE_SEAT                                                             \
    await_earlier_kernels();                                                  \
    __shared__ real peaks[SCRATCH(MAX_BLOCK)], sums[SCRATCH(MAX_BLOCK)];      \
    const unsigned team = 1u << team_bits, member = threadIdx.x & (team - 1); \
    const bool has_row = THREAD_INDEX >> team_bits < rows;                    \
    const bool is_leader = has_row && member == 0;                            \
    const size_t row = has_row ? THREAD_INDEX >> team_bits : 0

#if HELD

#define PACKS (HELD / LANES)

// Each thread holds HELD elements, so a row is read once. It is whole packs, with a stride of 1.
__global__ void __launch_bounds__(MAX_BLOCK) normalize_rows(PARAMETERS, SIZES) {
    TAKE_SEAT;
    const size_t start = row * len, first = start / LANES + member;
    const int left = has_row ? (int)(len / LANES) - (int)member : 0;
    Pack xs[PACKS], dys[PACKS];
    UNROLLED(p, PACKS) {
        EACH_LANE xs[p].lane[k] = dys[p].lane[k] = TO_STORED(NEUTRAL);
        if ((int)(p * team) >= left) continue;
        xs[p] = ((__global const Pack*)x + first)[p * team];
        if (BACKWARD) dys[p] = ((__global const Pack*)dy + first)[p * team];
    }
#if !BACKWARD
    real peak = -INFINITY;
    UNROLLED(p, PACKS) EACH_LANE peak = MATH(fmax)(peak, LANE(xs));
    peak = team_max(peak, team, peaks);
#endif
    real terms[PACKS][LANES], sum = 0;
    UNROLLED(p, PACKS) EACH_LANE sum += terms[p][k] = TERM(LANE(xs), LANE(dys));
    sum = team_sum(sum, team, sums);
    SUMMARISE
#ifdef RESULT
    UNROLLED(p, PACKS) {
        Pack pack;
        EACH_LANE {
            const unsigned at = (p * team + member) * LANES + k;
            pack.lane[k] = TO_STORED(RESULT(LANE(xs), LANE(dys), terms[p][k], at));
        }
        if ((int)(p * team) < left) ((__global Pack*)out + first)[p * team] = pack;
    }
#endif
}

#else

// The packs of one tensor that a thread has in flight.
#define PACKS (LANES == 1 ? 8 : BACKWARD ? 2 : 4)

// The `p`th of the thread's packs from `pack` on, counted among the whole ones of the row.
#define OWN_PACK(type, tensor) \
    ((type*)(tensor + start + head))[(pack + p * team) * (LANES > 1 ? 1 : (index_t)stride)]

#define LOAD(packs, from)                                                            \
    UNROLLED(p, PACKS) {                                                             \
        EACH_LANE packs[p].lane[k] = TO_STORED(NEUTRAL);                             \
        if (pack + p * team < whole) packs[p] = OWN_PACK(__global const Pack, from); \
    }

// A peak that may be subtracted from elements, even if all so far are -inf.
FUNCTION real finite(real peak) { return peak == -INFINITY ? 0 : peak; }

// Reads each row twice, the second time from its end, which is still in the cache. A team has at
// least twice LANES members.
__global__ void __launch_bounds__(MAX_BLOCK) normalize_rows(PARAMETERS, SIZES) {
    TAKE_SEAT;
    const size_t start = start_of(row, len, LANES > 1 ? 1 : stride);
    const index_t count = has_row ? (index_t)len : 0, head = min(count, (index_t)(-start % LANES));
    const index_t whole = (count - head) / LANES;
    // The elements before and after the whole packs go to one member each.
    const index_t edge = member < head ? member : whole * LANES + member;
    const bool has_edge = LANES > 1 && edge < count;
    const real edge_x = has_edge ? TO_REAL(x[start + edge]) : NEUTRAL;
    const real edge_dy = has_edge ? TO_REAL(dy[start + edge]) : NEUTRAL;

    Pack xs[PACKS], dys[PACKS];
    real sum = 0, recent = 0, own_peak = larger(-INFINITY, edge_x);
    index_t pack = member;
    for (; pack < whole; pack += PACKS * team) {
        real part = 0;
        LOAD(xs, x)
#if BACKWARD
        LOAD(dys, dy)
#else
        // The sum is relative to the peak so far, and is scaled whenever that rises.
        const real earlier = own_peak;
        UNROLLED(p, PACKS) EACH_LANE own_peak = MATH(fmax)(own_peak, LANE(xs));
        const real peak = finite(own_peak), scale = EXP(earlier - peak);
        sum *= scale, recent *= scale;
#endif
        UNROLLED(p, PACKS) EACH_LANE part += TERM(LANE(xs), LANE(dys));
        recent += part;
        CARRY(sum, recent);
    }
#if !BACKWARD
    const real peak = team_max(own_peak, team, peaks);
    sum *= EXP(own_peak - peak);
#endif
    sum = team_sum(sum + TERM(edge_x, edge_dy), team, sums);
    SUMMARISE
#ifdef RESULT
    if (has_edge) out[start + edge] = TO_STORED(RESULT(edge_x, edge_dy, TERM(edge_x, edge_dy), edge));
    while (pack != member) {
        pack -= PACKS * team;
        LOAD(xs, x)
        if (BACKWARD) LOAD(dys, dy)
        UNROLLED(p, PACKS) {
            Pack result;
            EACH_LANE {
                const real term = TERM(LANE(xs), LANE(dys));
                const index_t at = head + (pack + p * team) * LANES + k;
                result.lane[k] = TO_STORED(RESULT(LANE(xs), LANE(dys), term, at));
            }
            if (pack + p * team < whole) OWN_PACK(__global Pack, out) = result;
        }
    }
#endif
}

#endif
#endif
