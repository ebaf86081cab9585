// Applies the function ACTIVATION to `y` plus `bias` and `residual`, which may be null.
#include "activation.h"
#include "walk.h"

FUNCTION Pack with_residual(__global const real* y, __global const real* residual, Pack bias,
                            size_t at) {
    Pack sum = PACKS(y)[at], other = {{0}};
    if (residual) other = PACKS(residual)[at];
    EACH_LANE sum.lane[k] = sum.lane[k] + bias.lane[k] + other.lane[k];
    return sum;
}

__global__ void finish(const Plan p, __global real* y, __global const real* bias,
                       __global const real* residual) {
    const Seat seat = seat_of(p);
    Pack own_bias, sums[LOADS];
    EACH_LANE own_bias.lane[k] = bias ? bias[channel_of(p, seat, k)] : 0;
    WRITE_TERMS(p, seat, LOADS, sums[i] = with_residual(y, residual, own_bias, place.at), y,
                activated(sums[i].lane[k], ACTIVATION))
}
