// The transforms of Winograd's F(2 × 2, 3 × 3), as in Lavin and Gray (2015). A tile of 2 by 2 outputs
// takes 16 products for each pair of channels, and not 36.
//
// A tile's pixels lie the dilation apart. Transformed images are `[16, tiles, channels]` with
// CHANNELS_LAST, and else `[16, channels, tiles]`. Transformed weights are `[16, outputs, inputs]`.
#include "activation.h"
#include "early.h"
#include "shape.h"

// Of the images that a kernel reads or writes. `corner` is where the first tile's pixels start.
typedef struct {
    Axis channels, tiles, tiles_down, tiles_across, row_dilation, column_dilation;
    uint64_t height, width, corner[2];
} Shape;

// A thread's tile of one channel. Rows, columns and `first` may be outside, and then wrap round.
typedef struct {
    unsigned channel, top, left, first, row_step, column_step;
} Tile;

FUNCTION Tile tile_of(Shape s, index_t index) {
    Tile tile;
    tile.channel = CHANNELS_LAST ? TAKE(index, channels) : 0;
    index_t image = CHANNELS_LAST ? index : TAKE(index, tiles);
    if (!CHANNELS_LAST) tile.channel = index;
    index_t across = TAKE(image, tiles_across), down = TAKE(image, tiles_down);
    const unsigned row = TAKE(down, row_dilation), column = TAKE(across, column_dilation);
    tile.top = 2 * down * SIZE(row_dilation) + row + (unsigned)s.corner[0];
    tile.left = 2 * across * SIZE(column_dilation) + column + (unsigned)s.corner[1];
    const unsigned width = (unsigned)s.width, area = (unsigned)s.height * width;
    const unsigned pixel = CHANNELS_LAST ? SIZE(channels) : 1;
    tile.first = image * area * SIZE(channels) + tile.channel * (CHANNELS_LAST ? 1 : area) +
                 (tile.top * width + tile.left) * pixel;
    tile.row_step = SIZE(row_dilation) * width * pixel;
    tile.column_step = SIZE(column_dilation) * pixel;
    return tile;
}

#define HOLDS(i, j)                                               \
    ((tile.top + (i) * SIZE(row_dilation) < (unsigned)s.height) & \
     (tile.left + (j) * SIZE(column_dilation) < (unsigned)s.width))
#define AT(i, j) (tile.first + (i) * tile.row_step + (j) * tile.column_step)

#define TAKE_TILE                                                                        \
    await_earlier_kernels();                                                             \
    const unsigned index = (unsigned)THREAD_INDEX, count = SIZE(channels) * SIZE(tiles); \
    if (index >= count) return;                                                          \
    const Tile tile = tile_of(s, index)

__global__ void transform_images(const Shape s, __global const real* images, __global real* out) {
    TAKE_TILE;
    real rows[4][4];
    UNROLLED(i, 4) {
        real d[4];
        UNROLLED(j, 4) d[j] = HOLDS(i, j) ? images[AT(i, j)] : 0;
        rows[i][0] = d[0] - d[2], rows[i][1] = d[1] + d[2];
        rows[i][2] = d[2] - d[1], rows[i][3] = d[1] - d[3];
    }
    UNROLLED(j, 4) {
        out[index + j * count] = rows[0][j] - rows[2][j];
        out[index + (4 + j) * count] = rows[1][j] + rows[2][j];
        out[index + (8 + j) * count] = rows[2][j] - rows[1][j];
        out[index + (12 + j) * count] = rows[1][j] - rows[3][j];
    }
}

// `count` is the outputs times the inputs. A gradient takes the window `flipped`.
__global__ void transform_weights(__global const real* weight, __global real* out, unsigned count,
                                  unsigned inputs, int flipped) {
    await_earlier_kernels();
    const unsigned index = (unsigned)THREAD_INDEX;
    if (index >= count) return;
    weight += CHANNELS_LAST ? 9 * index - 8 * (index % inputs) : 9 * index;
    const unsigned step = CHANNELS_LAST ? inputs : 1;
    real rows[3][4];
    UNROLLED(i, 3) {
        real g[3];
        UNROLLED(j, 3) g[j] = weight[(flipped ? 8 - 3 * i - j : 3 * i + j) * step];
        rows[i][0] = g[0], rows[i][1] = (g[0] + g[2] + g[1]) / 2;
        rows[i][2] = (g[0] + g[2] - g[1]) / 2, rows[i][3] = g[2];
    }
    UNROLLED(j, 4) {
        out[index + j * count] = rows[0][j];
        out[index + (4 + j) * count] = (rows[0][j] + rows[2][j] + rows[1][j]) / 2;
        out[index + (8 + j) * count] = (rows[0][j] + rows[2][j] - rows[1][j]) / 2;
        out[index + (12 + j) * count] = rows[2][j];
    }
}

// Also applies the epilogue, whose `bias` and `residual` may be null.
__global__ void transform_sums(const Shape s, __global const real* sums, __global const real* bias,
                               __global const real* residual, int activation, __global real* images) {
    TAKE_TILE;
    real rows[4][2];
    UNROLLED(i, 4) {
        real m[4];
        UNROLLED(j, 4) m[j] = sums[index + (4 * i + j) * count];
        rows[i][0] = m[0] + m[1] + m[2], rows[i][1] = m[1] - m[2] - m[3];
    }
    const real own_bias = bias ? bias[tile.channel] : 0;
    UNROLLED(i, 2) UNROLLED(j, 2) if (HOLDS(i, j)) {
        const real sum = i ? rows[1][j] - rows[2][j] - rows[3][j] : rows[0][j] + rows[1][j] + rows[2][j];
        images[AT(i, j)] = activated(sum + own_bias + (residual ? residual[AT(i, j)] : 0), activation);
    }
}
