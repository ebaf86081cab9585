__device__ unsigned marker;

__device__ void pause(unsigned microseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 1000ull * microseconds);
}

extern "C" {

__global__ void idle(unsigned microseconds) { pause(microseconds); }

// `to += from`, once the time has passed.
__global__ void add(const unsigned* from, unsigned* to, size_t n, unsigned microseconds) {
    pause(microseconds);
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < n) to[i] += from[i];
}

__global__ void count_blocks(unsigned* started, unsigned microseconds) {
    if (threadIdx.x == 0) atomicAdd(started, 1);
    pause(microseconds);
}

__global__ void peek(const volatile unsigned* from, unsigned* to) { *to = *from + marker; }

__global__ void try_malloc(size_t bytes, unsigned* granted) {
    void* memory = malloc(bytes);
    *granted = memory != nullptr;
    free(memory);
}

// The most blocks that are ever on one multiprocessor.
__global__ void crowd(unsigned* present, unsigned* most) {
    unsigned unit;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(unit));
    if (threadIdx.x == 0) atomicMax(most, atomicAdd(present + unit, 1) + 1);
    pause(2000);
    __syncthreads();
    if (threadIdx.x == 0) atomicSub(present + unit, 1);
}

__constant__ float table[100];

__global__ void __launch_bounds__(128) lookup(float* out, int n) {
    float local[64];
    for (int i = 0; i < n; ++i) local[i * 7 % 64] = table[i];
    *out = local[n % 64];
}

}
