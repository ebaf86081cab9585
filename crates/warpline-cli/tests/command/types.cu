#include <cuda_fp16.h>
#include <cstdio>

struct Pair { unsigned char tag; double value; };

__global__ void values(double* out, signed char a, unsigned long long b, float c, bool d, __half e,
                       float2 f, Pair g, const int* nothing) {
    double all[] = {double(a), double(b), c, double(d), __half2float(e), f.x, f.y, double(g.tag),
                    g.value, double(nothing == nullptr)};
    for (int i = 0; i < 10; i++) out[i] = all[i];
}

__global__ void arrays(const float4* v, const bool* keep, __half* sums, void* raw) {
    float4 it = v[threadIdx.x];
    if (keep[threadIdx.x]) sums[threadIdx.x] = __float2half(it.x + it.y + it.z + it.w);
    static_cast<short*>(raw)[threadIdx.x] = -7;
}

__global__ void greet(int n) { printf("hello %d\n", n); }
