// Runs the threads of a block. The table that `entries.rs` appends to a source points here.
#pragma once

// `rewrite` puts a call to this at the start of each kernel, for the survey to find.
template <unsigned MaxThreads> inline void __warpline_kernel() {}

static __thread char __warpline_anchor;

#define __WARPLINE_UNCHECKED __attribute__((no_sanitize("thread")))

namespace __warpline {

constexpr unsigned narrow_blocks = 1 << 21;

template <class... Rest> constexpr unsigned launch_bound(unsigned threads, Rest...) {
    return threads;
}

template <size_t... I> struct indices {};
template <size_t N, size_t... I> struct count_to : count_to<N - 1, N - 1, I...> {};
template <size_t... I> struct count_to<0, I...> { typedef indices<I...> type; };

// A reference parameter is passed as a pointer.
template <class T> struct argument {
    typedef T type;
    static T& at(void* slot) { return *(T*)slot; }
};
template <class T> struct argument<T&> {
    typedef T& type;
    static T& at(void* slot) { return **(T**)slot; }
};
template <class T> struct argument<T&&> : argument<T&> {};

// Leaves the ring. It returns when the next block starts.
__WARPLINE_INLINE void exit_thread() {
#ifdef __WARPLINE_CHECKED
    ask(Request::Exit, 0, 0, 0);
#else
    Fiber *self = __warpline_self, *next = self->next, *previous = self->previous;
    previous->next = next, next->previous = previous;
    if (__warpline_block->scheduled) next = send(Request::Exit, 0, 0, 0);
    else if (next == self) next = &__warpline_block->home;
    pass_to(next);
#endif
}

template <class... A> typename count_to<sizeof...(A)>::type indices_of(void (*)(A...));

template <auto K, class F = decltype(K), class I = decltype(indices_of(K))> struct entry;

template <auto K, bool Noexcept, class... A, size_t... I>
struct entry<K, void (*)(A...) noexcept(Noexcept), indices<I...>> {
    // Each fiber runs one thread of every block that this processor thread takes. The
    // parameters are those of the switch that starts it.
    __attribute__((flatten)) static void fibers(Fiber*, Fiber* self) {
        resume(self);
        for (;;) {
            K(static_cast<A>(argument<A>::at(__warpline_block->arguments[I]))...);
            exit_thread();
        }
    }

    // A kernel that never waits needs one fiber, which only serves to leave it on a fault.
    static void loops(Fiber*, Fiber* self) {
        for (;;) {
            resume(self);
            Block* block = __warpline_block;
            (block->grid.x < narrow_blocks ? narrow : wide)(
                *block, argument<A>::at(block->arguments[I])...);
            switch_fiber(block, self, &block->home);
        }
    }

    // The masks change no value. They prove to the compiler that `blockIdx.x * blockDim.x +
    // threadIdx.x` fits an `int`, without which it does not vectorise.
    __attribute__((flatten, noinline)) static void narrow(const Block& block,
                                                          typename argument<A>::type... values) {
        const unsigned first = block.index.x, end = first + block.count;
        const uint3 size = {((block.size.x - 1) & 1023) + 1, block.size.y, block.size.z};
        // One row of threads crosses all the blocks before the next, which walks memory in order.
        for (unsigned z = 0; z < size.z; z++)
            for (unsigned y = 0; y < size.y; y++)
                for (unsigned index = first; index != end; index++)
                    for (unsigned x = 0; x < size.x; x++) {
                        blockDim.x = size.x;
                        blockIdx.x = index & (narrow_blocks - 1);
                        threadIdx.x = x, threadIdx.y = y, threadIdx.z = z;
                        K(static_cast<A>(values)...);
                    }
    }

    // Being cold, this second copy of the kernel is quick to compile.
    __attribute__((flatten, noinline, cold)) static void wide(
        const Block& block, typename argument<A>::type... values) {
        for (; blockIdx.x != block.index.x + block.count; blockIdx.x++)
            for (threadIdx.z = 0; threadIdx.z < block.size.z; threadIdx.z++)
                for (threadIdx.y = 0; threadIdx.y < block.size.y; threadIdx.y++)
                    for (threadIdx.x = 0; threadIdx.x < block.size.x; threadIdx.x++)
                        K(static_cast<A>(values)...);
    }
};

// With `--ftz=true`, the processor flushes subnormals as long as one of these lives. The runtime's
// callbacks run in that mode too, but they compute no reals.
struct flushing {
#if defined(__WARPLINE_FLUSHES) && defined(__x86_64__)
    unsigned before;
    __WARPLINE_UNCHECKED flushing() {
        __asm__ volatile("stmxcsr %0" : "=m"(before));
        unsigned mode = before | 0x8040;
        __asm__ volatile("ldmxcsr %0" : : "m"(mode));
    }
    __WARPLINE_UNCHECKED ~flushing() { __asm__ volatile("ldmxcsr %0" : : "m"(before)); }
#elif defined(__WARPLINE_FLUSHES) && defined(__aarch64__)
    u64 before;
    __WARPLINE_UNCHECKED flushing() {
        __asm__ volatile("mrs %0, fpcr" : "=r"(before));
        __asm__ volatile("msr fpcr, %0" : : "r"(before | 1 << 24));
    }
    __WARPLINE_UNCHECKED ~flushing() { __asm__ volatile("msr fpcr, %0" : : "r"(before)); }
#endif
};

// Runs fibers from `first` on, until one of them switches home. It calls nothing that could be
// checked, since only a fiber can fail.
__WARPLINE_UNCHECKED inline void run(Block* block, Fiber* first) {
    [[maybe_unused]] flushing mode;
    __warpline_block = block;
#ifdef __WARPLINE_CHECKED
    __warpline_stacks = block->stacks, __warpline_stacks_bytes = block->stacks_bytes;
#endif
    blockIdx.x = block->index.x, blockIdx.y = block->index.y, blockIdx.z = block->index.z;
    blockDim.x = block->size.x, blockDim.y = block->size.y, blockDim.z = block->size.z;
    gridDim.x = block->grid.x, gridDim.y = block->grid.y, gridDim.z = block->grid.z;
    switch_fiber(block, &block->home, first);
}

// The address of a thread-local variable that the runtime knows, from which it finds the others.
inline void* thread_storage() { return &__warpline_anchor; }

}
