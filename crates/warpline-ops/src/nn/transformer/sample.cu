// Draws a token from each row of `len` logits. A block takes one row, and is one thread if SERIAL.
//
// Top-k, top-p and the draw ask one question: with the tokens in falling order, at which one does the
// sum of their weights reach a target? The kernel does not sort. It sums the weights by the
// leading digit of each token's place in that order, then by the next digit among those that the target
// falls in, and so on. Weights are integers that every device computes alike, so no sum depends on its order.
#include "logits.h"
#include "philox.h"

#define DIGIT_BITS 10
#define DIGITS (1 << DIGIT_BITS)
// Digits are searched in groups of this many.
#define GROUP 32
// Once there are no more candidates than this, they are listed, and the row is not read again.
#define MAX_LISTED 1024

#if SERIAL
#define BARRIER()
#define THREADS 1u
FUNCTION uint32_t fetch_add(__local uint32_t* at, uint32_t term) { return (*at += term) - term; }
#else
#define BARRIER() __syncthreads()
#define THREADS blockDim.x
#define fetch_add atomicAdd
FUNCTION real lesser(real a, real b) { return b < a ? b : a; }
TEAM_REDUCTION(team_least, real, lesser)
#endif

#define SHARED_OUT(i, count) for (unsigned i = threadIdx.x; i < (count); i += THREADS)

typedef struct {
    // The sum for each digit, in two words. Those of the leading digit are the same for each target,
    // so they have the first half to themselves.
    uint32_t low[2 * DIGITS], high[2 * DIGITS];
    uint64_t groups[DIGITS / GROUP];
    uint32_t listed[MAX_LISTED];
    // How many tokens the last pass counted, and one of them.
    uint32_t candidates, token;
    // The digit that the target falls in, the sums before it and of it, and what is left of the target.
    uint32_t digit;
    uint64_t before, within, left;
    // The fraction at which the draw falls, in units of 2^-64.
    uint64_t random;
} Tally;

// Unless `by_probability`, each token weighs 1, and its place follows from its key. Otherwise only those
// up to the place `last_kept` of that order count.
typedef struct { real peak, scale; uint64_t last_kept; bool by_probability; } Order;

// A `distance` is log2 of how much less likely a token is than the likeliest, in units of 2^-27. This
// gives 2^31 at 0, by Taylor's series around the middle of each power of two.
FUNCTION uint32_t weight_at(uint32_t distance) {
    const float f = 1.5f - __uint_as_float(0x3f800000u | (distance >> 4 & 0x7fffffu));
    const float high = fmaf(fmaf(fmaf(2.1783882e-4f, f, 1.8856499e-3f), f, 1.3602089e-2f), f, 7.8494663e-2f);
    const float power = fmaf(fmaf(fmaf(high, f, 0.33973158f), f, 0.98025814f), f, 1.41421356f);
    const uint32_t whole = (__float_as_uint(power) - 0x3f000000u) << 7, halvings = distance >> 27;
    return (whole + (1u << halvings >> 1)) >> halvings;
}

FUNCTION void enter(__local Tally* tally, uint32_t token, bool lists) {
    const uint32_t slot = fetch_add(&tally->candidates, 1u);
    if (slot == 0) tally->token = token;
    if (lists && slot < MAX_LISTED) tally->listed[slot] = token;
}

// Adds a token to the sum of the digit at `shift`, if its place has the `known` bits of `prefix`.
FUNCTION void count_token(__local Tally* tally, Order order, real logit, uint32_t token, uint64_t prefix,
                          uint64_t known, unsigned shift, bool lists) {
    uint64_t place = (uint64_t)(Key)~key_of(logit) << (64 - KEY_BITS);
    if (order.by_probability) {
        const real distance = (order.peak - logit) * order.scale;
        if (place > order.last_kept || !(distance < 4294967296.0f)) return;
        place = (uint64_t)(uint32_t)distance << 32 | (uint32_t)~token;
    }
    if ((place & known) != prefix) return;
    const unsigned at = (known ? DIGITS : 0) + (unsigned)(place >> shift & (DIGITS - 1));
    if (order.by_probability) {
        const uint32_t weight = weight_at((uint32_t)(place >> 32));
        if (fetch_add(tally->low + at, weight) > ~weight) fetch_add(tally->high + at, 1u);
    } else {
        fetch_add(tally->low + at, 1u);
    }
    if (known) enter(tally, token, lists);
}

#define SUM_AT(at) ((uint64_t)tally->high[at] << 32 | tally->low[at])

// Finds the target's digit among the sums from `first` on. A target of 0 stands for a `fraction` of them all.
FUNCTION void find_digit(__local Tally* tally, unsigned first, uint64_t target, uint64_t fraction) {
    SHARED_OUT(group, DIGITS / GROUP) {
        uint64_t sum = 0;
#pragma unroll 8
        for (unsigned i = 0; i < GROUP; i++) sum += SUM_AT(first + group * GROUP + (i + group) % GROUP);
        tally->groups[group] = sum;
    }
    BARRIER();
    if (threadIdx.x == 0) {
        uint64_t sum = 0, before = 0;
        unsigned digit = 0;
        if (!target) {
            for (unsigned group = 0; group < DIGITS / GROUP; group++) target += tally->groups[group];
            target = __umul64hi(target, fraction) + 1;
        }
        for (unsigned group = 0; group + 1 < DIGITS / GROUP; group++) {
            sum += tally->groups[group];
            if (sum < target) before = sum, digit += GROUP;
        }
        const unsigned start = first + digit;
        sum = before;
        for (unsigned i = 0; i + 1 < GROUP; i++) {
            sum += SUM_AT(start + i);
            if (sum < target) before = sum, digit++;
        }
        tally->digit = digit, tally->before = before, tally->within = SUM_AT(first + digit);
        tally->left = target - before;
    }
    BARRIER();
}

