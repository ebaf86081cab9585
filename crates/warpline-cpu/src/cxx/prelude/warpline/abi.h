// What a compiled module and the runtime share. `abi.rs` has the same layouts and numbers, and
// says what each means.
#pragma once

namespace __warpline {

enum class Request : unsigned {
    Barrier, GridBarrier, TileShuffle, Exit, Yield,
    WarpSync, Shuffle, Ballot, Match, ActiveMask, Add, Min, Max, And, Or, Xor,
    Assert, Trap, DivideByZero, ArrayBounds, Misaligned, Shift, Conversion, Subnormal,
    StackOverflow, BadCall, Allocate, Free, Tick,
};

enum class Access : unsigned {
    Read, Write, VolatileRead, VolatileWrite, AtomicLoad, Update, Swap, Exchange, Fence,
    Commit, Await,
};

enum Ordering : unsigned char { in_block = 1, acquires = 2, releases = 4 };

struct alignas(64) Fiber {
    void* stack;
    void* resume;
    void* frame;
    Fiber* next;
    Fiber* previous;
    uint3 index;
    unsigned short watching;
    unsigned char ordering;
    bool is_copying;
    u64 value;
};

struct Block {
    Fiber home;
    Fiber* current;
    unsigned scheduled;
    uint3 index, size, grid;
    unsigned count;
    void* const* arguments;
    void* dynamic_shared;
    unsigned dynamic_shared_bytes;
    unsigned cooperative;
    size_t static_shared, static_shared_bytes;
    size_t stacks, stacks_bytes;
    Fiber* (*request)(Block*, Request, unsigned mask, u64 value, u64 detail, void* site);
    bool (*access)(Block*, Access, const volatile void* address, size_t bytes, void* site);
    u64 own[256];
};

struct Assertion {
    const char* condition;
    const char* file;
    unsigned line;
};

struct Kernel {
    const char* symbol;
    const char* refusal;
    void (*start)(Fiber* from, Fiber* self);
    void (*probe)();
    unsigned static_shared_bytes;
    unsigned max_threads;
    bool fibers, prints;
};

struct Module {
    void (*run)(Block*, Fiber*);
    void* (*thread_storage)();
    const Kernel* kernels;
    size_t count;
};

}
