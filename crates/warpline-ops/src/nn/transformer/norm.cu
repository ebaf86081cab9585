// Normalises rows of `len` elements. `share` is 1 / len, and `bias` is read only if CENTERED.
#include "norm.h"

#define PARAMETERS                                                                                   \
    __global const stored* RESTRICT x, __global const stored* RESTRICT weight,                       \
        __global const stored* RESTRICT bias, __global stored* RESTRICT y, size_t rows, unsigned len, \
        real share, real epsilon, unsigned team_bits

#if SERIAL

__global__ void normalize(PARAMETERS) {
    if (THREAD_INDEX >= rows) return;
    x += THREAD_INDEX * len, y += THREAD_INDEX * len;
    STATISTICS
    for (size_t i = 0; i < len; i++) {
        const real scaled = CENTER(i) * scale * TO_REAL(weight[i]);
        y[i] = TO_STORED(CENTERED ? scaled + TO_REAL(bias[i]) : scaled);
    }
}

#else

// With registers to spare, the weight and bias are on their way while the sums are taken.
#if HELD <= 8 && !LONG
#define EARLY 1
#else
#define EARLY 0
#endif
#define LOAD_AFFINE LOAD(weights, weight); if (CENTERED) LOAD(biases, bias)

#define TAKE_VALUES LOAD(packs, x); EACH_HELD(held[e] = VALUE(packs) - origin)

__global__ void __launch_bounds__(MAX_BLOCK) normalize(PARAMETERS) {
    __shared__ real totals[SCRATCH(MAX_BLOCK)], all_squares[SCRATCH(MAX_BLOCK)];
    // Spare teams repeat the last row, as they take part in the barriers.
    const size_t start = min(TEAM_INDEX, rows - 1) * len;
    const unsigned tile = 0;
    x += start, y += start;
    if (EARLY && MEMBER < len / LANES) {
        PREFETCH(weight + MEMBER * LANES);
        PREFETCH(bias + MEMBER * LANES);
    }
    await_earlier_kernels();

    Pack packs[PACKS], weights[PACKS], biases[PACKS];
    real held[HELD], mean = 0, squares = 0;
    const real origin = origin_of(x);
    if (EARLY) { LOAD_AFFINE; }
    if (!LONG) { TAKE_VALUES }
#if CENTERED
    EACH_TILE {
        if (LONG) { TAKE_VALUES }
        ADD_HELD(mean, held[e])
    }
    mean = team_sum(mean, TEAM, totals) * share;
#endif
    EACH_TILE {
        if (LONG) { TAKE_VALUES }
        EACH_HELD(held[e] -= mean)
        ADD_HELD(squares, held[e] * held[e])
    }
    const real scale = scale_for(team_sum(squares, TEAM, all_squares), share, epsilon);
    if (TEAM_INDEX >= rows) return;
    EACH_TILE {
        if (LONG) { TAKE_VALUES EACH_HELD(held[e] -= mean) }
        if (!EARLY) { LOAD_AFFINE; }
        EACH_HELD(const real scaled = held[e] * scale * VALUE(weights);
                  packs[p].lane[k] = TO_STORED(CENTERED ? scaled + VALUE(biases) : scaled))
        STORE(y, packs);
    }
}

#endif
