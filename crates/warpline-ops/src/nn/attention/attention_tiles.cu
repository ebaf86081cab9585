// Attention and, if BACKWARD, its gradients on tensor cores. A block's own tile stays in shared memory,
// and the others pass through two places there: one is filled while the other is used.
#ifndef WARPLINE_OPENCL
#include "tiles.h"

#define OTHERS(turn, which) (others + ((turn) % 2 * 2 + (which)) * STEP * PITCH)

#if !BACKWARD

#define JOINED SLICES

__global__ void __launch_bounds__(THREADS) attend(FORWARD_PARAMETERS) {
    extern __shared__ __align__(16) char own[];
    char* const others = own + OWN * PITCH;
    Work w = work_of(p, OWN, false, parts);
    if (lengths) w = after_cache(p, w, lengths[w.batch]);
    await_earlier_kernels();
    const unsigned keys = keys_for(w, min(w.first + OWN, w.rows) - 1);
    const unsigned start = start_of_part(keys, w.part, parts, STEP), end = start_of_part(keys, w.part + 1, parts, STEP);
    const auto fetch_others = [&](unsigned at, unsigned turn) {
        if (at >= end) return;
        if (at >= w.past) {
            const stored *key = KEY_OF(k, at - w.past), *value = KEY_OF(v, at - w.past);
            fetch<STEP>(OTHERS(turn, 0), end - at, [&](unsigned i) { return key + i * k_steps.token; });
            fetch<STEP>(OTHERS(turn, 1), end - at, [&](unsigned i) { return value + i * v_steps.token; });
        } else {
            fetch<STEP>(OTHERS(turn, 0), end - at, [&](unsigned i) { return CACHED_OR_NEW(key_cache, k, at + i); });
            fetch<STEP>(OTHERS(turn, 1), end - at, [&](unsigned i) { return CACHED_OR_NEW(value_cache, v, at + i); });
        }
    };
    fetch<OWN>(own, w.rows - w.first, [&](unsigned i) { return QUERY_OF(q, w.first + i); });
    fetch_others(start, 0);
    APPEND(OWN)

    // Scores are in units of ln 2 here.
    const float factor = scale * LOG2_E;
    const unsigned first = w.first + FIRST_OF_WARP;
    const unsigned seen_by_all = min(end, keys_for(w, first));
    const unsigned seen_by_any = first < w.rows ? keys_for(w, first + STRIPS * 16 - 1) : 0;
    Sums sums;
    float peaks[STRIPS][2], totals[STRIPS][2];
    clear(sums);
    EACH_ROW peaks[strip][side] = -INFINITY, totals[strip][side] = 0;
    await_tiles();
    for (unsigned next = start + STEP, turn = 0; next - STEP < end; next += STEP, turn++, await_tiles()) {
        fetch_others(next, turn + 1);
        const unsigned at = next - STEP + SLICE * MET;
        if (at >= seen_by_any) continue;
        Scores scores;
        score(scores, own, OTHERS(turn, 0) + SLICE * MET * PITCH);
        EACH_ROW EACH_COLUMN(MET) AT(scores) *= factor;
        if (at + MET > seen_by_all) EACH_ROW {
            const unsigned seen = min(end, keys_for(w, w.first + ROW_IN_TILE));
            EACH_COLUMN(MET) if (at + COLUMN >= seen) AT(scores) = -INFINITY;
        }
        EACH_ROW {
            float peak = peaks[strip][side], total = 0;
            EACH_COLUMN(MET) peak = fmaxf(peak, AT(scores));
            peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 1));
            peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 2));
            const float shrink = two_to(peaks[strip][side] - usable(peak));
            EACH_COLUMN(MET) total += AT(scores) = two_to(AT(scores) - usable(peak));
            EACH_COLUMN(COLUMNS) AT(sums) *= shrink;
            peaks[strip][side] = peak, totals[strip][side] = totals[strip][side] * shrink + total;
        }
        gather(sums, scores, OTHERS(turn, 1) + SLICE * MET * PITCH);
    }

