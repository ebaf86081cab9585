// A stand-in for the OpenCL loader, for tests. It passes calls on to the real one, except for one
// that fails, as `failing.h` decides. It counts references, and aborts when one is released that is not held.
//
// Every argument of these functions is an integer or a pointer, so all are passed on as words.

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "failing.h"

namespace {

using Word = uintptr_t;

struct State : Failing {
    void* loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    std::mutex mutex;
    std::multimap<Word, std::string> live;
};

State& state = *new State;

bool fails(const char* name) {
    std::lock_guard<std::mutex> lock(state.mutex);
    return state.fails(name);
}

Word hold(Word handle, const char* kind) {
    std::lock_guard<std::mutex> lock(state.mutex);
    if (handle) state.live.emplace(handle, kind);
    return handle;
}

void let_go(Word handle) {
    std::lock_guard<std::mutex> lock(state.mutex);
    auto found = state.live.find(handle);
    if (found == state.live.end()) std::fputs("stand-in: released once too often\n", stderr), std::abort();
    state.live.erase(found);
}

Word refuse(Word status) {
    if (status) *reinterpret_cast<int*>(status) = state.status;
    return 0;
}

Word hold_event(Word status, Word event) {
    if (int(status) == 0 && event) hold(*reinterpret_cast<Word*>(event), "event");
    return status;
}

}  // namespace

#define WORDS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j
#define FUNCTION(name, ...)                                                                     \
    extern "C" Word name(WORDS) {                                                               \
        static auto function = reinterpret_cast<Word (*)(WORDS)>(dlsym(state.loader, #name));   \
        auto real = [&] { return function(a, b, c, d, e, f, g, h, i, j); };                     \
        __VA_ARGS__;                                                                            \
    }
// Listing asks a hundred questions, any of which a driver may refuse; other tests cover that.
#define QUERY(name) FUNCTION(name, return real())
#define PLAIN(name) FUNCTION(name, return fails(#name) ? state.status : real())
#define CREATE(name, kind, status) FUNCTION(name, return fails(#name) ? refuse(status) : hold(real(), kind))
#define ENQUEUE(name, event) FUNCTION(name, return fails(#name) ? state.status : hold_event(real(), event))
#define COUNTED(type, kind)                                                                            \
    FUNCTION(clRetain##type, return fails("clRetain" #type) ? state.status : (hold(a, kind), real())) \
    FUNCTION(clRelease##type, return fails("clRelease" #type) ? state.status : (let_go(a), real()))

QUERY(clGetPlatformIDs) QUERY(clGetPlatformInfo) QUERY(clGetDeviceIDs) QUERY(clGetDeviceInfo)

PLAIN(clBuildProgram) PLAIN(clGetProgramInfo) PLAIN(clGetProgramBuildInfo)
PLAIN(clGetKernelInfo) PLAIN(clGetKernelArgInfo) PLAIN(clGetKernelWorkGroupInfo)
PLAIN(clSetKernelArg) PLAIN(clSetKernelArgSVMPointer)
PLAIN(clFlush) PLAIN(clFinish) PLAIN(clWaitForEvents) PLAIN(clSetUserEventStatus)
PLAIN(clGetEventInfo) PLAIN(clGetEventProfilingInfo)

CREATE(clCreateContext, "context", f)
CREATE(clCreateCommandQueue, "queue", d)
CREATE(clCreateBuffer, "buffer", e)
CREATE(clCreateProgramWithSource, "program", e)
CREATE(clCreateProgramWithBinary, "program", g)
CREATE(clCreateKernel, "kernel", c)
CREATE(clCreateUserEvent, "event", b)
CREATE(clSVMAlloc, "SVM", 0)
FUNCTION(clSVMFree, let_go(b); return real())
FUNCTION(clEnqueueMapBuffer, return fails("clEnqueueMapBuffer") ? refuse(j) : real())

COUNTED(Context, "context") COUNTED(CommandQueue, "queue") COUNTED(MemObject, "buffer")
COUNTED(Program, "program") COUNTED(Kernel, "kernel") COUNTED(Event, "event")

ENQUEUE(clEnqueueNDRangeKernel, i) ENQUEUE(clEnqueueMarkerWithWaitList, d) ENQUEUE(clEnqueueBarrierWithWaitList, d)
ENQUEUE(clEnqueueReadBuffer, i) ENQUEUE(clEnqueueWriteBuffer, i) ENQUEUE(clEnqueueCopyBuffer, i)
ENQUEUE(clEnqueueFillBuffer, i) ENQUEUE(clEnqueueUnmapMemObject, f)
ENQUEUE(clEnqueueSVMMemcpy, h) ENQUEUE(clEnqueueSVMMemFill, h)

// Lists what is alive, a line each. The text lasts until the next call.
extern "C" const char* stand_in_live() {
    static std::string text;
    std::lock_guard<std::mutex> lock(state.mutex);
    text.clear();
    for (auto& [handle, kind] : state.live) text += kind + "\n";
    return text.c_str();
}
