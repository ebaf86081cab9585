// Local response normalisation of `[rows, channels, run]`. `factor` is alpha over the size. A
// window has `before` channels before its own and `after` after it.
#include "common.h"

#define SETTINGS                                                                           \
    real factor, real beta, real k, size_t before, size_t after, size_t len, size_t channels, \
        size_t run

// The sum of `values`, or of their squares, over the channels around an element.
__device__ __forceinline__ real around(__global const real* values, bool squares, size_t index,
                                       size_t before, size_t after, size_t channels, size_t run) {
    size_t channel = index / run % channels;
    size_t last = index + min(after, channels - 1 - channel) * run;
    real sum = 0;
    for (size_t at = index - min(before, channel) * run; at <= last; at += run) {
        sum += squares ? values[at] * values[at] : values[at];
    }
    return sum;
}

// Sets `y` to the output or, given `dy`, to the part of the gradient that comes from the element's
// own output. `shares` then gets what that output passes on to the others in its window.
__global__ void normalize_locally(__global const real* x, __global const real* dy, __global real* y,
                                  __global real* shares, SETTINGS) {
    size_t index = THREAD_INDEX;
    if (index >= len) return;
    real base = k + factor * around(x, true, index, before, after, channels, run);
    real scaled = (dy ? dy : x)[index] / MATH(pow)(base, beta);
    y[index] = scaled;
    if (dy) shares[index] = scaled * x[index] / base;
}

// An element is in the windows of the channels that its mirrored window holds.
__global__ void add_shares(__global const real* x, __global const real* shares, __global real* dx,
                           SETTINGS) {
    size_t index = THREAD_INDEX;
    if (index >= len) return;
    real sum = around(shares, false, index, after, before, channels, run);
    dx[index] -= 2 * factor * beta * x[index] * sum;
}
