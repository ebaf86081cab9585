// Products of tiles in shared memory on tensor cores, by one warp. A warp owns STRIPS strips of 16
// rows, and its block meets STEP others at a time. With several SLICES, all warps own the same rows, and
// each meets one slice of those others.
//
// A `Fragment` is 16 by 8 sums. Lane `4 * g + t` has the columns `2 * t` and `2 * t + 1` of the rows `g`
// and `g + 8`. Tensor cores take 11 bits of a `float`, so that is split in two, and needs three products.
#pragma once

#include "attention.h"

#define OWN (THREADS / 32 / SLICES * STRIPS * 16)
#define MET (STEP / SLICES)
#define ROW_BYTES ((SIZE * STORED_BYTES + 31) / 32 * 32)
#define COLUMNS (ROW_BYTES / STORED_BYTES)
// An odd number of packs, so that eight rows lie in different banks.
#define PITCH (ROW_BYTES + 16)
#define LOG2_E 1.4426950408889634f

#define LANE (threadIdx.x % 32)
#define FIRST_OF_WARP (threadIdx.x / 32 / SLICES * STRIPS * 16)
#define SLICE (threadIdx.x / 32 % SLICES)

// The two rows of each strip that a lane has, and their place in the block's tile.
#define EACH_ROW UNROLLED(strip, STRIPS) UNROLLED(side, 2)
#define ROW_IN_TILE (FIRST_OF_WARP + strip * 16 + side * 8 + LANE / 4)
// The lane's elements of such a row.
#define EACH_COLUMN(columns) UNROLLED(n, (columns) / 8) UNROLLED(odd, 2)
#define COLUMN (n * 8 + LANE % 4 * 2 + odd)
#define AT(fragments) fragments[strip][n][side * 2 + odd]

typedef float Fragment[4];
typedef Fragment Scores[STRIPS][MET / 8];
typedef Fragment Sums[STRIPS][COLUMNS / 8];

FUNCTION unsigned in_shared(const void* at) { return (unsigned)__cvta_generic_to_shared(at); }

// Starts to copy `ROWS` rows, of which those from `count` on are zeros.
template <int ROWS, class Source> FUNCTION void fetch(char* tile, unsigned count, Source row_at) {
    constexpr unsigned packs = ROW_BYTES / 16;
    UNROLLED(turn, (ROWS * packs + THREADS - 1) / THREADS) {
        const unsigned i = turn * THREADS + threadIdx.x, row = i / packs, byte = i % packs * 16;
        if (ROWS * packs % THREADS != 0 && row >= ROWS) break;
        const bool is_inside = row < count && byte < SIZE * STORED_BYTES;
        const char* from = (const char*)row_at(is_inside ? row : 0) + (is_inside ? byte : 0);
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(in_shared(tile + row * PITCH + byte)),
                     "l"(__cvta_generic_to_global(from)), "r"(is_inside ? 16 : 0)
                     : "memory");
    }
}

FUNCTION void fetch_number(float* to, const float* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(in_shared(to)), "l"(__cvta_generic_to_global(from))
                 : "memory");
}

// Waits for the whole block's copies, and for it to finish with the tiles before them.
FUNCTION void await_tiles() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

#define LOAD_MATRICES(how, words, at)                                                     \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])         \
                 : "r"(in_shared(at))                                                     \
                 : "memory")

#if STORED_BYTES == 4
#define KINDS "k8.row.col.f32.tf32.tf32"
#elif STORED_IS_F16
#define KINDS "k16.row.col.f32.f16.f16"
#define PAIR "f16x2"
#else
#define KINDS "k16.row.col.f32.bf16.bf16"
#define PAIR "bf16x2"
#endif

