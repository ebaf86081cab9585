// Turns the texture by about 16 degrees around the middle of the grid.
extern "C" __global__ void rotate(cudaTextureObject_t texture, float* out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int side = gridDim.x * blockDim.x;
    float middle = side / 2, u = x - middle, v = y - middle;
    out[y * side + x] = tex2D<float>(texture, 0.96f * u - 0.28f * v + middle, 0.28f * u + 0.96f * v + middle);
}
