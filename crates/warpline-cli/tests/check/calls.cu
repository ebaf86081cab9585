// Prints what the runtime and the driver answer to right and wrong calls. `calls.txt` is what an H200
// printed. Each part runs in a process of its own, as some end their context.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <vector>

#define SHOW(...) printf("%s -> %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define LAUNCH(...) (__VA_ARGS__, printf("%s -> %d\n", #__VA_ARGS__, cudaGetLastError()))

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor;
__managed__ int tally = 5;

__global__ void nothing() {}
__global__ void __launch_bounds__(64) narrow() {}
__global__ void __cluster_dims__(2) paired() {}
__global__ void add(int* to, int value) { to[threadIdx.x] += value; }
__global__ void scale(int* to) { to[threadIdx.x] = table[threadIdx.x] * factor + (threadIdx.x ? 0 : tally++); }
__global__ void tiled(int* to) {
    __shared__ int tile[1024];
    tile[threadIdx.x] = 1;
    __syncthreads();
    *to = tile[to[1]];
}
__global__ void sample(cudaTextureObject_t texture, float* to, float x, float y) { *to = tex2D<float>(texture, x, y); }
__global__ void fetch(cudaTextureObject_t texture, int* to) { *to = tex1Dfetch<int>(texture, 2); }
__global__ void paint(cudaSurfaceObject_t surface) { surf2Dwrite(9.0f, surface, 4, 1); }
__global__ void await(volatile int* flag) { while (!*flag) {} }
__global__ void speak() { printf("the kernel speaks\n"); }
__global__ void insist(int n) { assert(n == 1); }
__global__ void trap() { __trap(); }
__global__ void take(size_t bytes, int* to) { *to = malloc(bytes) != nullptr; }

const char* PTX = R"(.version 8.0
.target sm_80
.address_size 64
.visible .global .u32 word = 7;
.extern .func (.param .u32 r) twice(.param .u32 x);
.visible .entry put(.param .u64 to, .param .u32 x) {
  .reg .u64 p; .reg .u32 v; .param .u32 a; .param .u32 b;
  ld.param.u64 p, [to]; ld.param.u32 v, [x]; st.param.u32 [a], v;
  call (b), twice, (a);
  ld.param.u32 v, [b]; st.global.u32 [p], v; ret;
})";
const char* TWICE = R"(.version 8.0
.target sm_80
.address_size 64
.visible .func (.param .u32 r) twice(.param .u32 x) {
  .reg .u32 v; ld.param.u32 v, [x]; add.u32 v, v, v; st.param.u32 [r], v; ret;
})";

int n, host[64], *d, *other, *pinned, *managed;
size_t size, pitch;
void* p;
float real;
cudaStream_t s, t;
cudaEvent_t e, f;
cudaGraph_t g, h;
cudaGraphExec_t x;
const auto UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost, ACROSS = cudaMemcpyDeviceToDevice;

int at(const int* address) {
    int value = -1;
    cudaMemcpy(&value, address, 4, cudaMemcpyDefault);
    return value;
}

void start() {
    cudaMalloc(&d, 256), cudaMalloc(&other, 256), cudaMallocHost(&pinned, 256), cudaMallocManaged(&managed, 256);
    cudaMemset(d, 0, 256), cudaMemset(other, 0, 256), memset(pinned, 0, 256);
    cudaStreamCreate(&s), cudaStreamCreateWithFlags(&t, cudaStreamNonBlocking);
    cudaEventCreate(&e), cudaEventCreateWithFlags(&f, cudaEventDisableTiming);
    cudaDeviceSynchronize();
}

