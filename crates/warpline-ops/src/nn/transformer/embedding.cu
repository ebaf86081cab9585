// Copies rows of a table of `[rows, width]`, and sums their gradients.
#include "rows.h"

#if INDEX_BYTES == 8
typedef uint64_t Index;
#elif INDEX_BYTES == 4
typedef uint32_t Index;
#elif INDEX_BYTES == 2
typedef uint16_t Index;
#else
typedef uint8_t Index;
#endif

// Indices are read as unsigned, and name a row only if they are below `limit`.
#define INDICES __global const Index* RESTRICT indices, size_t count, uint64_t limit

// The loads that a thread has in flight.
#define BATCH 4

// A team copies one row.
__global__ void ROOMY gather(__global const stored* RESTRICT table, INDICES,
                             __global stored* RESTRICT y, unsigned width, unsigned team_bits) {
    await_earlier_kernels();
    if (TEAM_INDEX >= count) return;
    const uint64_t index = indices[TEAM_INDEX];
    y += TEAM_INDEX * width;
    if (index >= limit) {
        for (size_t i = MEMBER; i < width; i += TEAM) y[i] = TO_STORED(NAN);
        return;
    }
    table += index * width;
#if SERIAL
    for (size_t i = 0; i < width; i++) y[i] = table[i];
#else
    const unsigned packs = width / LANES;
    for (unsigned at = MEMBER; at < packs; at += BATCH * TEAM) {
        Pack batch[BATCH];
        UNROLL for (unsigned k = 0; k < BATCH; k++)
            batch[k] = PACK_OF(table, min(at + k * TEAM, packs - 1));
        UNROLL for (unsigned k = 0; k < BATCH; k++)
            if (at + k * TEAM < packs) PACK_TO(y, at + k * TEAM) = batch[k];
    }
#endif
}

// The gradient sorts the indices' `keys`, so that each row of the table has a run of them. `order`
// then says which row of `dy` goes with each. So that no thread is left alone with a long run, each
// CHUNK of sorted keys that are all the same is summed beforehand.

// An index that is out of range has the key `rows`.
__global__ void make_keys(INDICES, __global uint32_t* keys, uint32_t rows) {
    if (THREAD_INDEX >= count) return;
    const uint64_t index = indices[THREAD_INDEX];
    keys[THREAD_INDEX] = index < limit ? (uint32_t)index : rows;
}

// Finds where the run of each key up to `rows` starts.
__global__ void find_runs(__global const uint32_t* __restrict__ keys, __global uint32_t* __restrict__ starts,
                          uint32_t count, uint32_t rows) {
    if (THREAD_INDEX > rows) return;
    uint32_t low = 0, high = count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (keys[middle] < THREAD_INDEX) low = middle + 1;
        else high = middle;
    }
    starts[THREAD_INDEX] = low;
}

// A thread has the sums of `held` adjacent columns from `column` on.
#define HELD (SERIAL ? 256 : LANES)
#define EACH_COLUMNS for (size_t column = MEMBER * HELD; column < width; column += TEAM * HELD)
#if SERIAL
#define EACH_HELD for (size_t k = 0, held = min((size_t)HELD, width - column); k < held; k++)
#else
#define EACH_HELD UNROLL for (unsigned k = 0; k < HELD; k++)
#endif

#define GRADIENTS __global const stored* __restrict__ dy, __global const uint32_t* __restrict__ order

FUNCTION void add_rows(real* sums, __global const stored* dy, __global const uint32_t* order, uint32_t from,
                       uint32_t to, size_t column, unsigned width) {
#if SERIAL
    for (uint32_t at = from; at < to; at++) {
        __global const stored* row = dy + (size_t)order[at] * width + column;
        EACH_HELD sums[k] += TO_REAL(row[k]);
    }
#else
    for (uint32_t at = from; at < to; at += BATCH) {
        Pack batch[BATCH];
        UNROLL for (unsigned b = 0; b < BATCH; b++)
            batch[b] = PACK_OF(dy + (size_t)order[min(at + b, to - 1)] * width, column / LANES);
        UNROLL for (unsigned b = 0; b < BATCH; b++)
            EACH_HELD sums[k] += at + b < to ? TO_REAL(batch[b].lane[k]) : 0;
    }
#endif
}

// A team takes one of the `count` whole chunks.
__global__ void sum_chunks(GRADIENTS, __global const uint32_t* __restrict__ keys,
                           __global real* __restrict__ chunks, uint32_t count, unsigned width,
                           unsigned team_bits) {
    if (TEAM_INDEX >= count) return;
    const uint32_t from = (uint32_t)TEAM_INDEX * CHUNK;
    if (keys[from] != keys[from + CHUNK - 1]) return;
    EACH_COLUMNS {
        real sums[HELD] = {0};
        add_rows(sums, dy, order, from, from + CHUNK, column, width);
        EACH_HELD chunks[TEAM_INDEX * width + column + k] = sums[k];
    }
}

// A team writes one row of the gradient.
__global__ void sum_runs(GRADIENTS, __global const uint32_t* __restrict__ starts,
                         __global const real* __restrict__ chunks, __global stored* __restrict__ dtable,
                         uint32_t count, uint32_t rows, unsigned width, unsigned team_bits) {
    if (TEAM_INDEX >= rows) return;
    const uint32_t from = starts[TEAM_INDEX], to = starts[TEAM_INDEX + 1];
    const uint32_t first = (from + CHUNK - 1) / CHUNK, end = max(first, to / CHUNK);
    const real initial = starts[rows] < count ? NAN : 0;
    dtable += TEAM_INDEX * width;
    EACH_COLUMNS {
        real sums[HELD];
        EACH_HELD sums[k] = initial;
        add_rows(sums, dy, order, from, min(first * CHUNK, to), column, width);
#pragma unroll 4
        for (size_t chunk = first; chunk < end; chunk++)
            EACH_HELD sums[k] += chunks[chunk * width + column + k];
        add_rows(sums, dy, order, end * CHUNK, to, column, width);
#if SERIAL
        EACH_HELD dtable[column + k] = TO_STORED(sums[k]);
#else
        Pack pack;
        EACH_HELD pack.lane[k] = TO_STORED(sums[k]);
        PACK_TO(dtable, column / LANES) = pack;
#endif
    }
}
