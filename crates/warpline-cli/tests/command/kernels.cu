// Portable, so that one file serves every device.

__global__ void axpy(float a, __global const float* x, __global float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void shape(__global unsigned* out) {
    out[blockIdx.y * gridDim.x + blockIdx.x] = 100 * gridDim.x + 10 * gridDim.y + blockDim.x;
}

__global__ void reverse(__global float* x, __global float* y) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = -1;
    y[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
