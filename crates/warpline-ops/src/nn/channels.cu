// One pass of a sum over each channel of `[batches, rows, channels, run]`.
#include "common.h"

#define LOADS 16

// Each channel's terms are shared among `parts` threads. `sums` is `[batches, parts, channels]` if
// `run` is 1, else `[batches, channels, parts]`, so that neighbouring threads read neighbours.
//
// A term is a value or, with `centers`, the value less its channel's center, times the factor at
// the same place or, with no `factors`, times itself.
__global__ void sum_channels(__global const real* values, __global const real* centers,
                             __global const real* factors, __global real* sums, size_t count,
                             size_t rows, size_t channels, size_t run, size_t parts,
                             real divisor) {
    size_t index = THREAD_INDEX;
    if (index >= count) return;
    size_t batch = index / (channels * parts), rest = index % (channels * parts);
    size_t channel = run == 1 ? rest % channels : rest / parts;
    size_t part = run == 1 ? rest / channels : rest % parts;

    size_t terms = rows * run;
#ifdef __WARPLINE_CPU__
    // Threads run one after another here, so each takes terms that lie together.
    size_t share = (terms + parts - 1) / parts, first = min(part * share, terms), step = 1;
    int own = (int)min(share, terms - first);
#else
    size_t first = part, step = parts;
    int own = (int)((terms - part + parts - 1) / parts);
#endif
    size_t column = first % run, column_step = step % run;
    size_t at = ((batch * rows + first / run) * channels + channel) * run + column;
    size_t jump = step / run * channels * run + column_step, others = (channels - 1) * run;

#define NEXT_TERM                                                    \
    column += column_step, at += jump + (column >= run ? others : 0), \
        column -= column >= run ? run : 0

    real sum = 0;
    if (centers) {
        real center = centers[channel];
        __global const real* second = factors ? factors : values;
        real second_center = factors ? 0 : center;
#pragma unroll 4
        for (int left = own; left > 0; left--, NEXT_TERM) {
            sum += (values[at] - center) * (second[at] - second_center);
        }
    } else {
        // Without a branch between them, a GPU waits for these loads together.
        for (int left = own; left > 0; left -= LOADS) {
#pragma unroll
            for (int i = 0; i < LOADS; i++, NEXT_TERM) sum += i < left ? values[at] : 0;
        }
    }
    sums[index] = sum / divisor;
}
