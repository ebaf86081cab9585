// What the kernels of attention share. A head has SIZE elements, which lie side by side.
//
// The heads that share a key head are a group. Their queries are the *rows* of that key head, in the
// order of their tokens, so that neighbouring rows see nearly the same keys.
#pragma once

#include "early.h"
#include "stored.h"

typedef struct {
    uint64_t batch, head, token;
} Steps;

// `problem.rs` says what the fields mean.
typedef struct {
    uint64_t batch, key_heads, group, queries, keys, capacity, is_causal;
} Sizes;

#define ROW_OF(tensor, b, h, t) \
    (tensor + (b) * tensor##_steps.batch + (h) * tensor##_steps.head + (t) * tensor##_steps.token)

#define INPUT(name) __global const stored *name, const Steps name##_steps
#define OUTPUT(name) __global stored *name, const Steps name##_steps

// The caches and `lengths` may be null, and so may `statistics`. If each row's keys are in several
// `parts`, the results for those go to `partial`.
#define FORWARD_PARAMETERS                                                                    \
    const Sizes p, real scale, INPUT(q), INPUT(k), INPUT(v), OUTPUT(key_cache),               \
        OUTPUT(value_cache), __global const uint32_t *lengths, OUTPUT(y),                     \
        __global real *statistics, __global real *partial, unsigned parts

// One kernel sets `dq` and `deltas`, the sum of `dy * y` for each query. Another then sets the rest.
#define BACKWARD_PARAMETERS                                                                   \
    const Sizes p, real scale, INPUT(q), INPUT(k), INPUT(v), INPUT(y), INPUT(dy),             \
        __global const real *statistics, __global real *deltas, OUTPUT(dq), OUTPUT(dk), OUTPUT(dv)

// A block's share: a tile of one key head's rows or keys, from `first` on.
typedef struct {
    unsigned batch, key_head, first, part;
    unsigned group, queries, rows;
    // The keys in the cache, and those with the new ones. There are none if the cache lacks room.
    unsigned past, keys;
    bool is_causal;
} Work;

// The last tiles of rows have the most keys to see, so they come first.
FUNCTION Work work_of(const Sizes p, unsigned tile, bool is_of_keys, unsigned parts) {
    Work w;
    w.group = (unsigned)p.group, w.queries = (unsigned)p.queries, w.rows = w.group * w.queries;
    w.past = 0, w.keys = (unsigned)p.keys, w.is_causal = p.is_causal != 0;
    const unsigned tiles = ((is_of_keys ? w.keys : w.rows) + tile - 1) / tile;
    const unsigned at = blockIdx.x / parts, head = at / tiles;
    w.part = blockIdx.x % parts;
    w.first = (is_of_keys ? at % tiles : tiles - 1 - at % tiles) * tile;
    w.batch = head / (unsigned)p.key_heads, w.key_head = head % (unsigned)p.key_heads;
    return w;
}

FUNCTION bool has_room(const Sizes p, uint32_t length) { return length + p.keys <= p.capacity; }

FUNCTION Work after_cache(const Sizes p, Work w, uint32_t length) {
    w.past = has_room(p, length) ? length : 0;
    w.keys = has_room(p, length) ? length + w.keys : 0;
    return w;
}

// How many keys a row sees.
FUNCTION unsigned keys_for(const Work w, unsigned row) {
    return w.is_causal && w.keys != 0 ? w.keys - w.queries + row / w.group + 1 : w.keys;
}

// The first row that sees a key.
FUNCTION unsigned first_row_for(const Work w, unsigned key) {
    const unsigned seen_by_all = w.keys - w.queries;
    return w.is_causal && key > seen_by_all ? (key - seen_by_all) * w.group : 0;
}

// Where a part of `keys` keys begins. Parts are whole steps.
FUNCTION unsigned start_of_part(unsigned keys, unsigned part, unsigned parts, unsigned step) {
    const unsigned each = ((keys + parts - 1) / parts + step - 1) / step * step;
    return min(keys, part * each);
}

#define QUERY_OF(tensor, row) ROW_OF(tensor, w.batch, w.key_head * w.group + (row) % w.group, (row) / w.group)
#define KEY_OF(tensor, key) ROW_OF(tensor, w.batch, w.key_head, key)

// No kernel reads the part of a cache that it writes.
#define CACHED_OR_NEW(cache, fresh, key) \
    ((key) < w.past ? (__global const stored*)KEY_OF(cache, key) : KEY_OF(fresh, (key) - w.past))

// A row's place in `[batch, heads, queries]`.
FUNCTION size_t index_of(const Sizes p, const Work w, unsigned row) {
    return ((w.batch * p.key_heads + w.key_head) * p.group + row % w.group) * p.queries + row / w.group;
}

// A part's result for a row, and after that its statistic.
#define PARTIAL_OF(row) (partial + (index_of(p, w, row) * parts + w.part) * (SIZE + 1))

// The blocks of a key head together copy its new keys and values to the caches.
#define APPEND(tile)                                                                              \
    if (lengths && w.keys != 0) {                                                                 \
        const size_t blocks = (size_t)((w.rows + (tile) - 1) / (tile)) * parts;                   \
        const size_t start = ((size_t)(w.first / (tile)) * parts + w.part) * blockDim.x;          \
        for (size_t i = start + threadIdx.x; i < p.keys * SIZE; i += blocks * blockDim.x) {       \
            const stored new_key = KEY_OF(k, i / SIZE)[i % SIZE], new_value = KEY_OF(v, i / SIZE)[i % SIZE]; \
            KEY_OF(key_cache, w.past + i / SIZE)[i % SIZE] = new_key;                             \
            KEY_OF(value_cache, w.past + i / SIZE)[i % SIZE] = new_value;                         \
        }                                                                                         \
    }

// A peak that may be subtracted from scores, even if all so far are -inf.
FUNCTION real usable(real peak) { return peak == -INFINITY ? 0 : peak; }

// It passes over NaN, which reaches the result through the sum.
FUNCTION real larger(real a, real b) { return b > a ? b : a; }

// What turns sums into a result. A part without keys counts for nothing, but a row without any is NaN.
FUNCTION real normaliser(real total, unsigned parts) { return total == 0 && parts > 1 ? 0 : 1 / total; }

// Declares `result`, the element `i` from the results for `count` parts, and sets their `statistic`.
// It loads JOINED of them at once. The whole is itself one of `parts`.
#define JOIN(result, statistic, results, count, i, parts)                                        \
    real result = 0, peak = -INFINITY, total = 0;                                                \
    for (unsigned first = 0; first < (count); first += JOINED) {                                 \
        real values[JOINED], logarithms[JOINED], next = peak;                                    \
        UNROLLED(j, JOINED) {                                                                    \
            const size_t start = min(first + j, (count) - 1u) * (size_t)(SIZE + 1);              \
            values[j] = results[start + (i)], logarithms[j] = results[start + SIZE];             \
        }                                                                                        \
        UNROLLED(j, JOINED) next = larger(next, logarithms[j]);                                  \
        const real shrink = MATH(exp)(peak - usable(next));                                      \
        result *= shrink, total *= shrink, peak = next;                                          \
        UNROLLED(j, JOINED) if (first + j < (count)) {                                           \
            const real weight = MATH(exp)(logarithms[j] - usable(peak));                         \
            total += weight, result += weight * values[j];                                       \
        }                                                                                        \
    }                                                                                            \
    result *= normaliser(total, parts), statistic = peak + MATH(log)(total);

// Stores the element `i` of a row's result, and with the first the row's statistic.
#define STORE_RESULT(row, i, result, statistic)                                                  \
    if (parts > 1) {                                                                             \
        PARTIAL_OF(row)[i] = (result);                                                           \
        if ((i) == 0) PARTIAL_OF(row)[SIZE] = (statistic);                                       \
    } else {                                                                                     \
        QUERY_OF(y, row)[i] = TO_STORED(result);                                                 \
        if ((i) == 0 && statistics) statistics[index_of(p, w, row)] = (statistic);               \
    }
