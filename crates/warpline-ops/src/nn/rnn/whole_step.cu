// One step of a small recurrent layer with its matrix product, for CUDA.
//
// A warp multiplies four rows of the matrix with the vectors of SEQUENCES sequences. In a forward step
// of an LSTM or a GRU those rows are the gates of one feature, and otherwise they are four features.
// Its lanes share the terms, and each loads AT_ONCE packs of a row before it uses any.
// The axes of the grid are features, sequences and directions.
#include "cells.h"

#ifndef WARPLINE_OPENCL

#define BY_GATES (!BACKWARD && GATES_OF(CELL) > 1)
#define ROWS (BY_GATES ? GATES_OF(CELL) : 4)
#define SUMS (4 * SEQUENCES)

typedef PACK(real, LANES) Pack;

// Gives the lane `4 * sequence + row` that sum. `rows` and `vectors` say where each starts.
FUNCTION real multiply(const real* matrix, const unsigned* rows, const real* factors,
                       const unsigned* vectors, unsigned terms, bool is_reversed) {
    real sums[SUMS] = {};
#pragma unroll 1
    for (unsigned first = threadIdx.x * LANES; first < terms; first += AT_ONCE * 32 * LANES) {
        Pack weights[AT_ONCE][4] = {}, values[AT_ONCE][SEQUENCES] = {};
        UNROLLED(turn, AT_ONCE) {
            const unsigned done = first + turn * 32 * LANES;
            const unsigned term = is_reversed ? terms - LANES - done : done;
            if (turn > 0 && done >= terms) continue;
            UNROLLED(i, ROWS) weights[turn][i] = *(const Pack*)(matrix + (rows[i] + term));
            UNROLLED(j, SEQUENCES) values[turn][j] = *(const Pack*)(factors + (vectors[j] + term));
        }
        UNROLLED(turn, AT_ONCE) UNROLLED(j, SEQUENCES) UNROLLED(i, ROWS) UNROLLED(k, LANES) {
            sums[4 * j + i] += weights[turn][i].lane[k] * values[turn][j].lane[k];
        }
    }
    // In each round, a lane keeps half of its sums and hands the others over.
    UNROLLED(round, 5) {
        const int gap = 16 >> round;
        if (gap >= SUMS) {
            UNROLLED(i, SUMS) sums[i] += __shfl_xor_sync(~0u, sums[i], gap);
            continue;
        }
        const bool is_upper = threadIdx.x & gap;
        UNROLLED(i, SUMS / 2) if (i < gap) {
            const real given = is_upper ? sums[i] : sums[i + gap];
            sums[i] = (is_upper ? sums[i + gap] : sums[i]) + __shfl_xor_sync(~0u, given, gap);
        }
    }
    return sums[0];
}

// A direction's matrix starts `matrix_step` after the other's, and has a row of `terms` for each gate
// and feature. Its vectors start at `first_vectors[direction]`, and are `vector_step` apart.
typedef struct {
    uint64_t terms, matrix_step, first_vectors[2], vector_step;
} Factors;

// Forward, the vectors are the hidden state, and `h` gets the next one. Backward, they are the
// gradients of the later step's gates, and the matrix is transposed.
#if BACKWARD
__global__ void whole_step(Step s, BACKWARD_PARAMETERS, const Factors f, __global const real* matrix) {
    const real* factors = CELL == GRU ? dhidden_gates : dgates;
#else
__global__ void whole_step(Step s, FORWARD_PARAMETERS, const Factors f, __global const real* matrix,
                           __global const real* factors, __global real* h) {
#endif
    s.cell = CELL;
    const unsigned hidden = (unsigned)s.hidden, batch = (unsigned)s.batch, terms = (unsigned)f.terms;
    // Every other step goes through the matrix backwards, and so starts with what is still in the cache.
    const bool is_reversed = s.step % 2;
    const unsigned block = is_reversed ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const unsigned direction = is_reversed ? gridDim.z - 1 - blockIdx.z : blockIdx.z;
    const unsigned first_feature = (block * blockDim.y + threadIdx.y) * (BY_GATES ? 1 : 4);
    const unsigned first_sequence = (blockIdx.y * blockDim.z + threadIdx.z) * SEQUENCES;
    // Those past the end repeat the last.
    unsigned rows[4], vectors[SEQUENCES];
    UNROLLED(i, 4) {
        const unsigned own = min(first_feature + (BY_GATES ? 0 : i), hidden - 1);
        rows[i] = (own + (BY_GATES ? i * hidden : 0)) * terms;
    }
    UNROLLED(j, SEQUENCES) vectors[j] = min(first_sequence + j, batch - 1) * (unsigned)f.vector_step;
    const unsigned feature = first_feature + (BY_GATES ? 0 : threadIdx.x % 4);
    const unsigned sequence = first_sequence + threadIdx.x / 4;
    const bool has_state = threadIdx.x < SUMS && feature < hidden && sequence < batch &&
                           (!BY_GATES || threadIdx.x % 4 == 0);
    const Places at = places_of(s, direction, min(sequence, batch - 1), min(feature, hidden - 1));
    matrix += direction * f.matrix_step;
    const real* own_factors = factors + (direction ? f.first_vectors[1] : f.first_vectors[0]);

    await_earlier_kernels();
#if BACKWARD
    Saved saved = {};
    if (has_state) saved = read_saved(s, at, CELL == GRU ? dh[at.state] : 0, BACKWARD_ARGUMENTS);
    saved.dhidden += multiply(matrix, rows, own_factors, vectors, terms, is_reversed);
    if (has_state) retreat(s, at, saved, BACKWARD_ARGUMENTS);
#else
    Terms own = {};
    if (has_state) own = read_terms(s, at, factors[at.state], FORWARD_ARGUMENTS);
    const real sum = multiply(matrix, rows, own_factors, vectors, terms, is_reversed);
    UNROLLED(g, GATES_OF(CELL)) own.from_hidden[g] += __shfl_down_sync(~0u, sum, g);
    if (has_state) h[at.state] = advance(s, at, own, FORWARD_ARGUMENTS);
#endif
}

#endif
