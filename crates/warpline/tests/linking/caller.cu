extern __device__ int factor;
extern "C" __device__ int scale(int x);
static __device__ volatile int step = 100;
static __device__ __noinline__ int offset(int x) { return x + step; }
namespace outer { __global__ void call(const int* in, int* out) { *out = offset(scale(*in)) + factor; } }
static __global__ void hidden(const int* in, int* out) { *out = -*in; }
template <class T> __global__ void same(const T* in, T* out) { *out = *in; }
