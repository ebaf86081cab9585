// Batch normalisation of `[rows, channels, run]`.
#include "common.h"

__device__ __forceinline__ real inverse_deviation(real variance, real epsilon) {
    return 1 / MATH(sqrt)(variance + epsilon);
}

__global__ void normalize_batch(__global const real* x, __global const real* weight,
                                __global const real* bias, __global const real* mean,
                                __global const real* variance, __global real* y, real epsilon,
                                size_t len, size_t channels, size_t run) {
    size_t index = THREAD_INDEX, channel = index / run % channels;
    if (index >= len) return;
    real scale = weight[channel] * inverse_deviation(variance[channel], epsilon);
    y[index] = (x[index] - mean[channel]) * scale + bias[channel];
}

// `correction` turns the batch's variance into an unbiased estimate.
__global__ void update_running(__global const real* mean, __global const real* variance,
                               __global real* running_mean, __global real* running_variance,
                               real momentum, real correction, size_t channels) {
    size_t channel = THREAD_INDEX;
    if (channel >= channels) return;
    running_mean[channel] = (1 - momentum) * running_mean[channel] + momentum * mean[channel];
    running_variance[channel] =
        (1 - momentum) * running_variance[channel] + momentum * correction * variance[channel];
}

// `products` is each channel's sum of `dy * (x - mean)`. With the batch's own statistics, `terms`
// is the size of a channel; with fixed ones it is 0. Threads below `channels` also set `dweight`.
__global__ void normalize_backward(__global const real* x, __global const real* weight,
                                   __global const real* mean, __global const real* variance,
                                   __global const real* dy, __global const real* products,
                                   __global const real* dbias, __global real* dx,
                                   __global real* dweight, real epsilon, real terms, size_t len,
                                   size_t channels, size_t run) {
    size_t index = THREAD_INDEX, channel = index / run % channels;
    if (index >= len) return;
    if (index < channels) {
        dweight[index] = products[index] * inverse_deviation(variance[index], epsilon);
    }
    real inverse = inverse_deviation(variance[channel], epsilon), gradient = dy[index];
    if (terms > 0) {
        real slope = products[channel] * inverse * inverse;
        gradient -= (dbias[channel] + (x[index] - mean[channel]) * slope) / terms;
    }
    dx[index] = gradient * inverse * weight[channel];
}
