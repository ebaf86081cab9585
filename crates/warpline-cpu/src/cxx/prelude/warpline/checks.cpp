// Takes the calls that the compiler's sanitizers put into a checked kernel, and passes them to the
// runtime with the address of the call. This file is itself compiled without them.

#include "keywords.h"
#include "vectors.h"
#include "abi.h"
#include "switch.h"
#include "saturate.h"

using namespace __warpline;

#define SITE __builtin_return_address(0)

// Many values that are out of range come out the same, such as 300.0f for a `char` on x86.
template <class To, class From> static bool converts_alike(From real) {
    volatile From hidden = real;
    return To(hidden) == To(as_on_a_gpu<To>(real));
}

// The sanitizer's code for an integer type is twice the logarithm of its width, plus 1 for a sign.
template <class From> static bool converts_alike(From real, unsigned code) {
    switch (code) {
        case 6: return converts_alike<unsigned char>(real);
        case 7: return converts_alike<signed char>(real);
        case 8: return converts_alike<unsigned short>(real);
        case 9: return converts_alike<short>(real);
        case 10: return converts_alike<unsigned>(real);
        case 11: return converts_alike<int>(real);
        case 12: return converts_alike<u64>(real);
        case 13: return converts_alike<long long>(real);
        default: return false;
    }
}

extern "C" {

__thread Block* __warpline_block;

static void request(Request kind, unsigned mask, u64 value, u64 detail, void* site) {
    Block* block = __warpline_block;
    Fiber* self = block->current;
    block->current = block->request(block, kind, mask, value, detail, site);
    if (block->current != self) switch_fiber(block, self, block->current);
}

__attribute__((noinline, cold)) static void leave(Block* block) {
    switch_fiber(block, block->current, &block->home);
}

// A refused access never happens, because its fiber is never resumed.
static __WARPLINE_INLINE void check(Access kind, const volatile void* address, size_t bytes,
                                    void* site) {
    Block* block = __warpline_block;
    if ((kind == Access::Read || kind == Access::Write) && bytes <= 16) {
        size_t at = (size_t)address;
        if (at - block->stacks < block->stacks_bytes - 16) return;
        if (at >> 56 == 0 && block->own[at / 4 % 256] == (at | (u64)bytes << 56)) return;
    }
    if (!block->access(block, kind, address, bytes, site)) leave(block);
}

u64 __warpline_request(Request kind, unsigned mask, u64 value, u64 detail) {
    request(kind, mask, value, detail, SITE);
    return __warpline_block->current->value;
}

// Only one thread of a checked launch runs at a time, so an atomic is a load and then a store.
u64 __warpline_atomic_load(Access kind, const volatile void* address, size_t bytes) {
    check(kind, address, bytes, SITE);
    switch (bytes) {
        case 0: return 0;
        case 1: return *(const volatile unsigned char*)address;
        case 2: return *(const volatile unsigned short*)address;
        case 4: return *(const volatile unsigned*)address;
        default: return *(const volatile u64*)address;
    }
}

void __warpline_atomic_store(volatile void* address, size_t bytes, u64 value) {
    switch (bytes) {
        case 1: *(volatile unsigned char*)address = value; break;
        case 2: *(volatile unsigned short*)address = value; break;
        case 4: *(volatile unsigned*)address = value; break;
        default: *(volatile u64*)address = value;
    }
}

#define HOOK(name, kind, bytes) \
    void __tsan_##name##bytes(void* address) { check(kind, address, bytes, SITE); }

#define HOOKS(bytes)                                      \
    HOOK(read, Access::Read, bytes)                       \
    HOOK(write, Access::Write, bytes)                     \
    HOOK(unaligned_read, Access::Read, bytes)             \
    HOOK(unaligned_write, Access::Write, bytes)           \
    HOOK(volatile_read, Access::VolatileRead, bytes)      \
    HOOK(volatile_write, Access::VolatileWrite, bytes)    \
    HOOK(unaligned_volatile_read, Access::VolatileRead, bytes) \
    HOOK(unaligned_volatile_write, Access::VolatileWrite, bytes)

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(void* address, size_t bytes) { check(Access::Read, address, bytes, SITE); }
void __tsan_write_range(void* address, size_t bytes) { check(Access::Write, address, bytes, SITE); }
void __tsan_vptr_read(void* address) { check(Access::Read, address, sizeof(void*), SITE); }
void __tsan_vptr_update(void* object, void*) { check(Access::Write, object, sizeof(void*), SITE); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}

// The stores are volatile, or the compiler would turn these loops into calls to themselves.
void* memmove(void* to, const void* from, size_t bytes) {
    check(Access::Read, from, bytes, SITE);
    check(Access::Write, to, bytes, SITE);
    for (size_t done = 0; done < bytes; done++) {
        size_t i = to < from ? done : bytes - 1 - done;
        ((volatile char*)to)[i] = ((const char*)from)[i];
    }
    return to;
}

void* memset(void* to, int value, size_t bytes) {
    check(Access::Write, to, bytes, SITE);
    for (size_t i = 0; i < bytes; i++) ((volatile char*)to)[i] = value;
    return to;
}

void* memcpy(void*, const void*, size_t) __attribute__((alias("memmove")));
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("memmove")));
void* __tsan_memmove(void*, const void*, size_t) __attribute__((alias("memmove")));
void* __tsan_memset(void*, int, size_t) __attribute__((alias("memset")));

