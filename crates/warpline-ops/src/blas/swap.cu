#include "common.h"

__global__ void exchange(size_t len, __global real* x, __global real* y) {
    for (size_t i = THREAD_INDEX; i < len; i += (size_t)gridDim.x * blockDim.x) {
        real kept = x[i];
        x[i] = y[i];
        y[i] = kept;
    }
}