void devices() {
    cudaDeviceProp prop;
    SHOW(cudaSetDevice(99));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetDevice(&n));
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetDeviceCount(nullptr));
    SHOW(cudaGetDeviceProperties(&prop, 99));
    SHOW(cudaGetDeviceProperties(&prop, 0));
    SHOW(prop.major * 10 + prop.minor);
    SHOW(prop.sharedMemPerBlock + prop.sharedMemPerBlockOptin + prop.reservedSharedMemPerBlock);
    SHOW(prop.maxThreadsDim[2] + prop.maxGridSize[1] + prop.multiProcessorCount + prop.warpSize);
    SHOW(prop.maxTexture3D[2] + prop.maxSurfaceCubemapLayered[1] + prop.textureAlignment + prop.clusterLaunch);
    SHOW(cudaDeviceGetAttribute(&n, cudaDeviceAttr(9999), 0));
    SHOW(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceCanAccessPeer(&n, 0, 0));
    SHOW(n);
    SHOW(cudaDeviceCanAccessPeer(&n, 0, 99));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceEnablePeerAccess(99, 0));
    SHOW(cudaDeviceGetLimit(&size, cudaLimit(99)));
    for (int limit = 0; limit < 3; ++limit) SHOW((cudaDeviceGetLimit(&size, cudaLimit(limit)), limit == 1 || size));
    SHOW((cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize), size));
    SHOW(cudaSetDeviceFlags(0xffff));
    SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    SHOW((cudaGetDeviceFlags((unsigned*)&n), n));
    SHOW((cudaDeviceGetStreamPriorityRange(host, host + 1), host[0] * 100 + host[1]));
    for (int code : {0, 1, 2, 9, 13, 21, 98, 101, 209, 400, 600, 700, 704, 710, 716, 719, 801, 900, 999})
        puts(cudaGetErrorName(cudaError_t(code)));
    puts(cudaGetErrorString(cudaSuccess));
    start();
    LAUNCH(take<<<1, 1>>>(16 << 20, d));
    SHOW(at(d));
    SHOW(cudaDeviceReset());
    SHOW(cudaFree(d));
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
    start();
    LAUNCH(take<<<1, 1>>>(16 << 20, d));
    SHOW(at(d));
}

void memory() {
    start();
    cudaPointerAttributes a;
    SHOW(cudaMalloc(&p, 0));
    SHOW(p == nullptr);
    SHOW(cudaMalloc(&p, size_t(1) << 50));
    SHOW(cudaMalloc(&p, ~size_t(0)));
    SHOW(cudaMalloc((void**)nullptr, 4));
    SHOW(cudaMallocHost(&p, 0));
    SHOW(cudaMallocManaged(&p, 0));
    SHOW(cudaMallocManaged(&p, 4, 99));
    SHOW(cudaHostAlloc(&p, 4, 99));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(d + 1));
    SHOW(cudaFree(host));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(d));
    SHOW(cudaFreeHost(host));
    SHOW(cudaFreeHost(nullptr));
    SHOW((cudaMalloc(&p, 4), cudaFree(p), cudaFree(p)));
    SHOW((cudaMallocPitch(&p, &pitch, 100, 3), pitch));
    SHOW(size_t(p) % 256);
    SHOW(cudaMemcpy(d, host, 260, UP));
    SHOW(cudaMemcpy(host, d + 1, 256, DOWN));
    SHOW(cudaMemcpy(d, other + 1, 256, ACROSS));
    SHOW(cudaMemcpy(pinned + 1, d, 256, DOWN));
    SHOW(cudaMemcpy(managed + 1, d, 256, ACROSS));
    SHOW(cudaMemcpy(d, host, 4, DOWN));
    SHOW(cudaMemcpy(host, d, 4, UP));
    SHOW(cudaMemcpy(d, other, 4, UP));
    SHOW(cudaMemcpy(d, other, 4, DOWN));
    SHOW(cudaMemcpy(d, host, 4, ACROSS));
    SHOW(cudaMemcpy(host, d, 4, ACROSS));
    SHOW(cudaMemcpy(d, pinned, 4, ACROSS));
    SHOW(cudaMemcpy(d, pinned, 4, DOWN));
    SHOW(cudaMemcpy(pinned, d, 4, UP));
    SHOW(cudaMemcpy(host, host + 1, 4, UP));
    SHOW(cudaMemcpy(host, host + 1, 4, DOWN));
    SHOW(cudaMemcpy(d, host, 4, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(host, managed, 4, UP));
    SHOW(cudaMemcpy(managed, host, 4, DOWN));
    SHOW(cudaMemcpy(d, host, 4, cudaMemcpyKind(9)));
    SHOW(cudaMemcpy(nullptr, host, 4, UP));
    SHOW(cudaMemcpy(d, nullptr, 4, UP));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, UP));
    SHOW(cudaMemset(d, 0, 260));
    SHOW(cudaMemset(host, 0, 4));
    SHOW(cudaMemset(pinned, 1, 4));
    SHOW(*pinned);
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemcpy2D(d, 8, host, 16, 16, 2, UP));
    SHOW(cudaMemcpy2D(d, 128, host, 16, 16, 3, UP));
    SHOW(cudaMemset2D(d, 8, 0, 16, 2));
    for (int i = 0; i < 64; ++i) host[i] = i;
    SHOW(cudaMemcpy2D(d, 32, host, 16, 8, 3, UP));
    SHOW(at(d + 17));
    SHOW(cudaMemset2D(d, 32, 1, 4, 2));
    SHOW(at(d + 8) + at(d + 9));
    for (void* q : {(void*)(d + 1), (void*)pinned, (void*)managed, (void*)host})
        SHOW((cudaPointerGetAttributes(&a, q), a.type * 1000 + (a.devicePointer == q) * 100 + (a.hostPointer == q) * 10 + a.device));
    SHOW(cudaHostGetDevicePointer(&p, host, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(host, 256, 0));
    SHOW(cudaHostRegister(host, 256, 0));
    SHOW(cudaHostRegister(pinned, 256, 0));
    SHOW(cudaHostGetDevicePointer(&p, host + 1, 0));
    LAUNCH(add<<<1, 1>>>((int*)p, 40));
    SHOW((cudaDeviceSynchronize(), host[1]));
    SHOW(cudaFreeHost(host));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaMemPrefetchAsync(d, 4, {cudaMemLocationTypeDevice, 0}, 0));
    SHOW(cudaMemPrefetchAsync(managed, 4, {cudaMemLocationTypeDevice, 0}, 0));
    SHOW(cudaMemAdvise(managed, 4, cudaMemAdviseSetReadMostly, {cudaMemLocationTypeDevice, 0}));
    SHOW((cudaMemRangeGetAttribute(&n, 4, cudaMemRangeAttributeReadMostly, managed, 4), n));
    SHOW(cudaMallocAsync(&p, 100, s));
    SHOW(cudaFreeAsync(p, s));
    SHOW(cudaFreeAsync(other, s));
    SHOW(cudaFreeAsync(host, s));
}

