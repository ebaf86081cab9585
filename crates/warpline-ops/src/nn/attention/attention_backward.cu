// The gradients of attention for any device. Each team has one row or one key, and goes through all
// of the others, so that no sum is shared.
#include "teams.h"

// For each of STEP others, the product of query and key, and that of `dy` and value.
DECLARE_DOTS(2 * STEP)

FUNCTION void clear(Row* row) { EACH_HELD(i) row->at[i] = 0; }

FUNCTION void carry(Row* total, Row* recent) { EACH_HELD(i) CARRY(total->at[i], recent->at[i]); }

__global__ void __launch_bounds__(THREADS) of_queries(BACKWARD_PARAMETERS) {
    DOTS_SCRATCH
    const unsigned teams = blockDim.x / TEAM;
    const Work w = work_of(p, teams, false, 1);
    const unsigned own = w.first + threadIdx.x / TEAM, row = min(own, w.rows - 1);
    const unsigned seen = keys_for(w, row), end = keys_for(w, min(w.first + teams, w.rows) - 1);

    Row query, gradient, total, recent, keys[STEP], value;
    Dots dots;
    load_row(&query, QUERY_OF(q, row));
    load_row(&gradient, QUERY_OF(dy, row));
    load_row(&value, QUERY_OF(y, row));
    UNROLLED(s, 2 * STEP) dots.at[s] = dot(&gradient, &value);
    SUM_IN_TEAM(dots);
    const real delta = dots.at[0], statistic = statistics[index_of(p, w, row)];
    clear(&total), clear(&recent);
    for (unsigned at = 0; at < end; at += STEP) {
        UNROLLED(s, STEP) {
            load_row(&keys[s], KEY_OF(k, min(at + s, seen - 1)));
            load_row(&value, KEY_OF(v, min(at + s, seen - 1)));
            dots.at[s] = dot(&query, &keys[s]), dots.at[STEP + s] = dot(&gradient, &value);
        }
        SUM_IN_TEAM(dots);
        real factors[STEP];
        for (int s = 0; s < STEP; s++)
            factors[s] = MATH(exp)(dots.at[s] * scale - statistic) * (dots.at[STEP + s] - delta);
        UNROLLED(s, STEP) if (at + s < seen) add_scaled(&recent, factors[s], &keys[s]);
        if (at % RECENT == RECENT - STEP) carry(&total, &recent);
    }
    if (own >= w.rows) return;
    add_scaled(&total, 1, &recent);
    store_row(QUERY_OF(dq, row), &total, scale);
    if (threadIdx.x % TEAM == 0) deltas[index_of(p, w, row)] = delta;
}

__global__ void __launch_bounds__(THREADS) of_keys(BACKWARD_PARAMETERS) {
    DOTS_SCRATCH
    const Work w = work_of(p, blockDim.x / TEAM, true, 1);
    const unsigned own = w.first + threadIdx.x / TEAM, index = min(own, w.keys - 1);
    const unsigned start = first_row_for(w, w.first), first = first_row_for(w, index);

    Row key, value, key_total, key_recent, value_total, value_recent, queries[STEP], gradients[STEP];
    load_row(&key, KEY_OF(k, index));
    load_row(&value, KEY_OF(v, index));
    clear(&key_total), clear(&key_recent), clear(&value_total), clear(&value_recent);
    for (unsigned at = start; at < w.rows; at += STEP) {
        Dots dots;
        real weights[STEP], factors[STEP];
        UNROLLED(s, STEP) {
            const unsigned row = min(at + s, w.rows - 1);
            load_row(&queries[s], QUERY_OF(q, row));
            load_row(&gradients[s], QUERY_OF(dy, row));
            weights[s] = statistics[index_of(p, w, row)], factors[s] = deltas[index_of(p, w, row)];
            dots.at[s] = dot(&queries[s], &key), dots.at[STEP + s] = dot(&gradients[s], &value);
        }
        SUM_IN_TEAM(dots);
        for (int s = 0; s < STEP; s++) {
            weights[s] = MATH(exp)(dots.at[s] * scale - weights[s]);
            factors[s] = weights[s] * (dots.at[STEP + s] - factors[s]);
        }
        UNROLLED(s, STEP) if (at + s >= first && at + s < w.rows) {
            add_scaled(&key_recent, factors[s], &queries[s]);
            add_scaled(&value_recent, weights[s], &gradients[s]);
        }
        if ((at - start) % RECENT == RECENT - STEP) carry(&key_total, &key_recent), carry(&value_total, &value_recent);
    }
    if (own >= w.keys) return;
    add_scaled(&key_total, 1, &key_recent), add_scaled(&value_total, 1, &value_recent);
    store_row(KEY_OF(dk, index), &key_total, scale);
    store_row(KEY_OF(dv, index), &value_total, 1);
}
