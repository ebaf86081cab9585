// Cross-entropy of `[rows, classes]`, after a softmax or its logarithm.
#include "common.h"

__global__ void pick_losses(__global const real* logarithms, __global const uint64_t* labels,
                            __global real* losses, size_t rows, size_t classes) {
    size_t row = THREAD_INDEX;
    if (row >= rows) return;
    uint64_t label = labels[row];
    losses[row] = label < classes ? -logarithms[row * classes + label] : NAN;
}

// Turns probabilities into the gradient of the mean loss.
__global__ void subtract_labels(__global real* values, __global const uint64_t* labels, size_t rows,
                                size_t classes) {
    size_t index = THREAD_INDEX, row = index / classes;
    if (row >= rows) return;
    uint64_t label = labels[row];
    real wanted = label == index - row * classes ? 1 : 0;
    values[index] = label < classes ? (values[index] - wanted) / rows : NAN;
}