// The steps of a row, each of which selects one token.
#define TOP_K 0
#define TOP_P 1
#define DRAW 2

// `top_k` is 0 or below `len`. `top_p` is in units of 2^-64, less one. `scale` turns a difference of logits
// into a distance. In a graph, `replays` counts each row's earlier replays, and otherwise it is null.
__global__ void __launch_bounds__(MAX_BLOCK)
    draw(__global const stored* __restrict__ logits, __global uint32_t* __restrict__ tokens, unsigned len,
         real scale, unsigned top_k, uint64_t top_p, uint64_t seed, uint64_t step,
         __global uint64_t* replays) {
    __shared__ Tally tally;
    logits += (size_t)blockIdx.x * len;
    if (threadIdx.x == 0) {
        uint32_t words[4];
        philox(seed, blockIdx.x, replays ? step + replays[blockIdx.x]++ : step, words);
        tally.random = (uint64_t)words[1] << 32 | words[0];
    }
    Best best = best_among(logits, threadIdx.x, len, THREADS);
#if !SERIAL
    // Of `top_k` groups of threads or more, each has a logit that is at least `bound`.
    __shared__ Best scratch[SCRATCH(MAX_BLOCK)];
    __shared__ real bounds[SCRATCH(MAX_BLOCK)];
    const bool has_bound = top_k && top_k <= min(THREADS, MAX_LISTED / 4u);
    best = team_best(best, has_bound ? THREADS >> (32 - __clz(top_k - 1)) : 1, scratch);
    const real bound = team_least(best.key ? TO_REAL(logits[best.index]) : -INFINITY, THREADS, bounds);
    best = team_best(best, THREADS, scratch);
#endif
    // From shared memory, so that every thread is seen to take the same way to the barriers.
    if (threadIdx.x == 0) tally.token = (uint32_t)best.index, tally.candidates = 0;
    BARRIER();
    Order order = {TO_REAL(logits[tally.token]), scale, ~(uint64_t)0, false};
    BARRIER();
    if (!(MATH(fabs)(order.peak) < INFINITY)) {
        if (threadIdx.x == 0) tokens[blockIdx.x] = ~0u;
        return;
    }

    // Top-k keeps nothing below the bound. The few others are listed, if they fit, and serve every stage.
    unsigned contenders = 0;
#if !SERIAL
    if (has_bound) EACH_LOGIT(threadIdx.x, len, THREADS, if (logit >= bound) enter(&tally, token, true))
    BARRIER();
    if (tally.candidates <= MAX_LISTED) contenders = tally.candidates;
#endif

    // The weight of the tokens that top-p keeps, or 0 if it is not used.
    uint64_t kept = 0;
    for (int stage = top_k ? TOP_K : TOP_P; stage <= DRAW; stage++) {
        if (stage == TOP_P && top_p == ~(uint64_t)0) continue;
        const uint64_t fraction = stage == TOP_P ? top_p : tally.random;
        uint64_t target = stage == TOP_K ? top_k : kept ? __umul64hi(kept, fraction) + 1 : 0;
        uint64_t prefix = 0, known = 0, before = 0;
        unsigned listed = contenders;
        order.by_probability = stage != TOP_K;

        for (unsigned shift = 64 - DIGIT_BITS;; shift -= min(shift, (unsigned)DIGIT_BITS)) {
            const unsigned first = known ? DIGITS : 0;
            if (known || !kept) {
                BARRIER();
                SHARED_OUT(digit, DIGITS) tally.low[first + digit] = 0, tally.high[first + digit] = 0;
                if (threadIdx.x == 0) tally.candidates = 0;
                BARRIER();
                SHARED_OUT(slot, listed) {
                    const uint32_t token = tally.listed[slot];
                    count_token(&tally, order, TO_REAL(logits[token]), token, prefix, known, shift, false);
                }
                if (!listed)
                    EACH_LOGIT(threadIdx.x, len, THREADS,
                               count_token(&tally, order, logit, token, prefix, known, shift, true))
                BARRIER();
            }
            find_digit(&tally, first, target, fraction);
            const unsigned candidates = known ? tally.candidates : ~0u;
            before += tally.before, target = tally.left;
            prefix |= (uint64_t)tally.digit << shift, known |= (uint64_t)(DIGITS - 1) << shift;
            if (candidates <= 1 || (stage == TOP_K && shift <= 64 - KEY_BITS)) break;
            if (!listed && candidates <= MAX_LISTED) listed = candidates;
        }
        if (stage == TOP_K) order.last_kept = prefix | ~known;
        if (stage == TOP_P) kept = before + tally.within;
    }
    if (threadIdx.x == 0) tokens[blockIdx.x] = tally.token;
}
