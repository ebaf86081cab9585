// Shapes are numbered as in support.rs, and fetches as in cases.rs.

template <class T> __device__ T fetch(cudaTextureObject_t t, int shape, int how, float4 p, float step) {
    int layer = shape == 3 ? p.y : shape == 4 ? p.z : p.w;
    float2 dx2 = {step, 0}, dy2 = {0, step / 4};
    float4 dx4 = {step, 0, 0, 0}, dy4 = {0, step / 4, 0, 0};
    switch (10 * how + shape) {
        case 0: return tex1D<T>(t, p.x);
        case 1: return tex2D<T>(t, p.x, p.y);
        case 2: return tex3D<T>(t, p.x, p.y, p.z);
        case 3: return tex1DLayered<T>(t, p.x, layer);
        case 4: return tex2DLayered<T>(t, p.x, p.y, layer);
        case 5: return texCubemap<T>(t, p.x, p.y, p.z);
        case 6: return texCubemapLayered<T>(t, p.x, p.y, p.z, layer);
        case 10: return tex1DLod<T>(t, p.x, step);
        case 11: return tex2DLod<T>(t, p.x, p.y, step);
        case 12: return tex3DLod<T>(t, p.x, p.y, p.z, step);
        case 13: return tex1DLayeredLod<T>(t, p.x, layer, step);
        case 14: return tex2DLayeredLod<T>(t, p.x, p.y, layer, step);
        case 15: return texCubemapLod<T>(t, p.x, p.y, p.z, step);
        case 16: return texCubemapLayeredLod<T>(t, p.x, p.y, p.z, layer, step);
        case 20: return tex1DGrad<T>(t, p.x, step, step / 4);
        case 21: return tex2DGrad<T>(t, p.x, p.y, dx2, dy2);
        case 22: return tex3DGrad<T>(t, p.x, p.y, p.z, dx4, dy4);
        case 23: return tex1DLayeredGrad<T>(t, p.x, layer, step, step / 4);
        case 24: return tex2DLayeredGrad<T>(t, p.x, p.y, layer, dx2, dy2);
        case 25: return texCubemapGrad<T>(t, p.x, p.y, p.z, dx4, dy4);
        case 26: return texCubemapLayeredGrad<T>(t, p.x, p.y, p.z, layer, dx4, dy4);
        case 31: return tex2Dgather<T>(t, p.x, p.y, (int)step);
        default: return tex1Dfetch<T>(t, (int)p.x);
    }
}

// `kind` is 0 for floats, 1 for unsigned and 2 for signed integers.
__global__ void sample(cudaTextureObject_t texture, int shape, int how, int kind, const float4* at,
                       const float* steps, uint4* out) {
    int i = threadIdx.x;
    if (kind == 0) {
        float4 v = fetch<float4>(texture, shape, how, at[i], steps[i]);
        out[i] = {__float_as_uint(v.x), __float_as_uint(v.y), __float_as_uint(v.z), __float_as_uint(v.w)};
    } else {
        out[i] = fetch<uint4>(texture, shape, how, at[i], steps[i]);
    }
}

// Writes twice each texel of one array to another of the same size, at block (y, z) and thread x.
__global__ void twice(cudaSurfaceObject_t from, cudaSurfaceObject_t to, int shape) {
    int x = threadIdx.x * sizeof(uint4), y = blockIdx.x, z = blockIdx.y;
    auto f = [](uint4 v) { return make_uint4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w); };
    switch (shape) {
        case 0: return surf1Dwrite(f(surf1Dread<uint4>(from, x)), to, x);
        case 1: return surf2Dwrite(f(surf2Dread<uint4>(from, x, y)), to, x, y);
        case 2: return surf3Dwrite(f(surf3Dread<uint4>(from, x, y, z)), to, x, y, z);
        case 3: return surf1DLayeredwrite(f(surf1DLayeredread<uint4>(from, x, z)), to, x, z);
        case 4: return surf2DLayeredwrite(f(surf2DLayeredread<uint4>(from, x, y, z)), to, x, y, z);
        case 5: return surfCubemapwrite(f(surfCubemapread<uint4>(from, x, y, z)), to, x, y, z);
        default: surfCubemapLayeredwrite(f(surfCubemapLayeredread<uint4>(from, x, y, z)), to, x, y, z);
    }
}

__global__ void add_one(cudaTextureObject_t from, cudaSurfaceObject_t to) {
    int x = threadIdx.x, y = blockIdx.x;
    float4 v;
    tex2D(&v, from, x + 0.5f, y + 0.5f);
    surf2Dwrite(make_float4(v.x + 1, v.y + 1, v.z + 1, v.w + 1), to, x * sizeof(float4), y);
}

// For a surface of 2 by 2 integers.
__global__ void beyond(cudaSurfaceObject_t surface, int* out) {
    out[0] = surf2Dread<int>(surface, 8, 0, cudaBoundaryModeZero);
    out[1] = surf2Dread<int>(surface, 8, 0, cudaBoundaryModeClamp);
    out[2] = surf2Dread<int>(surface, -4, 5, cudaBoundaryModeClamp);
    surf2Dwrite(-1, surface, 0, -1, cudaBoundaryModeZero);
    surf2Dwrite(9, surface, 40, 7, cudaBoundaryModeClamp);
}

__global__ void store(cudaSurfaceObject_t surface, int x) {
    surf2Dwrite<int>(threadIdx.x + 1, surface, x, 0);
}