#define OF_SLICE(row, slice) ((float*)others + ((row) * SLICES + (slice)) * (SIZE + 1))
    EACH_ROW {
        const unsigned row = w.first + ROW_IN_TILE;
        const float total = sum_of_row(totals[strip][side]), factor = normaliser(total, parts * SLICES);
        const float statistic = peaks[strip][side] / LOG2_E + logf(total);
        if (row >= w.rows) continue;
        if (parts * SLICES > 1) {
            float* const result = SLICES > 1 ? OF_SLICE(ROW_IN_TILE, SLICE) : PARTIAL_OF(row);
            EACH_COLUMN(COLUMNS) if (COLUMN < SIZE) result[COLUMN] = AT(sums) * factor;
            if (LANE % 4 == 0) result[SIZE] = statistic;
        } else {
            store_row(QUERY_OF(y, row), sums, strip, side, factor);
            if (statistics && LANE % 4 == 0) statistics[index_of(p, w, row)] = statistic;
        }
    }
    if (SLICES == 1) return;
    __syncthreads();
    for (unsigned at = threadIdx.x; at < min(OWN, w.rows - w.first) * SIZE; at += THREADS) {
        const unsigned row = w.first + at / SIZE, i = at % SIZE;
        real statistic;
        const real* const results = OF_SLICE(at / SIZE, 0);
        JOIN(result, statistic, results, SLICES, i, parts)
        STORE_RESULT(row, i, result, statistic)
    }
}

#else

__global__ void __launch_bounds__(THREADS) of_queries(BACKWARD_PARAMETERS) {
    extern __shared__ __align__(16) char own[];
    char *const gradients = own + OWN * PITCH, *const others = gradients + OWN * PITCH;
    const Work w = work_of(p, OWN, false, 1);
    const unsigned end = keys_for(w, min(w.first + OWN, w.rows) - 1);
    const auto fetch_others = [&](unsigned at, unsigned turn) {
        if (at >= end) return;
        fetch<STEP>(OTHERS(turn, 0), end - at, [&](unsigned i) { return KEY_OF(k, at + i); });
        fetch<STEP>(OTHERS(turn, 1), end - at, [&](unsigned i) { return KEY_OF(v, at + i); });
    };
    fetch<OWN>(own, w.rows - w.first, [&](unsigned i) { return QUERY_OF(q, w.first + i); });
    fetch<OWN>(gradients, w.rows - w.first, [&](unsigned i) { return QUERY_OF(dy, w.first + i); });
    fetch_others(0, 0);

    float shifts[STRIPS][2], own_deltas[STRIPS][2];
    unsigned seen[STRIPS][2];
    EACH_ROW {
        const unsigned row = min(w.first + ROW_IN_TILE, w.rows - 1);
        const Pair *results = (const Pair*)QUERY_OF(y, row), *factors = (const Pair*)QUERY_OF(dy, row);
        float delta = 0;
        UNROLLED(n, COLUMNS / 8) if (n * 8 + LANE % 4 * 2 < SIZE) {
            const Pair a = results[n * 4 + LANE % 4], b = factors[n * 4 + LANE % 4];
            UNROLLED(odd, 2) delta += TO_REAL(a.lane[odd]) * TO_REAL(b.lane[odd]);
        }
        own_deltas[strip][side] = delta = sum_of_row(delta);
        shifts[strip][side] = statistics[index_of(p, w, row)] * LOG2_E, seen[strip][side] = keys_for(w, row);
        if (w.first + ROW_IN_TILE < w.rows && LANE % 4 == 0) deltas[index_of(p, w, row)] = delta;
    }
    const unsigned first = w.first + FIRST_OF_WARP;
    const unsigned seen_by_any = first < w.rows ? keys_for(w, first + STRIPS * 16 - 1) : 0;
    Sums sums;
    clear(sums);
    await_tiles();
    for (unsigned at = 0, turn = 0; at < end; at += STEP, turn++, await_tiles()) {
        fetch_others(at + STEP, turn + 1);
        if (at >= seen_by_any) continue;
        Scores scores, changes;
        score(scores, own, OTHERS(turn, 0));
        score(changes, gradients, OTHERS(turn, 1));
        EACH_ROW EACH_COLUMN(STEP) {
            const float weight = two_to(AT(scores) * (scale * LOG2_E) - shifts[strip][side]);
            AT(changes) = at + COLUMN < seen[strip][side] ? weight * (AT(changes) - own_deltas[strip][side]) : 0;
        }
        gather(sums, changes, OTHERS(turn, 0));
    }
    EACH_ROW if (w.first + ROW_IN_TILE < w.rows) store_row(QUERY_OF(dq, w.first + ROW_IN_TILE), sums, strip, side, scale);
}

