// The labels of a classifier's rows.
#pragma once

#include "early.h"

// Labels of `width` bytes each, read as unsigned. One that equals `ignored` leaves its row out, and
// any other is a class only if it is below `limit`.
#define LABELS __global const uint8_t* labels, unsigned width, uint64_t ignored, uint64_t limit

FUNCTION uint64_t label_of(__global const uint8_t* labels, unsigned width, size_t row) {
    if (width == 8) return ((__global const uint64_t*)labels)[row];
    if (width == 4) return ((__global const uint32_t*)labels)[row];
    if (width == 2) return ((__global const uint16_t*)labels)[row];
    return labels[row];
}
