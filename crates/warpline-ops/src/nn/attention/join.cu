// Joins the results for the parts of each row's keys. A thread has one element of `y`.
#include "attention.h"

__global__ void join(const Sizes p, __global const real* partial, unsigned parts, OUTPUT(y),
                     __global real* statistics) {
    await_earlier_kernels();
    const size_t row = THREAD_INDEX / SIZE, i = THREAD_INDEX % SIZE, heads = p.key_heads * p.group;
    if (row >= p.batch * heads * p.queries) return;
    partial += row * parts * (SIZE + 1);
    real peak = -INFINITY, total = 0, sum = 0;
#pragma unroll 8
    for (unsigned part = 0; part < parts; part++) peak = larger(peak, partial[part * (SIZE + 1) + SIZE]);
#pragma unroll 8
    for (unsigned part = 0; part < parts; part++) {
        const real weight = MATH(exp)(partial[part * (SIZE + 1) + SIZE] - usable(peak));
        total += weight, sum += weight * partial[part * (SIZE + 1) + i];
    }
    const size_t head = row / p.queries;
    ROW_OF(y, head / heads, head % heads, row % p.queries)[i] = TO_STORED(sum / total);
    if (statistics && i == 0) statistics[row] = peak + MATH(log)(total);
}
