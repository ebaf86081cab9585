// Contractions in tiles of shared memory, for GPUs. Each part has `share` terms.
#include "contraction.h"

#define THREADS 256
#define TILE 64   // rows and columns of a block
#define OWN 4     // rows and columns of a thread
#define DEPTH 16  // terms in shared memory at once
#define LOADS (TILE * DEPTH / THREADS)

// What a row or a term adds to an element of `a`.
typedef struct __align__(16) {
    uint64_t at;
    uint32_t h, w;
} Source;

typedef struct __align__(16) {
    real at[OWN];
} Own;

// A block computes a tile of `c`. Rows, columns and terms past the end read nothing.
__global__ void __launch_bounds__(THREADS, 2)
    contract_tiles(OPERANDS, __global real* partial, size_t share, PROBE) {
    __shared__ Own a_tile[DEPTH][TILE / OWN + 1], b_tile[DEPTH][TILE / OWN + 1];
    __shared__ Source row_sources[TILE], term_sources[THREADS];
    __shared__ uint64_t rows_c[TILE], terms_b[THREADS];

    if (IS_NEEDLESS) return;
    const int thread = threadIdx.x;
    const size_t row_tiles = (COUNT(p.rows) + TILE - 1) / TILE;
    const size_t column_tiles = (p.columns.size + TILE - 1) / TILE;
    const size_t strip = blockIdx.x / column_tiles, matrix = strip / row_tiles;
    const size_t first_column = blockIdx.x % column_tiles * TILE;
    const size_t first_row = strip % row_tiles * TILE;
    const size_t group = matrix % p.groups.size, part = matrix / p.groups.size;
    const int rows = (int)min((size_t)TILE, (size_t)(COUNT(p.rows) - first_row));
    const int columns = (int)min((size_t)TILE, (size_t)(p.columns.size - first_column));
    const size_t end = min((part + 1) * share, (size_t)COUNT(p.terms));
    const Place start = START_OF(p, group);
    const uint64_t first_b = start.b + first_column * p.columns.b;

    if (thread < TILE) {
        Place row = WALK(start, p.rows, first_row + thread).at;
        Source source = {row.a, row.h, row.w};
        row_sources[thread] = source;
        rows_c[thread] = row.c;
    }

    // Neighbouring threads load and store along whichever direction is contiguous in memory.
    const bool a_by_terms = p.terms[2].a == 1 && p.rows[2].a != 1, b_by_terms = p.columns.b != 1;
#define TERM(by_terms, load) (by_terms ? thread % DEPTH : thread / TILE + load * (THREADS / TILE))
#define LINE(by_terms, load) (by_terms ? thread / DEPTH + load * (THREADS / DEPTH) : thread % TILE)
#define SLOT(tile, by_terms, load) ((__local real*)tile[TERM(by_terms, load)])[LINE(by_terms, load)]
    const int fast = thread % (TILE / OWN), slow = thread / (TILE / OWN);
    const int own_rows = p.columns.c == 1 ? slow : fast;
    const int own_columns = p.columns.c == 1 ? fast : slow;

    real a_loaded[LOADS], b_loaded[LOADS];
#define LOAD(first)                                                                            \
    UNROLLED(load, LOADS) {                                                                    \
        int line = LINE(a_by_terms, load), term = (first) + TERM(a_by_terms, load);            \
        Source row = row_sources[line], step = term_sources[term];                             \
        bool inside = (line < rows) & (term < terms) & (row.h + step.h < (uint32_t)p.height) & \
                      (row.w + step.w < (uint32_t)p.width);                                    \
        a_loaded[load] = inside ? a[row.at + step.at] : 0;                                     \
        line = LINE(b_by_terms, load), term = (first) + TERM(b_by_terms, load);                \
        uint64_t at = first_b + line * p.columns.b + terms_b[term];                            \
        b_loaded[load] = ((line < columns) & (term < terms)) ? b[at] : 0;                      \
    }

    real sums[OWN][OWN] = {{0}}, recent[OWN][OWN] = {{0}};
    for (size_t first_term = part * share; first_term < end; first_term += THREADS) {
        const int terms = (int)min((size_t)THREADS, end - first_term);
        Place place = WALK(nowhere(), p.terms, first_term + thread).at;
        Source source = {place.a, place.h, place.w};
        term_sources[thread] = source;
        terms_b[thread] = place.b;
        __syncthreads();

        LOAD(0)
        for (int done = 0; done < terms; done += DEPTH) {
            UNROLLED(load, LOADS) {
                SLOT(a_tile, a_by_terms, load) = a_loaded[load];
                SLOT(b_tile, b_by_terms, load) = b_loaded[load];
            }
            __syncthreads();
            if (done + DEPTH < terms) LOAD(done + DEPTH)
            UNROLLED(term, DEPTH) {
                Own left = a_tile[term][own_rows], right = b_tile[term][own_columns];
                UNROLLED(i, OWN) UNROLLED(j, OWN) recent[i][j] += left.at[i] * right.at[j];
            }
            __syncthreads();
        }
        UNROLLED(i, OWN) UNROLLED(j, OWN) CARRY(sums[i][j], recent[i][j]);
    }

    UNROLLED(i, OWN) UNROLLED(j, OWN) {
        int row = own_rows * OWN + i, column = own_columns * OWN + j;
        if (row < rows && column < columns) {
            STORE(sums[i][j], part, group, first_row + row, rows_c[row], first_column + column)
        }
    }
}
