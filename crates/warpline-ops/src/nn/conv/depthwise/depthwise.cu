// A convolution in which each channel has its own window, and its gradients.
//
// A thread works on a tile of ROWS by COLUMNS pixels of one channel, which lie DILATION apart. It
// reads the patch that their windows cover once. The tiles of a channel are its terms in `walk.h`.
// The tile is of y and the patch of x, but for the input's gradient it is the other way round.
//
// For the weight's gradient, a group may have several INPUTS and OUTPUTS. Each pair of those then
// stands for a channel.
#include "activation.h"
#include "walk.h"

// The values of PASS, but for the convolution itself.
#define INPUT_GRADIENT 1
#define WEIGHT_GRADIENT 2

#define AREA (WINDOW_ROWS * WINDOW_COLUMNS)

// Along one axis: the patch's length, its first pixel if the tile's is `first`, and the place in the
// window that joins the tile's pixel `own` with the patch's pixel `other`.
#if PASS == INPUT_GRADIENT
#define BACK(window) (((window) - 1) / STRIDE)
#define PATCH(tile, window, padding) (((tile) - 1 + (padding) % STRIDE) / STRIDE + BACK(window) + 1)
#define CORNER(first, window, padding) ((first) / STRIDE + (padding) / STRIDE - BACK(window) * DILATION)
#define TAP(own, other, window, padding) ((own) + (padding) % STRIDE - ((other) - BACK(window)) * STRIDE)
#else
#define PATCH(tile, window, padding) (((tile) - 1) * STRIDE + (window))
#define CORNER(first, window, padding) ((first) * STRIDE - (padding))
#define TAP(own, other, window, padding) ((other) - (own) * STRIDE)
#endif

#define PATCH_ROWS PATCH(ROWS, WINDOW_ROWS, PADDING_ROWS)
#define PATCH_COLUMNS PATCH(COLUMNS, WINDOW_COLUMNS, PADDING_COLUMNS)

typedef struct {
    uint64_t tiles_across, across_reciprocal, tiles_down, down_reciprocal;
    uint64_t tiled_height, tiled_width, patched_height, patched_width, groups;
} Sides;

// A tile or a patch in its image. Its first pixel may be outside, and the offset then wraps round.
// With channels last GROUPS is known, so a column is a constant distance from its row.
typedef struct {
    unsigned first, row_step, height, width;
    int top, left, column_step;
} Region;

// `each` is the channels of a group.
FUNCTION Region region_of(Sides s, unsigned image, unsigned channel, unsigned each, int top, int left,
                          unsigned height, unsigned width) {
    const unsigned channels = (CHANNELS_LAST ? GROUPS : (unsigned)s.groups) * each;
    const unsigned area = height * width, pixel = CHANNELS_LAST ? channels : 1;
    const unsigned corner = image * channels * area + (CHANNELS_LAST ? channel : channel * area);
    Region region = {corner + (top * width + left) * pixel, width * pixel * DILATION, height, width,
                     top, left, (int)pixel * DILATION};
    return region;
}

#define HOLDS(region, row, column)                                 \
    (((unsigned)(region.top + (row) * DILATION) < region.height) & \
     ((unsigned)(region.left + (column) * DILATION) < region.width))
#define AT(tensor, region, row, column) \
    (tensor + (int)(region.first + (row) * region.row_step))[(column) * region.column_step]

FUNCTION int first_pixel(unsigned tile, unsigned len) {
    return tile / DILATION * DILATION * len + tile % DILATION;
}

// Declares the `tile` and the `patch` of the thread's `turn`.
#define REGIONS(turn)                                                                                   \
    index_t image = seat.first_term + (index_t)(turn) * (index_t)p.step;                                \
    const int left = first_pixel(coordinate(&image, s.tiles_across, s.across_reciprocal), COLUMNS);     \
    const int top = first_pixel(coordinate(&image, s.tiles_down, s.down_reciprocal), ROWS);             \
    const unsigned output = seat.unit / INPUTS, input = output / OUTPUTS * INPUTS + seat.unit % INPUTS; \
    const Region tile = region_of(s, image, output, OUTPUTS, top, left, s.tiled_height, s.tiled_width); \
    const Region patch = region_of(s, image, input, INPUTS, CORNER(top, WINDOW_ROWS, PADDING_ROWS),     \
                                   CORNER(left, WINDOW_COLUMNS, PADDING_COLUMNS),                       \
                                   s.patched_height, s.patched_width)

