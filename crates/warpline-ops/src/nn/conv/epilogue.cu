#include "common.h"

#define THREAD_COUNT ((size_t)gridDim.x * blockDim.x)

// `y` is [rows, channels, run]. `bias` and `residual` may be null.
__global__ void finish(__global real* y, __global const real* bias, __global const real* residual,
                       size_t len, size_t channels, size_t run, int activation) {
    for (size_t i = THREAD_INDEX; i < len; i += THREAD_COUNT) {
        real value = y[i];
        if (bias) {
            // 64-bit division would cost more than the memory does.
            value += bias[len <= UINT32_MAX ? (uint32_t)i / (uint32_t)run % (uint32_t)channels
                                            : i / run % channels];
        }
        if (residual) value += residual[i];
        if (activation == 1) value = value < 0 ? 0 : value;
        if (activation == 2) value = 1 / (1 + MATH(exp)(-value));
        if (activation == 3) value = MATH(tanh)(value);
        y[i] = value;
    }
}

// `values` is [terms / run, channels, run] and `sums` is [parts, channels]. A part takes every
// `parts`th term, and neighbouring threads read neighbouring values.
__global__ void sum_channels(__global const real* values, __global real* sums, size_t channels,
                             size_t run, size_t terms, size_t parts) {
    for (size_t i = THREAD_INDEX; i < parts * channels; i += THREAD_COUNT) {
        size_t channel = run == 1 ? i % channels : i / parts;
        size_t part = run == 1 ? i / channels : i % parts;
        size_t row = part / run, place = part % run;
        size_t row_step = parts / run, place_step = parts % run;
        real sum = 0;
        for (size_t term = part; term < terms; term += parts) {
            sum += values[(row * channels + channel) * run + place];
            row += row_step;
            place += place_step;
            if (place >= run) {
                place -= run;
                row++;
            }
        }
        sums[part * channels + channel] = sum;
    }
}
