__global__ void affine(float* x, size_t n, float a, float b, unsigned steps) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= n) return;
    float value = x[i];
    for (unsigned step = 0; step < steps; ++step) value = a * value + b;
    x[i] = value;
}
