// Each kernel follows a comment with its verdict, its blocks and threads, and `ptx` if only that engine
// takes it or can tell. A line that must be reported is marked `here`.
#include <cooperative_groups.h>
#include <cuda/atomic>
#ifdef PTX_ENGINE
#include <cooperative_groups/reduce.h>
#include <cub/block/block_reduce.cuh>
#include <cuda/barrier>
#include <cuda_pipeline.h>
#endif
namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(int* m)
#define T threadIdx.x
#define B blockIdx.x

// clean 2 1
KERNEL(flag_with_both_fences) {
    if (B == 1) { m[1] = 5; __threadfence(); atomicExch(m, 1); return; }
    while (atomicAdd(m, 0) == 0) {}
    __threadfence();
    m[2] = m[1];
}
// race 2 1
KERNEL(flag_without_acquire) {
    if (B == 1) { m[1] = 5; __threadfence(); atomicExch(m, 1); return; }
    while (atomicAdd(m, 0) == 0) {}
    m[2] = m[1];  // here
}
// race 2 1
KERNEL(flag_with_a_fence_of_the_block) {
    if (B == 0) { m[1] = 5; __threadfence_block(); atomicExch(m, 1); return; }
    while (atomicAdd(m, 0) == 0) {}
    __threadfence();
    m[2] = m[1];  // here
}
// race 2 1
KERNEL(write_after_the_fence) {
    if (B == 0) { __threadfence(); m[1] = 5; atomicExch(m, 1); return; }
    while (atomicAdd(m, 0) == 0) {}
    __threadfence();
    m[2] = m[1];  // here
}
// clean 3 1
KERNEL(flags_in_a_chain) {
    while (atomicAdd(m, 0) != 2 - B) {}
    __threadfence();
    m[1 + B] = B == 0 ? m[3] : 1;
    __threadfence();
    atomicAdd(m, 1);
}
// race 2 1
KERNEL(relaxed_flag) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(m[0]);
    if (B == 0) { m[1] = 5; flag.store(1, cuda::memory_order_relaxed); return; }
    while (!flag.load(cuda::memory_order_acquire)) {}
    m[2] = m[1];  // here
}
// clean 4 33
KERNEL(lock_with_fences) {
    while (atomicCAS(m, 0, 1) != 0) {}
    __threadfence();
    m[1]++;
    __threadfence();
    atomicExch(m, 0);
}
// race 2 1
KERNEL(lock_that_one_holder_does_not_acquire) {
    while (atomicCAS(m, 0, 1) != 0) {}
    if (B == 1) __threadfence();
    m[1]++;  // here
    __threadfence();
    atomicExch(m, 0);
}
// warning race 4 32
KERNEL(last_block_without_acquire) {
    __shared__ bool is_last;
    if (T == 0) { m[1 + B] = 1; __threadfence(); is_last = atomicAdd(m, 1) == 3; }
    __syncthreads();
    if (is_last && T < 4) m[8 + T] = m[1 + T];  // here
}
// clean 40 32
KERNEL(last_block_resets_its_counter) {
    __shared__ bool is_last;
    if (T == 0) { m[1 + B] = 1; __threadfence(); is_last = atomicAdd(m, 1) == 39; __threadfence(); }
    __syncthreads();
    if (is_last && T == 5) m[0] = 0, m[99] = m[1];
}
// race 2 1
KERNEL(atomic_after_the_flag) {
    if (B == 0) { __threadfence(); atomicExch(m, 1); atomicAdd(m + 1, 1); return; }
    while (atomicAdd(m, 0) == 0) {}
    __threadfence();
    m[2] = m[1];  // here
}
// race 2 1
KERNEL(counter_read_by_every_block) {
    __threadfence();
    atomicAdd(m, 1);
    m[1 + B] = m[0];  // here
}
// clean 1 64
KERNEL(atomics_of_one_block) { atomicAdd_block(m, 1); }
// warning race 2 32
KERNEL(guarded_maximum) {
    if (m[0] < T + B) atomicMax(m, T + B);  // here
}
// race 1 32
KERNEL(a_vote_orders_nothing) {
    m[T] = T;
    if (__any_sync(~0u, T == 1)) m[32 + T] = m[T ^ 1];  // here
}
// race 40 32
KERNEL(one_of_many_readers) {
    if (B == 17 && T == 9) m[1] = m[0];
    if (B == 39 && T == 0) m[0] = 1;  // here
}
// clean 2 64
KERNEL(return_before_a_barrier) {
    if (T >= 40) return;
    m[64 * B + T] = 1;
    __syncthreads();
    m[128 + 64 * B + T] = m[64 * B + 39 - T];
}
// freed 1 1
KERNEL(use_after_free) {
    int* volatile block = (int*)malloc(16);
    *block = 1;
    free(block);
    m[0] = *block;  // here
}
// freed 1 1
KERNEL(double_free) {
    int* volatile block = (int*)malloc(16);
    free(block);
    free(block);  // here
}
// race 1 2
KERNEL(free_while_another_uses_it) {
    __shared__ int* block;
    if (T == 0) block = (int*)malloc(8);
    __syncthreads();
    if (T == 0) *(volatile int*)block = 1;
    if (T == 1) free(block);  // here
}
// deadlock 2 1
KERNEL(locks_in_two_orders) {
    atomicExch(m + B, 1);
    while (atomicAdd(m + 1 - B, 0) == 0) {}
    while (atomicCAS(m + 1 - B, 0, 1) != 0) {}  // here
}
// uninitialized 1 32
KERNEL(unwritten_branch) {
    __shared__ int flags[32];
    if (T != 3) flags[T] = 1;
    if (flags[T]) m[T] = 1;  // here
}
// uninitialized 1 32 ptx
KERNEL(unwritten_address) {
    int at[2];
    at[m[0]] = 1;
    m[32 + T] = m[at[1 - m[0]] & 1];  // here
}
// uninitialized 1 32
KERNEL(unwritten_plus_zero) {
    __shared__ int sums[32];
    if (T != 3) sums[T] = 1;
    m[T] += sums[T];  // here
}
// clean 1 32 ptx
KERNEL(unwritten_bits_that_are_masked) {
    __shared__ unsigned words[32];
    ((unsigned char*)words)[4 * T] = 1;
    m[T] = words[T] & 0xff;
}
// clean 1 32 ptx
KERNEL(absent_lane_that_is_dropped) {
    if (T >= 16) return;
    int next = __shfl_down_sync(0xffff, T, 1);
    m[T] = T < 15 ? next : 0;
}
// out-of-bounds 1 1 ptx
KERNEL(one_local_array_into_the_next) {
    int first[4] = {}, second[64] = {};
    int* cursor = m[0] ? second : first;
    cursor[20 + m[0]] = 1;  // here
    m[1] = second[m[0]];
}

