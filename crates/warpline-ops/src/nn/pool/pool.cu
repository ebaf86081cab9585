// Pooling of images `[planes, height, width, inner]`, which covers both layouts. A thread takes a pack
// of LANES neighbours along `inner`, which is counted in packs. In each pair, `x` is along the width.
#include "axes.h"
#include "early.h"

#define ALIGNED(bytes) __align__((bytes) > 16 ? 16 : (bytes))

typedef struct ALIGNED(LANES * REAL_BYTES) { real lane[LANES]; } Pack;
typedef struct ALIGNED(LANES * 4) { int lane[LANES]; } Ranks;

typedef struct {
    int x, y;
} Pair;

#define EACH_LANE UNROLLED(k, LANES)

typedef struct {
    Pair image, window, result, stride, padding;
} Sides;

// The kernel has `count` threads, for `inner` packs of `across` by `down` windows or cells.
typedef struct {
    uint64_t count, inner, inner_reciprocal, across, across_reciprocal, down, down_reciprocal;
    uint64_t stride_reciprocals[2];
} Threads;

// If SIDE is not 0, the window is a square of that side with this STRIDE and PADDING. Loops then
// have fixed lengths, and test each turn; otherwise they skip what is outside.
FUNCTION Sides known(Sides s) {
    const Pair window = {SIDE, SIDE}, stride = {STRIDE, STRIDE}, padding = {PADDING, PADDING};
    if (SIDE) s.window = window, s.stride = stride, s.padding = padding;
    return s;
}

#if SIDE
#define FOR_WITHIN(i, first, turns, len) UNROLLED(i, turns) if ((unsigned)((first) + i) < (unsigned)(len))
#else
#define FOR_WITHIN(i, first, turns, len) \
    for (int i = max(-(first), 0); i < min(turns, (len) - (first)); i++)
#endif

typedef struct {
    index_t plane, channel;
    int row, column;
} Place;

#define TAKE_PLACE                                                                            \
    await_earlier_kernels();                                                                  \
    if (THREAD_INDEX >= t.count) return;                                                      \
    const Sides s = known(sides);                                                             \
    const index_t own = (index_t)THREAD_INDEX, inner = CHANNELS_LAST ? (index_t)t.inner : 1;  \
    Place place = {own, 0, 0, 0};                                                             \
    if (CHANNELS_LAST) place.channel = coordinate(&place.plane, t.inner, t.inner_reciprocal); \
    place.column = coordinate(&place.plane, t.across, t.across_reciprocal);                   \
    place.row = coordinate(&place.plane, t.down, t.down_reciprocal)

// The place of a pixel, which may be outside, in images of these sides.
#define AT(sides, row, column) \
    (((place.plane * sides.y + (offset_t)(row)) * sides.x + (offset_t)(column)) * inner + place.channel)

FUNCTION real divisor_of(Sides s, int top, int left, bool count_padding) {
    const int rows = min(top + s.window.y, s.image.y) - max(top, 0);
    const int columns = min(left + s.window.x, s.image.x) - max(left, 0);
    return count_padding ? s.window.y * s.window.x : rows * columns;
}

// Runs `statement` for the `values` of each pixel (`i`, `j`) of the thread's window that is in `x`.
#define FOR_WINDOW(statement)                                                              \
    FOR_WITHIN(i, top, s.window.y, s.image.y) FOR_WITHIN(j, left, s.window.x, s.image.x) { \
        const Pack values = ((__global const Pack*)x)[AT(s.image, top + i, left + j)];     \
        statement;                                                                         \
    }

#define TAKE_WINDOW \
    TAKE_PLACE;     \
    const int top = place.row * s.stride.y - s.padding.y, left = place.column * s.stride.x - s.padding.x

// Finds each window's maximum, and its rank in the window. As in PyTorch, the last NaN wins, or else
// the first of the largest.
#define FIND_MAXIMUM                                                      \
    TAKE_WINDOW;                                                          \
    Pack best;                                                            \
    Ranks winner;                                                         \
    EACH_LANE best.lane[k] = -INFINITY;                                   \
    EACH_LANE winner.lane[k] = max(-top, 0) * s.window.x + max(-left, 0); \
    FOR_WINDOW(EACH_LANE {                                                \
        const real value = values.lane[k];                                \
        const bool wins = (value > best.lane[k]) | (value != value);      \
        best.lane[k] = wins ? value : best.lane[k];                       \
        winner.lane[k] = wins ? i * s.window.x + j : winner.lane[k];      \
    })