void symbols() {
    start();
    n = 10;
    SHOW(cudaMemcpyToSymbol(factor, &n, 4));
    SHOW(cudaMemcpyToSymbol(factor, host, 8));
    SHOW(cudaMemcpyToSymbol(table, &n, 4, 16));
    SHOW(cudaMemcpyToSymbol(table, &n, 4, 12));
    SHOW(cudaMemcpyToSymbol(table, &n, 4, 0, DOWN));
    SHOW(cudaMemcpyToSymbol(host, &n, 4));
    SHOW(cudaMemcpyFromSymbol(host, table, 4, 0, UP));
    SHOW((cudaGetSymbolSize(&size, table), size));
    SHOW((cudaGetSymbolAddress(&p, table), at((int*)p + 2)));
    LAUNCH(scale<<<1, 4>>>(d));
    SHOW(at(d) + at(d + 3));
    SHOW(tally);
    SHOW((cudaMemcpyFromSymbol(&n, tally, 4), n));
    SHOW(cudaFree(p));
}

void launches() {
    start();
    cudaFuncAttributes a;
    void* arguments[] = {&d, &n};
    LAUNCH(nothing<<<0, 1>>>());
    LAUNCH(nothing<<<1, 0>>>());
    LAUNCH(nothing<<<1, 1025>>>());
    LAUNCH(nothing<<<1, dim3(64, 32)>>>());
    LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
    LAUNCH(nothing<<<1, 1, 49152>>>());
    LAUNCH(nothing<<<1, 1, 49153>>>());
    LAUNCH(tiled<<<1, 1, 49152>>>(d));
    LAUNCH(narrow<<<1, 65>>>());
    LAUNCH(paired<<<3, 1>>>());
    LAUNCH(paired<<<4, 1>>>());
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    LAUNCH(nothing<<<1, 1, 100000>>>());
    SHOW((cudaFuncGetAttributes(&a, tiled), a.sharedSizeBytes + a.maxDynamicSharedSizeBytes * 10000LL));
    SHOW((cudaFuncGetAttributes(&a, narrow), a.maxThreadsPerBlock));
    SHOW(a.ptxVersion * 100 + a.binaryVersion);
    SHOW(cudaFuncGetAttributes(&a, (void*)start));
    SHOW(cudaLaunchKernel((void*)start, 1, 1, arguments));
    SHOW(cudaLaunchKernel((void*)nullptr, 1, 1, arguments));
    SHOW(cudaLaunchKernel((void*)add, 1, 1, nullptr));
    SHOW(cudaLaunchCooperativeKernel((void*)nothing, 265, 1024, nullptr));
    SHOW(cudaLaunchCooperativeKernel((void*)nothing, 264, 1024, nullptr));
    for (int threads : {1, 96, 1024, 1025}) SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, nothing, threads, 0), n));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tiled, 32, 20000), n));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tiled, 32, 60000), n));
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tiled, 0, 0));
    SHOW((cudaOccupancyMaxPotentialBlockSize(host, host + 1, nothing), host[0] * 10000 + host[1]));
    cudaGetLastError();
    puts("before the launch");
    speak<<<1, 1>>>();
    puts("before the wait");
    SHOW(cudaDeviceSynchronize());
}

