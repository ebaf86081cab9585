// Each part is a program. A comment gives the level and the kind of the finding that its line gets, and
// then words of its message. A part with no such comment is right, and checks its own results.
#include <atomic>
#include <cassert>
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

const int N = 4096, BYTES = 4 * N;
const auto UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;
int host[N], *a, *b, *pinned, *managed;
volatile int sink;
cudaStream_t s, t;
cudaEvent_t e;

__device__ int counter;
__managed__ int total = 10;
__global__ void gather() { total += counter + 1; }
__global__ void set(int* to, int value) { to[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void set_every_other(int* to) { to[2 * threadIdx.x] = 1; }
__global__ void copy(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void count(int* to) { atomicAdd(to, 1); }
__global__ void bump() { ++counter; }
__global__ void publish(int* data, volatile int* flag) {
    for (int i = 0; i < N; ++i) data[i] = 7;
    __threadfence_system();
    *flag = 1;
}
__global__ void await(volatile int* flag) { while (!*flag) {} }

struct Part {
    Part(const char* name, void (*run)()) : name(name), run(run), next(last) { last = this; }
    const char* name;
    void (*run)();
    Part* next;
    static inline Part* last;
};
#define PART(name) void name(); Part part_##name(#name, name); void name()

int first(const int* from) {
    assert(cudaMemcpy(host, from, 4, cudaMemcpyDefault) == cudaSuccess);
    return *host;
}

PART(two_streams_write_the_same_bytes) {
    set<<<1, 32, 0, s>>>(a, 1);
    set<<<1, 32, 0, t>>>(a + 31, 2);  // error stream-race: writes byte 124 of allocation 1
}

PART(a_copy_overtakes_its_kernel) {
    set<<<1, 32, 0, t>>>(a, 1);
    cudaMemcpy(host, a, 4, DOWN);  // error stream-race: nothing orders it with set
}

PART(an_event_is_recorded_too_early) {
    cudaEventRecord(e, s);
    copy<<<1, 32, 0, s>>>(b, a);
    cudaStreamWaitEvent(t, e);
    cudaMemsetAsync(a, 0, 4, t);  // error stream-race: copy, which reads that
}

PART(two_streams_change_a_variable) {
    bump<<<1, 1, 0, s>>>();
    bump<<<1, 1, 0, t>>>();  // error stream-race: `counter`
}

PART(two_branches_of_a_graph_race) {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
    cudaEventRecord(e, s), cudaStreamWaitEvent(t, e);
    set<<<1, 32, 0, s>>>(a, 1);
    copy<<<1, 32, 0, t>>>(b, a);  // error stream-race: reads byte 0
    cudaEventRecord(e, t), cudaStreamWaitEvent(s, e);
    cudaStreamEndCapture(s, &graph), cudaGraphInstantiate(&instance, graph), cudaGraphLaunch(instance, s);
}

PART(memory_is_freed_in_another_stream) {
    int* p;
    cudaMallocAsync(&p, 128, s);
    set<<<1, 32, 0, s>>>(p, 1);
    cudaFreeAsync(p, t);  // error stream-race: cudaFreeAsync
}

PART(streams_that_are_ordered_or_apart) {
    set<<<1, 32, 0, s>>>(a, 1);
    cudaEventRecord(e, s), cudaStreamWaitEvent(t, e);
    copy<<<1, 32, 0, t>>>(b, a);
    cudaStreamSynchronize(t);
    set_every_other<<<1, 32, 0, s>>>(b), set_every_other<<<1, 32, 0, t>>>(b + 1);
    count<<<1, 32, 0, s>>>(a + 99), count<<<1, 32, 0, t>>>(a + 99);
    while (cudaStreamQuery(t) == cudaErrorNotReady) {}
    // The legacy stream waits for `s`, and `s` for it.
    set<<<1, 64>>>(b, 3), copy<<<1, 64, 0, s>>>(a, b);
    assert(first(a + 99) == 64 && first(a + 63) == 3);
}

PART(a_destroyed_stream_is_still_waited_for) {
    for (int i = 0; i < 100; ++i) {
        cudaStream_t own;
        cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
        set<<<1, 32, 0, own>>>(a, i);
        cudaStreamDestroy(own), cudaDeviceSynchronize();
    }
    assert(first(a) == 99);
}

PART(the_host_reads_managed_memory_too_early) {
    set<<<N / 32, 32>>>(managed, 1);
    sink = managed[5];  // error host-race: byte 20 of allocation 4 without having waited for set
}

PART(the_host_reads_one_managed_number_too_early) {
    int* p;
    cudaMallocManaged(&p, 4);
    count<<<1, 32>>>(p);
    sink = *p;  // error host-race: count
    cudaFree(p);
}

PART(the_host_reads_a_download_too_early) {
    cudaMemcpyAsync(pinned, a, BYTES, DOWN, s);
    set<<<1, 32, 0, s>>>(b, 1);
    cudaStreamSynchronize(t);
    memcpy(host, pinned, BYTES);  // error host-race: cudaMemcpyAsync, which writes that
}

PART(the_host_overwrites_an_upload_too_early) {
    cudaMemcpyAsync(a, pinned, BYTES, UP, s);
    sink = pinned[1];
    pinned[2] = 1;  // error host-race: it writes byte 8
}

PART(the_host_waits_in_each_way) {
    set<<<N / 32, 32, 0, s>>>(managed, 1), cudaEventRecord(e, s), cudaEventSynchronize(e);
    assert(managed[9] == 1);
    set<<<N / 32, 32>>>(managed, 2), first(a);
    assert(managed[9] == 2);
    set<<<N / 32, 32, 0, s>>>(managed, 3), std::thread([] { cudaStreamSynchronize(s); }).join();
    assert(managed[9] == 3);
    static std::atomic<int> seen;
    set<<<N / 32, 32, 0, s>>>(managed, 4), cudaLaunchHostFunc(s, [](void*) { seen = managed[9]; }, nullptr);
    while (!seen) {}
    assert(seen + managed[10] == 8);
    publish<<<1, 1, 0, t>>>(managed, pinned);
    while (!*(volatile int*)pinned) {}
    assert(managed[N - 1] == 7);
}

PART(the_host_uses_the_other_half_of_a_buffer) {
    int ends[2];
    assert(pipe(ends) == 0 && write(ends[1], "abcd", 4) == 4);
    cudaMemcpyAsync(pinned, a, BYTES / 2 + 8, DOWN, s);
    assert(read(ends[0], pinned + N / 2 + 2, 4) == 4);
    *host = 5, cudaMemcpyAsync(b, host, 4, UP, s), *host = 6;
    assert(first(b) == 5);
}

PART(kernels_wait_for_the_host_and_for_each_other) {
    await<<<1, 1, 0, s>>>(pinned);
    *(volatile int*)pinned = 1;
    await<<<1, 1, 0, s>>>(a), copy<<<1, 32, 0, s>>>(a + 32, b);
    publish<<<1, 1, 0, t>>>(b, a);
    cudaDeviceSynchronize();
    assert(first(a + 32) == 7);
}

PART(a_value_orders_two_streams) {
    cuStreamWaitValue32(s, (CUdeviceptr)a, 1, 0), copy<<<1, 32, 0, s>>>(a + 32, b);
    set<<<1, 32, 0, t>>>(b, 8), cuStreamWriteValue32(t, (CUdeviceptr)a, 1, 0);
    assert(first(a + 32) == 8);
}

PART(the_host_follows_a_device_pointer) {
    sink = a[3];  // error device-pointer: byte 12 of allocation 1
}

PART(the_host_uses_freed_memory) {
    cudaFreeHost(pinned);
    sink = *pinned;  // error freed: after that was freed
}

PART(copies_go_wrong) {
    cudaMemcpy(a + 1, host, BYTES, UP);  // error bad-copy: 16384 bytes from byte 4 of allocation 1, which has 16384
    cudaMemcpy(host, a, 4, UP);  // error bad-copy: the destination is to be on a device
    cudaMemcpy(a, b, 4, UP);  // warning bad-copy: the source is to be on the host
    cudaMemset(a, 0, -4);  // error bad-copy: negative
    cudaMemcpy(host, a + N + 9, 4, DOWN);  // error bad-copy: byte 16420 of allocation 1
    cudaMemcpyToSymbol(counter, host, 8);  // error bad-copy: `counter`, which has 4
}

PART(frees_go_wrong) {
    int* p;
    cudaMalloc(&p, 4), cudaFree(p);
    cudaFree(p);  // error freed: freed before
    cudaMemcpy(p, host, 4, UP);  // error freed: which was freed
    cudaFree(a + 1);  // error freed: not to its start
    cudaFree(pinned);  // error freed: which came from cudaHostAlloc
    cudaEventDestroy(e);
    cudaEventRecord(e);  // error freed: the event has been destroyed
}

PART(memory_leaks) {
    int* p;
    for (int i = 0; i < 3; ++i) cudaMalloc(&p, 10);  // warning leak: 3 allocations, of 30 bytes
    cudaMalloc(&p, 1);  // warpline: allow(leak)
    static int* late;
    cudaMalloc(&late, 1), atexit([] { cudaFree(late); });
}

PART(a_launch_fails_unseen) {
    set<<<1, 2000>>>(a, 1);
    assert(cudaGetLastError() != cudaSuccess);
    set<<<0, 32>>>(a, 1);  // error unread-error: a grid cannot have [0, 1, 1] blocks
    abort();
}

struct View { int size, *data; };

__global__ void overrun(View view) {
    view.data[0] = 9;
    view.data[view.size] = 1;  // error out-of-bounds: byte 16384 of allocation 1 (argument 1), which has 16384
}
PART(a_kernel_overruns_and_the_program_goes_on) {
    overrun<<<1, 1>>>({N, a});
    assert(first(a) == 9);
}

__global__ void follow(int** to) {
    **to = 1;  // error freed: after it was freed
}
PART(a_kernel_follows_a_stale_pointer) {
    int* p;
    cudaMalloc(&p, 4), cudaMemcpy(a, &p, 8, UP), cudaFree(p);
    follow<<<1, 1>>>((int**)a);
}

__global__ void decide(const int* from, int* to) {
    if (from[1]) *to = 1;  // error uninitialized: allocation 5
}
PART(a_kernel_reads_what_no_copy_wrote) {
    int* p;
    cudaMalloc(&p, 8), cudaMemcpy(p, host, 4, UP);
    decide<<<1, 1>>>(p, a);
    cudaFree(p);
}

__global__ void touch(int* to) {
    *to = 1;  // error out-of-bounds: the host's ordinary memory
}
PART(a_kernel_is_given_the_hosts_pointer) {
    touch<<<1, 1>>>(host);
    assert(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

__global__ void hang(volatile int* flag) {
    while (!*flag) {}  // error deadlock: no longer changes
}
PART(a_kernel_waits_for_ever) {
    hang<<<1, 1>>>(a);
    assert(cudaDeviceSynchronize() == cudaErrorLaunchTimeout);
}

__global__ void reach(int* to) {
    *to = 1;  // error out-of-bounds: on device 0; device 1 has no peer access
}
PART(a_kernel_lacks_peer_access) {
    cudaSetDevice(1), reach<<<1, 1>>>(a);
    assert(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    cudaSetDevice(0);
}

PART(two_devices_work_together) {
    int* far;
    bump<<<1, 1>>>(), set<<<1, 32>>>(a, 6), cudaEventRecord(e);
    cudaSetDevice(1), cudaMalloc(&far, 128);
    assert(cudaDeviceEnablePeerAccess(0, 0) == cudaSuccess);
    cudaStreamWaitEvent(0, e), copy<<<1, 32>>>(far, a);
    cudaMemcpyFromSymbol(host, counter, 4);
    gather<<<1, 1>>>(), cudaDeviceSynchronize();
    cudaSetDevice(0), gather<<<1, 1>>>(), cudaDeviceSynchronize(), cudaSetDevice(1);
    assert(*host == 0 && total == 13);
    set<<<1, 1, 0, s>>>(a, 1);
    assert(cudaGetLastError() == cudaErrorInvalidResourceHandle);
    cudaSetDevice(0), cudaMemcpyPeerAsync(b, 0, far, 1, 128);
    assert(first(b + 31) == 6);
    cudaFree(far);
}

PART(threads_have_streams_of_their_own) {
    auto work = [](int* to) {
        for (int i = 0; i < 50; ++i) count<<<1, 32, 0, cudaStreamPerThread>>>(to);
        cudaStreamSynchronize(cudaStreamPerThread);
    };
    std::thread one(work, a), other(work, b);
    one.join(), other.join();
    assert(first(a) + first(b) == 3200);
}

PART(a_forked_child_is_refused_and_reports_nothing) {
    if (!fork()) exit(cudaMemset(a, 0, 4));
    int status;
    wait(&status);
    assert(WEXITSTATUS(status) == cudaErrorInitializationError);
}

int main(int, char** arguments) {
    cudaMalloc(&a, BYTES), cudaMalloc(&b, BYTES), cudaMallocHost(&pinned, BYTES), cudaMallocManaged(&managed, BYTES);
    cudaStreamCreate(&s), cudaStreamCreateWithFlags(&t, cudaStreamNonBlocking), cudaEventCreate(&e);
    cudaMemset(a, 0, BYTES), cudaMemset(b, 0, BYTES), memset(pinned, 0, BYTES), cudaDeviceSynchronize();
    Part* part = Part::last;
    while (strcmp(part->name, arguments[1])) part = part->next;
    part->run();
    cudaFree(a), cudaFree(b), cudaFreeHost(pinned), cudaFree(managed);
}