#ifdef PTX_ENGINE
using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

// clean 1 32 ptx
KERNEL(copy_and_wait) {
    __shared__ int tile[32];
    __pipeline_memcpy_async(tile + T, m + T, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    m[32 + T] = tile[31 - T];
}
// race 1 32 ptx
KERNEL(wait_for_too_few_copies) {
    __shared__ int tile[2][32];
    for (int it = 0; it < 2; it++) __pipeline_memcpy_async(tile[it] + T, m + T, 4), __pipeline_commit();
    __pipeline_wait_prior(1);
    m[32 + T] = tile[0][T];
    m[64 + T] = tile[1][T];  // here
}
// race 1 32 ptx
KERNEL(wait_after_the_barrier) {
    __shared__ int tile[32];
    __pipeline_memcpy_async(tile + T, m + T, 4);
    __pipeline_commit();
    __syncthreads();
    __pipeline_wait_prior(0);
    m[32 + T] = tile[31 - T];  // here
}
// clean 1 96 ptx
KERNEL(named_barrier) {
    if (T < 32) { m[T] = 1; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
    else if (T < 64) { asm volatile("bar.sync 1, 64;" ::: "memory"); m[T] = m[T - 32]; }
}
// race 1 96 ptx
KERNEL(outside_a_named_barrier) {
    if (T < 64) { m[T] = 1; asm volatile("bar.sync 1, 64;" ::: "memory"); }
    else m[T] = m[T - 64];  // here
}
// clean 1 64 ptx
KERNEL(bulk_copy_and_wait) {
    __shared__ Barrier barrier;
    __shared__ alignas(16) int tile[64];
    if (T == 0) init(&barrier, 64);
    __syncthreads();
    if (T == 0) cuda::memcpy_async(tile, m, cuda::aligned_size_t<16>(256), barrier);
    barrier.arrive_and_wait();
    m[64 + T] = tile[T];
}
// race 1 64 ptx
KERNEL(bulk_copy_and_only_arrive) {
    __shared__ Barrier barrier;
    __shared__ alignas(16) int tile[64];
    if (T == 0) init(&barrier, 64);
    __syncthreads();
    if (T == 0) cuda::memcpy_async(tile, m, cuda::aligned_size_t<16>(256), barrier);
    auto token = barrier.arrive();
    __syncthreads();
    m[64 + T] = tile[T];  // here
    barrier.wait(static_cast<decltype(token)&&>(token));
}
// clean 2 32 ptx
extern "C" __global__ void __cluster_dims__(2) cluster_with_barriers(int* m) {
    __shared__ int own;
    if (T == 0) own = B;
    cg::this_cluster().sync();
    m[32 * B + T] = *cg::this_cluster().map_shared_rank(&own, 1 - B);
    cg::this_cluster().sync();
}
// race 2 32 ptx
extern "C" __global__ void __cluster_dims__(2) cluster_with_a_barrier_of_the_block(int* m) {
    __shared__ int own;
    if (T == 0) own = B;
    cg::this_cluster().sync();
    if (T == 0) own = 7;  // here
    __syncthreads();
    m[32 * B + T] = *cg::this_cluster().map_shared_rank(&own, 1 - B);
    cg::this_cluster().sync();
}
// race 1 128 ptx
KERNEL(storage_of_cub_used_again) {
    __shared__ cub::BlockReduce<int, 128>::TempStorage storage;
    int first = cub::BlockReduce<int, 128>(storage).Sum(T);
    int second = cub::BlockReduce<int, 128>(storage).Sum(2 * T);  // here
    if (T == 0) m[0] = first + second;
}
// clean 2 128 ptx
KERNEL(tile_of_two_warps) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    m[128 * B + T] = cg::reduce(tile, int(T), cg::plus<int>()) + tile.all(T);
}
// bad-call 1 1 ptx
KERNEL(call_with_other_parameters) {
    void (*volatile function)(int*) = [](int* to) { *to = 1; };
    ((void (*)(int*, double, double))function)(m, 1, 2);  // here
}
#endif