void streams() {
    start();
    cudaEvent_t late, never;
    cudaEventCreate(&late), cudaEventCreate(&never);
    SHOW(cudaStreamCreateWithFlags((cudaStream_t*)&p, 99));
    SHOW(cudaEventCreateWithFlags((cudaEvent_t*)&p, 99));
    SHOW(cudaEventCreateWithFlags((cudaEvent_t*)&p, cudaEventInterprocess));
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaEventDestroy(0));
    SHOW(cudaEventRecord(0));
    SHOW(cudaEventQuery(never));
    SHOW(cudaEventSynchronize(never));
    SHOW(cudaStreamWaitEvent(s, never));
    SHOW(cudaStreamWaitEvent(s, never, 99));
    SHOW((cudaEventRecord(e, s), cudaEventRecord(f, s), cudaStreamSynchronize(s)));
    SHOW(cudaEventElapsedTime(&real, e, never));
    SHOW(cudaEventElapsedTime(&real, e, f));
    cudaGetLastError();
    add<<<1, 1, 0, t>>>(other, 0);
    await<<<1, 1, 0, s>>>(pinned);
    cudaEventRecord(late, s);
    SHOW(cudaStreamQuery(s));
    SHOW(cudaGetLastError());
    SHOW(cudaEventQuery(late));
    SHOW(cudaEventElapsedTime(&real, e, late));
    SHOW(cudaStreamQuery(0));
    SHOW(cudaStreamSynchronize(t));
    *(volatile int*)pinned = 1;
    SHOW(cudaEventSynchronize(late));
    SHOW((cudaEventElapsedTime(&real, e, late), real > 0));
    cudaLaunchHostFunc(s, [](void*) { n = cudaStreamQuery(t); }, nullptr);
    cudaStreamAddCallback(s, [](cudaStream_t from, cudaError_t status, void*) { *host = (from == s) + status; }, nullptr, 0);
    SHOW((cudaStreamSynchronize(s), n * 10 + *host));
    SHOW((cudaStreamCreateWithPriority(&t, 0, -99), cudaStreamGetPriority(t, &n), n));
}

void graphs() {
    start();
    cudaStreamCaptureStatus status;
    cudaGraphExecUpdateResultInfo info;
    cudaGraphNode_t nodes[8], first, second;
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamEndCapture(s, &g));
    auto spoil = [&](const char* what, auto call) {
        cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
        int code = call();
        cudaStreamIsCapturing(s, &status);
        int next = cudaMemsetAsync(d, 0, 4, s);
        printf("%s in a capture -> %d, status %d, next %d, end %d\n", what, code, status, next, cudaStreamEndCapture(s, &g));
    };
