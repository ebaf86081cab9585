// Attention for any device. A block has ROWS rows, and its teams share out the keys. Each team keeps
// sums that are relative to its highest score so far, and scales them when that rises.
#include "teams.h"

DECLARE_DOTS(ROWS * STEP)

#if !SERIAL
FUNCTION real plus(real a, real b) { return a + b; }
TEAM_REDUCTION(team_max, real, larger)
TEAM_REDUCTION(team_sum, real, plus)
#endif

__global__ void __launch_bounds__(THREADS) attend(FORWARD_PARAMETERS) {
    DOTS_SCRATCH
    Work w = work_of(p, ROWS, false, parts);
    admit_next_kernel();
    if (lengths) w = after_cache(p, w, lengths[w.batch]);
    const unsigned team = threadIdx.x / TEAM, teams = blockDim.x / TEAM;
    const unsigned most = keys_for(w, min(w.first + ROWS, w.rows) - 1);
    const unsigned start = start_of_part(most, w.part, parts, teams), end = start_of_part(most, w.part + 1, parts, teams);
    unsigned at = start;
#define KEY(s) (at + (s) * teams + team)
#define SOURCE(cache, fresh, s) CACHED_OR_NEW(cache, fresh, min(KEY(s), end - 1))

#if SERIAL
#define LOAD_STEP(condition)
#define GET_KEY(s) load_row(&other, SOURCE(key_cache, k, s))
#define GET_VALUE(s) load_row(&other, SOURCE(value_cache, v, s))
#else
    // All loads of a step are in flight together. The first from the caches need not wait for earlier kernels.
    Packs keys[STEP], values[STEP];
    __global const stored *key_at[STEP], *value_at[STEP];
#define FIND_STEP UNROLLED(s, STEP) key_at[s] = SOURCE(key_cache, k, s), value_at[s] = SOURCE(value_cache, v, s)
#define LOAD_STEP(condition) \
    UNROLLED(s, STEP) if (condition) keys[s] = load_packs(key_at[s]), values[s] = load_packs(value_at[s])
#define GET_KEY(s) widen_row(&other, &keys[s])
#define GET_VALUE(s) widen_row(&other, &values[s])
    FIND_STEP;
#endif
    LOAD_STEP(start < end && min(KEY(s), end - 1) < w.past);
    __global const stored* query_at[ROWS];
    UNROLLED(r, ROWS) query_at[r] = QUERY_OF(q, min(w.first + r, w.rows - 1));
    await_earlier_kernels();
    Packs packs[ROWS];
    UNROLLED(r, ROWS) packs[r] = load_packs(query_at[r]);
    LOAD_STEP(start < end && min(KEY(s), end - 1) >= w.past);

    Row queries[ROWS], sums[ROWS];
    real peaks[ROWS], totals[ROWS];
    unsigned seen[ROWS];
    UNROLLED(r, ROWS) {
        const unsigned row = min(w.first + r, w.rows - 1);
        widen_row(&queries[r], &packs[r]);
        clear(&sums[r]);
        peaks[r] = -INFINITY, totals[r] = 0, seen[r] = keys_for(w, row);
    }

#if SERIAL
    // A thread alone has so many terms that it puts its sums aside now and then, and starts afresh.
    Row older[ROWS];
    real older_peaks[ROWS], older_totals[ROWS];
    UNROLLED(r, ROWS) clear(&older[r]), older_peaks[r] = -INFINITY, older_totals[r] = 0;
#endif

    for (; at < end; at += STEP * teams) {
#if !SERIAL
        if (at != start) {
            FIND_STEP;
            LOAD_STEP(true);
        }
#endif
        Row other;
        Dots dots;
        UNROLLED(s, STEP) {
            GET_KEY(s);
            UNROLLED(r, ROWS) dots.at[r * STEP + s] = dot(&queries[r], &other);
        }
        SUM_IN_TEAM(dots);
        UNROLLED(r, ROWS) {
            real* scores = dots.at + r * STEP;
            real peak = peaks[r], total = 0;
            for (int s = 0; s < STEP; s++) scores[s] = KEY(s) < min(end, seen[r]) ? scores[s] * scale : -INFINITY;
            UNROLLED(s, STEP) peak = larger(peak, scores[s]);
            for (int s = 0; s < STEP; s++) scores[s] = MATH(exp)(scores[s] - usable(peak));
            UNROLLED(s, STEP) total += scores[s];
            const real shrink = MATH(exp)(peaks[r] - usable(peak));
            EACH_HELD(i) sums[r].at[i] *= shrink;
            peaks[r] = peak, totals[r] = totals[r] * shrink + total;
        }
        UNROLLED(s, STEP) {
            GET_VALUE(s);
            UNROLLED(r, ROWS) add_scaled(&sums[r], dots.at[r * STEP + s], &other);
        }
#if SERIAL
        if (at / STEP % 128 != 127 && at + STEP < end) continue;
        UNROLLED(r, ROWS) {
            const real shrink = MATH(exp)(older_peaks[r] - usable(peaks[r]));
            EACH_HELD(i) older[r].at[i] = older[r].at[i] * shrink + sums[r].at[i];
            older_totals[r] = older_totals[r] * shrink + totals[r];
            older_peaks[r] = peaks[r], totals[r] = 0, clear(&sums[r]);
        }
#endif
    }
    APPEND(ROWS)

#if !SERIAL
    __shared__ real of_peaks[SCRATCH(THREADS)], of_totals[SCRATCH(THREADS)], of_teams[THREADS * HELD];
#endif
    UNROLLED(r, ROWS) {
#if SERIAL
        const real peak = peaks[r], total = older_totals[r];
#else
        if (r != 0) __syncthreads();
        const real peak = team_max(peaks[r], blockDim.x, of_peaks), shrink = MATH(exp)(peaks[r] - usable(peak));
        UNROLLED(i, PACKS) UNROLLED(l, LANES)
            of_teams[team * TEAM * HELD + PLACE(i) + l] = sums[r].at[i * LANES + l] * shrink;
        const real total = team_sum(threadIdx.x % TEAM == 0 ? totals[r] * shrink : 0, blockDim.x, of_totals);
        __syncthreads();
#endif
        const unsigned row = w.first + r;
        const real factor = normaliser(total, parts);
        for (unsigned i = threadIdx.x; i < SIZE && row < w.rows; i += blockDim.x) {
#if SERIAL
            const real sum = older[r].at[i];
#else
            real sum = 0;
#pragma unroll 8
            for (unsigned t = 0; t < teams; t++) sum += of_teams[t * TEAM * HELD + i];
#endif
            STORE_RESULT(row, i, sum * factor, peak + MATH(log)(total))
        }
    }
}
