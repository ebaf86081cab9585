// The operations of closures. Each takes the type of its result, then variables, and is defined for
// all of their values.
#pragma once

#include "half.h"

#ifdef WARPLINE_OPENCL
#pragma OPENCL FP_CONTRACT OFF
#endif

// A function that the compiler works on by itself.
#define APART static __device__ __attribute__((noinline))

typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef float f32;
typedef u16 f16;
typedef u16 bf16;
typedef struct { f32 re, im; } c32;

#define BY_REPEATED_SQUARING(T)                                                      \
    FUNCTION T power_##T(T base, i32 exponent) {                                     \
        T product = 1;                                                               \
        for (u32 left = exponent < 0 ? 0u - (u32)exponent : (u32)exponent; left;) {  \
            if (left & 1) product *= base;                                           \
            base *= base;                                                            \
            left >>= 1;                                                              \
        }                                                                            \
        return exponent < 0 ? 1 / product : product;                                 \
    }

#define BY_PARTS(T, Part) FUNCTION T complex_##T(Part re, Part im) { const T z = {re, im}; return z; }

BY_REPEATED_SQUARING(f32)
BY_PARTS(c32, f32)

#if !defined(WARPLINE_OPENCL) || defined(cl_khr_fp64)
typedef double f64;
typedef struct { f64 re, im; } c64;
BY_PARTS(c64, f64)
BY_REPEATED_SQUARING(f64)

// An inexact result is odd, so that it is no tie when it is rounded again to 16 bits.
FUNCTION f32 round_to_odd(f64 x) {
    const f32 nearest = (f32)x;
    const u32 toward_zero = __float_as_uint(nearest) - (x < 0 ? nearest < x : nearest > x);
    return __uint_as_float(toward_zero | (nearest != x));
}
#endif

// Any type. `a != a` holds for NaN alone.

#define CONVERT(T, a) ((T)a)
#define SELECT(T, condition, a, b) (condition ? a : b)
#define EQUAL(T, a, b) (a == b)
#define UNEQUAL(T, a, b) (a != b)
#define LESS(T, a, b) (a < b)
#define AT_MOST(T, a, b) (a <= b)
#define GREATER(T, a, b) (a > b)
#define AT_LEAST(T, a, b) (a >= b)
#define LESSER(T, a, b) ((b < a) | (a != a) ? b : a)
#define LARGER(T, a, b) ((b > a) | (a != a) ? b : a)
#define MINIMUM(T, a, b) ((b < a) | (b != b) ? b : a)
#define MAXIMUM(T, a, b) ((b > a) | (b != b) ? b : a)
#define NOT(T, a) (!a)

// Floats.

#define ADD(T, a, b) (a + b)
#define SUBTRACT(T, a, b) (a - b)
#define MULTIPLY(T, a, b) (a * b)
#define DIVIDE(T, a, b) (a / b)
#define NEGATE(T, a) (-a)
#define RECIPROCAL(T, a) (1 / a)
#define POWER(T, a, b) power_##T(a, b)
#define TO_BITS(T, a) ((T)TO_BITS_##T(a))
#define TO_BITS_u32(a) __float_as_uint(a)
#define TO_BITS_u64(a) __double_as_longlong(a)
#define FROM_BITS(T, a) FROM_BITS_##T(a)
#define FROM_BITS_f32(a) __uint_as_float((u32)a)
#define FROM_BITS_f64(a) __longlong_as_double((i64)a)
#define FROM_BITS_f16(a) ((f16)a)
#define FROM_BITS_bf16(a) ((bf16)a)

// Complex numbers.

#define COMPLEX(T, re, im) complex_##T(re, im)
#define REAL_PART(T, a) a.re
#define IMAGINARY_PART(T, a) a.im

// 16-bit floats, which are held as their bits.

#define WIDEN_F16(T, a) widen_f16(a)
#define WIDEN_BF16(T, a) widen_bf16(a)
#define ROUND_TO_ODD(T, a) round_to_odd(a)
#define NARROW(T, a) narrow_##T(a)

// For a result that is then narrowed. A GPU's exact division would take longer than its memory.
#if defined(__CUDA_ARCH__) && INLINE_PTX
#define ROUGH_LOGISTIC(T, a) __fdividef(1.0f, 1.0f + __expf(-a))
#else
#define ROUGH_LOGISTIC(T, a) (1.0f / (1.0f + expf(-a)))
#endif

