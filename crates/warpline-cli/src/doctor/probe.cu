__global__ void square(__global int* x) { x[threadIdx.x] *= x[threadIdx.x]; }
