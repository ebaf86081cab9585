// A linear layer and its epilogue for ROWS rows, which takes as long as reading the weights does.
// Each team has one output.
// A row is `packs` times LANES inputs, of which a thread loads BATCH at once.
//
// With NORM 1 the one row first gets an RMS norm, and with 2 a layer norm.
#include "activation.h"
#include "early.h"
#include "stored.h"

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

#if NORM
// Each thread of the block calls this, and then finds the normalised row in `normal`.
FUNCTION void normalise(__global const stored* x, __global const stored* scales, __global const stored* shifts,
                        real epsilon, unsigned packs, __local Pack* normal, __local Sums* scratch) {
#define AT(n) ((n) * blockDim.x + threadIdx.x)
#define EACH_HELD UNROLLED(n, NORMED_EACH) if (AT(n) < packs) UNROLLED(l, LANES)
#define CENTERED (TO_REAL(values[n].lane[l]) - origin - mean)
    Pack values[NORMED_EACH], factors[NORMED_EACH], offsets[NORMED_EACH];
    UNROLLED(n, NORMED_EACH) if (AT(n) < packs) {
        values[n] = ((__global const Pack*)x)[AT(n)], factors[n] = ((__global const Pack*)scales)[AT(n)];
        if (NORM == 2) offsets[n] = ((__global const Pack*)shifts)[AT(n)];
    }
    const real origin = NORM == 2 ? TO_REAL(x[0]) : 0, share = 1 / (real)(packs * LANES);
    real mean = 0;
    Sums total = {{0}}, squares = {{0}};
#if NORM == 2
    EACH_HELD total.row[0] += CENTERED;
    mean = team_sums(total, blockDim.x, scratch).row[0] * share;
#endif
    EACH_HELD squares.row[0] += CENTERED * CENTERED;
    squares = team_sums(squares, blockDim.x, scratch + SCRATCH(BLOCK));
    const real scale = MATH(rsqrt)(squares.row[0] * share + epsilon);
    EACH_HELD {
        const real scaled = CENTERED * scale * TO_REAL(factors[n].lane[l]);
        values[n].lane[l] = TO_STORED(NORM == 2 ? scaled + TO_REAL(offsets[n].lane[l]) : scaled);
    }
    UNROLLED(n, NORMED_EACH) if (AT(n) < packs) normal[AT(n)] = values[n];
    __syncthreads();
}
#endif

__global__ void few_rows(__global const stored* x, __global const stored* scales,
                         __global const stored* shifts, real epsilon, __global const stored* weight,
                         __global const stored* bias, __global const stored* residual, int activation,
                         __global stored* y, size_t outputs, unsigned packs, unsigned team_bits) {
    const unsigned team = SERIAL ? 1 : 1u << team_bits, member = threadIdx.x & (team - 1);
    const bool is_inside = THREAD_INDEX >> team_bits < outputs;
    const size_t output = is_inside ? THREAD_INDEX >> team_bits : outputs - 1;
    __global const Pack* weights = (__global const Pack*)weight + output * packs;
#if NORM
    __shared__ Pack inputs[NORMED_EACH * BLOCK];
    __shared__ Sums of_norm[2 * SCRATCH(BLOCK)];
    if (threadIdx.x < packs) {
        PREFETCH(scales + threadIdx.x * LANES);
        PREFETCH(shifts + threadIdx.x * LANES);
    }
#else
    __global const Pack* inputs = (__global const Pack*)x;
#endif

    UNROLLED(b, BATCH) if (member + b * team < packs) PREFETCH(weights + member + b * team);
    if (bias) PREFETCH(bias + output);
    await_earlier_kernels();

    // Nothing here branches on a load, so that all of them are in flight together.
    stored added[ROWS];
    const stored offset = bias ? bias[output] : 0;
    real chains[ROWS][CHAINS];
    UNROLLED(r, ROWS) {
        added[r] = residual ? residual[r * outputs + output] : 0;
        UNROLLED(c, CHAINS) chains[r][c] = 0;
    }
#if SERIAL
    for (unsigned at = 0; at < packs; at++) UNROLLED(r, ROWS) for (int l = 0; l < LANES; l++)
        chains[r][l] += TO_REAL(weights[at].lane[l]) * TO_REAL(inputs[r * packs + at].lane[l]);
#else
#define PLACE(first, b) ((first) + (b) * team < packs ? (first) + (b) * team : 0)
    Pack factors[BATCH];
    UNROLLED(b, BATCH) factors[b] = weights[PLACE(member, b)];
#if NORM
    normalise(x, scales, shifts, epsilon, packs, inputs, of_norm);
#endif
    for (unsigned first = member; first < packs; first += BATCH * team) {
        Pack terms[BATCH][ROWS];
        if (first != member) UNROLLED(b, BATCH) factors[b] = weights[PLACE(first, b)];
        UNROLLED(b, BATCH) UNROLLED(r, ROWS) terms[b][r] = inputs[r * packs + PLACE(first, b)];
        UNROLLED(b, BATCH) UNROLLED(r, ROWS) {
            real sum = 0;
            UNROLLED(l, LANES) sum += TO_REAL(factors[b].lane[l]) * TO_REAL(terms[b][r].lane[l]);
            chains[r][0] += first + b * team < packs ? sum : 0;
        }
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
        y[r * outputs + output] = TO_STORED(activated(sums.row[r] + TO_REAL(offset) + TO_REAL(added[r]), activation));
}
