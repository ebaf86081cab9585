// For kernels with a parameter `s` whose fields include axes. The host gives each with `axes::divisor`.
#pragma once

#include "axes.h"

typedef struct {
    uint64_t size, reciprocal;
} Axis;

#define TAKE(index, axis) (unsigned)coordinate(&index, s.axis.size, s.axis.reciprocal)
#define SIZE(axis) (unsigned)s.axis.size
