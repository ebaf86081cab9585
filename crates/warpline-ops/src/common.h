// For portable kernels over the type `real`, which has REAL_BYTES bytes.
#pragma once

#include <math.h>
#include <stdint.h>

// MATH(exp)(x) is the C function for `real`, and REAL(0.5) is a constant of that type.
#if REAL_BYTES == 4
#define MATH(name) name##f
#else
#define MATH(name) name
#endif
#define REAL(number) MATH(number)

// The thread's place along x, past 2^32 too.
#define THREAD_INDEX ((size_t)blockIdx.x * blockDim.x + threadIdx.x)

// A float that takes many small terms one by one drifts, and at last stops growing. So a long sum
// adds its terms to `recent`, and after each RECENT of them moves that into `total`. What does not
// fit there stays behind for the next time, as in Kahan's summation.
#define RECENT 256
#define CARRY(total, recent)                                             \
    do {                                                                 \
        const real carried = (total) + (recent);                         \
        const real left_over = (recent) - (carried - (total));           \
        (recent) = left_over - left_over == 0 ? left_over : 0;           \
        (total) = carried;                                               \
    } while (0)

// A loop of a fixed length, whose index may pick from an array that is to stay in registers.
#ifdef __WARPLINE_CXX
#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < count; i++)
#else
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < count; i++)
#endif
