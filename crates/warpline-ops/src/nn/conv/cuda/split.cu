// For few pixels with many terms. The WARPS warps of each of a cluster's BLOCKS blocks share the
// terms of one tile, 16 input channels at a time, and add their sums in a fixed order. No two warps
// need the same term, so operands go straight from memory to registers.
#include "tensor_cores.h"

constexpr int THREADS = 32 * WARPS;
constexpr int ROWS = 2 * TILE_ROWS;               // pixels for each lane
constexpr int ITEMS = 32 * ROWS * TILE_COLUMNS;   // float4s in a tile
constexpr int OWNED = ITEMS / BLOCKS;             // those that one block finishes
constexpr int TURNS = (OWNED + THREADS - 1) / THREADS;

__device__ void store_in_block(float4* local, unsigned block, float4 v) {
    asm volatile("{ .reg .u32 remote;\n"
                 "mapa.shared::cluster.u32 remote, %0, %1;\n"
                 "st.shared::cluster.v4.f32 [remote], {%2, %3, %4, %5}; }"
                 :
                 : "r"((unsigned)__cvta_generic_to_shared(local)), "r"(block), "f"(v.x), "f"(v.y),
                   "f"(v.z), "f"(v.w)
                 : "memory");
}

// The grid is [tiles of pixels, tiles of channels, BLOCKS].
__global__ void __launch_bounds__(THREADS)
#if BLOCKS > 1
    __cluster_dims__(1, 1, BLOCKS)
#endif
    convolve(const float* x, const float* weight, const float* bias, const float* residual,
             float* y, Shape s) {
    extern __shared__ float4 of_warps[];  // [WARPS][ITEMS], and then:
    float4* of_blocks = of_warps + WARPS * ITEMS;  // [BLOCKS][OWNED]
    // A block's shared memory exists only once it has started.
    if (BLOCKS > 1) asm volatile("barrier.cluster.arrive.relaxed.aligned;");

    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const unsigned first_pixel = blockIdx.x * 16 * TILE_ROWS;
    const unsigned first_channel = blockIdx.y * 16 * TILE_COLUMNS;
    const unsigned terms = s.window_area.value * s.inputs.value;
    const unsigned share = (terms / 16 + BLOCKS - 1) / BLOCKS;
    const unsigned begin = blockIdx.z * share + warp;
    const unsigned end = min(terms / 16, (blockIdx.z + 1) * share);

    Place corners[ROWS];
    unsigned filters[2 * TILE_COLUMNS];
#pragma unroll
    for (int i = 0; i < ROWS; i++) corners[i] = corner(s, first_pixel + 8 * i + lane / 4);
#pragma unroll
    for (int j = 0; j < 2 * TILE_COLUMNS; j++) {
        unsigned channel = first_channel + j / 2 * 16 + weight_channel(lane, j % 2);
        filters[j] = min(channel, s.outputs - 1) * terms;
    }

    // A block's steps go through the window first, so that they find x in the cache.
    float4 next_x[ROWS], next_weights[2 * TILE_COLUMNS];
    auto load = [&](unsigned step) {
        unsigned tap, channel = s.window_area.divide(step, tap) * 16 + lane % 4 * 4;
#pragma unroll
        for (int j = 0; j < 2 * TILE_COLUMNS; j++) {
            const float* first = weight + (filters[j] + tap * s.inputs.value + channel);
            next_weights[j] = __ldg(reinterpret_cast<const float4*>(first));
        }
        Place place = step_to(s, tap, channel);
#pragma unroll
        for (int i = 0; i < ROWS; i++) next_x[i] = load_input<float4>(s, x, corners[i], place);
    };
    if (begin < end) load(begin);
    // Weights are seldom in the cache, and each step would wait for memory in its turn.
    for (unsigned step = begin + WARPS; step < end; step += WARPS) {
        unsigned tap, channel = s.window_area.divide(step, tap) * 16;
        for (unsigned j = lane; j < 16 * TILE_COLUMNS; j += 32) {
            unsigned filter = min(first_channel + j, s.outputs - 1) * terms;
            const float* first = weight + (filter + tap * s.inputs.value + channel);
            asm volatile("prefetch.global.L2 [%0];" : : "l"(first));
        }
    }

    float4 sums[ROWS][TILE_COLUMNS] = {};
    for (unsigned step = begin; step < end; step += WARPS) {
        uint4 a[ROWS], b[2 * TILE_COLUMNS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) a[i] = to_tf32(next_x[i]);
#pragma unroll
        for (int j = 0; j < 2 * TILE_COLUMNS; j++) b[j] = to_tf32(next_weights[j]);
        if (step + WARPS < end) load(step + WARPS);
#pragma unroll
        for (int late = 0; late < 2; late++) {
            auto half = [=](uint4 v) { return late ? uint2{v.z, v.w} : uint2{v.x, v.y}; };
#pragma unroll
            for (int i = 0; i < ROWS; i += 2) {
#pragma unroll
                for (int j = 0; j < TILE_COLUMNS; j++) {
                    uint2 first = half(b[2 * j]), second = half(b[2 * j + 1]);
                    multiply(sums[i][j], sums[i + 1][j], half(a[i]), half(a[i + 1]),
                             {first.x, first.y, second.x, second.y});
                }
            }
        }
    }

    // An item is [row][column][lane].
    auto pixel = [&](unsigned item) {
        return first_pixel + item / 32 / TILE_COLUMNS * 8 + item % 32 / 4;
    };
    auto channel = [&](unsigned item) {
        return first_channel + item / 32 % TILE_COLUMNS * 16 + item % 4 * 4;
    };
    auto add_up = [](const float4* parts, int count, int step) {
        float4 sum = parts[0];
#pragma unroll
        for (int part = 1; part < count; part++) sum = sum + parts[part * step];
        return sum;
    };
    float4 addends[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        unsigned owned = turn * THREADS + threadIdx.x, item = blockIdx.z * OWNED + owned;
        if (owned < OWNED) {
            addends[turn] = load_addend(s, bias, residual, pixel(item), channel(item));
        }
    }
#pragma unroll
    for (int i = 0; i < ROWS * TILE_COLUMNS; i++) {
        of_warps[warp * ITEMS + i * 32 + lane] = sums[i / TILE_COLUMNS][i % TILE_COLUMNS];
    }
    __syncthreads();
    if (BLOCKS > 1) {
        asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
        for (unsigned item = threadIdx.x; item < ITEMS; item += THREADS) {
            store_in_block(of_blocks + blockIdx.z * OWNED + item % OWNED, item / OWNED,
                           add_up(of_warps + item, WARPS, ITEMS));
        }
        asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        unsigned owned = turn * THREADS + threadIdx.x, item = blockIdx.z * OWNED + owned;
        if (owned < OWNED) {
            float4 sum = BLOCKS > 1 ? add_up(of_blocks + owned, BLOCKS, OWNED)
                                    : add_up(of_warps + owned, WARPS, ITEMS);
            store(s, y, pixel(item), channel(item), sum + addends[turn]);
        }
    }
}
