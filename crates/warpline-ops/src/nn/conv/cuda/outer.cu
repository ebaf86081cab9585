// The gradient of a small weight `[outputs, inputs]`, from `x` and `dy`, which have a row for each
// term. `sums` is `[parts, outputs, inputs]`.
#include "walk.h"

__global__ void __launch_bounds__(MAX_BLOCK, 2)
    sum_products(const Plan p, __global const real* x, __global const real* dy, __global real* sums,
                 unsigned inputs, unsigned outputs) {
    TEAM_SCRATCH;
    const Seat seat = seat_of(p);
    const unsigned output = seat.unit / inputs, input = seat.unit - output * inputs;
    Pack sum = {{0}};
#pragma unroll 8
    for (int turn = 0; turn < seat.terms; turn++) {
        const unsigned row = seat.first_term + turn * (unsigned)p.step;
        sum.lane[0] += x[row * inputs + input] * dy[row * outputs + output];
    }
    team_sum(p, seat, &sum, 1, scratch);
    if (speaks_for(p, seat, 0)) sums[seat.part * p.units + seat.unit] = sum.lane[0];
}
