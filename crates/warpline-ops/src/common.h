// For portable kernels over the type `real`, which has REAL_BYTES bytes.
#pragma once

#include <math.h>
#include <stdint.h>

// MATH(exp)(x) is the C function for `real`.
#if REAL_BYTES == 4
#define MATH(name) name##f
#else
#define MATH(name) name
#endif

// The thread's place along x, past 2^32 too.
#define THREAD_INDEX ((size_t)blockIdx.x * blockDim.x + threadIdx.x)
