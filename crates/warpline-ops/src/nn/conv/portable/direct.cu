// Contractions by threads that work alone. Each part has `share` terms.
#include "contraction.h"

#define STRIP 8     // columns of a thread
#define RECENT 256  // terms in a first level of sums, which keeps the rounding of long ones small

// A thread computes `own` columns of one row by itself.
__device__ __forceinline__ void contract_alone(int own, OPERANDS, __global real* partial,
                                               size_t share) {
    const size_t rows = COUNT(p.rows), group_strips = (p.columns.size + own - 1) / own;
    const size_t strips = p.groups.size * group_strips;
    const size_t part = THREAD_INDEX / (rows * strips), rank = THREAD_INDEX % (rows * strips);
    const size_t end = min((part + 1) * share, (size_t)COUNT(p.terms));
    if (part * share >= end) return;
    const bool by_rows = p.groups.a > p.rows[2].a && p.groups.a > p.terms[2].a;
    const size_t row = by_rows ? rank % rows : rank / strips;
    const size_t strip = by_rows ? rank / rows : rank % strips;
    const size_t group = strip / group_strips, first = strip % group_strips * own;

    const Place start = WALK(START_OF(p, group), p.rows, row).at;
    // Columns past the last repeat it.
    uint64_t columns_b[STRIP];
    UNROLLED(i, STRIP) columns_b[i] = min(first + i, (size_t)(p.columns.size - 1)) * p.columns.b;
    Walk term = WALK(start, p.terms, part * share);
    real sums[STRIP] = {0};
    for (size_t done = part * share; done < end;) {
        real recent[STRIP] = {0};
        for (size_t stop = min(done + RECENT, end); done < stop; done++, ADVANCE(term, p.terms)) {
            if (term.at.h >= (uint32_t)p.height || term.at.w >= (uint32_t)p.width) continue;
            const real value = a[term.at.a];
            UNROLLED(i, STRIP) if (i < own) recent[i] += value * b[term.at.b + columns_b[i]];
        }
        UNROLLED(i, STRIP) sums[i] += recent[i];
    }
#pragma unroll 1
    for (int i = 0; i < own && first + i < p.columns.size; i++) {
        STORE(sums[i], part, group, row, start.c, first + i)
    }
}

__global__ void contract_each(OPERANDS, __global real* partial, size_t share) {
    contract_alone(1, p, a, b, bias, residual, activation, c, partial, share);
}

__global__ void contract_strips(OPERANDS, __global real* partial, size_t share) {
    contract_alone(STRIP, p, a, b, bias, residual, activation, c, partial, share);
}

__global__ void add_parts(OPERANDS, __global const real* partial, size_t parts) {
    const size_t rows = COUNT(p.rows), count = p.groups.size * rows * p.columns.size;
    const size_t index = THREAD_INDEX, line = index / p.columns.size;
    if (index >= count) return;
    const size_t group = line / rows, column = index % p.columns.size;
    real sum = 0;
#pragma unroll 8
    for (size_t part = 0; part < parts; part++) sum += partial[part * count + index];
    size_t at = WALK(START_OF(p, group), p.rows, line % rows).at.c + column * p.columns.c;
    finish(sum, group * p.columns.size + column, at, bias, residual, activation, c);
}
