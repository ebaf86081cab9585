// Adds up the rows of a loss.
#include "labels.h"

FUNCTION real plus(real a, real b) { return a + b; }

#if !SERIAL
TEAM_REDUCTION(team_sum, real, plus)
#endif

// Each block takes `share` rows, and stores how many of them count and the sum of their `losses`,
// which may be null. A later launch takes those two as its `counts` and `losses`. The last launch
// has one block and no `sums`, and stores the mean loss in `result`, or without losses the count.
__global__ void __launch_bounds__(MAX_BLOCK)
    add_rows(LABELS, __global const real* counts, __global const real* losses,
             __global real* result, __global real* sums, size_t rows, size_t share) {
    await_earlier_kernels();
    real count = 0, sum = 0, recent = 0;
    const size_t end = min(rows, (blockIdx.x + 1) * share);
#if INLINE_PTX
#pragma unroll 4
#endif
    for (size_t row = blockIdx.x * share + threadIdx.x; row < end; row += blockDim.x) {
        count += counts ? counts[row] : label_of(labels, width, row) == ignored ? 0 : 1;
        recent += losses ? losses[row] : 0;
        CARRY(sum, recent);
    }
#if !SERIAL
    __shared__ real scratch[2][SCRATCH(MAX_BLOCK)];
    count = team_sum(count, blockDim.x, scratch[0]);
    sum = team_sum(sum, blockDim.x, scratch[1]);
#endif
    if (threadIdx.x > 0) return;
    if (sums) sums[blockIdx.x] = sum;
    result[blockIdx.x] = losses && !sums ? sum / count : count;
}