// Runs `statement` for each `value` of the patch with each pixel (`row`, `column`) of the tile that
// a place (`down`, `along`) in the window joins it with.
#define FOR_EACH_PRODUCT(from, statement)                                                    \
    UNROLLED(i, PATCH_ROWS) {                                                                \
        real line[PATCH_COLUMNS];                                                            \
        UNROLLED(j, PATCH_COLUMNS) line[j] = HOLDS(patch, i, j) ? AT(from, patch, i, j) : 0; \
        UNROLLED(row, ROWS) {                                                                \
            const int down = TAP(row, i, WINDOW_ROWS, PADDING_ROWS);                         \
            if (down < 0 || down >= WINDOW_ROWS) continue;                                   \
            UNROLLED(column, COLUMNS) UNROLLED(j, PATCH_COLUMNS) {                           \
                const int along = TAP(column, j, WINDOW_COLUMNS, PADDING_COLUMNS);           \
                const real value = line[j];                                                  \
                if (along >= 0 && along < WINDOW_COLUMNS) statement;                         \
            }                                                                                \
        }                                                                                    \
    }

#if PASS == WEIGHT_GRADIENT

// A pack is a row of the window. `sums` has a weight for each part.
__global__ void __launch_bounds__(MAX_BLOCK, 2)
    convolve(const Plan p, const Sides s, __global const real* RESTRICT x,
             __global const real* RESTRICT dy, __global real* RESTRICT sums) {
    TEAM_SCRATCH;
    const Seat seat = seat_of(p);
    Pack window[WINDOW_ROWS] = {{{0}}};
    for (int turn = 0; turn < seat.terms; turn++) {
        REGIONS(turn);
        real factors[ROWS][COLUMNS];
        UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) factors[i][j] = HOLDS(tile, i, j) ? AT(dy, tile, i, j) : 0;
        FOR_EACH_PRODUCT(x, window[down].lane[along] += value * factors[row][column])
    }
    // The factor 0 of a pixel past the edge does not keep out a NaN or an infinity that only its
    // window holds. Testing each product would halve the speed, so a thread that finds NaN starts over.
    bool has_nan = false;
    UNROLLED(i, WINDOW_ROWS) EACH_LANE has_nan |= window[i].lane[k] != window[i].lane[k];
    if (has_nan) {
        UNROLLED(i, WINDOW_ROWS) EACH_LANE window[i].lane[k] = 0;
#pragma unroll 1
        for (int pixel = 0; pixel < seat.terms * ROWS * COLUMNS; pixel++) {
            REGIONS(pixel / (ROWS * COLUMNS));
            const int row = pixel / COLUMNS % ROWS, column = pixel % COLUMNS;
            if (!HOLDS(tile, row, column)) continue;
            UNROLLED(i, WINDOW_ROWS) EACH_LANE {
                const int down = row * STRIDE + i, along = column * STRIDE + k;
                const real value = HOLDS(patch, down, along) ? AT(x, patch, down, along) : 0;
                window[i].lane[k] += value * AT(dy, tile, row, column);
            }
        }
    }
    const unsigned step = CHANNELS_LAST ? INPUTS : 1;
    sums += (seat.part * p.units + seat.unit / step * step) * AREA + seat.unit % step;
    UNROLLED(i, WINDOW_ROWS) {
        team_sum(p, seat, &window[i], 1, scratch);
        if (speaks_for(p, seat, 0)) EACH_LANE sums[(i * WINDOW_COLUMNS + k) * step] = window[i].lane[k];
    }
}

#else

// `bias` may be null.
__global__ void __launch_bounds__(MAX_BLOCK, 2)
    convolve(const Plan p, const Sides s, __global const real* RESTRICT from,
             __global const real* RESTRICT weight, __global const real* RESTRICT bias,
             __global const real* RESTRICT residual, __global real* RESTRICT out) {
    const Seat seat = seat_of(p);
    real window[AREA];
#if CHANNELS_LAST
    // Neighbouring threads want weights that lie far apart, so the block fetches them together.
    __shared__ real windows[MAX_BLOCK / 2 * AREA];
    const unsigned each = blockDim.x >> p.team_bits;
    const unsigned first = seat.unit & ~(each - 1);
    for (unsigned i = threadIdx.x; i < min(each, (unsigned)p.units - first) * AREA; i += blockDim.x) {
        windows[i] = weight[first * AREA + i];
    }
    __syncthreads();
    UNROLLED(i, AREA) window[i] = windows[((unsigned)seat.unit - first) * AREA + i];
#else
    UNROLLED(i, AREA) window[i] = weight[seat.unit * AREA + i];
#endif
    const real own_bias = bias ? bias[seat.unit] : 0;
    for (int turn = 0; turn < seat.terms; turn++) {
        REGIONS(turn);
        real sums[ROWS][COLUMNS];
        UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) sums[i][j] = own_bias;
        FOR_EACH_PRODUCT(from, sums[row][column] += value * window[down * WINDOW_COLUMNS + along])
        if (HAS_RESIDUAL) UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) {
            if (HOLDS(tile, i, j)) sums[i][j] += AT(residual, tile, i, j);
        }
        UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) {
            if (HOLDS(tile, i, j)) AT(out, tile, i, j) = activated(sums[i][j], ACTIVATION);
        }
    }
}

#endif
