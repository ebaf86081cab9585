// For kernels that suit both kinds of device. If SERIAL, a thread walks a long run of elements in
// loops that vectorise. Otherwise a team of neighbouring threads shares the run.
#pragma once

#include "common.h"

#define FUNCTION static __device__ __forceinline__

// Elements that move together in one access.
#define PACK(T, lanes) struct __align__((lanes) * sizeof(T)) { T lane[lanes]; }

// TEAM_REDUCTION(name, T, combine) declares `T name(T value, unsigned team, __local T* scratch)`,
// which gives each thread the combination of its team's values. The whole block calls it. `team` is
// a power of two that divides the block, and `scratch` has SCRATCH(block) elements for this call
// alone.
#ifdef WARPLINE_OPENCL

#define SCRATCH(block) (block)
#define TEAM_REDUCTION(name, T, combine)                                  \
    FUNCTION T name(T value, unsigned team, __local T* scratch) {         \
        const unsigned self = threadIdx.x, member = self & (team - 1);    \
        scratch[self] = value;                                            \
        __syncthreads();                                                  \
        for (unsigned gap = team / 2; gap; gap /= 2) {                    \
            if (member < gap) {                                           \
                value = combine(value, scratch[self + gap]);              \
                scratch[self] = value;                                    \
            }                                                             \
            __syncthreads();                                              \
        }                                                                 \
        return scratch[self - member];                                    \
    }

#elif !SERIAL

// The value of another lane of the warp.
template <class T> FUNCTION T from_lane(T value, unsigned lane) {
    uint32_t words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
    for (uint32_t& word : words) word = __shfl_sync(~0u, word, lane);
    memcpy(&value, words, sizeof(T));
    return value;
}

#define SCRATCH(block) ((block) / 32)
#define TEAM_REDUCTION(name, T, combine)                                                 \
    FUNCTION T name##_in_warp(T value, unsigned lanes) {                                 \
        _Pragma("unroll") for (unsigned gap = 16; gap; gap /= 2)                         \
            if (gap < lanes) value = combine(value, from_lane(value, threadIdx.x ^ gap)); \
        return value;                                                                    \
    }                                                                                    \
    FUNCTION T name(T value, unsigned team, T* scratch) {                                \
        value = name##_in_warp(value, team);                                             \
        if (team <= 32) return value;                                                    \
        const unsigned warp = threadIdx.x / 32, last = team / 32 - 1;                    \
        if (threadIdx.x % 32 == 0) scratch[warp] = value;                                \
        __syncthreads();                                                                 \
        return name##_in_warp(scratch[(warp & ~last) | (threadIdx.x & last)], last + 1); \
    }

#endif

#if SERIAL

// A call into the maths library keeps a loop from vectorising, so the three functions that networks
// need most are written out. Each is within 2 units in the last place.

FUNCTION float inline_expf(float x) {
    const bool vanishes = x < -104.0f;
    const float held = vanishes ? 0.0f : x > 89.0f ? 89.0f : x;
    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    const float shifted = held * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f;
    const float r = (held - n * 0.693359375f) + n * 2.12194440e-4f;
    const float high = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    const float series = 1.0f + (r + r * r * (0.5f + r * (1.0f / 6 + r * high)));
    // 2^n is two factors, as it may be too large or too small for one.
    const uint32_t biased = __float_as_uint(shifted) - 0x4b400000u + 2 * 127, first = biased / 2;
    const float partly = series * __uint_as_float(first << 23);
    return vanishes ? 0.0f : partly * __uint_as_float((biased - first) << 23);
}

FUNCTION float inline_tanhf(float x) {
    const float size = fabsf(x), s = x * x;
    const float high = 62.0f / 2835 + s * (-1382.0f / 155925 + s * (21844.0f / 6081075));
    const float low = -1.0f / 3 + s * (2.0f / 15 + s * (-17.0f / 315 + s * high));
    const float series = size + size * s * low;
    const float quotient = 1.0f - 2.0f / (inline_expf(2 * size) + 1.0f);
    return copysignf(size < 0.5f ? series : quotient, x);
}

// The polynomials are least-squares fits: of erf(x) / x - 1 up to 1, and of log(erfc(x)) from 1 to 4.
FUNCTION float inline_erff(float x) {
    const float size = fabsf(x), s = x * x, t = size > 4.0f ? 3.0f : size - 1.0f;
    const float high = -0.0268543288f + s * (0.00518931216f + s * (-8.0188550e-4f + s * 7.8824974e-5f));
    const float series = size + size * (0.128379166f + s * (-0.37612626f + s * (0.112835974f + s * high)));
    const float bend = -0.041419223f + t * (0.0097411331f + t * (-0.0017085726f + t * 1.5327828e-4f));
    const float rest = inline_expf(-1.8496056f + t * (-2.6389654f + t * (-0.84313673f + t * bend)));
    return copysignf(size < 1.0f ? series : 1.0f - rest, x);
}

#undef erff
#define erff inline_erff
#undef expf
#define expf inline_expf
#undef tanhf
#define tanhf inline_tanhf

#endif
