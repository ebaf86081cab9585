// Batch normalisation, or with BACKWARD its gradients.
//
// A `real` cannot hold the mean of values that lie close together far from 0 well enough to tell
// them from it. So sums are taken about a center, which is moved to the mean of what has been seen.
// That takes one pass, and the mean ends in two parts: the center, and the mean distance from it.
//
// A launch that `gathers` sums its part of each channel. If there are several, it stores those sums
// in `partial`, and a second launch combines them. The last launch writes its part of the output.
#define SUMMED (2 + BACKWARD)
#include "walk.h"

// The sums over some terms of the distances of the values from `center`, and of products. The values
// are x, whose distances are squared. In the gradient they are dy, whose distances are multiplied by
// the others: those of x from its mean.
typedef struct {
    Pack center, sums[SUMMED];
} Moments;

#define CENTER(m) (m)->center.lane[k]
#define DISTANCES(m) (m)->sums[0].lane[k]
#define PRODUCTS(m) (m)->sums[1].lane[k]
#define OTHERS(m) (m)->sums[SUMMED - 1].lane[k]

// The loads of each tensor that a thread has in flight.
#if SERIAL
#define IN_FLIGHT LOADS
#elif BACKWARD && LANES > 1
#define IN_FLIGHT (LOADS * 256 / MAX_BLOCK)
#else
#define IN_FLIGHT (LOADS * 512 / MAX_BLOCK)
#endif

// An infinite value is no center. It reaches the results through the distances.
FUNCTION real finite_or(real value, real other) { return value - value == 0 ? value : other; }

FUNCTION real inverse_deviation(real variance, real epsilon) { return MATH(rsqrt)(variance + epsilon); }

// Moves the center of a lane. With fixed statistics, products are not `centered`: they are of dy itself.
FUNCTION void move_to(Moments* m, int k, real center, real count, bool centered) {
    const real step = center - CENTER(m), before = DISTANCES(m);
    CENTER(m) = center;
    DISTANCES(m) -= count * step;
    if (centered) PRODUCTS(m) -= step * (BACKWARD ? OTHERS(m) : before + DISTANCES(m));
}

// This and the next function add to moments that are 0, and give their count.
FUNCTION real add_own_terms(Plan p, Seat seat, Moments* m, __global const real* values,
                            __global const real* x, Pack x_mean, bool centered) {
    Pack products = {{0}};
    Place place = first_place(p, seat);
    for (int left = seat.terms; left > 0; left -= IN_FLIGHT) {
        Pack loaded[IN_FLIGHT], others[IN_FLIGHT];
        UNROLLED(i, IN_FLIGHT) {
            if (i < left) loaded[i] = PACKS(values)[place.at];
            if (BACKWARD && i < left) others[i] = PACKS(x)[place.at];
            place = next_place(p, place);
        }
        if (left == seat.terms) EACH_LANE CENTER(m) = finite_or(loaded[0].lane[k], 0);
        UNROLLED(i, IN_FLIGHT) if (i < left) EACH_LANE {
            const real distance = loaded[i].lane[k] - CENTER(m);
            const real other = BACKWARD ? others[i].lane[k] - x_mean.lane[k] : distance;
            DISTANCES(m) += distance;
            PRODUCTS(m) += other * (centered ? distance : loaded[i].lane[k]);
            if (BACKWARD) OTHERS(m) += other;
        }
        const real count = (real)(seat.terms - max(left - IN_FLIGHT, 0)), share = 1 / count;
        EACH_LANE {
            move_to(m, k, finite_or(CENTER(m) + DISTANCES(m) * share, CENTER(m)), count, centered);
            CARRY(products.lane[k], PRODUCTS(m));
        }
    }
    EACH_LANE PRODUCTS(m) += products.lane[k];
    return (real)seat.terms;
}

// `partial` is `[parts, 1 + SUMMED, units]` in packs.
#define PARTIAL(part, index) \
    PACKS_MUT(partial)[((part) * (1 + SUMMED) + (index)) * (index_t)p.units + seat.unit].lane[k]

