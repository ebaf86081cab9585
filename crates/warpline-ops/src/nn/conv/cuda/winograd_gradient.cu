// The transforms of Winograd's F(5 × 5, 4 × 4), with the points 0, ±1, ±2, ±1/2 and infinity. A tile of
// 4 by 4 pixels of `dy` meets 8 by 8 of `x` in 64 products for each pair of channels, and not 400.
//
// Transformed images are `[parts, 64, groups, share, depth]` with CHANNELS_LAST, and else have the last two
// swapped. Their sums are `[64, outputs, depth]`.
#include "early.h"
#include "shape.h"

// A part has `share` tiles, and a group `depth` channels. `corner` is where the first tile starts.
typedef struct {
    Axis depth, share, groups, tiles_down, tiles_across;
    uint64_t batch, height, width, corner[2];
} Shape;

// Each of the next three transforms a line `v` in place. Its elements lie `step` apart.
#define V(i) v[(i) * step]

// The points `a` and `-a` have the places `2 * pair + 1` and the one after it.
FUNCTION real point(int pair) { return pair == 0 ? 1 : pair == 1 ? 2 : REAL(0.5); }

// For each point, the weights are the coefficients of the polynomial whose roots are all the others.
FUNCTION void of_inputs(real* v, int step) {
    real x[8];
    UNROLLED(i, 8) x[i] = V(i);
    V(0) = x[6] - x[0] + REAL(5.25) * (x[2] - x[4]);
    V(7) = x[7] - x[1] + REAL(5.25) * (x[3] - x[5]);
    UNROLLED(pair, 3) {
        const real a = point(pair), low = 1 / (a * a), middle = a * a - REAL(5.25);
        const real even = low * x[2] + middle * x[4] + x[6], odd = low * x[1] + middle * x[3] + x[5];
        V(2 * pair + 1) = even + a * odd, V(2 * pair + 2) = even - a * odd;
    }
}

// The cubic with these four coefficients, at each point.
FUNCTION void of_gradients(real* v, int step) {
    const real d[4] = {V(0), V(1), V(2), V(3)};
    V(7) = d[3];
    UNROLLED(pair, 3) {
        const real a = point(pair), even = d[0] + a * a * d[2], odd = d[1] + a * a * d[3];
        V(2 * pair + 1) = even + a * odd, V(2 * pair + 2) = even - a * odd;
    }
}

// Gives five taps. Each sum is divided by the value that the polynomial of `of_inputs` has at its point.
FUNCTION void of_sums(real* v, int step) {
    real taps[5] = {-V(0), 0, 0, 0, V(7)};
    UNROLLED(pair, 3) {
        real factor = 1 / (pair == 0 ? REAL(-4.5) : pair == 1 ? 90 : REAL(1.40625));
        UNROLLED(i, 5) {
            taps[i] += factor * (V(2 * pair + 1) + (i % 2 ? -1 : 1) * V(2 * pair + 2));
            factor *= point(pair);
        }
    }
    UNROLLED(i, 5) V(i) = taps[i];
}

// A thread takes one channel of a tile with this `side`. Tiles beyond the last image are 0.
FUNCTION void transform_tile(Shape s, __global const real* images, __global real* out, unsigned count,
                             int side) {
    await_earlier_kernels();
    const unsigned index = (unsigned)THREAD_INDEX;
    if (index >= count) return;
    index_t part = index;
    unsigned channel = CHANNELS_LAST ? TAKE(part, depth) : 0;
    index_t image = TAKE(part, share);
    if (!CHANNELS_LAST) channel = TAKE(part, depth);
    channel += TAKE(part, groups) * SIZE(depth);
    image += part * SIZE(share);
    // These may be outside, and then wrap round.
    const unsigned left = 4 * TAKE(image, tiles_across) + (unsigned)s.corner[1];
    const unsigned top = 4 * TAKE(image, tiles_down) + (unsigned)s.corner[0];
    const unsigned channels = SIZE(groups) * SIZE(depth), pixel = CHANNELS_LAST ? channels : 1;
    const unsigned width = (unsigned)s.width, area = (unsigned)s.height * width;
    const unsigned height = image < (unsigned)s.batch ? (unsigned)s.height : 0;
    const unsigned first = image * area * channels + channel * (CHANNELS_LAST ? 1 : area);

    real tile[64];
    UNROLLED(i, 8) UNROLLED(j, 8) if (i < side && j < side) {
        const bool holds = (top + i < height) & (left + j < width);
        tile[8 * i + j] = holds ? images[first + ((top + i) * width + left + j) * pixel] : 0;
    }
    UNROLLED(i, 8) if (i < side) side == 8 ? of_inputs(tile + 8 * i, 1) : of_gradients(tile + 8 * i, 1);
    UNROLLED(j, 8) side == 8 ? of_inputs(tile + j, 8) : of_gradients(tile + j, 8);
    const unsigned each = channels * SIZE(share);
    UNROLLED(k, 64) out[index + (63 * part + k) * each] = tile[k];
}

__global__ void transform_inputs(const Shape s, __global const real* x, __global real* out, unsigned count) {
    transform_tile(s, x, out, count, 8);
}

__global__ void transform_gradients(const Shape s, __global const real* dy, __global real* out,
                                    unsigned count) {
    transform_tile(s, dy, out, count, 4);
}

// `count` is the outputs times the depth.
__global__ void transform_sums(__global const real* sums, __global real* weight, unsigned count,
                               unsigned depth) {
    await_earlier_kernels();
    const unsigned index = (unsigned)THREAD_INDEX;
    if (index >= count) return;
    real tile[64];
    UNROLLED(k, 64) tile[k] = sums[index + k * count];
    UNROLLED(i, 8) of_sums(tile + 8 * i, 1);
    UNROLLED(j, 5) of_sums(tile + j, 8);
    weight += CHANNELS_LAST ? 25 * index - 24 * (index % depth) : 25 * index;
    UNROLLED(i, 5) UNROLLED(j, 5) weight[(5 * i + j) * (CHANNELS_LAST ? depth : 1)] = tile[8 * i + j];
}