#define SPOIL(...) spoil(#__VA_ARGS__, [&] { return __VA_ARGS__; })
    SPOIL(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    SPOIL(cudaStreamSynchronize(s));
    SPOIL(cudaStreamQuery(s));
    SPOIL(cudaStreamSynchronize(t));
    SPOIL(cudaDeviceSynchronize());
    SPOIL(cudaMalloc(&p, 4));
    SPOIL(cudaMemcpy(d, host, 4, UP));
    SPOIL(cudaMemsetAsync(d, 0, 4, t));
    SPOIL((cudaEventRecord(f, s), cudaEventSynchronize(f)));
    SPOIL((cudaEventRecord(f, s), cudaStreamWaitEvent(t, f), cudaMemsetAsync(d, 0, 4, t)));
    SPOIL((cudaEventRecord(e, t), cudaStreamWaitEvent(s, e)));
    cudaGetLastError();
    auto record = [&](int value, cudaGraph_t* to) {
        cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
        cudaMemsetAsync(d, 0, 16, s);
        cudaEventRecord(f, s), cudaStreamWaitEvent(t, f);
        add<<<1, 1, 0, s>>>(d, value), add<<<1, 1, 0, t>>>(d + 1, 2 * value);
        cudaEventRecord(f, t), cudaStreamWaitEvent(s, f);
        cudaMemcpyAsync(pinned, d, 8, DOWN, s);
        return cudaStreamEndCapture(s, to);
    };
    auto replay = [&] { return cudaGraphLaunch(x, s), cudaStreamSynchronize(s), pinned[0] * 100 + pinned[1]; };
    SHOW(record(3, &g));
    SHOW((cudaGraphGetNodes(g, nullptr, &size), size));
    SHOW((cudaGraphGetEdges(g, nullptr, nullptr, nullptr, &size), size));
    SHOW((size = 8, cudaGraphGetRootNodes(g, nodes, &size), size));
    SHOW((cudaGraphNodeGetType(*nodes, (cudaGraphNodeType*)&n), n));
    SHOW(cudaGraphInstantiate(&x, g));
    SHOW(replay());
    SHOW((record(4, &h), cudaGraphExecUpdate(x, h, &info)));
    SHOW(replay());
    SHOW((cudaGraphAddEmptyNode(&first, h, nullptr, 0), cudaGraphExecUpdate(x, h, &info)));
    SHOW(info.result);
    SHOW(cudaGraphAddEmptyNode(&second, h, nodes, 1));
    SHOW(cudaGraphAddEmptyNode(&second, h, &first, 1));
    SHOW(cudaGraphAddDependencies(h, &first, &second, nullptr, 1));
    SHOW(cudaGraphAddDependencies(h, &second, &first, nullptr, 1));
    SHOW(cudaGraphInstantiate(&x, h));
    n = 7;
    void* arguments[] = {&other, &n};
    cudaKernelNodeParams kernel = {(void*)add, 1, 1, 0, arguments};
    cudaGraphCreate(&h, 0);
    SHOW(cudaGraphAddKernelNode(&first, h, nullptr, 0, &kernel));
    SHOW(cudaGraphAddChildGraphNode(&second, h, &first, 1, g));
    SHOW((cudaGraphInstantiate(&x, h), replay() + at(other) * 10000));
    SHOW((n = 1, cudaGraphExecKernelNodeSetParams(x, first, &kernel), replay() + at(other) * 10000));
    SHOW((cudaGraphNodeSetEnabled(x, first, 0), replay() + at(other) * 10000));
    SHOW(cudaGraphExecKernelNodeSetParams(x, second, &kernel));
    SHOW((kernel.blockDim = 2000, cudaGraphAddKernelNode(&first, h, nullptr, 0, &kernel)));
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&p, 8, s), cudaMemsetAsync(p, 0, 8, s), add<<<1, 2, 0, s>>>((int*)p, 6);
    cudaMemcpyAsync(pinned, p, 8, DOWN, s), cudaFreeAsync(p, s);
    SHOW((cudaStreamEndCapture(s, &g), cudaGraphInstantiate(&x, g), replay(), replay()));
}

