// Plain GPU kernels in the portable dialect, so that every device gets the same text. Each reads
// `x` and writes `y`.

#define PARAMETERS __global const float* x, __global float* y, int n

__global__ void axpy(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += 0.5f * x[i];
}

__global__ void stencil(PARAMETERS) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < 1 || column >= n - 1 || row < 1 || row >= n - 1) return;
    int i = row * n + column;
    y[i] = 0.2f * (x[i] + x[i - 1] + x[i + 1] + x[i - n] + x[i + n]);
}

__global__ void mandelbrot(PARAMETERS) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    float a = 3.0f * column / n - 2.0f, b = 3.0f * row / n - 1.5f, re = 0.0f, im = 0.0f;
    int steps = 0;
    for (; steps < 256 && re * re + im * im < 4.0f; steps++) {
        float next = re * re - im * im + a;
        im = 2.0f * re * im + b;
        re = next;
    }
    y[row * n + column] = steps;
}

__global__ void nbody(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float px = x[4 * i], py = x[4 * i + 1], pz = x[4 * i + 2], ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
        float dx = x[4 * j] - px, dy = x[4 * j + 1] - py, dz = x[4 * j + 2] - pz;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = x[4 * j + 3] * inverse * inverse * inverse;
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    y[4 * i] = ax;
    y[4 * i + 1] = ay;
    y[4 * i + 2] = az;
}

__global__ void reduction(PARAMETERS) {
    __shared__ float sums[256];
    int t = threadIdx.x;
    sums[t] = x[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (int half_size = blockDim.x / 2; half_size > 0; half_size /= 2) {
        if (t < half_size) sums[t] += sums[t + half_size];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = sums[0];
}

// The square of a matrix.
__global__ void gemm(PARAMETERS) {
    __shared__ float left[16][16];
    __shared__ float right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int column = blockIdx.x * 16 + tx, row = blockIdx.y * 16 + ty;
    float sum = 0.0f;
    for (int start = 0; start < n; start += 16) {
        left[ty][tx] = x[row * n + start + tx];
        right[ty][tx] = x[(start + ty) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[ty][k] * right[k][tx];
        __syncthreads();
    }
    y[row * n + column] = sum;
}

__global__ void scan(PARAMETERS) {
    __shared__ float sums[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    sums[t] = x[i];
    __syncthreads();
    for (int step = 1; step < (int)blockDim.x; step *= 2) {
        float earlier = t >= step ? sums[t - step] : 0.0f;
        __syncthreads();
        sums[t] += earlier;
        __syncthreads();
    }
    y[i] = sums[t];
}
