// A table with a row for each expression and a column for each of 512 threads. The first half of
// the threads get awkward operands, and the rest random ones.
#pragma once

#include <math.h>

typedef unsigned long long u64;

constexpr int COLUMNS = 512, NAME_BYTES = 96;

__device__ double REALS[32] = {
    0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 3.0, 127.5, -128.5, 255.5, 300.0, 464.0,
    65504.0, 65520.0, -70000.0, 0x1p31, -0x1p31 - 256, 0x1p32, 0x1p63, -1e20, 3e38, 1e300,
    0x1p-25, 0x1.8p-24, 1e-40, INFINITY, -INFINITY, NAN};
__device__ u64 INTEGERS[16] = {
    0, 1, 2, 31, 32, 33, 0x7f, 0x807f80ff, 0x7fffffff, 0x80000000, 0xffffffff, 0x1000001,
    0x8000000000000000, 0x7fffffffffffffff, 0x0100800000000001, ~0ull};

__device__ inline u64 mix(u64 seed) {
    seed = (seed + 1) * 0x9e3779b97f4a7c15;
    seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
    return seed ^ seed >> 31;
}
__device__ inline unsigned pick(int operand) {
    return operand == 0 ? threadIdx.x : mix(threadIdx.x * 4 + operand) >> 8;
}
__device__ inline double real(int operand) {
    u64 bits = mix(threadIdx.x * 4 + operand);
    u64 exponent = 1023 - 18 + (bits >> 52 & 2047) % 36;
    double random = __longlong_as_double((bits & 0x800fffffffffffff) | exponent << 52);
    return threadIdx.x < COLUMNS / 2 ? REALS[pick(operand) % 32] : random;
}
__device__ inline u64 integer(int operand) {
    return threadIdx.x < COLUMNS / 2 ? INTEGERS[pick(operand) % 16]
                                     : mix(threadIdx.x * 4 + operand);
}

// Which NaN comes out is no part of the promise.
__device__ inline u64 bits(double value) {
    return value != value ? ~0ull : __double_as_longlong(value);
}
__device__ inline u64 bits(float value) { return bits((double)value); }
template <class Integer> __device__ u64 bits(Integer value) { return value; }

struct Table {
    u64* values;
    char* names;

    __device__ void add(const char* name, u64 value) {
        values[threadIdx.x] = value;
        if (threadIdx.x == 0) {
            for (int i = 0; i < NAME_BYTES && name[i]; i++) names[i] = name[i];
        }
        values += COLUMNS, names += NAME_BYTES;
    }
};

#define ROW(...) table.add(#__VA_ARGS__, bits(__VA_ARGS__));
#define ROUNDINGS(name, ...)                                      \
    ROW(name##_rn(__VA_ARGS__)) ROW(name##_rz(__VA_ARGS__))       \
    ROW(name##_ru(__VA_ARGS__)) ROW(name##_rd(__VA_ARGS__))

#define TABLE(name) extern "C" __global__ void name(u64* values, char* names)
#define OPERANDS                                         \
    Table table{values, names};                          \
    double d = real(0), e = real(1), c = real(2);        \
    float x = d, y = e, z = c;                           \
    u64 U = integer(0), V = integer(1);                  \
    long long I = U, J = V;                              \
    unsigned u = U, v = V, w = integer(2);               \
    int i = u, j = v, k = w;