void textures() {
    start();
    cudaArray_t array;
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
    auto format = cudaCreateChannelDesc<float>(), odd = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindSigned);
    float texels[] = {1, 2, 3, 4};
    auto read = [&](float u, float v) { return sample<<<1, 1>>>(texture, (float*)d, u, v), cudaMemcpy(&real, d, 4, DOWN), real * 100; };
    SHOW(cudaMallocArray(&array, &odd, 2, 2));
    SHOW(cudaMallocArray(&array, &format, 1 << 20, 2));
    SHOW(cudaMallocArray(&array, &format, 2, 2, cudaArraySurfaceLoadStore));
    SHOW(cudaMemcpy2DToArray(array, 0, 1, texels, 8, 8, 2, UP));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, texels, 8, 8, 2, DOWN));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, texels, 8, 8, 2, UP));
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = array;
    cudaTextureDesc how = {};
    how.filterMode = cudaFilterModeLinear;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW(read(1, 1));
    SHOW(read(3, 0.5f));
    how.normalizedCoords = 1;
    SHOW((cudaCreateTextureObject(&texture, &resource, &how, nullptr), read(1.25f, 0.75f)));
    how.addressMode[0] = cudaAddressModeBorder, how.borderColor[0] = 8;
    SHOW((cudaCreateTextureObject(&texture, &resource, &how, nullptr), read(1, 0.25f)));
    how.readMode = cudaReadModeNormalizedFloat;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    paint<<<1, 1>>>(surface);
    SHOW((cudaMemcpy2DFromArray(texels, 8, array, 0, 0, 8, 2, DOWN), texels[3] + texels[0]));
    resource = {cudaResourceTypeLinear};
    resource.res.linear = {other, cudaCreateChannelDesc<int>(), 256};
    how = {};
    add<<<1, 4>>>(other, 12);
    SHOW((cudaCreateTextureObject(&texture, &resource, &how, nullptr), fetch<<<1, 1>>>(texture, d), at(d)));
    SHOW(cudaDestroyTextureObject(texture));
    SHOW(cudaDestroyTextureObject(0));
    how.filterMode = cudaFilterModeLinear;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    how = {}, resource.res.linear.devPtr = other + 1, resource.res.linear.sizeInBytes = 16;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    SHOW(cudaFreeArray(array));
    SHOW(cudaFreeArray(nullptr));
}

void volumes() {
    start();
    cudaPitchedPtr cube;
    cudaArray_t array, level;
    cudaMipmappedArray_t mipmap;
    cudaExtent size3;
    auto format = cudaCreateChannelDesc<int>();
    for (int i = 0; i < 64; ++i) host[i] = i;
    SHOW((cudaMalloc3D(&cube, {16, 4, 4}), cube.pitch + cube.xsize + cube.ysize));
    SHOW(cudaMemset3D(cube, 0, {16, 4, 4}));
    cudaMemcpy3DParms copy = {nullptr, {4, 1, 1}, {host, 16, 16, 4}, nullptr, {0, 1, 2}, cube, {8, 2, 2}, UP};
    SHOW((cudaMemcpy3D(&copy), at((int*)((char*)cube.ptr + 14 * cube.pitch) + 1)));
    SHOW((copy.extent.depth = 3, cudaMemcpy3D(&copy)));
    SHOW(cudaMalloc3DArray(&array, &format, {4, 0, 4}));
    SHOW(cudaMalloc3DArray(&array, &format, {4, 4, 5}, cudaArrayCubemap));
    SHOW(cudaMalloc3DArray(&array, &format, {4, 4, 4}));
    SHOW((copy = {nullptr, {}, {host, 16, 16, 4}, array, {}, {}, {4, 4, 4}, UP}, cudaMemcpy3D(&copy)));
    SHOW((copy = {array, {1, 2, 3}, {}, nullptr, {}, {&n, 4, 4, 1}, {1, 1, 1}, DOWN}, cudaMemcpy3D(&copy), n));
    SHOW((copy.srcPtr = cube, cudaMemcpy3D(&copy)));
    SHOW(cudaMallocMipmappedArray(&mipmap, &format, {8, 4, 0}, 99));
    SHOW((cudaGetMipmappedArrayLevel(&level, mipmap, 3), cudaArrayGetInfo(&format, &size3, nullptr, level), size3.width * 10 + size3.height));
    SHOW(format.x + format.y + format.f);
    SHOW(cudaGetMipmappedArrayLevel(&level, mipmap, 4));
    SHOW(cudaFreeMipmappedArray(mipmap));
}

