// What `caller.cu` links to. Both have a private `step` and `offset` of their own.
__device__ int factor = 3;
static __device__ volatile int step = 1;
static __device__ __noinline__ int offset(int x) { return x + step; }
extern "C" __device__ int scale(int x) { return factor * offset(x); }
extern "C" __global__ void direct(const int* in, int* out) { *out = scale(*in); }
template <class T> __global__ void same(const T* in, T* out) { *out = *in; }
