// Conversions between `float` and the bits of f16 or bf16. They round to nearest, ties to even.
#pragma once

#include "team.h"

FUNCTION float widen_bf16(uint16_t bits) { return __uint_as_float((uint32_t)bits << 16); }

#if defined(__CUDA_ARCH__) && INLINE_PTX && __CUDA_ARCH__ >= 800

FUNCTION uint16_t narrow_bf16(float x) {
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

#else

FUNCTION uint16_t narrow_bf16(float x) {
    const uint32_t bits = __float_as_uint(x);
    return (uint16_t)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#endif

#if defined(__CUDA_ARCH__) && INLINE_PTX

FUNCTION float widen_f16(uint16_t bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

FUNCTION uint16_t narrow_f16(float x) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

#else

FUNCTION float widen_f16(uint16_t bits) {
    const uint32_t size = bits & 0x7fff, normal = (size << 13) + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    const uint32_t subnormal = __float_as_uint((float)(int32_t)size * (1.0f / (1 << 24)));
    return __uint_as_float((size < 0x400 ? subnormal : normal) | (uint32_t)(bits & 0x8000) << 16);
}

FUNCTION uint16_t narrow_f16(float x) {
    const uint32_t bits = __float_as_uint(x), size = bits & 0x7fffffff;
    // The last place of a half is 2^-24, so the addition rounds a subnormal as it should be.
    const uint32_t subnormal = __float_as_uint(__uint_as_float(size) + 0.5f) - 0x3f000000;
    const uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t finite = size < 113u << 23 ? subnormal : normal;
    return (uint16_t)((x != x ? 0x7e00 : size >= 143u << 23 ? 0x7c00 : finite) | (bits >> 16 & 0x8000));
}

#endif
