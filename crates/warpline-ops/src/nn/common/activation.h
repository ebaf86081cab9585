// The functions of `Activation`, by the numbers that `Activation::number` gives them.
#pragma once

#include "common.h"

static __device__ __forceinline__ real activated(real x, int activation) {
    if (activation == 1) return x < 0 ? 0 : x;
    if (activation == 2) return 1 / (1 + MATH(exp)(-x));
    if (activation == 3) return MATH(tanh)(x);
    if (activation == 4) return x / 2 * (1 + MATH(erf)(x * REAL(0.70710678118654752)));
    if (activation == 5) {
        const real inner = REAL(0.79788456080286536) * (x + REAL(0.044715) * x * x * x);
        return x / 2 * (1 + MATH(tanh)(inner));
    }
    if (activation == 6) return x / (1 + MATH(exp)(-x));
    return x;
}
