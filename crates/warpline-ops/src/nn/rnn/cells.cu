// One step of a recurrent layer, beside its matrix product.
#include "cells.h"

// Loops over a thread's states.
#define FOR_EACH_STATE                                                           \
    await_earlier_kernels();                                                     \
    for (size_t state = THREAD_INDEX; state < s.directions * s.batch * s.hidden; \
         state += (size_t)gridDim.x * blockDim.x) {                              \
        const size_t line = state / s.hidden, direction = line >= s.batch;       \
        const Places at = places_of(s, direction, line - direction * s.batch, state - line * s.hidden);
#define END_FOR }

// `recurrent` is the product of the hidden state `h`.
__global__ void forward_step(const Step s, FORWARD_PARAMETERS, __global const real* recurrent,
                             __global real* h) {
    FOR_EACH_STATE
        Terms terms = read_terms(s, at, h[state], FORWARD_ARGUMENTS);
        UNROLLED(g, 4) if (g < GATES_OF(s.cell)) {
            terms.from_hidden[g] += recurrent[(line * GATES_OF(s.cell) + g) * s.hidden + at.feature];
        }
        h[state] = advance(s, at, terms, FORWARD_ARGUMENTS);
    END_FOR
}

__global__ void backward_step(const Step s, BACKWARD_PARAMETERS) {
    FOR_EACH_STATE
        retreat(s, at, read_saved(s, at, dh[state], BACKWARD_ARGUMENTS), BACKWARD_ARGUMENTS);
    END_FOR
}
