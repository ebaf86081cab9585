// Atomics and fences. Each runs with the strongest order, and only checked mode hears of its own.
// Each one polls, because it may be part of a loop that waits for another thread of the same block.
#pragma once

#ifdef __WARPLINE_CHECKED
// In checks.cpp.
extern "C" {
__warpline::u64 __warpline_atomic_load(__warpline::Access, const volatile void*, size_t bytes);
void __warpline_atomic_store(volatile void*, size_t bytes, __warpline::u64 value);
}
#endif

namespace __warpline {

// Gives an `Ordering` to the atomics and fences of its lifetime.
struct ordered {
#ifdef __WARPLINE_CHECKED
    explicit ordered(unsigned ordering) { __warpline_self->ordering = ordering; }
    ~ordered() { __warpline_self->ordering = 0; }
#else
    explicit ordered(unsigned) {}
#endif
};

// Replaces the value at `address` with `next` of it, and returns what it was.
template <class T, class F> inline T update(T* address, Access kind, F next) {
    typedef word<T> W;
    poll();
#ifdef __WARPLINE_CHECKED
    T old = bit_cast<T>(W(__warpline_atomic_load(kind, address, sizeof(T))));
    __warpline_atomic_store(address, sizeof(T), bit_cast<W>(T(next(old))));
    return old;
#else
    W old = __atomic_load_n((W*)address, __ATOMIC_ACQUIRE);
    for (;;) {
        W fresh = bit_cast<W>(T(next(bit_cast<T>(old))));
        if (fresh == old || __atomic_compare_exchange_n((W*)address, &old, fresh, true,
                                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
            return bit_cast<T>(old);
        }
    }
#endif
}

template <class T> inline T fetch_add(T* address, T value) {
#ifndef __WARPLINE_CHECKED
    if constexpr (is_integer<T>) {
        poll();
        return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
    }
#endif
    if constexpr (is_real<T>) value = unfused(value);
    return update(address, Access::Update, [=](T old) { return old + value; });
}

inline bool is_subnormal(float x) { return (bit_cast<unsigned>(x) << 1) - 1 < 0xffffff; }
inline float flushed(float x) { return is_subnormal(x) ? __builtin_copysignf(0, x) : x; }

// In global memory a GPU flushes subnormals, whatever the options say.
inline float add_float(float* address, float value) {
    value = unfused(value);
    return update(address, Access::Update, [=](float old) {
        float sum = old + value;
        bool is_rare = is_subnormal(old) | is_subnormal(value) | is_subnormal(sum);
        if (__builtin_expect(!is_rare, 1) || is_shared(address)) return sum;
        return flushed(flushed(old) + flushed(value));
    });
}

template <class T> inline T load(const T* address) {
    poll();
#ifdef __WARPLINE_CHECKED
    return bit_cast<T>(word<T>(__warpline_atomic_load(Access::AtomicLoad, address, sizeof(T))));
#else
    return bit_cast<T>(__atomic_load_n((const word<T>*)address, __ATOMIC_SEQ_CST));
#endif
}

inline void fence(unsigned ordering = acquires | releases) {
    ordered scoped(ordering);
    poll();
#ifdef __WARPLINE_CHECKED
    __warpline_atomic_load(Access::Fence, nullptr, 0);
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

}

inline void __threadfence() { __warpline::fence(); }
inline void __threadfence_block() {
    using namespace __warpline;
    fence(in_block | acquires | releases);
}
inline void __threadfence_system() { __warpline::fence(); }

#define __WARPLINE_ATOMIC(name, T, kind, next)                          \
    inline T name(T* address, T value) {                                \
        return __warpline::update<T>(address, __warpline::Access::kind, \
                                     [=](T old) { return next; });      \
    }

#define __WARPLINE_ATOMIC_ADD(T)                         \
    inline T atomicAdd(T* address, T value) {            \
        return __warpline::fetch_add<T>(address, value); \
    }

#define __WARPLINE_ATOMIC_CAS(T)                                                            \
    inline T atomicCAS(T* address, T expected, T value) {                                   \
        return __warpline::update<T>(address, __warpline::Access::Swap,                     \
                                     [=](T old) { return old == expected ? value : old; }); \
    }

#define __WARPLINE_ATOMIC_BITS(T)                                        \
    __WARPLINE_ATOMIC(atomicMin, T, Update, old < value ? old : value)   \
    __WARPLINE_ATOMIC(atomicMax, T, Update, old > value ? old : value)   \
    __WARPLINE_ATOMIC(atomicAnd, T, Update, old & value)                 \
    __WARPLINE_ATOMIC(atomicOr, T, Update, old | value)                  \
    __WARPLINE_ATOMIC(atomicXor, T, Update, old ^ value)

#define __WARPLINE_ATOMICS(T) \
    __WARPLINE_ATOMIC_ADD(T)  \
    __WARPLINE_ATOMIC_CAS(T)  \
    __WARPLINE_ATOMIC_BITS(T) \
    __WARPLINE_ATOMIC(atomicExch, T, Exchange, value)

__WARPLINE_ATOMICS(int)
__WARPLINE_ATOMICS(unsigned)
__WARPLINE_ATOMICS(unsigned long long)
__WARPLINE_ATOMIC_BITS(long long)
__WARPLINE_ATOMIC_CAS(unsigned short)
__WARPLINE_ATOMIC_ADD(double)
__WARPLINE_ATOMIC(atomicExch, float, Exchange, value)
__WARPLINE_ATOMIC(atomicInc, unsigned, Update, old >= value ? 0 : old + 1)
__WARPLINE_ATOMIC(atomicDec, unsigned, Update, old == 0 || old > value ? value : old - 1)

inline float atomicAdd(float* address, float value) {
    return __warpline::add_float(address, value);
}
inline unsigned atomicSub(unsigned* address, unsigned value) {
    return atomicAdd(address, -value);
}
inline int atomicSub(int* address, int value) {
    return atomicSub((unsigned*)address, value);
}

// As on the GPU, a vector is atomic lane by lane.
inline float2 atomicAdd(float2* address, float2 value) {
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}
inline float4 atomicAdd(float4* address, float4 value) {
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
            atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)};
}

#define __WARPLINE_SCOPES(name)                                                      \
    template <class T, class... A> inline T name##_block(T* address, A... values) {  \
        __warpline::ordered scoped(__warpline::in_block);                            \
        return name(address, T(values)...);                                          \
    }                                                                                \
    template <class T, class... A> inline T name##_system(T* address, A... values) { \
        return name(address, T(values)...);                                          \
    }

__WARPLINE_SCOPES(atomicAdd)
__WARPLINE_SCOPES(atomicSub)
__WARPLINE_SCOPES(atomicExch)
__WARPLINE_SCOPES(atomicMin)
__WARPLINE_SCOPES(atomicMax)
__WARPLINE_SCOPES(atomicInc)
__WARPLINE_SCOPES(atomicDec)
__WARPLINE_SCOPES(atomicCAS)
__WARPLINE_SCOPES(atomicAnd)
__WARPLINE_SCOPES(atomicOr)
__WARPLINE_SCOPES(atomicXor)
