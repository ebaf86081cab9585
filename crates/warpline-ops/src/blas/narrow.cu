// Conversions between f32 and the bits of f16 or bf16. They round to nearest, ties to even.
#include "common.h"

// f32's exponent bias less f16's, in place.
#define REBIAS (112u << 23)
#define INFINITE 0x7f800000u
// The smallest f16 is 2^-24.
#define F16_UNITS 16777216.0f

__device__ float from_f16(uint32_t bits) {
    uint32_t size = bits & 0x7fffu;
    uint32_t wide = size >= 0x7c00u ? INFINITE | size << 13
        : size >= 0x400u ? (size << 13) + REBIAS
        : __float_as_uint((float)size * (1 / F16_UNITS));
    return __uint_as_float((bits & 0x8000u) << 16 | wide);
}

__device__ uint32_t shift_rounding(uint32_t bits, unsigned places) {
    return (bits + (1u << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

__device__ uint32_t to_f16(float value) {
    uint32_t bits = __float_as_uint(value), size = bits & 0x7fffffffu;
    uint32_t narrowed = size > INFINITE ? 0x7e00u
        : size >= REBIAS + (1u << 23) ? min(shift_rounding(size - REBIAS, 13), 0x7c00u)
        : (uint32_t)rintf(fabsf(value) * F16_UNITS);
    return (bits >> 16 & 0x8000u) | narrowed;
}

__device__ uint32_t to_bf16(float value) {
    return value != value ? 0x7fc0u : shift_rounding(__float_as_uint(value), 16);
}

__global__ void widen(size_t len, unsigned is_bf16, __global const uint16_t* from, __global float* to) {
    for (size_t i = THREAD_INDEX; i < len; i += (size_t)gridDim.x * blockDim.x) {
        to[i] = is_bf16 ? __uint_as_float((uint32_t)from[i] << 16) : from_f16(from[i]);
    }
}

__global__ void narrow(size_t len, unsigned is_bf16, __global const float* from, __global uint16_t* to) {
    for (size_t i = THREAD_INDEX; i < len; i += (size_t)gridDim.x * blockDim.x) {
        to[i] = (uint16_t)(is_bf16 ? to_bf16(from[i]) : to_f16(from[i]));
    }
}
