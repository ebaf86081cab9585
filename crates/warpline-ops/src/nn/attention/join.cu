// Joins the results for the parts of each row's keys. A thread has one element of `y`.
#include "attention.h"

#define JOINED (SERIAL ? 1 : 16)

__global__ void join(const Sizes p, __global const real* partial, unsigned parts, OUTPUT(y),
                     __global real* statistics) {
    await_earlier_kernels();
    const size_t row = THREAD_INDEX / SIZE, i = THREAD_INDEX % SIZE, heads = p.key_heads * p.group;
    if (row >= p.batch * heads * p.queries) return;
    partial += row * parts * (SIZE + 1);
    real statistic;
    JOIN(result, statistic, partial, parts, i, 1)
    const size_t head = row / p.queries;
    ROW_OF(y, head / heads, head % heads, row % p.queries)[i] = TO_STORED(result);
    if (statistics && i == 0) statistics[row] = statistic;
}
