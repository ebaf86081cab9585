// The order of logits, and the search for the greatest.
#pragma once

#include "rows.h"

// A key is greater for a greater logit. The two zeros have the same, and NaN has the greatest.
#if REAL_BYTES == 8
typedef uint64_t Key;
#define BITS_OF(x) (Key) __double_as_longlong(x)
#else
typedef uint32_t Key;
#define BITS_OF(x) __float_as_uint(x)
#endif
#define KEY_BITS (8 * REAL_BYTES)

FUNCTION Key key_of(real x) {
    const Key sign = (Key)1 << (KEY_BITS - 1), bits = BITS_OF(x), size = bits & ~sign;
    // With a choice in the place of this mask, g++ does not vectorise the search.
    const Key if_nan = (Key)0 - (x != x);
    return if_nan | (bits & sign ? sign - size : sign + size);
}

// No logit has the key 0.
typedef struct { Key key, index; } Best;

FUNCTION Best better(Best a, Best b) {
    const bool is_b = b.key > a.key || (b.key == a.key && b.index < a.index);
    const Best best = {is_b ? b.key : a.key, is_b ? b.index : a.index};
    return best;
}

// The loads that a thread has in flight.
#define BATCH (SERIAL ? 1 : 8)

// Runs the statement for every `step`th `token` and its `logit`.
#define EACH_LOGIT(from, to, step, statement)                          \
    for (unsigned at = from; at < (to); at += BATCH * (step)) {        \
        stored batch[BATCH];                                           \
        UNROLL for (unsigned k = 0; k < BATCH; k++)                  \
            batch[k] = logits[min(at + k * (step), (to) - 1)];         \
        UNROLL for (unsigned k = 0; k < BATCH; k++) {                \
            const uint32_t token = at + k * (step);                    \
            const real logit = TO_REAL(batch[k]);                      \
            if (token < (to)) { statement; }                           \
        }                                                              \
    }

#if SERIAL

#define STRETCH 256

// Finding a stretch's greatest key vectorises. Only the best stretch is searched for its index.
FUNCTION Best best_among(__global const stored* logits, unsigned from, unsigned to, unsigned step) {
    Best best = {0, from};
    for (size_t start = from; start < to; start += STRETCH) {
        const size_t end = min(start + STRETCH, (size_t)to);
        Key greatest = 0;
        for (size_t i = start; i < end; i++) {
            const Key key = key_of(TO_REAL(logits[i]));
            greatest = key > greatest ? key : greatest;
        }
        if (greatest > best.key) best.key = greatest, best.index = (Key)start;
    }
    while (best.index < to && key_of(TO_REAL(logits[best.index])) != best.key) best.index++;
    return best;
}

#else

TEAM_REDUCTION(team_best, Best, better)

// The first of the greatest among every `step`th logit.
FUNCTION Best best_among(__global const stored* logits, unsigned from, unsigned to, unsigned step) {
    Best best = {0, 0};
    EACH_LOGIT(from, to, step, if (key_of(logit) > best.key) (best.key = key_of(logit), best.index = token))
    return best;
}

#endif