void extras() {
    start();
    cudaMemPool_t pool;
    cudaLibrary_t library;
    cudaKernel_t kernel;
    cudaIpcMemHandle_t ticket;
    cudaGraphNode_t node, clone;
    cudaKernelNodeParams told;
    cudaStreamCaptureStatus status;
    const cudaGraphNode_t* after;
    SHOW((cudaMalloc(&p, 4), cudaFree(p), cudaMemcpy(p, host, 4, UP)));
    SHOW((cudaHostGetFlags((unsigned*)&n, pinned), n));
    SHOW((cudaIpcGetMemHandle(&ticket, d), cudaIpcOpenMemHandle(&p, ticket, cudaIpcMemLazyEnablePeerAccess)));
    SHOW(cudaIpcGetMemHandle(&ticket, pinned));
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, size_t(1) << 40));
    SHOW((cudaDeviceGetDefaultMemPool(&pool, 0), cudaMemPoolDestroy(pool)));
    SHOW((cudaMallocAsync(&p, 1000, s), cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &size), size));
    SHOW((cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &size), size));
    SHOW((cudaFree(p), cudaStreamSynchronize(s), cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &size), size));
    SHOW(cudaLibraryLoadData(&library, ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }", 0, 0, 0, 0, 0, 0));
    SHOW(cudaLibraryGetKernel(&kernel, library, "absent"));
    SHOW((cudaLibraryGetKernel(&kernel, library, "k"), cudaLaunchKernel((void*)kernel, 1, 1, nullptr)));
    SHOW((cudaFuncGetParamInfo((void*)add, 1, &pitch, &size), pitch * 10 + size));
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cudaLaunchConfig_t config = {16, 1, 0, s, &cluster, 1};
    for (unsigned width : {3, 8, 16}) SHOW((cluster.val.clusterDim = {width, 1, 1}, cudaLaunchKernelEx(&config, nothing)));
    SHOW((cudaFuncSetAttribute(nothing, cudaFuncAttributeNonPortableClusterSizeAllowed, 1), cudaLaunchKernelEx(&config, nothing)));
    cudaStreamBeginCapture(s, cudaStreamCaptureModeRelaxed);
    SHOW(cudaMalloc(&p, 4));
    add<<<2, 3, 0, s>>>(d, 5);
    SHOW((cudaStreamGetCaptureInfo(s, &status, nullptr, &g, &after, nullptr, &size), node = *after, status * 10 + size));
    SHOW(cudaEventRecordWithFlags(e, s, cudaEventRecordExternal));
    SHOW(cudaStreamEndCapture(s, &g));
    SHOW((cudaGraphKernelNodeGetParams(node, &told), told.gridDim.x * 100 + *(int*)told.kernelParams[1] * 10 + (told.func == add)));
    SHOW((cudaGraphClone(&h, g), cudaGraphNodeFindInClone(&clone, node, h)));
    SHOW((told.gridDim = 1, cudaGraphKernelNodeSetParams(clone, &told)));
    SHOW((cudaGraphInstantiate(&x, h), cudaGraphLaunch(x, t), cudaEventSynchronize(e), at(d + 2)));
    SHOW((cudaGraphDestroyNode(clone), cudaGraphGetEdges(h, nullptr, nullptr, nullptr, &size), size));
    SHOW((cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal), cudaGraphLaunch(x, s)));
    cudaStreamEndCapture(s, &g), cudaDeviceSynchronize();
    await<<<1, 1>>>(pinned);
    SHOW(cudaStreamQuery(s));
    SHOW(cudaStreamQuery(t));
    *(volatile int*)pinned = 1;
    SHOW(cudaDeviceSynchronize());
}

