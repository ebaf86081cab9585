// A linear layer and its epilogue for ROWS rows, which takes as long as reading the weights does.
// Each team has OUTPUTS outputs.
// A row is `packs` times LANES inputs, of which a thread loads BATCH at once.
//
// With NORM 1 the one row first gets an RMS norm, and with 2 a layer norm.
#include "activation.h"
#include "early.h"
#include "stored.h"

#if SERIAL
typedef struct { stored lane[LANES]; } Pack;
#else
typedef PACK(stored, LANES) Pack;
#endif

typedef struct { real at[OUTPUTS][ROWS]; } Sums;

#if !SERIAL
FUNCTION Sums plus(Sums a, Sums b) {
    UNROLLED(o, OUTPUTS) UNROLLED(r, ROWS) a.at[o][r] += b.at[o][r];
    return a;
}

TEAM_REDUCTION(team_sums, Sums, plus)
#endif

#if NORM
FUNCTION real add(real a, real b) { return a + b; }
TEAM_REDUCTION(team_sum, real, add)

// Each thread of the block calls this, and then finds the normalised row in `normal`.
FUNCTION void normalise(__global const stored* x, __global const stored* scales, __global const stored* shifts,
                        real epsilon, unsigned packs, __local Pack* normal, __local real* scratch) {
#define AT(n) ((n) * blockDim.x + threadIdx.x)
#define EACH_HELD UNROLLED(n, NORMED_EACH) if (AT(n) < packs) UNROLLED(l, LANES)
#define CENTERED (TO_REAL(values[n].lane[l]) - origin - mean)
    Pack values[NORMED_EACH], factors[NORMED_EACH], offsets[NORMED_EACH];
    UNROLLED(n, NORMED_EACH) if (AT(n) < packs) {
        values[n] = ((__global const Pack*)x)[AT(n)], factors[n] = ((__global const Pack*)scales)[AT(n)];
        if (NORM == 2) offsets[n] = ((__global const Pack*)shifts)[AT(n)];
    }
    const real origin = NORM == 2 ? TO_REAL(x[0]) : 0, share = 1 / (real)(packs * LANES);
    real mean = 0, total = 0, squares = 0;
#if NORM == 2
    EACH_HELD total += CENTERED;
    mean = team_sum(total, blockDim.x, scratch) * share;
#endif
    EACH_HELD squares += CENTERED * CENTERED;
    squares = team_sum(squares, blockDim.x, scratch + SCRATCH(BLOCK));
    const real scale = MATH(rsqrt)(squares * share + epsilon);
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
    const size_t first_output = (THREAD_INDEX >> team_bits) * OUTPUTS;
    // A team's first members each finish one of its outputs.
    const size_t own = min(first_output + member % OUTPUTS, outputs - 1);
    __global const Pack* weights[OUTPUTS];
    UNROLLED(o, OUTPUTS) weights[o] = (__global const Pack*)weight + min(first_output + o, outputs - 1) * packs;
#if NORM
    __shared__ Pack inputs[NORMED_EACH * BLOCK];
    __shared__ real of_norm[2 * SCRATCH(BLOCK)];
    if (threadIdx.x < packs) {
        PREFETCH(scales + threadIdx.x * LANES);
        PREFETCH(shifts + threadIdx.x * LANES);
    }
#else
    __global const Pack* inputs = (__global const Pack*)x;
#endif

#define PLACE(first, b) ((first) + (b) * team < packs ? (first) + (b) * team : 0)
#define LOAD_FACTORS(first) UNROLLED(o, OUTPUTS) UNROLLED(b, BATCH) factors[o][b] = weights[o][PLACE(first, b)]
#if !SERIAL
    Pack factors[OUTPUTS][BATCH];
    admit_next_kernel();
    LOAD_FACTORS(member);
#endif
    if (bias) PREFETCH(bias + own);
    await_earlier_kernels();

    // Nothing here branches on a load, so that all of them are in flight together.
    stored added[ROWS];
    const stored offset = bias ? bias[own] : 0;
    UNROLLED(r, ROWS) added[r] = residual ? residual[r * outputs + own] : 0;
    Sums sums;
#if SERIAL
    // Each lane has a sum of its own, so that the loop over them vectorises.
    real chains[ROWS][LANES] = {{0}};
    for (unsigned at = 0; at < packs; at++) UNROLLED(r, ROWS) for (int l = 0; l < LANES; l++)
        chains[r][l] += TO_REAL(weights[0][at].lane[l]) * TO_REAL(inputs[r * packs + at].lane[l]);
    UNROLLED(r, ROWS) {
        sums.at[0][r] = 0;
        for (int l = 0; l < LANES; l++) sums.at[0][r] += chains[r][l];
    }
#else
#if NORM
    normalise(x, scales, shifts, epsilon, packs, inputs, of_norm);
#endif
    UNROLLED(o, OUTPUTS) UNROLLED(r, ROWS) sums.at[o][r] = 0;
    for (unsigned first = member; first < packs; first += BATCH * team) {
        Pack terms[BATCH][ROWS];
        if (first != member) LOAD_FACTORS(first);
        UNROLLED(b, BATCH) UNROLLED(r, ROWS) terms[b][r] = inputs[r * packs + PLACE(first, b)];
        UNROLLED(b, BATCH) UNROLLED(o, OUTPUTS) UNROLLED(r, ROWS) {
            real sum = 0;
            UNROLLED(l, LANES) sum += TO_REAL(factors[o][b].lane[l]) * TO_REAL(terms[b][r].lane[l]);
            sums.at[o][r] += first + b * team < packs ? sum : 0;
        }
    }
    __shared__ Sums scratch[SCRATCH(BLOCK)];
    sums = team_sums(sums, team, scratch);
#endif
    if (member >= OUTPUTS || first_output + member >= outputs) return;
    UNROLLED(r, ROWS) {
        real sum = 0;
        UNROLLED(o, OUTPUTS) sum = member == o ? sums.at[o][r] : sum;
        y[r * outputs + own] = TO_STORED(activated(sum + TO_REAL(offset) + TO_REAL(added[r]), activation));
    }
}
