// A convolution as a matrix product. `contraction.rs` says what the fields mean.
#pragma once

#include "activation.h"

typedef struct {
    uint64_t size, a, b, c, h, w;
} Index;

typedef struct {
    Index rows[3], terms[3], columns, groups, origin;
    uint64_t height, width;
} Contraction;

#define OPERANDS                                                                          \
    const Contraction p, __global const real *a, __global const real *b,                  \
        __global const real *bias, __global const real *residual, int activation,         \
        __global real *c

// A kernel for GPUs does nothing if it has a probe that holds 0.
#define PROBE __global const real* probe
#define IS_NEEDLESS (probe && *probe == 0)

#define COUNT(indices) (indices[0].size * indices[1].size * indices[2].size)

// Offsets in the three tensors, and a pixel of `a`. All of them wrap.
typedef struct {
    uint64_t a, b, c;
    uint32_t h, w;
} Place;

__device__ __forceinline__ Place moved(Place from, Index index, uint64_t steps) {
    Place to = {from.a + steps * index.a, from.b + steps * index.b, from.c + steps * index.c,
                from.h + (uint32_t)(steps * index.h), from.w + (uint32_t)(steps * index.w)};
    return to;
}

// A walk over rows or terms, with the values of its last two indices.
typedef struct {
    Place at;
    uint64_t middle, inner;
} Walk;

#define WALK(from, indices, rank) walk_from(from, indices[0], indices[1], indices[2], rank)
#define ADVANCE(walk, indices) walk = advanced(walk, indices[0], indices[1], indices[2])

__device__ __forceinline__ Walk walk_from(Place from, Index outer, Index middle, Index inner,
                                          uint64_t rank) {
    uint64_t line = rank / inner.size, plane = line / middle.size;
    Walk walk = {from, line - plane * middle.size, rank - line * inner.size};
    walk.at = moved(moved(moved(from, outer, plane), middle, walk.middle), inner, walk.inner);
    return walk;
}

__device__ __forceinline__ Walk advanced(Walk walk, Index outer, Index middle, Index inner) {
    walk.at = moved(walk.at, inner, 1);
    if (++walk.inner < inner.size) return walk;
    walk.inner = 0;
    walk.at = moved(moved(walk.at, inner, -inner.size), middle, 1);
    if (++walk.middle < middle.size) return walk;
    walk.middle = 0;
    walk.at = moved(moved(walk.at, middle, -middle.size), outer, 1);
    return walk;
}

__device__ __forceinline__ Place nowhere(void) {
    Place place = {0, 0, 0, 0, 0};
    return place;
}

#define START_OF(p, group) moved(moved(nowhere(), p.origin, 1), p.groups, group)

// Where the terms are split into parts, each part's sums go to `partial`, which is `[parts, groups,
// rows, columns]`, and `add_parts` ends the work. Otherwise `partial` is null.
#define STORE(sum, part, group, row, row_c, column)                                              \
    if (partial) {                                                                               \
        partial[(((part) * p.groups.size + (group)) * COUNT(p.rows) + (row)) * p.columns.size +  \
                (column)] = (sum);                                                               \
    } else {                                                                                     \
        finish(sum, (group) * p.columns.size + (column), (row_c) + (column) * p.columns.c, bias, \
               residual, activation, c);                                                         \
    }

__device__ __forceinline__ void finish(real sum, size_t channel, size_t at,
                                       __global const real* bias, __global const real* residual,
                                       int activation, __global real* c) {
    if (bias) sum += bias[channel];
    if (residual) sum += residual[at];
    c[at] = activated(sum, activation);
}
