// The gradients of norm.cu. A block takes many rows, writes their `dx`, and sums their terms of
// `dweight` and, if CENTERED, of `dbias`. `add_parts` then adds up the blocks' `parts`, which are
// `[blocks, SUMS, len]`. Each sum has a fixed order.
#include "norm.h"

#define SUMS (1 + CENTERED)

#define PARAMETERS                                                             \
    __global const stored* RESTRICT x, __global const stored* RESTRICT weight, \
        __global const stored* RESTRICT dy, __global stored* RESTRICT dx,      \
        __global real* RESTRICT parts, size_t rows, unsigned len, real share,  \
        real epsilon, unsigned team_bits

// With g = dy * weight and the normalised x, dx is scale * (g - mean(g) - x * mean(g * x)).
FUNCTION real input_gradient(real g, real normal, real scale, real g_mean, real product_mean) {
    return scale * (g - g_mean - normal * product_mean);
}

#if SERIAL

#define G(i) (TO_REAL(dy[i]) * TO_REAL(weight[i]))

// A block is one thread.
__global__ void gradients(PARAMETERS) {
    const size_t first = rows * blockIdx.x / gridDim.x, end = rows * (blockIdx.x + 1) / gridDim.x;
    x += first * len, dy += first * len, dx += first * len;
    parts += (size_t)blockIdx.x * SUMS * len;
    for (size_t i = 0; i < (size_t)SUMS * len; i++) parts[i] = 0;
    for (size_t row = first; row < end; row++, x += len, dy += len, dx += len) {
        STATISTICS
        SUM(gs, CENTERED ? G(i) : 0)
        SUM(products, G(i) * CENTER(i))
        for (size_t i = 0; i < len; i++) {
            const real normal = CENTER(i) * scale;
            dx[i] = TO_STORED(input_gradient(G(i), normal, scale, gs * share, products * share * scale));
            parts[i] += TO_REAL(dy[i]) * normal;
        }
        if (CENTERED) for (size_t i = 0; i < len; i++) parts[len + i] += TO_REAL(dy[i]);
    }
}

#else

typedef struct { real squares, gs, products; } Sums;

FUNCTION Sums both(Sums a, Sums b) {
    const Sums sums = {a.squares + b.squares, a.gs + b.gs, a.products + b.products};
    return sums;
}

TEAM_REDUCTION(team_sums, Sums, both)

#define COLUMN ((size_t)PACK_INDEX(p) * LANES + k)

// With registers to spare, each row is loaded while the one before it is worked on.
#if !LONG && (HELD <= 8 || LANES == 8)
#define AHEAD 1
#else
#define AHEAD 0
#endif

// Teams beyond the last row repeat it, as they take part in the barriers.
#define START_OF(row) (min(row, rows - 1) * len)
#define LOAD_ROW(row) LOAD(xs, x + START_OF(row)); LOAD(dys, dy + START_OF(row))
#define TAKE_VALUES EACH_HELD(held[e] = VALUE(xs) - origin; slopes[e] = VALUE(dys))
#define TAKE_TILE if (LONG) { LOAD_ROW(row); LOAD(weights, weight); TAKE_VALUES }

// Adds up the `sums` of the block's teams, and writes them `offset` into its part.
#define SHARE_SUMS(sums, offset)                                                        \
    EACH_HELD(columns[e * blockDim.x + threadIdx.x] = sums[e])                          \
    __syncthreads();                                                                    \
    for (unsigned column = threadIdx.x; column < len; column += blockDim.x) {           \
        const unsigned pack = column / LANES, e = (pack >> team_bits) * LANES + column % LANES; \
        real sum = 0;                                                                   \
        for (unsigned at = pack & (TEAM - 1); at < blockDim.x; at += TEAM)              \
            sum += columns[e * blockDim.x + at];                                        \
        parts[offset + column] = sum;                                                   \
    }                                                                                   \
    __syncthreads();

