// Correct kernels. Each runs as 2 blocks of 64 threads on 128 zeros, and `dialect.rs` has what it
// must leave there.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/cstdint>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(int* y)
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

extern __shared__ int at_file_scope[];
extern __shared__ int at_file_scope[];
extern "C" {
__shared__ int static_at_file_scope[64];
}
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int tabled[4] = {1, 10, 100, 1000};
static __device__ unsigned tickets, lock;

template <class T> __device__ T* dynamic() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return reinterpret_cast<T*>(bytes);
}

KERNEL(shared_spellings) {
    static __shared__ union { int whole[64]; short halves[128]; } both;
    volatile __shared__ int one, grid[8][8];
    extern __shared__ int rows[][8];
    int t = threadIdx.x;
    auto store = [=] { rows[t / 8][t % 8] = t; };
    store();
    both.whole[t] = static_at_file_scope[t] = grid[t / 8][t % 8] = t;
    if (t == 0) one = 1;
    __syncthreads();
    t = 63 - t;
    y[ID] = at_file_scope[t] + dynamic<int>()[t] + both.halves[2 * t] + static_at_file_scope[t] +
            grid[t / 8][t % 8] + one;
}

KERNEL(early_returns) {
    __shared__ int sums[64];
    int t = threadIdx.x;
    sums[t] = ID;
    for (int live = 32; live > 0; live /= 2) {
        if (t >= live) return;
        __syncthreads();
        sums[t] += sums[t + live];
    }
    y[blockIdx.x] = sums[0];
}

struct Shape {
    __device__ virtual int corners() const = 0;
};
struct Square : Shape {
    __device__ int corners() const override { return 4; }
};
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void __launch_bounds__(64, 2) language(int* y) {
    cuda::std::array<cuda::std::uint8_t, 2> pair = {1, 2};
    cuda::std::swap(pair[0], pair[1]);
    static_assert(cuda::std::is_same_v<decltype(min(1u, 2)), unsigned>);
    Square square;
    const Shape& shape = square;
    asm volatile("" ::: "memory");
    __syncthreads();
    y[ID] = primes[ID % 4] + fibonacci(ID % 10) + shape.corners() + pair[0] +
            cuda::std::popcount(ID);
}

// Apart from the recursion above, with which a GPU gives a thread only a small stack.
KERNEL(large_local_array) {
    int large[4000];
#pragma unroll 4
    for (int i = 0; i < 4000; i += 200) large[i] = i;
    __syncthreads();
    y[ID] = large[ID % 20 * 200];
}

KERNEL(implicit_conversions) {
    float huge = 1e20f + y[ID];
    int initialised = huge;
    unsigned assigned;
    if (ID % 2) assigned = -huge;
    else assigned = huge;
    y[ID] = ID < 64 ? initialised : (int)assigned;
}

KERNEL(atomics) {
    int t = ID;
    atomicAdd(y, t), atomicSub(y + 1, 2), atomicMin(y + 2, 5 - t), atomicMax_system(y + 3, t);
    atomicOr(y + 4, 1 << t % 8), atomicXor(y + 5, t == 9 ? 6 : 0), atomicAnd(y + 6, t);
    atomicInc((unsigned*)y + 7, 9), atomicDec((unsigned*)y + 8, 9);
    atomicAdd((float*)y + 9, 0.5f), atomicAdd((unsigned long long*)(y + 10), 1ull << 31);
    for (int seen = y[12], old; (old = atomicCAS(y + 12, seen, seen + 3)) != seen;) seen = old;
    cuda::atomic_ref<int, cuda::thread_scope_device> counter(y[13]);
    counter.fetch_add(1, cuda::memory_order_relaxed);
}

// The first thread waits for the last, which has not run yet.
KERNEL(spin_on_a_flag) {
    __shared__ int flag, value;
    if (threadIdx.x == 0) flag = 0;
    __syncthreads();
    if (threadIdx.x == 63) value = 7, __threadfence_block(), atomicAdd(&flag, 1);
    if (threadIdx.x == 0) {
        while (atomicAdd(&flag, 0) == 0) {}
        __threadfence_block();
        y[blockIdx.x] = value;
    }
    __syncthreads();
}

KERNEL(spin_lock) {
    while (atomicCAS(&lock, 0, 1) != 0) {}
    __threadfence();
    y[0] += 1;
    __nanosleep(1);
    __threadfence();
    atomicExch(&lock, 0);
}

KERNEL(last_block_sums) {
    __shared__ bool is_last;
    y[ID] = 1;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(&tickets, 1) == 1;
    __syncthreads();
    if (is_last && threadIdx.x == 5) {
        for (int i = 1; i < 128; i++) y[0] += y[i];
    }
}

KERNEL(ordered_by_warp_operations) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = t;
    __syncwarp(3u << (t & 30));
    __syncwarp(5u << (t & 29));
    int seen = __shfl_xor_sync(~0u, tile[t ^ 3], 0);
    __syncwarp();
    tile[t] = seen;
    y[ID] = seen;
}

KERNEL(neighbouring_bytes_and_one_flag) {
    if (ID < 8) ((char*)y)[ID] = 1;
    y[2] = 1;
}

KERNEL(coalesced) {
    if (ID % 4 != 1) return;
    auto active = cg::coalesced_threads();
    y[ID] = active.size() * 100 + active.thread_rank();
}

// One warp copies a table through two stages, and the other adds them up.
KERNEL(pipelined) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    __shared__ cuda::barrier<cuda::thread_scope_block> done;
    __shared__ int stages[2][32], sums[32];
    int lane = threadIdx.x % 32, sum = 0;
    bool produces = threadIdx.x >= 32;
    if (threadIdx.x == 0) init(&done, 64);
    auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipe = cuda::make_pipeline(cg::this_thread_block(), &state, role);
    for (int round = 0; round < 8; round++) {
        if (produces) {
            pipe.producer_acquire();
            cuda::memcpy_async(&stages[round % 2][lane], &tabled[round % 4], sizeof(int), pipe);
            pipe.producer_commit();
        } else {
            pipe.consumer_wait();
            sums[lane] = sum += round * stages[round % 2][31 - lane];
            pipe.consumer_release();
        }
    }
    done.arrive_and_wait();
    y[ID] = sums[31 - lane];
}

// Launched with as many blocks as can cooperate, each of one warp.
KERNEL(rotate_across_the_grid) {
    auto grid = cg::this_grid();
    int own = grid.thread_rank(), value = own;
    for (int round = 0; round < 3; round++) {
        y[own] = value;
        grid.sync();
        value = y[(own + 32) % grid.size()];
        cg::sync(grid);
    }
    y[own] = value;
}