FUNCTION real add_own_parts(Plan p, Seat seat, Moments* m, __global real* partial, bool centered) {
    real count = 0;
    for (index_t part = seat.member; part < (index_t)p.parts; part += 1u << p.team_bits) {
        const real terms = (real)terms_in(p, part);
        Moments other;
        EACH_LANE CENTER(&other) = PARTIAL(part, 0);
        UNROLLED(i, SUMMED) EACH_LANE other.sums[i].lane[k] = PARTIAL(part, 1 + i);
        if (part == seat.member) EACH_LANE CENTER(m) = CENTER(&other);
        EACH_LANE move_to(&other, k, CENTER(m), terms, centered);
        UNROLLED(i, SUMMED) EACH_LANE m->sums[i].lane[k] += other.sums[i].lane[k];
        count += terms;
    }
    return count;
}

// Finds the moments of the channel, unless the launch only stores those of its part.
FUNCTION void find_moments(Plan p, Seat seat, Moments* m, __global const real* values,
                           __global const real* x, Pack x_mean, bool centered, __global real* partial,
                           bool gathers, __local Pack* scratch) {
    // The distances are from a value of the channel, so the center of equal values is that value.
    Pack origin, shift = {{0}};
    const index_t first = place_of(p, seat, 0).at * LANES;
    EACH_LANE origin.lane[k] = finite_or(values[first + (p.lanes_differ ? k : 0)], 0);
    EACH_LANE CENTER(m) = 0;
    UNROLLED(i, SUMMED) EACH_LANE m->sums[i].lane[k] = 0;
    real count;
    if (gathers) count = add_own_terms(p, seat, m, values, x, x_mean, centered);
    else count = add_own_parts(p, seat, m, partial, centered);

    if (centered) {
        EACH_LANE shift.lane[k] = DISTANCES(m) - count * (origin.lane[k] - CENTER(m));
        channel_sum(p, seat, &shift, 1, scratch);
    }
    const real share = 1 / (real)(gathers ? terms_in(p, seat.part) : (index_t)p.terms);
    EACH_LANE {
        const real center = finite_or(origin.lane[k] + shift.lane[k] * share, origin.lane[k]);
        move_to(m, k, centered ? center : 0, count, centered);
    }
    channel_sum(p, seat, m->sums, SUMMED, scratch);
    if (gathers && p.parts > 1 && speaks_for(p, seat, 0)) {
        EACH_LANE PARTIAL(seat.part, 0) = CENTER(m);
        UNROLLED(i, SUMMED) EACH_LANE PARTIAL(seat.part, 1 + i) = m->sums[i].lane[k];
    }
}

FUNCTION Pack of_channels(Plan p, Seat seat, __global const real* each) {
    Pack pack;
    EACH_LANE pack.lane[k] = each[channel_of(p, seat, k)];
    return pack;
}

#if BACKWARD

// With the batch's `own` statistics, the mean of dy and its slope along x are taken out of it.
__global__ void __launch_bounds__(MAX_BLOCK, 2)
    normalize_backward(const Plan p, __global const real* RESTRICT x,
                       __global const real* weight, __global const real* mean,
                       __global const real* variance, __global const real* RESTRICT dy,
                       __global real* RESTRICT dx, __global real* dweight, __global real* dbias,
                       __global real* partial, real epsilon, int own, int gathers) {
    TEAM_SCRATCH;
    const Seat seat = seat_of(p);
    const Pack x_mean = of_channels(p, seat, mean), variances = of_channels(p, seat, variance);
    Pack scale = of_channels(p, seat, weight), slope, rest;
    Moments m;
    find_moments(p, seat, &m, dy, x, x_mean, own, partial, gathers, scratch);
    if (gathers && p.parts > 1) return;

    const real share = 1 / (real)p.terms;
    EACH_LANE {
        const real inverse = inverse_deviation(variances.lane[k], epsilon);
        const real x_rest = OTHERS(&m) * share, dy_rest = DISTANCES(&m) * share;
        const real product = PRODUCTS(&m) * share - (own ? x_rest * dy_rest : 0);
        if (seat.part == 0 && speaks_for(p, seat, k)) {
            const real elements = (real)(p.lanes_differ ? p.terms : p.terms * LANES);
            dweight[channel_of(p, seat, k)] = product * inverse * elements;
            dbias[channel_of(p, seat, k)] = (CENTER(&m) + dy_rest) * elements;
        }
        scale.lane[k] *= inverse;
        slope.lane[k] = product * inverse * inverse;
        rest.lane[k] = dy_rest - x_rest * slope.lane[k];
    }
    Pack xs[IN_FLIGHT], dys[IN_FLIGHT];
#define CENTERED \
    (dys[i].lane[k] - CENTER(&m) - rest.lane[k] - (xs[i].lane[k] - x_mean.lane[k]) * slope.lane[k])
    WRITE_TERMS(p, seat, IN_FLIGHT,
                (dys[i] = PACKS(dy)[place.at], xs[i] = PACKS(own ? x : dy)[place.at]), dx,
                (own ? CENTERED : dys[i].lane[k]) * scale.lane[k])
}

