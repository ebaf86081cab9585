// Thread indices and block barriers.
//
// A block runs on one processor thread, so its indices and its shared memory are thread-local.
// The threads of a kernel that can wait are fibers in a ring. As long as they wait only at plain
// barriers, passing to the next in the ring is all that a barrier needs. Anything else is a
// request to the runtime's scheduler, which answers with the fiber to run next.
#pragma once

#include "switch.h"

// Being `static` tells the compiler that no store through a pointer changes these, which lets it
// vectorise the loop over threads.
static __thread uint3 threadIdx, blockIdx;
static __thread dim3 blockDim(0, 0, 0), gridDim(0, 0, 0);
constexpr int warpSize = 32;

// The survey of a module looks for calls to this, to learn which kernels need fibers.
extern "C" inline void __warpline_may_wait() {}

#ifdef __WARPLINE_CHECKED
// In checks.cpp.
extern "C" {
extern __thread __warpline::Block* __warpline_block;
extern __thread size_t __warpline_stacks, __warpline_stacks_bytes;
__warpline::u64 __warpline_request(__warpline::Request, unsigned mask, __warpline::u64 value,
                                   __warpline::u64 detail);
}
#else
static __thread __warpline::Block* __warpline_block;
#endif
static __thread __warpline::Fiber* __warpline_self;
static __thread unsigned __warpline_polls;

namespace __warpline {

__WARPLINE_INLINE void resume(Fiber* self) {
    __warpline_self = self;
    threadIdx = self->index;
}

#ifdef __WARPLINE_CHECKED

__WARPLINE_INLINE u64 ask(Request request, unsigned mask, u64 value, u64 detail) {
    Fiber* self = __warpline_self;
    u64 answer = __warpline_request(request, mask, value, detail);
    resume(self);
    return answer;
}

#else

__WARPLINE_INLINE void pass_to(Fiber* next) {
    Block* block = __warpline_block;
    resume(switch_fiber(block, __warpline_self, next));
    __warpline_block = block;
}

__WARPLINE_INLINE Fiber* send(Request request, unsigned mask, u64 value, u64 detail) {
    Block* block = __warpline_block;
    Fiber* self = block->current = __warpline_self;
    Fiber* next = block->request(block, request, mask, value, detail, nullptr);
    __warpline_block = block, __warpline_self = self;
    return next;
}

__WARPLINE_INLINE u64 ask(Request request, unsigned mask, u64 value, u64 detail) {
    pass_to(send(request, mask, value, detail));
    return __warpline_self->value;
}

#endif

__WARPLINE_INLINE u64 wait(Request request, unsigned mask = 0, u64 value = 0, u64 detail = 0) {
    __warpline_may_wait();
    return ask(request, mask, value, detail);
}

__WARPLINE_INLINE unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// Ends the launch with an error. The fiber is never resumed.
[[noreturn]] __WARPLINE_INLINE void fail(Request request, const void* about = nullptr) {
    __warpline_block->index.x = blockIdx.x;
    ask(request, 0, (u64)about, thread_rank());
    __builtin_trap();
}

// Lets the block's other threads run now and then, so that a loop that waits for one of them ends.
__WARPLINE_INLINE void poll() {
    if (__builtin_expect(++__warpline_polls % 256 == 0, 0)) wait(Request::Yield);
}

// `spins.rs` puts this in each round of a loop that may be waiting for memory to change.
__WARPLINE_INLINE void reload() {
    poll();
    __asm__ volatile("" ::: "memory");
}
constexpr __WARPLINE_INLINE void spin() {
    if (!__builtin_is_constant_evaluated()) reload();
}

// In checked mode, one of these lives as long as such a loop runs.
struct watching {
    watching() { __warpline_self->watching++; }
    ~watching() { __warpline_self->watching--; }
};

inline bool is_shared(const void* address) {
    const Block& block = *__warpline_block;
    return (size_t)address - block.static_shared < block.static_shared_bytes ||
           (size_t)address - (size_t)block.dynamic_shared < block.dynamic_shared_bytes;
}

// The memory behind every `extern __shared__`. It never moves on one processor thread.
inline void* dynamic_shared() { return __warpline_block->dynamic_shared; }

}

// The line tells barriers apart even where the compiler merges or copies their code.
__WARPLINE_INLINE void __syncthreads(unsigned line = __builtin_LINE()) {
    using namespace __warpline;
#ifdef __WARPLINE_CHECKED
    wait(Request::Barrier, 0, 0, line);
#else
    __warpline_may_wait();
    bool scheduled = __builtin_expect(__warpline_block->scheduled, 0);
    pass_to(scheduled ? send(Request::Barrier, 0, 0, line) : __warpline_self->next);
#endif
}

// A barrier answers with the count of true predicates.
inline int __syncthreads_count(int predicate, unsigned line = __builtin_LINE()) {
    return (int)__warpline::wait(__warpline::Request::Barrier, 0, predicate != 0, line);
}
inline int __syncthreads_or(int predicate, unsigned line = __builtin_LINE()) {
    return __syncthreads_count(predicate, line) != 0;
}
inline int __syncthreads_and(int predicate, unsigned line = __builtin_LINE()) {
    return __syncthreads_count(!predicate, line) == 0;
}

inline void __nanosleep(unsigned) { __warpline::wait(__warpline::Request::Yield); }

[[noreturn]] __WARPLINE_INLINE void __trap() { __warpline::fail(__warpline::Request::Trap); }
[[noreturn]] __WARPLINE_INLINE void __brkpt() { __trap(); }