FUNCTION void multiply_add(Fragment c, const unsigned* a, const unsigned* b) {
    asm("mma.sync.aligned.m16n8" KINDS ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Four registers of an operand.
struct Words {
    unsigned high[4], low[4];

    __device__ __forceinline__ void split() {
#if STORED_BYTES == 4
        UNROLLED(i, 4) {
            const unsigned whole = high[i];
            high[i] = whole & 0xffffe000;
            low[i] = __float_as_uint(__uint_as_float(whole) - __uint_as_float(high[i]));
        }
#endif
    }
};

// Each half of `b` is the right operand for one of two fragments.
FUNCTION void multiply_add(Fragment* c, const Words& a, const Words& b) {
#if STORED_BYTES == 4
    UNROLLED(i, 2) multiply_add(c[i], a.low, b.high + 2 * i);
    UNROLLED(i, 2) multiply_add(c[i], a.high, b.low + 2 * i);
#endif
    UNROLLED(i, 2) multiply_add(c[i], a.high, b.high + 2 * i);
}

template <int N> FUNCTION void clear(Fragment (&fragments)[STRIPS][N]) { EACH_ROW EACH_COLUMN(8 * N) AT(fragments) = 0; }

// The products of the warp's own rows with each of the others.
FUNCTION void score(Scores& scores, const char* own, const char* others) {
    clear(scores);
    own += (FIRST_OF_WARP + LANE % 16) * PITCH + LANE / 16 * 16;
    others += (LANE / 16 * 8 + LANE % 8) * PITCH + LANE / 8 % 2 * 16;
    UNROLLED(i, ROW_BYTES / 32) {
        Words a[STRIPS], b;
        UNROLLED(strip, STRIPS) {
            LOAD_MATRICES("", a[strip].high, own + strip * 16 * PITCH + i * 32);
            a[strip].split();
        }
        UNROLLED(n, MET / 16) {
            LOAD_MATRICES("", b.high, others + n * 16 * PITCH + i * 32);
            b.split();
            UNROLLED(strip, STRIPS) multiply_add(scores[strip] + 2 * n, a[strip], b);
        }
    }
}

// Adds the other rows to each own row's sums, with these weights.
FUNCTION void gather(Sums& sums, const Scores& weights, const char* others) {
#if STORED_BYTES == 4
    // The order of the terms is free, so a lane's two columns stand for the terms `t` and `t + 4`.
    Words a[STRIPS][MET / 8];
    UNROLLED(strip, STRIPS) UNROLLED(i, MET / 8) {
        UNROLLED(word, 4) a[strip][i].high[word] = __float_as_uint(weights[strip][i][word % 2 * 2 + word / 2]);
        a[strip][i].split();
    }
    const unsigned* column = (const unsigned*)(others + LANE % 4 * 2 * PITCH) + LANE / 4;
    UNROLLED(n, (COLUMNS + 15) / 16) {
        // Tensor cores round their sums towards 0, which would add up over a long row.
        Fragment fresh[STRIPS][2] = {};
        const int second = 16 * n + 8 < COLUMNS ? 8 : 0;
        UNROLLED(i, MET / 8) {
            Words b;
            UNROLLED(word, 4) b.high[word] = column[(8 * i + word % 2) * (PITCH / 4) + 16 * n + word / 2 * second];
            b.split();
            UNROLLED(strip, STRIPS) multiply_add(fresh[strip], a[strip][i], b);
        }
        UNROLLED(strip, STRIPS) UNROLLED(word, 4) {
            sums[strip][2 * n][word] += fresh[strip][0][word];
            if (second) sums[strip][2 * n + second / 8][word] += fresh[strip][1][word];
        }
    }
#else
    others += LANE % 16 * PITCH + LANE / 16 * 16;
    UNROLLED(i, MET / 16) {
        Words a[STRIPS], b;
        UNROLLED(strip, STRIPS) UNROLLED(word, 4) {
            const float* pair = weights[strip][2 * i + word / 2] + word % 2 * 2;
            asm("cvt.rn." PAIR ".f32 %0, %1, %2;" : "=r"(a[strip].high[word]) : "f"(pair[1]), "f"(pair[0]));
        }
        UNROLLED(n, COLUMNS / 16) {
            LOAD_MATRICES(".trans", b.high, others + i * 16 * PITCH + n * 32);
            UNROLLED(strip, STRIPS) multiply_add(sums[strip] + 2 * n, a[strip], b);
        }
    }
#endif
}

FUNCTION float two_to(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The sum over the four lanes that share a row.
FUNCTION float sum_of_row(float x) {
    x += __shfl_xor_sync(~0u, x, 1);
    return x + __shfl_xor_sync(~0u, x, 2);
}

typedef PACK(stored, 2) Pair;

FUNCTION void store_row(stored* to, const Sums& sums, int strip, int side, float factor) {
    UNROLLED(n, COLUMNS / 8) {
        Pair pair;
        UNROLLED(odd, 2) pair.lane[odd] = TO_STORED(AT(sums) * factor);
        if (n * 8 + LANE % 4 * 2 < SIZE) *(Pair*)(to + n * 8 + LANE % 4 * 2) = pair;
    }
}