// If LONG, a block is one team, and keeps its sums in its part. Otherwise they are in registers.
__global__ void __launch_bounds__(MAX_BLOCK) gradients(PARAMETERS) {
    __shared__ real totals[SCRATCH(MAX_BLOCK)];
    __shared__ Sums all_sums[SCRATCH(MAX_BLOCK)];
    const size_t each = blockDim.x >> team_bits, teams = gridDim.x * each;
    const unsigned tile = 0;
    parts += (size_t)blockIdx.x * SUMS * len;
    await_earlier_kernels();

    Pack xs[PACKS], dys[PACKS], weights[PACKS];
    real held[HELD], slopes[HELD], next_origin = origin_of(x + START_OF(TEAM_INDEX));
#if LONG
    EACH_TILE EACH_HELD(if (IS_INSIDE) parts[COLUMN] = 0; if (IS_INSIDE && CENTERED) parts[len + COLUMN] = 0)
#else
    real dweights[HELD] = {0}, dbiases[HELD] = {0};
    LOAD(weights, weight);
    if (AHEAD) { LOAD_ROW(TEAM_INDEX); }
#endif
    for (size_t first = blockIdx.x * each; first < rows; first += teams) {
        const size_t row = first + (threadIdx.x >> team_bits);
        const real origin = next_origin;
#if AHEAD
        TAKE_VALUES
        LOAD_ROW(row + teams);
#elif !LONG
        LOAD_ROW(row);
        TAKE_VALUES
#endif
        next_origin = origin_of(x + START_OF(row + teams));

        real mean = 0;
#if CENTERED
        EACH_TILE {
            TAKE_TILE
            ADD_HELD(mean, held[e])
        }
        mean = team_sum(mean, TEAM, totals) * share;
#else
        // The last row's sums must have been read.
        __syncthreads();
#endif
        Sums sums = {0, 0, 0};
        EACH_TILE {
            TAKE_TILE
            ADD_HELD(sums.squares, (held[e] - mean) * (held[e] - mean))
            ADD_HELD(sums.gs, slopes[e] * VALUE(weights))
            ADD_HELD(sums.products, slopes[e] * VALUE(weights) * (held[e] - mean))
        }
        sums = team_sums(sums, TEAM, all_sums);
        const real scale = scale_for(sums.squares, share, epsilon);
        const real g_mean = CENTERED ? sums.gs * share : 0, product_mean = sums.products * share * scale;
        if (row < rows) EACH_TILE {
            Pack results[PACKS];
            TAKE_TILE
            EACH_HELD(held[e] = (held[e] - mean) * scale;
                      const real g = slopes[e] * VALUE(weights);
                      results[p].lane[k] = TO_STORED(input_gradient(g, held[e], scale, g_mean, product_mean)))
            STORE(dx + row * len, results);
#if LONG
            EACH_HELD(if (IS_INSIDE) parts[COLUMN] += slopes[e] * held[e];
                      if (IS_INSIDE && CENTERED) parts[len + COLUMN] += slopes[e])
#else
            EACH_HELD(dweights[e] += slopes[e] * held[e]; dbiases[e] += slopes[e])
#endif
        }
    }
#if !LONG
    __shared__ real columns[HELD * MAX_BLOCK];
    SHARE_SUMS(dweights, 0)
#if CENTERED
    SHARE_SUMS(dbiases, len)
#endif
#endif
}

#endif

// A team adds up one column of `count` parts. A block's teams are interleaved, so that neighbouring threads
// read neighbours.
__global__ void add_parts(__global const real* RESTRICT parts, __global stored* RESTRICT dweight,
                          __global stored* RESTRICT dbias, size_t count, unsigned len,
                          unsigned team_bits) {
    const unsigned width = blockDim.x >> team_bits, member = threadIdx.x / width;
    const size_t column = (size_t)blockIdx.x * width + threadIdx.x % width, columns = (size_t)SUMS * len;
    real sum = 0;
    await_earlier_kernels();
    if (column < columns) {
#pragma unroll 8
        for (size_t part = member; part < count; part += TEAM) sum += parts[part * columns + column];
    }
#if !SERIAL
    __shared__ real sums[BLOCK];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (member) return;
#pragma unroll 8
    for (unsigned other = 1; other < TEAM; other++) sum += sums[other * width + threadIdx.x];
#endif
    if (column >= columns) return;
    if (column < len) dweight[column] = TO_STORED(sum);
    else dbias[column - len] = TO_STORED(sum);
}
