// The index of the first greatest logit in each row of `len`.
#include "logits.h"

#if SERIAL
#define IN_TEAM(best)
#else
#define IN_TEAM(best)                        \
    __shared__ Best scratch[SCRATCH(BLOCK)]; \
    best = team_best(best, TEAM, scratch)
#endif

// A team searches one of the `parts` of a row, which have `each` logits. If there are several, it
// writes its best to `found`, and otherwise the token.
__global__ void ROOMY
    search_parts(__global const stored* RESTRICT logits, __global uint64_t* RESTRICT found,
                 __global uint32_t* RESTRICT tokens, size_t rows, unsigned len, unsigned each,
                 unsigned team_bits) {
    await_earlier_kernels();
    const size_t row = TEAM_INDEX, parts = gridDim.y, part = blockIdx.y;
    const unsigned from = blockIdx.y * each, to = row < rows ? min(from + each, len) : 0;
    Best best = best_among(logits + min(row, rows - 1) * len, from + MEMBER, to, TEAM);
    IN_TEAM(best);
    if (MEMBER || row >= rows) return;
    const size_t at = 2 * (row * parts + part);
    if (parts == 1) tokens[row] = (uint32_t)best.index;
    else found[at] = best.key, found[at + 1] = best.index;
}

// A team chooses among what was `found` in the parts of one row.
__global__ void join_parts(__global const uint64_t* RESTRICT found, __global uint32_t* RESTRICT tokens,
                           size_t rows, unsigned parts, unsigned team_bits) {
    await_earlier_kernels();
    const size_t row = TEAM_INDEX;
    Best best = {0, 0};
    for (unsigned part = MEMBER; part < parts && row < rows; part += TEAM) {
        const size_t at = 2 * (row * parts + part);
        const Best other = {(Key)found[at], (Key)found[at + 1]};
        best = better(best, other);
    }
    IN_TEAM(best);
    if (MEMBER == 0 && row < rows) tokens[row] = (uint32_t)best.index;
}
