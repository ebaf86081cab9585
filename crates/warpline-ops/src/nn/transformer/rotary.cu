// Turns `pairs` pairs of elements in each row of `[batches, heads, tokens, 2 * pairs]`.
//
// An angle is a fraction of a whole turn, in units of 2^-64. So the product of a position and a pair's
// `rate` drops whole turns by itself, and is as accurate at any position.
#include "axes.h"
#include "rows.h"

#if REAL_BYTES == 8

FUNCTION void cis(uint64_t angle, real* cosine, real* sine) {
    const real radians = (real)(int64_t)angle * (M_PI / 9223372036854775808.0);
    *cosine = cos(radians), *sine = sin(radians);
}

#else

// Taylor's series, around the nearest quarter turn.
FUNCTION void cis(uint64_t angle, real* cosine, real* sine) {
    const uint32_t high = (uint32_t)(angle >> 32), quarters = (high + (1u << 29)) >> 30;
    const real r = (real)(int32_t)(high - (quarters << 30)) * 1.46291808e-9f, s = r * r;
    const real even = 1 + s * (-0.5f + s * (1.0f / 24 + s * (-1.0f / 720 + s * (1.0f / 40320))));
    const real odd = r + r * s * (-1.0f / 6 + s * (1.0f / 120 + s * (-1.0f / 5040 + s * (1.0f / 362880))));
    const real along = quarters & 1 ? -odd : even, across = quarters & 1 ? even : odd;
    *cosine = quarters & 2 ? -along : along, *sine = quarters & 2 ? -across : across;
}

#endif

// Where a tensor's first element lies, and its strides.
#define LAYOUT(t) int64_t t##_first, int64_t t##_batch, int64_t t##_head, int64_t t##_token, int64_t t##_step
#define ROW(t) (t##_first + batch * t##_batch + head * t##_head + token * t##_token)

// If `x` is null, `y` is turned in place. `count` is that of the teams.
#define PARAMETERS                                                                                  \
    __global const stored* x, LAYOUT(x), __global stored* y, LAYOUT(y),                             \
        __global const uint32_t* RESTRICT positions, uint32_t positions_batch,                  \
        __global const uint64_t* RESTRICT rates, uint32_t count, uint64_t heads,                \
        uint64_t heads_reciprocal, uint64_t tokens, uint64_t tokens_reciprocal, unsigned pairs,     \
        unsigned team_bits

#if SERIAL

// The pairs whose angles are worked out at once.
#define TILE 64

// Reads a whole tile before it writes, so that the loops vectorise although `x` may be `y`.
FUNCTION void turn(__global const stored* x, int64_t x_step, __global stored* y, int64_t y_step,
                   int64_t first, int64_t len, int64_t pairs, const real* cosines, const real* sines) {
    const int64_t step = INTERLEAVED ? 2 : 1, gap = INTERLEAVED ? 1 : pairs;
    real as[TILE], bs[TILE];
    for (int64_t i = 0; i < len; i++) {
        const int64_t at = (first + i) * step;
        const real a = TO_REAL(x[at * x_step]), b = TO_REAL(x[(at + gap) * x_step]);
        as[i] = a * cosines[i] - b * sines[i], bs[i] = b * cosines[i] + a * sines[i];
    }
    for (int64_t i = 0; i < len; i++) y[(first + i) * step * y_step] = TO_STORED(as[i]);
    for (int64_t i = 0; i < len; i++) y[((first + i) * step + gap) * y_step] = TO_STORED(bs[i]);
}

// A thread takes all heads of one token.
__global__ void rotate(PARAMETERS) {
    if (THREAD_INDEX >= count) return;
    const int64_t batch = THREAD_INDEX / tokens, token = THREAD_INDEX % tokens;
    const uint64_t position = positions[batch * positions_batch + token];
    if (!x) x = y;
    for (unsigned first = 0; first < pairs; first += TILE) {
        const unsigned len = min(pairs - first, (unsigned)TILE);
        real cosines[TILE], sines[TILE];
        for (size_t i = 0; i < len; i++) cis(position * rates[first + i], cosines + i, sines + i);
        for (int64_t head = 0; head < (int64_t)heads; head++) {
            // The first copy is compiled for its steps.
            if (x_step == 1 && y_step == 1)
                turn(x + ROW(x), 1, y + ROW(y), 1, first, len, pairs, cosines, sines);
            else
                turn(x + ROW(x), x_step, y + ROW(y), y_step, first, len, pairs, cosines, sines);
        }
    }
}

#else

// Lane `i` of two packs, one after the other.
#define LANE(packs, i) packs[(i) / LANES].lane[(i) % LANES]

// A team takes one row, and a thread two packs at a time. The steps are 1 unless LANES is.
__global__ void rotate(PARAMETERS) {
    await_earlier_kernels();
    if (TEAM_INDEX >= count) return;
    index_t batch = (index_t)TEAM_INDEX;
    const int64_t head = coordinate(&batch, heads, heads_reciprocal);
    const int64_t token = coordinate(&batch, tokens, tokens_reciprocal);
    const uint64_t position = positions[batch * positions_batch + token];
    if (!x) x = y;
    x += ROW(x), y += ROW(y);
    for (unsigned at = MEMBER; at < pairs / LANES; at += TEAM) {
        const int64_t first = INTERLEAVED ? 2 * at : at, second = first + (INTERLEAVED ? 1 : pairs / LANES);
        Pack packs[2];
        packs[0] = PACK_OF(x, first * x_step), packs[1] = PACK_OF(x, second * x_step);
        UNROLL for (unsigned k = 0; k < LANES; k++) {
            const unsigned i = INTERLEAVED ? 2 * k : k, j = i + (INTERLEAVED ? 1 : LANES);
            const real a = TO_REAL(LANE(packs, i)), b = TO_REAL(LANE(packs, j));
            real cosine, sine;
            cis(position * rates[at * LANES + k], &cosine, &sine);
            LANE(packs, i) = TO_STORED(a * cosine - b * sine);
            LANE(packs, j) = TO_STORED(b * cosine + a * sine);
        }
        PACK_TO(y, first * y_step) = packs[0], PACK_TO(y, second * y_step) = packs[1];
    }
}

#endif
