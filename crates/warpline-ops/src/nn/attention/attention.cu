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
    await_earlier_kernels();
    if (lengths) w = after_cache(p, w, lengths[w.batch]);

    Row queries[ROWS], sums[ROWS];
    real peaks[ROWS], totals[ROWS];
    unsigned seen[ROWS];
    UNROLLED(r, ROWS) {
        const unsigned row = min(w.first + r, w.rows - 1);
        load_row(&queries[r], QUERY_OF(q, row));
        EACH_HELD(i) sums[r].at[i] = 0;
        peaks[r] = -INFINITY, totals[r] = 0, seen[r] = keys_for(w, row);
    }

    const unsigned team = threadIdx.x / TEAM, teams = blockDim.x / TEAM;
    const unsigned end = start_of_part(seen[ROWS - 1], w.part + 1, parts, teams);
    for (unsigned at = start_of_part(seen[ROWS - 1], w.part, parts, teams); at < end; at += STEP * teams) {
#define KEY(s) (at + (s) * teams + team)
#define SOURCE(cache, fresh, s) CACHED_OR_NEW(cache, fresh, min(KEY(s), end - 1))
#if SERIAL
#define GET_KEY(s) load_row(&other, SOURCE(key_cache, k, s))
#define GET_VALUE(s) load_row(&other, SOURCE(value_cache, v, s))
#else
        // All of these loads are in flight together.
        Packs keys[STEP], values[STEP];
        UNROLLED(s, STEP) keys[s] = load_packs(SOURCE(key_cache, k, s));
        UNROLLED(s, STEP) values[s] = load_packs(SOURCE(value_cache, v, s));
#define GET_KEY(s) widen_row(&other, &keys[s])
#define GET_VALUE(s) widen_row(&other, &values[s])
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
    }
    APPEND(ROWS)

#if !SERIAL
    __shared__ real of_peaks[SCRATCH(THREADS)], of_totals[SCRATCH(THREADS)], of_teams[THREADS * HELD];
#endif
    UNROLLED(r, ROWS) {
#if SERIAL
        const real peak = peaks[r], total = totals[r];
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
            const real sum = sums[r].at[i];
#else
            real sum = 0;
#pragma unroll 8
            for (unsigned t = 0; t < teams; t++) sum += of_teams[t * TEAM * HELD + i];
#endif
            if (parts > 1) PARTIAL_OF(row)[i] = sum * factor;
            else QUERY_OF(y, row)[i] = TO_STORED(sum * factor);
        }
        if (threadIdx.x == 0 && row < w.rows) {
            if (parts > 1) PARTIAL_OF(row)[SIZE] = peak + MATH(log)(total);
            else if (statistics) statistics[index_of(p, w, row)] = peak + MATH(log)(total);
        }
    }
}
