__global__ void gated(const float* x, const float* y, float scale, float* out) {
    const int i = threadIdx.x;
    out[i] = tanhf(scale * x[i] + y[i]) * x[i];
}
