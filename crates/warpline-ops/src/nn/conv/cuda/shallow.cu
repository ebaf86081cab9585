// For few terms, with any number of input channels, as in a network's first layer. A block keeps
// the weights of its channels in shared memory, and each of its WARPS warps goes through tiles of
// pixels on its own. BLOCKS blocks fit on a multiprocessor.
#include "tensor_cores.h"

constexpr int ROWS = 2 * TILE_ROWS;  // pixels for each lane

// The grid is [any, tiles of channels].
__global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    convolve(const float* x, const float* weight, const float* bias, const float* residual,
             float* y, Shape s) {
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const unsigned first_channel = blockIdx.y * 16 * TILE_COLUMNS;
    const unsigned terms = s.window_area.value * s.inputs.value, steps = (terms + 7) / 8;
    extern __shared__ uint4 weights[];  // [steps][TILE_COLUMNS][32], and then:
    uint4* places = weights + steps * TILE_COLUMNS * 32;  // [steps * 8]

#pragma unroll 4
    for (unsigned i = warp; i < steps * TILE_COLUMNS; i += WARPS) {
        auto load = [&](int second, int late) {
            unsigned channel = first_channel + i % TILE_COLUMNS * 16 + weight_channel(lane, second);
            unsigned term = i / TILE_COLUMNS * 8 + late * 4 + lane % 4;
            bool exists = channel < s.outputs && term < terms;
            return exists ? __ldg(weight + (channel * terms + term)) : 0;
        };
        weights[i * 32 + lane] = to_tf32(float4{load(0, 0), load(0, 1), load(1, 0), load(1, 1)});
    }
    for (unsigned term = threadIdx.x; term < steps * 8; term += 32 * WARPS) {
        unsigned channel, tap = s.inputs.divide(term, channel);
        Place place = step_to(s, tap, channel);
        places[term] = {term < terms ? place.row : NOWHERE, place.column, place.offset, 0};
    }
    __syncthreads();

    for (unsigned first_pixel = (blockIdx.x * WARPS + warp) * 16 * TILE_ROWS;
         first_pixel < s.pixels; first_pixel += gridDim.x * WARPS * 16 * TILE_ROWS) {
        auto pixel = [&](int i) { return first_pixel + 8 * i + lane / 4; };
        auto channel = [&](int j) { return first_channel + 16 * j + lane % 4 * 4; };
        Place corners[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) corners[i] = corner(s, pixel(i));

        float next_x[ROWS][2];
        auto load = [&](unsigned step) {
#pragma unroll
            for (int late = 0; late < 2; late++) {
                uint4 stored = places[step * 8 + late * 4 + lane % 4];
                Place place = {stored.x, stored.y, stored.z};
#pragma unroll
                for (int i = 0; i < ROWS; i++) {
                    next_x[i][late] = load_input<float>(s, x, corners[i], place);
                }
            }
        };
        load(0);

        float4 sums[ROWS][TILE_COLUMNS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
#pragma unroll
            for (int j = 0; j < TILE_COLUMNS; j++) {
                sums[i][j] = load_addend(s, bias, residual, pixel(i), channel(j));
            }
        }
        for (unsigned step = 0; step < steps; step++) {
            uint2 a[ROWS];
#pragma unroll
            for (int i = 0; i < ROWS; i++) a[i] = {to_tf32(next_x[i][0]), to_tf32(next_x[i][1])};
            if (step + 1 < steps) load(step + 1);
#pragma unroll
            for (int j = 0; j < TILE_COLUMNS; j++) {
                uint4 b = weights[(step * TILE_COLUMNS + j) * 32 + lane];
#pragma unroll
                for (int i = 0; i < ROWS; i += 2) {
                    multiply(sums[i][j], sums[i + 1][j], a[i], a[i + 1], b);
                }
            }
        }
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
#pragma unroll
            for (int j = 0; j < TILE_COLUMNS; j++) store(s, y, pixel(i), channel(j), sums[i][j]);
        }
    }
}
