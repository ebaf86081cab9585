// Contractions by threads that work alone. Each part has `share` terms.
#include "contraction.h"

#define STRIP 8  // sums of a thread

// A thread computes a strip: `STRIP` rows of one column if it is `tall`, else as many columns of
// one row. Those past the last repeat it.
__device__ __forceinline__ void contract_strip(bool tall, OPERANDS, __global real* partial,
                                               size_t share) {
    const size_t rows = COUNT(p.rows), height = tall ? STRIP : 1, width = tall ? 1 : STRIP;
    const size_t down = (rows + height - 1) / height;
    const size_t in_group = (p.columns.size + width - 1) / width;
    const size_t across = p.groups.size * in_group;
    const size_t part = THREAD_INDEX / (down * across), rank = THREAD_INDEX % (down * across);
    const size_t end = min((part + 1) * share, (size_t)COUNT(p.terms));
    if (part * share >= end) return;
    // Neighbouring threads read neighbouring elements of `a`, if they can.
    const bool by_rows = p.groups.a > p.rows[2].a && p.groups.a > p.terms[2].a;
    const size_t first_row = (by_rows ? rank % down : rank / across) * height;
    const size_t strip = by_rows ? rank / down : rank % across;
    const size_t group = strip / in_group, first_column = strip % in_group * width;
    const size_t left = tall ? rows - first_row : p.columns.size - first_column;
    const int own = (int)min((size_t)STRIP, left);

    Walk row = WALK(START_OF(p, group), p.rows, first_row), next = row;
    Place starts[STRIP];
    UNROLLED(i, STRIP) {
        starts[i] = next.at;
        starts[i].b = row.at.b + (first_column + (tall ? 0 : min(i, own - 1))) * p.columns.b;
        if (tall && i + 1 < own) ADVANCE(next, p.rows);
    }
    Walk term = WALK(nowhere(), p.terms, part * share);
    real sums[STRIP] = {0}, recent[STRIP] = {0};
    for (size_t done = part * share; done < end;) {
        for (size_t stop = min(done + RECENT, end); done < stop; done++, ADVANCE(term, p.terms)) {
            UNROLLED(i, STRIP) {
                const Place start = starts[i];
                const bool inside = (start.h + term.at.h < (uint32_t)p.height) &
                                    (start.w + term.at.w < (uint32_t)p.width);
                recent[i] += (inside ? a[start.a + term.at.a] : 0) * b[start.b + term.at.b];
            }
        }
        UNROLLED(i, STRIP) CARRY(sums[i], recent[i]);
    }
#pragma unroll 1
    for (int i = 0; i < own; i++) {
        STORE(sums[i], part, group, first_row + (tall ? i : 0), row.at.c,
              first_column + (tall ? 0 : i))
        if (tall) ADVANCE(row, p.rows);
    }
}

__global__ void contract_tall(OPERANDS, __global real* partial, size_t share, PROBE) {
    if (!IS_NEEDLESS) contract_strip(true, p, a, b, bias, residual, activation, c, partial, share);
}

__global__ void contract_wide(OPERANDS, __global real* partial, size_t share, PROBE) {
    if (!IS_NEEDLESS) contract_strip(false, p, a, b, bias, residual, activation, c, partial, share);
}

__global__ void add_parts(OPERANDS, __global const real* partial, size_t parts, PROBE) {
    const size_t rows = COUNT(p.rows), count = p.groups.size * rows * p.columns.size;
    const size_t index = THREAD_INDEX, line = index / p.columns.size;
    if (index >= count || IS_NEEDLESS) return;
    const size_t group = line / rows, column = index % p.columns.size;
    real sum = 0;
#pragma unroll 8
    for (size_t part = 0; part < parts; part++) sum += partial[part * count + index];
    size_t at = WALK(START_OF(p, group), p.rows, line % rows).at.c + column * p.columns.c;
    finish(sum, group * p.columns.size + column, at, bias, residual, activation, c);
}