__global__ void __launch_bounds__(THREADS) of_keys(BACKWARD_PARAMETERS) {
    extern __shared__ __align__(16) char own[];
    __shared__ float shifts[2][STEP], other_deltas[2][STEP];
    char *const values = own + OWN * PITCH, *const others = values + OWN * PITCH;
    const Work w = work_of(p, OWN, true, 1);
    const unsigned start = first_row_for(w, w.first);
    const auto fetch_others = [&](unsigned at, unsigned turn) {
        if (at >= w.rows) return;
        fetch<STEP>(OTHERS(turn, 0), w.rows - at, [&](unsigned i) { return QUERY_OF(q, at + i); });
        fetch<STEP>(OTHERS(turn, 1), w.rows - at, [&](unsigned i) { return QUERY_OF(dy, at + i); });
        if (threadIdx.x >= STEP) return;
        const size_t index = index_of(p, w, min(at + threadIdx.x, w.rows - 1));
        fetch_number(&shifts[turn % 2][threadIdx.x], statistics + index);
        fetch_number(&other_deltas[turn % 2][threadIdx.x], deltas + index);
    };
    fetch<OWN>(own, w.keys - w.first, [&](unsigned i) { return KEY_OF(k, w.first + i); });
    fetch<OWN>(values, w.keys - w.first, [&](unsigned i) { return KEY_OF(v, w.first + i); });
    fetch_others(start, 0);

    unsigned first_rows[STRIPS][2];
    EACH_ROW first_rows[strip][side] = first_row_for(w, min(w.first + ROW_IN_TILE, w.keys - 1));
    const unsigned first = w.first + FIRST_OF_WARP;
    const unsigned first_of_any = first < w.keys ? first_row_for(w, first) : ~0u;
    Sums key_sums, value_sums;
    clear(key_sums), clear(value_sums);
    await_tiles();
    for (unsigned at = start, turn = 0; at < w.rows; at += STEP, turn++, await_tiles()) {
        fetch_others(at + STEP, turn + 1);
        if (at + STEP <= first_of_any) continue;
        Scores weights, changes;
        score(weights, own, OTHERS(turn, 0));
        score(changes, values, OTHERS(turn, 1));
        EACH_ROW EACH_COLUMN(STEP) {
            const bool sees = at + COLUMN >= first_rows[strip][side] && at + COLUMN < w.rows;
            const float weight = two_to((AT(weights) * scale - shifts[turn % 2][COLUMN]) * LOG2_E);
            AT(weights) = sees ? weight : 0;
            AT(changes) = sees ? weight * (AT(changes) - other_deltas[turn % 2][COLUMN]) : 0;
        }
        gather(value_sums, weights, OTHERS(turn, 1));
        gather(key_sums, changes, OTHERS(turn, 0));
    }
    EACH_ROW if (w.first + ROW_IN_TILE < w.keys) {
        store_row(KEY_OF(dk, w.first + ROW_IN_TILE), key_sums, strip, side, scale);
        store_row(KEY_OF(dv, w.first + ROW_IN_TILE), value_sums, strip, side, 1);
    }
}

#endif
#endif