void driver() {
    CUcontext context, second;
    CUdeviceptr a, b;
    CUmodule module;
    CUfunction put;
    CUlinkState link;
    CUdriverProcAddressQueryResult found;
    SHOW(cuDeviceGetCount(&n));
    SHOW(cuInit(1));
    SHOW(cuInit(0));
    SHOW(cuDeviceGet(&n, 99));
    SHOW(cuMemAlloc(&a, 4));
    SHOW(cuCtxSynchronize());
    SHOW(cuCtxPopCurrent(&context));
    SHOW(cuDevicePrimaryCtxRelease(0));
    SHOW(cuCtxCreate(&context, nullptr, 0, 0));
    SHOW(cuMemAlloc(&a, 0));
    SHOW(cuMemAlloc(&a, 256));
    SHOW(cuMemFree(0));
    SHOW(cuMemcpyHtoD(a + 4, host, 256));
    SHOW(cuMemcpyHtoD((CUdeviceptr)host, host + 1, 4));
    SHOW(cuMemsetD32(a + 2, 0, 1));
    SHOW((cuMemGetAddressRange(&b, &size, a + 9), size + (b - a)));
    SHOW(cuMemGetAddressRange(&b, &size, (CUdeviceptr)host));
    SHOW(cuPointerGetAttribute(&n, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)host));
    SHOW(cuModuleLoadData(&module, "nonsense"));
    SHOW(cuModuleLoadData(&module, ".version 8.0\n.target sm_80\n.address_size 64\n.entry {"));
    SHOW(cuModuleLoad(&module, "no such file"));
    SHOW(cuLinkCreate(0, nullptr, nullptr, &link));
    for (const char* text : {PTX, TWICE}) SHOW(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void*)text, strlen(text) + 1, "", 0, nullptr, nullptr));
    SHOW(cuLinkComplete(link, &p, &size));
    SHOW(cuModuleLoadData(&module, p));
    SHOW(cuModuleGetFunction(&put, module, "absent"));
    SHOW(cuModuleGetFunction(&put, module, "put"));
    SHOW(cuModuleGetGlobal(&b, &size, module, "absent"));
    SHOW((cuModuleGetGlobal(&b, &size, module, "word"), cuMemcpyDtoH(&n, b, 4), n));
    void* arguments[] = {&a, &n};
    SHOW(cuLaunchKernel(put, 0, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(put, 1, 1, 1, 1025, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
    SHOW(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW((cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr), at((int*)a)));
    struct { CUdeviceptr to; int x; } packed = {a, 21};
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    SHOW((size = 12, cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra), at((int*)a)));
    SHOW(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, arguments, extra));
    SHOW(cuGetProcAddress("cuMemAlloc", &p, 12000, 0, &found));
    SHOW(((decltype(&cuMemAlloc))p)(&b, 4));
    SHOW(cuGetProcAddress("cuNothing", &p, 12000, 0, &found));
    SHOW(found + (p != nullptr) * 10);
    CUmemAllocationProp prop = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {prop.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle piece;
    SHOW((cuMemGetAllocationGranularity(&size, &prop, CU_MEM_ALLOC_GRANULARITY_MINIMUM), size));
    SHOW(cuMemCreate(&piece, 100, &prop, 0));
    SHOW(cuMemCreate(&piece, size, &prop, 0));
    SHOW(cuMemAddressReserve(&b, 2 * size, 0, 0, 0));
    SHOW(cuMemMap(b, size, 0, piece, 0));
    SHOW(cuMemMap(b + size, size, 0, piece, 0));
    SHOW(cuMemSetAccess(b, 2 * size, &access, 1));
    SHOW((cuMemsetD32(b, 77, 1), at((int*)(b + size))));
    SHOW(cuMemUnmap(b, 2 * size));
    SHOW(cuMemAddressFree(b, 2 * size));
    SHOW(cuCtxCreate(&second, nullptr, 0, 0));
    SHOW(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuCtxEnablePeerAccess(context, 0));
    SHOW(cuCtxDisablePeerAccess(context));
    SHOW(cuCtxDestroy(second));
    SHOW((cuCtxGetCurrent(&second), second == context));
}

void after_a_fault() {
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&p, 4));
    SHOW(cudaStreamQuery(s));
    SHOW(cudaGetDevice(&n));
    SHOW(cudaFree(d));
    LAUNCH(nothing<<<1, 1>>>());
}

void stray() { start(), add<<<1, 1>>>(nullptr, 1), after_a_fault(); }
void misaligned() { start(), add<<<1, 1>>>((int*)((char*)d + 1), 1), after_a_fault(); }
void assertion() { start(), insist<<<1, 1>>>(0), after_a_fault(); }
void trapped() { start(), trap<<<1, 1>>>(), after_a_fault(); }

int main(int, char** arguments) {
#define PART(name) if (!strcmp(arguments[1], #name)) puts("== " #name), name();
    PART(devices) PART(memory) PART(symbols) PART(launches) PART(streams) PART(graphs) PART(textures)
    PART(volumes) PART(extras) PART(driver) PART(stray) PART(misaligned) PART(assertion) PART(trapped)
}
