// The parts of the C library that kernels have, declared as the system's headers declare them.
#pragma once

#include <initializer_list>
#include <new>

extern "C" {
int printf(const char*, ...);
void* malloc(size_t) noexcept;
void free(void*) noexcept;
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
}

#include "../assert.h"

namespace __warpline {

// For `tiles.rs`. The name may be that of something else in an inner scope.
template <class T, size_t N> constexpr T* row(T (&array)[N]) { return array; }
template <class T> constexpr T&& row(T&& other) { return static_cast<T&&>(other); }

struct Time { long seconds, nanoseconds; };
int read_clock(int which, Time*) __asm__("clock_gettime");

}

// Nanoseconds stand in for cycles.
inline long long clock64() {
    constexpr int monotonic = 1;
    __warpline::Time now;
    __warpline::read_clock(monotonic, &now);
    return now.seconds * 1000000000ll + now.nanoseconds;
}

typedef long clock_t;
extern "C" clock_t clock() noexcept;
