// What the TF32 convolutions share. Each is a matrix product: a row for each pixel of y, a column
// for each output channel, and a term for each place in the window and input channel. Tensors are
// channels-last, aligned to 16 bytes and shorter than 2^31. Outputs come in fours.
//
// A warp computes 16 * TILE_ROWS pixels by 16 * TILE_COLUMNS channels.
#pragma once

struct Divisor {
    unsigned value, multiplier, shift;

    // Exact below 2^31.
    __device__ unsigned divide(unsigned number, unsigned& remainder) const {
        unsigned quotient = (__umulhi(number, multiplier) + number) >> shift;
        remainder = number - quotient * value;
        return quotient;
    }
};

struct Shape {
    Divisor inputs, window_width, window_area, result_width, result_height;
    unsigned pixels, outputs, height, width;
    unsigned stride[2], padding[2], dilation[2];
    unsigned relu;
};

// A place in x, or a step between two. It wraps around, so what is before the image is far past it.
struct Place {
    unsigned row, column, offset;
};

constexpr unsigned NOWHERE = 0x80000000;

// The corner of a pixel's window. Past the last pixel it is that of the last.
__device__ Place corner(const Shape& s, unsigned pixel) {
    unsigned row, column;
    unsigned line = s.result_width.divide(min(pixel, s.pixels - 1), column);
    unsigned image = s.result_height.divide(line, row);
    row = row * s.stride[0] - s.padding[0];
    column = column * s.stride[1] - s.padding[1];
    return {row, column, ((image * s.height + row) * s.width + column) * s.inputs.value};
}

// From a window's corner to one of its terms.
__device__ Place step_to(const Shape& s, unsigned tap, unsigned channel) {
    unsigned column, row = s.window_width.divide(tap, column);
    row *= s.dilation[0];
    column *= s.dilation[1];
    return {row, column, (row * s.width + column) * s.inputs.value + channel};
}

template <class T>
__device__ T load_input(const Shape& s, const float* x, Place corner, Place step) {
    bool inside = corner.row + step.row < s.height && corner.column + step.column < s.width;
    return inside ? __ldg(reinterpret_cast<const T*>(x + (corner.offset + step.offset))) : T{};
}

// The tensor cores would truncate, which biases every sum.
__device__ unsigned to_tf32(float value) {
    unsigned bits;
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
}

__device__ uint4 to_tf32(float4 v) {
    return {to_tf32(v.x), to_tf32(v.y), to_tf32(v.z), to_tf32(v.w)};
}

// Of 16 channels, the one whose weights a lane brings to the first or second product. This order
// leaves each lane with the sums of four neighbouring channels.
__device__ unsigned weight_channel(unsigned lane, int second) {
    return lane / 8 * 4 + second * 2 + lane / 4 % 2;
}

// Adds 8 terms to 16 pixels by 16 channels. A lane has the sums of the pixel lane / 4 in `upper`,
// and of the pixel 8 later in `lower`. It brings two terms of each pixel and of two channels.
__device__ void multiply(float4& upper, float4& lower, uint2 upper_x, uint2 lower_x,
                         uint4 weights) {
    auto product = [&](float& c0, float& c1, float& c2, float& c3, unsigned b0, unsigned b1) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
            : "r"(upper_x.x), "r"(lower_x.x), "r"(upper_x.y), "r"(lower_x.y), "r"(b0), "r"(b1));
    };
    product(upper.x, upper.y, lower.x, lower.y, weights.x, weights.y);
    product(upper.z, upper.w, lower.z, lower.w, weights.z, weights.w);
}

__device__ float4 operator+(float4 a, float4 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

// The bias plus the residual, for four channels. Either may be null.
__device__ float4 load_addend(const Shape& s, const float* bias, const float* residual,
                              unsigned pixel, unsigned channel) {
    auto load = [&](const float* values, unsigned index) {
        bool exists = values && pixel < s.pixels && channel < s.outputs;
        return exists ? __ldg(reinterpret_cast<const float4*>(values + index)) : float4{};
    };
    return load(bias, channel) + load(residual, pixel * s.outputs + channel);
}

__device__ void store(const Shape& s, float* y, unsigned pixel, unsigned channel, float4 v) {
    auto finish = [&](float value) { return s.relu && value < 0 ? 0 : value; };
    if (pixel < s.pixels && channel < s.outputs) {
        *reinterpret_cast<float4*>(y + (pixel * s.outputs + channel)) =
            {finish(v.x), finish(v.y), finish(v.z), finish(v.w)};
    }
}
