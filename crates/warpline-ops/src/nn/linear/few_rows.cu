// A linear layer and its epilogue for ROWS rows, which takes as long as reading the weights does.
// Each team has one output. A row is `packs` times LANES inputs.
#include "activation.h"
#include "early.h"
#include "stored.h"

// The loads of weights that a thread has in flight.
#define BATCH 4

#if SERIAL
typedef struct { stored lane[LANES]; } Pack;
// Each lane has a sum of its own, so that the loop over them vectorises.
#define CHAINS LANES
#else
typedef PACK(stored, LANES) Pack;
#define CHAINS 1
#endif

typedef struct { real row[ROWS]; } Sums;

#if !SERIAL
FUNCTION Sums plus(Sums a, Sums b) {
    UNROLLED(r, ROWS) a.row[r] += b.row[r];
    return a;
}

TEAM_REDUCTION(team_sums, Sums, plus)
#endif

__global__ void few_rows(__global const stored* x, __global const stored* weight,
                         __global const stored* bias, __global const stored* residual, int activation,
                         __global stored* y, size_t outputs, unsigned packs, unsigned team_bits) {
    const unsigned team = SERIAL ? 1 : 1u << team_bits, member = threadIdx.x & (team - 1);
    const bool is_inside = THREAD_INDEX >> team_bits < outputs;
    const size_t output = is_inside ? THREAD_INDEX >> team_bits : outputs - 1;
    __global const Pack* weights = (__global const Pack*)weight + output * packs;
    __global const Pack* inputs = (__global const Pack*)x;

    UNROLLED(b, BATCH) if (member + b * team < packs) PREFETCH(weights + member + b * team);
    if (bias) PREFETCH(bias + output);
    await_earlier_kernels();

    real added[ROWS], chains[ROWS][CHAINS];
    const real offset = bias ? TO_REAL(bias[output]) : 0;
    UNROLLED(r, ROWS) {
        added[r] = residual ? TO_REAL(residual[r * outputs + output]) : 0;
        UNROLLED(c, CHAINS) chains[r][c] = 0;
    }
#define ADD_TERMS(factors, at)                                                                 \
    UNROLLED(r, ROWS) {                                                                        \
        const Pack terms = inputs[r * packs + (at)];                                           \
        UNROLLED(l, LANES)                                                                     \
            chains[r][l % CHAINS] += TO_REAL((factors).lane[l]) * TO_REAL(terms.lane[l]);      \
    }
#if SERIAL
    for (unsigned at = 0; at < packs; at++) ADD_TERMS(weights[at], at)
#else
    for (unsigned first = member; first < packs; first += BATCH * team) {
        Pack held[BATCH];
        UNROLLED(b, BATCH) if (first + b * team < packs) held[b] = weights[first + b * team];
        UNROLLED(b, BATCH) if (first + b * team < packs) ADD_TERMS(held[b], first + b * team)
    }
#endif

    Sums sums;
    UNROLLED(r, ROWS) {
        sums.row[r] = chains[r][0];
        UNROLLED(c, CHAINS - 1) sums.row[r] += chains[r][c + 1];
    }
#if !SERIAL
    __shared__ Sums scratch[SCRATCH(BLOCK)];
    sums = team_sums(sums, team, scratch);
#endif
    if (member != 0 || !is_inside) return;
    UNROLLED(r, ROWS)
        y[r * outputs + output] = TO_STORED(activated(sums.row[r] + offset + added[r], activation));
}
