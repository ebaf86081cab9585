// Between images and a matrix that holds a copy of each window.
//
// With CHANNELS_LAST the matrix is `[pixels, window, channels]`. Otherwise it is `[parts, channels,
// window, share]`, where the pixels are cut into parts of `share` and zeros fill the last one.
#include "early.h"
#include "shape.h"

typedef PACK(real, LANES) Pack;

// Channels and `len`, the elements that the kernel writes, are counted in packs.
typedef struct {
    Axis channels, share, height, width, result_height, result_width;
    uint64_t len, batch, padding[2], dilation[2];
} Shape;

#define PADDING(axis) (unsigned)s.padding[axis]
#define DILATION(axis) (unsigned)s.dilation[axis]
#define AREA (WINDOW_ROWS * WINDOW_COLUMNS)

// A thread has this many loads in flight.
#define EACH 4
#define OWN(i) ((blockIdx.x * EACH + (i)) * blockDim.x + threadIdx.x)

__global__ void unfold(const Shape s, __global const real* images, __global real* matrix) {
    await_earlier_kernels();
    Pack values[EACH] = {{{0}}};
    UNROLLED(i, EACH) {
        index_t rest = OWN(i);
#if CHANNELS_LAST
        const unsigned channel = TAKE(rest, channels), tap = rest % AREA;
        rest /= AREA;
#else
        const unsigned place = TAKE(rest, share), tap = rest % AREA;
        rest /= AREA;
        const unsigned channel = TAKE(rest, channels);
        rest = rest * SIZE(share) + place;
#endif
        const unsigned along = TAKE(rest, result_width), down = TAKE(rest, result_height);
        const unsigned row = down * STRIDE_ROWS + tap / WINDOW_COLUMNS * DILATION(0) - PADDING(0);
        const unsigned column = along * STRIDE_COLUMNS + tap % WINDOW_COLUMNS * DILATION(1) - PADDING(1);
        const unsigned at = CHANNELS_LAST
            ? ((rest * SIZE(height) + row) * SIZE(width) + column) * SIZE(channels) + channel
            : ((rest * SIZE(channels) + channel) * SIZE(height) + row) * SIZE(width) + column;
        if ((rest < (unsigned)s.batch) & (row < SIZE(height)) & (column < SIZE(width))) {
            values[i] = ((__global const Pack*)images)[at];
        }
    }
    UNROLLED(i, EACH) if (OWN(i) < (unsigned)s.len) ((__global Pack*)matrix)[OWN(i)] = values[i];
}

// Without dilation, only each `stride`th place of a window can lie on a given pixel.
#define STEP(stride) (DILATED ? 1 : (stride))
#define TURNS(window, stride) (((window) - 1) / STEP(stride) + 1)

// Sets each pixel to the sum of its copies.
__global__ void fold(const Shape s, __global const real* matrix, __global real* images) {
    await_earlier_kernels();
    Pack sums[EACH] = {{{0}}};
    UNROLLED(i, EACH) {
        index_t image = OWN(i);
        unsigned channel = CHANNELS_LAST ? TAKE(image, channels) : 0;
        const unsigned column = TAKE(image, width) + PADDING(1);
        const unsigned row = TAKE(image, height) + PADDING(0);
        if (!CHANNELS_LAST) channel = TAKE(image, channels);
        UNROLLED(a, TURNS(WINDOW_ROWS, STRIDE_ROWS)) UNROLLED(b, TURNS(WINDOW_COLUMNS, STRIDE_COLUMNS)) {
            const unsigned tap_row = row % STEP(STRIDE_ROWS) + a * STEP(STRIDE_ROWS);
            const unsigned tap_column = column % STEP(STRIDE_COLUMNS) + b * STEP(STRIDE_COLUMNS);
            const int top = row - tap_row * DILATION(0);
            const int left = column - tap_column * DILATION(1);
            const unsigned down = (unsigned)top / STRIDE_ROWS, along = (unsigned)left / STRIDE_COLUMNS;
            const bool exists =
                (image < (unsigned)s.batch) & (tap_row < WINDOW_ROWS) & (tap_column < WINDOW_COLUMNS) &
                (top >= 0) & (top == (int)down * STRIDE_ROWS) & (down < SIZE(result_height)) &
                (left >= 0) & (left == (int)along * STRIDE_COLUMNS) & (along < SIZE(result_width));
            const unsigned tap = tap_row * WINDOW_COLUMNS + tap_column;
            index_t pixel = (image * SIZE(result_height) + down) * SIZE(result_width) + along;
#if CHANNELS_LAST
            const unsigned at = (pixel * AREA + tap) * SIZE(channels) + channel;
#else
            const unsigned place = TAKE(pixel, share);
            const unsigned at = ((pixel * SIZE(channels) + channel) * AREA + tap) * SIZE(share) + place;
#endif
            Pack copy = {{0}};
            if (exists) copy = ((__global const Pack*)matrix)[at];
            UNROLLED(k, LANES) sums[i].lane[k] += copy.lane[k];
        }
    }
    UNROLLED(i, EACH) if (OWN(i) < (unsigned)s.len) ((__global Pack*)images)[OWN(i)] = sums[i];
}
