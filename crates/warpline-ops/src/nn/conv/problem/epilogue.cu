#include "activation.h"

// `y` is [rows, channels, run]. `bias` and `residual` may be null.
__global__ void finish(__global real* y, __global const real* bias, __global const real* residual,
                       int activation, size_t len, size_t channels, size_t run) {
    size_t i = THREAD_INDEX;
    if (i >= len) return;
    real value = y[i];
    if (bias) {
        // 64-bit division would cost more than the memory does.
        value += bias[len <= UINT32_MAX ? (uint32_t)i / (uint32_t)run % (uint32_t)channels
                                        : i / run % channels];
    }
    if (residual) value += residual[i];
    y[i] = activated(value, activation);
}