__global__ void max_pool(__global const real* x, __global real* y, const Sides sides, const Threads t) {
    FIND_MAXIMUM
    ((__global Pack*)y)[own] = best;
}

__global__ void find_winners(__global const real* x, __global int* winners, const Sides sides,
                             const Threads t) {
    FIND_MAXIMUM
    ((__global Ranks*)winners)[own] = winner;
}

__global__ void avg_pool(__global const real* x, __global real* y, int count_padding,
                         const Sides sides, const Threads t) {
    TAKE_WINDOW;
    const bool is_long = s.window.x * s.window.y > 4 * RECENT;
    Pack sum = {{0}}, total = {{0}};
    FOR_WINDOW(EACH_LANE {
        sum.lane[k] += values.lane[k];
        if (is_long) CARRY(total.lane[k], sum.lane[k]);
    })
    if (is_long) sum = total;
    const real divisor = divisor_of(s, top, left, count_padding);
    EACH_LANE sum.lane[k] /= divisor;
    ((__global Pack*)y)[own] = sum;
}

// Along one axis, the first window that may reach into a cell, and how many may.
FUNCTION Pair windows_over(int cell, int window, int stride, uint64_t reciprocal, int padding) {
    if (SIDE) {
        // Each cell then lies alike among the windows.
        const int before = (window - 1 - padding) / stride;
        const Pair fixed = {cell * (CELL / stride) - before, before + (CELL - 1 + padding) / stride + 1};
        return fixed;
    }
    const unsigned first = cell * CELL + padding;
    const int start = first < (unsigned)window ? 0 : (int)divided(first - window, stride, reciprocal) + 1;
    const Pair found = {start, (int)divided(first + CELL - 1, stride, reciprocal) + 1 - start};
    return found;
}

// A cell of CELL by CELL pixels gathers from the windows that reach into it, so no two threads add
// to one place. A pixel takes the `values` of a window if it `wins` them.
#define GATHER(read_window, wins)                                                                     \
    TAKE_PLACE;                                                                                       \
    const Pair rows =                                                                                 \
        windows_over(place.row, s.window.y, s.stride.y, t.stride_reciprocals[0], s.padding.y);        \
    const Pair columns =                                                                              \
        windows_over(place.column, s.window.x, s.stride.x, t.stride_reciprocals[1], s.padding.x);     \
    Pack sums[CELL][CELL] = {{{{0}}}};                                                                \
    FOR_WITHIN(a, rows.x, rows.y, s.result.y) FOR_WITHIN(b, columns.x, columns.y, s.result.x) {       \
        const index_t at = AT(s.result, rows.x + a, columns.x + b);                                   \
        const int top = (rows.x + a) * s.stride.y - s.padding.y;                                      \
        const int left = (columns.x + b) * s.stride.x - s.padding.x;                                  \
        Pack values = ((__global const Pack*)dy)[at];                                                 \
        read_window;                                                                                  \
        UNROLLED(i, CELL) UNROLLED(j, CELL) {                                                         \
            const unsigned down = place.row * CELL + i - top, along = place.column * CELL + j - left; \
            const bool is_inside = (down < (unsigned)s.window.y) & (along < (unsigned)s.window.x);    \
            EACH_LANE if (is_inside & (wins)) sums[i][j].lane[k] += values.lane[k];                   \
        }                                                                                             \
    }                                                                                                 \
    UNROLLED(i, CELL) UNROLLED(j, CELL) {                                                             \
        const int row = place.row * CELL + i, column = place.column * CELL + j;                       \
        if (row >= s.image.y || column >= s.image.x) continue;                                        \
        ((__global Pack*)dx)[AT(s.image, row, column)] = sums[i][j];                                  \
    }

__global__ void max_pool_backward(__global const real* dy, __global const int* winners,
                                  __global real* dx, const Sides sides, const Threads t) {
    GATHER(const Ranks winner = ((__global const Ranks*)winners)[at],
           (unsigned)winner.lane[k] == down * s.window.x + along)
}

__global__ void avg_pool_backward(__global const real* dy, __global real* dx, int count_padding,
                                  const Sides sides, const Threads t) {
    GATHER(const real share = 1 / divisor_of(s, top, left, count_padding);
           EACH_LANE values.lane[k] *= share, true)
}