#else

// `scale` is the weight.
#define NORMALIZE_TERMS(count, center, rest, variance)                       \
    EACH_LANE scale.lane[k] *= inverse_deviation(variance.lane[k], epsilon); \
    Pack xs[count];                                                          \
    WRITE_TERMS(p, seat, count, xs[i] = PACKS(x)[place.at], y,               \
                (xs[i].lane[k] - center.lane[k] - (rest)) * scale.lane[k] + shift.lane[k])

__global__ void normalize_fixed(const Plan p, __global const real* RESTRICT x,
                                __global const real* weight, __global const real* bias,
                                __global const real* mean, __global const real* variance,
                                __global real* RESTRICT y, real epsilon) {
    const Seat seat = seat_of(p);
    Pack scale = of_channels(p, seat, weight), shift = of_channels(p, seat, bias);
    const Pack center = of_channels(p, seat, mean), spread = of_channels(p, seat, variance);
    NORMALIZE_TERMS(LOADS, center, 0, spread)
}

// Those lanes of `each` whose results the thread stores.
FUNCTION Pack own_channels(Plan p, Seat seat, __global const real* each) {
    Pack pack;
    EACH_LANE pack.lane[k] = seat.part == 0 && speaks_for(p, seat, k) ? each[channel_of(p, seat, k)] : 0;
    return pack;
}

// `correction` turns the batch's variance into an unbiased estimate.
__global__ void __launch_bounds__(MAX_BLOCK, 2)
    normalize_batch(const Plan p, __global const real* RESTRICT x, __global const real* weight,
                    __global const real* bias, __global real* running_mean,
                    __global real* running_variance, __global real* mean, __global real* variance,
                    __global real* RESTRICT y, __global real* partial, real epsilon,
                    real momentum, real correction, int gathers) {
    TEAM_SCRATCH;
    const Seat seat = seat_of(p);
    Pack rest = {{0}}, spread;
    Pack scale = of_channels(p, seat, weight), shift = of_channels(p, seat, bias);
    Moments m;
    find_moments(p, seat, &m, x, x, rest, true, partial, gathers, scratch);
    if (gathers && p.parts > 1) return;

    // The stores below would each hold up the next of these loads.
    const Pack old_mean = own_channels(p, seat, running_mean);
    const Pack old_variance = own_channels(p, seat, running_variance);
    const real share = 1 / (real)p.terms;
    EACH_LANE {
        rest.lane[k] = DISTANCES(&m) * share;
        const real square = PRODUCTS(&m) * share - rest.lane[k] * rest.lane[k];
        spread.lane[k] = square < 0 ? 0 : square;
    }
    NORMALIZE_TERMS(IN_FLIGHT, m.center, rest.lane[k], spread)
    EACH_LANE if (seat.part == 0 && speaks_for(p, seat, k)) {
        const index_t channel = channel_of(p, seat, k);
        const real own_mean = CENTER(&m) + rest.lane[k], kept = 1 - momentum;
        mean[channel] = own_mean;
        variance[channel] = spread.lane[k];
        running_mean[channel] = kept * old_mean.lane[k] + momentum * own_mean;
        running_variance[channel] =
            kept * old_variance.lane[k] + momentum * correction * spread.lane[k];
    }
}

#endif
