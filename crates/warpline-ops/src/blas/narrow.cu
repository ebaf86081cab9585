// Copies between f32 and the bits of f16 or bf16.
#include "common.h"
#include "half.h"

__global__ void widen(size_t len, unsigned is_bf16, __global const uint16_t* from, __global float* to) {
    for (size_t i = THREAD_INDEX; i < len; i += (size_t)gridDim.x * blockDim.x) {
        to[i] = is_bf16 ? widen_bf16(from[i]) : widen_f16(from[i]);
    }
}

__global__ void narrow(size_t len, unsigned is_bf16, __global const float* from, __global uint16_t* to) {
    for (size_t i = THREAD_INDEX; i < len; i += (size_t)gridDim.x * blockDim.x) {
        to[i] = is_bf16 ? narrow_bf16(from[i]) : narrow_f16(from[i]);
    }
}