// Atomic writes, for types of 32 and 64 bits.

#define WORD_32(at) ((__global unsigned*)(at))
#ifdef WARPLINE_OPENCL
#define WORD_64(at) ((__global u64*)(at))
#else
#define WORD_64(at) ((unsigned long long*)(at))
#endif
#define SET_u32(at, a) atomicExch(WORD_32(at), (u32)a)
#define SET_u64(at, a) atomicExch(WORD_64(at), (u64)a)
#define SET_i32 SET_u32
#define SET_i64 SET_u64
#define SET_f32(at, a) SET_u32(at, __float_as_uint(a))
#define SET_f64(at, a) SET_u64(at, __double_as_longlong(a))
#define SET_c32(at, a) (SET_f32(&(at)->re, a.re), SET_f32(&(at)->im, a.im))
#define SET_c64(at, a) (SET_f64(&(at)->re, a.re), SET_f64(&(at)->im, a.im))
#define ADD_TO_u32(at, a) atomicAdd(WORD_32(at), (u32)a)
#define ADD_TO_u64(at, a) atomicAdd(WORD_64(at), (u64)a)
#define ADD_TO_i32 ADD_TO_u32
#define ADD_TO_i64 ADD_TO_u64
#define ADD_TO_f32 atomicAdd
#define ADD_TO_f64 atomicAdd
#define ADD_TO_c32(at, a) (atomicAdd(&(at)->re, a.re), atomicAdd(&(at)->im, a.im))
#define ADD_TO_c64 ADD_TO_c32

// Integers. C leaves signed overflow undefined and promotes narrow types to `int`, so arithmetic is
// done in `u64`, which compilers narrow again.

#define WIDTH(T) (8 * sizeof(T))
#define IS_SIGNED(T) ((T)-1 < (T)0)
#define ONES(T) (~(u64)0 >> (64 - WIDTH(T)))
#define HIGHEST(T) ((T)(ONES(T) >> IS_SIGNED(T)))
#define LOWEST(T) ((T)~HIGHEST(T))

#define WRAPPING_ADD(T, a, b) ((T)((u64)a + (u64)b))
#define WRAPPING_SUBTRACT(T, a, b) ((T)((u64)a - (u64)b))
#define WRAPPING_MULTIPLY(T, a, b) ((T)((u64)a * (u64)b))
#define WRAPPING_NEGATE(T, a) ((T)(0 - (u64)a))
#define ABS(T, a) (a < (T)0 ? WRAPPING_NEGATE(T, a) : a)
#define IS_MINUS_ONE(T, a) (IS_SIGNED(T) && a == (T)-1)
// This, SHIFT_LEFT and SATURATE narrow last, or llvmpipe 22.3 with LLVM 15 would crash on `i8`.
#define QUOTIENT(T, a, b) ((T)(b == 0 ? 0 : IS_MINUS_ONE(T, b) ? 0 - (u64)a : (u64)(a / b)))
#define REMAINDER(T, a, b) (b == 0 || IS_MINUS_ONE(T, b) ? (T)0 : (T)(a % b))

#define AND(T, a, b) ((T)(a & b))
#define OR(T, a, b) ((T)(a | b))
#define XOR(T, a, b) ((T)(a ^ b))
#define COMPLEMENT(T, a) ((T)~a)
#define SHIFT_LEFT(T, a, b) ((T)((u64)b < WIDTH(T) ? (u64)a << b : 0))
#define SHIFT_RIGHT(T, a, b) ((u64)b < WIDTH(T) ? (T)(a >> b) : a < (T)0 ? (T)-1 : (T)0)
#define COUNT_ONES(T, a) ((T)__popcll((u64)a & ONES(a)))
#define LEADING_ZEROS(T, a) ((T)(__clzll((i64)((u64)a & ONES(a))) - (64 - WIDTH(a))))
#define TRAILING_ZEROS(T, a) ((T)__popcll(~(u64)a & ((u64)a - 1) & ONES(a)))

// Where a float cannot hold HIGHEST, the comparison rounds that up to the first value out of range.
#define SATURATE(T, a)                                                                      \
    ((T)(a != a ? 0 : a >= HIGHEST(T) ? (u64)HIGHEST(T) : a <= LOWEST(T) ? (u64)LOWEST(T) \
         : WIDTH(T) < 32 ? (u64)(i32)a : (u64)(T)a))