// `run` sets these. Code that is not on a fiber's stack is left alone.
__thread size_t __warpline_stacks, __warpline_stacks_bytes;

// The compiler calls this in each basic block. `stacks.rs` has the same stride.
void __sanitizer_cov_trace_pc() {
    constexpr size_t stride = 2 << 20, usable = (512 + 32) << 10;
    static __thread unsigned short blocks;
    size_t offset = (size_t)__builtin_frame_address(0) - __warpline_stacks;
    if (offset >= __warpline_stacks_bytes) return;
    if (offset % stride < stride - usable) request(Request::StackOverflow, 0, 0, 0, SITE);
    if (++blocks == 0) request(Request::Tick, 0, 0, 0, SITE);
}

// `pointers.rs` calls this.
void __warpline_bad_call() { request(Request::BadCall, 0, 0, 0, SITE); }

void* malloc(size_t bytes) noexcept {
    request(Request::Allocate, 0, bytes, 0, SITE);
    return (void*)__warpline_block->current->value;
}
void free(void* block) noexcept {
    if (block) request(Request::Free, 0, (u64)block, 0, SITE);
}

// The operators `new` and `delete`, for objects and for arrays.
#define ALIAS(symbol, target) void symbol() __attribute__((alias(#target)));
ALIAS(_Znwm, malloc) ALIAS(_Znam, malloc)
ALIAS(_ZdlPv, free) ALIAS(_ZdaPv, free) ALIAS(_ZdlPvm, free) ALIAS(_ZdaPvm, free)

// The records that -fsanitize=undefined passes to its handlers.
struct Location { const char* file; unsigned line, column; };
struct Type { unsigned short kind, width_and_sign; char name[1]; };
struct Mismatch { Location location; const Type* type; unsigned char alignment_log2; };
struct Operands { Location location; const Type *first, *second; };

static unsigned integer_bits(const Type* type) { return 1 << (type->width_and_sign >> 1); }

// The low 64 bits of an integer that a handler is given. A wider one comes by its address.
static u64 integer(const Type* type, void* raw) {
    unsigned bits = integer_bits(type);
    if (bits > 64) return *(const u64*)raw;
    return type->width_and_sign & 1 ? (long long)((u64)raw << (64 - bits)) >> (64 - bits) : (u64)raw;
}

void __ubsan_handle_out_of_bounds(void* record, void* index) {
    auto [_, array, type] = *(const Operands*)record;
    request(Request::ArrayBounds, 0, integer(type, index), (u64)array->name, SITE);
}

void __ubsan_handle_shift_out_of_bounds(void* record, void* value, void* raw_count) {
    auto [_, type, count_type] = *(const Operands*)record;
    u64 count = integer(count_type, raw_count);
    // Zero stays zero everywhere.
    if (value) request(Request::Shift, 0, count, integer_bits(type), SITE);
}

void __ubsan_handle_float_cast_overflow(void* record, void* raw) {
    auto [_, from, to] = *(const Operands*)record;
    unsigned bits = from->width_and_sign;
    float single = bit_cast<float>((unsigned)(u64)raw);
    double real = bits == 32 ? single : bits <= 64 ? bit_cast<double>(raw) : *(long double*)raw;
    bool is_integer = to->kind == 0;
    if (is_integer && bits == 32 && converts_alike(single, to->width_and_sign)) return;
    if (is_integer && bits == 64 && converts_alike(real, to->width_and_sign)) return;
    request(Request::Conversion, 0, bit_cast<u64>(real), (u64)to->name, SITE);
}

void __ubsan_handle_type_mismatch_v1(void* record, void* address) {
    u64 alignment = (u64)1 << ((const Mismatch*)record)->alignment_log2;
    if ((u64)address % alignment) request(Request::Misaligned, 0, (u64)address, alignment, SITE);
}

void __ubsan_handle_alignment_assumption(void*, void* address, void* alignment, void*) {
    request(Request::Misaligned, 0, (u64)address, (u64)alignment, SITE);
}

void __ubsan_handle_divrem_overflow(void*, void*, void*) {
    request(Request::DivideByZero, 0, 0, 0, SITE);
}

// `division.rs` calls this for the least value of a type divided by -1.
void __warpline_division_overflow() { request(Request::DivideByZero, 0, 1, 0, SITE); }

// And `subnormals.rs` calls this.
void __warpline_subnormal() { request(Request::Subnormal, 0, 0, 0, SITE); }

}
