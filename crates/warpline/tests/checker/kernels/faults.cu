// One kernel for each fault. A comment marks the line that must be reported, and the other line.
#include <assert.h>

#define KERNEL(name) extern "C" __global__ void name(const int* x, int* y, int n)
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

// clang does not check the alignment of a whole struct that is copied.
#ifdef __clang__
#define COPY(to, from) (to)->w = (from)->w
#else
#define COPY(to, from) *(to) = *(from)
#endif

struct Triple { int a, b, c; };
__device__ int counts[4];
__constant__ int limit;

__device__ __noinline__ int fetch(const int* from, int index) {
    return from[index];  // read_past_view
}
__device__ int sum(Triple triple) { return triple.a + triple.b + triple.c; }

KERNEL(read_past_view) { y[ID] = fetch(x, ID + 1); }
KERNEL(write_before_view) {
    if (ID == 70) y[-1] = 1;  // write_before_view
}
KERNEL(write_far_away) {
    y[ID + (n << 20)] = 1;  // write_far_away
}
KERNEL(struct_past_view) {
    if (ID == 42) y[0] = sum(((const Triple*)x)[ID]);  // struct_past_view
}
KERNEL(memcpy_past_view) {
    if (ID == 0) memcpy(y + n - 1, x, 8);  // memcpy_past_view
}
KERNEL(atomic_past_view) {
    atomicAdd(y + n, 1);  // atomic_past_view
}
KERNEL(null_pointer) {
    y[ID] = *(int*)(size_t)(n - 128);  // null_pointer
}
KERNEL(past_shared) {
    __shared__ int first[64], second[64];
    int* volatile cursor = first;
    second[threadIdx.x] = 0;
    cursor[threadIdx.x + 1] = 1;  // past_shared
    y[ID] = second[threadIdx.x];
}
KERNEL(past_dynamic_shared) {
    extern __shared__ int dynamic[];
    dynamic[threadIdx.x] = 1;  // past_dynamic_shared
}
KERNEL(past_local_array) {
    int own[4] = {1, 2, 3, 4};
    y[ID] = own[threadIdx.x];  // past_local_array
}
KERNEL(past_global_array) {
    if (ID == 0) counts[n / 32] = 1;  // past_global_array
}
KERNEL(write_to_read_only) {
    if (ID == 5) const_cast<int*>(x)[ID] = 0;  // write_to_read_only
}
KERNEL(write_to_constant) {
    *(volatile int*)&limit = 1;  // write_to_constant
}
KERNEL(misaligned) {
    if (ID == 1) COPY((int4*)y, (const int4*)(x + ID));  // misaligned
}
KERNEL(unwritten_shared) {
    __shared__ int tile[64];
    if (blockIdx.x == 0 || threadIdx.x != 9) tile[threadIdx.x] = 1;
    __syncthreads();
    y[ID] = 2 * tile[63 - threadIdx.x];  // unwritten_shared, other // unwritten_shared
}
KERNEL(missing_barrier) {
    __shared__ int tile[64];
    tile[threadIdx.x] = x[ID];  // missing_barrier, other
    y[ID] = tile[threadIdx.x / 32 * 31];  // missing_barrier
}
KERNEL(overwritten_too_early) {
    __shared__ int tile[64];
    tile[threadIdx.x] = x[ID];
    __syncthreads();
    int next = tile[(threadIdx.x + 1) % 64];  // overwritten_too_early, other
    tile[threadIdx.x] = next;  // overwritten_too_early
    __syncthreads();
    y[ID] = tile[0];
}
KERNEL(one_cell_for_all) {
    __shared__ int cell;
    cell = x[ID];  // one_cell_for_all, other // one_cell_for_all
    y[ID] = cell;
}
KERNEL(race_between_blocks) {
    if (ID == 3) y[7] = 1;  // race_between_blocks, other
    __syncthreads();
    if (ID == 66) y[7] = 2;  // race_between_blocks
}
KERNEL(syncwarp_with_too_few_lanes) {
    y[ID] = 1;  // syncwarp_with_too_few_lanes, other
    __syncwarp(threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000);
    if (ID == 16) counts[0] = y[0];  // syncwarp_with_too_few_lanes
}
KERNEL(flag_without_fence) {
    if (threadIdx.x != 0) return;
    y[blockIdx.x] = 1;  // flag_without_fence, other
    if (atomicAdd(&counts[1], 1) == 1) y[2] = y[0];  // flag_without_fence
}
KERNEL(read_during_atomics) {
    if (ID == 0) atomicAdd(y, 1);  // read_during_atomics, other
    if (ID == 1) y[1] = y[0];  // read_during_atomics
}
KERNEL(lanes_in_lockstep) {
    __shared__ int tile[64];
    volatile int* sums = tile;
    tile[threadIdx.x] = x[ID];
    __syncthreads();
    int next = sums[threadIdx.x ^ 1];  // lanes_in_lockstep
    sums[threadIdx.x] = next;  // lanes_in_lockstep, other
}
KERNEL(two_barriers) {
    if (threadIdx.x < 20) {
        __syncthreads();  // two_barriers
    } else {
        __syncthreads();  // two_barriers, other
    }
}
KERNEL(shuffle_in_a_branch) {
    if (threadIdx.x < 20) y[ID] = __shfl_sync(~0u, n, 0);  // shuffle_in_a_branch
    __syncthreads();  // shuffle_in_a_branch, other
}
KERNEL(division_by_zero) {
    y[ID] = n % (x[ID] - 100);  // division_by_zero
}
KERNEL(failed_assert) {
    assert(x[ID] != 77);  // failed_assert
}
