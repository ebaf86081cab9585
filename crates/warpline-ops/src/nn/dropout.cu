// Dropout with a mask from Philox.
#include "early.h"
#include "philox.h"

typedef struct __align__(16) { real lane[4]; } Quad;

// A thread takes QUADS times four elements. One is dropped if its word is below `threshold`. In a
// graph, each block counts the earlier replays in its element of `replays`. Otherwise that is null.
__global__ void drop_elements(__global const real* RESTRICT x, __global real* RESTRICT y,
                              size_t len, uint64_t seed, uint64_t step, __global uint64_t* replays,
                              uint64_t threshold, real scale) {
    await_earlier_kernels();
    const uint64_t earlier = replays ? replays[blockIdx.x] : 0;
    const bool is_aligned = ((size_t)x | (size_t)y) % 16 == 0;
    for (int turn = 0; turn < QUADS; turn++) {
        const size_t quad = THREAD_INDEX * QUADS + turn;
        if (quad * 4 >= len) break;
        const bool is_whole = is_aligned && quad * 4 + 4 <= len;
        Quad values;
        if (is_whole) values = ((__global const Quad*)x)[quad];
        else UNROLLED(i, 4) values.lane[i] = quad * 4 + i < len ? x[quad * 4 + i] : 0;
        uint32_t words[4];
        philox(seed, quad, step + earlier, words);
        UNROLLED(i, 4) values.lane[i] *= words[i] < threshold ? 0 : scale;
        if (is_whole) ((__global Quad*)y)[quad] = values;
        else UNROLLED(i, 4) if (quad * 4 + i < len) y[quad * 4 + i] = values.lane[i];
    }
    if (!replays) return;
#if !SERIAL
    __syncthreads();
#endif
    if (threadIdx.x == 0) replays[blockIdx.x] = earlier + 1;
}
