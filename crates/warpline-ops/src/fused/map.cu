// Evaluates a closure at each index below `len`, and writes its results to the outputs.
#include "elements.h"

#if SERIAL

#define DECLARE_VALUE(T, name, kind) T name##_new;
#define VALUE(T, name, kind) &name##_new,
#define STORE_VALUE(T, name, kind) name[AT(name, k)] = name##_new;

__global__ void map(KERNEL_PARAMETERS size_t len) {
    const size_t start = THREAD_INDEX * RUN, end = len - start < RUN ? len : start + RUN;
    for (size_t i = start; i < end;) {
        const Place place = locate(ARGUMENTS i);
        const size_t count = IN_ROW(end - i);
        for (size_t k = 0; k < count; k++) {
            EACH_OUTPUT(DECLARE_VALUE)
            evaluate(ARGUMENTS ELEMENTS EACH_OUTPUT(VALUE) 0);
            EACH_OUTPUT(STORE_VALUE)
        }
        i += count;
    }
}

#else

#define DECLARE_RESULTS(T, name, kind) typedef PACK(T, LANES) name##_results; name##_results name##_new;
#define RESULT(T, name, kind) &name##_new.lane[slot],
#define STORE(T, name, kind) name[AT(name, k)] = name##_new.lane[slot];

#define STORE_LANES(T, name, kind) STORE_##kind(name)
#define STORE_PACKED(name) PACK_AT(name##_results, name, AT(name, 0)) = name##_new;
#define STORE_LOOSE(name) \
    _Pragma("unroll") for (unsigned k = 0; k < LANES; k++) name[AT(name, k)] = name##_new.lane[k];

// Where rows are no whole number of packs, only dense operands have packs, and those may run on into
// the next row. That is of use if the outputs are among them.
#define COUNT(T, name, kind) +1
#define COUNT_LOOSE(T, name, kind) +IS_LOOSE_##kind
#define IS_LOOSE_PACKED 0
#define IS_LOOSE_LOOSE 1
#define CROSSES_ROWS (!HAS_PACKS && (0 EACH_OUTPUT(COUNT)) > 0 && (0 EACH_OUTPUT(COUNT_LOOSE)) == 0)

// The arguments of `evaluate` after LOAD_PACKS, if `place` is the lane's own.
#define CROSSING(T, name, kind) CROSSING_##kind(name),
#define CROSSING_PACKED(name) name##_lanes.lane[slot]
#define CROSSING_LOOSE ELEMENT_LOOSE
#define CROSSING_COUNTER ELEMENT_COUNTER

#define DECLARE_OWN(T, name, kind) T name##_own[LANES];
#define FETCH(T, name, kind) name##_own[slot] = ELEMENT_##kind(name);
#define OWN(T, name, kind) name##_own[slot],

FUNCTION bool takes_packs(PARAMETERS size_t i) {
    const Place place = locate(ARGUMENTS i);
    return (HAS_PACKS || CROSSES_ROWS) && (0 EACH_PACKED(MISALIGNMENT)) == 0;
}

#ifdef STARTS_EARLY
#include "early.h"
#undef KERNEL_PARAMETERS
#define KERNEL_PARAMETERS PARAMETERS_WITH(RESTRICT)
#endif

// A block takes LANES elements for each thread.
__global__ void map(KERNEL_PARAMETERS size_t len) {
#ifdef STARTS_EARLY
    await_earlier_kernels();
#endif
    const size_t tile = blockDim.x * LANES, start = blockIdx.x * tile;
    EACH_OUTPUT(DECLARE_RESULTS)
    if (start + tile <= len && takes_packs(ARGUMENTS 0)) {
        const size_t first = start + threadIdx.x * LANES;
        const Place place = locate(ARGUMENTS first);
        LOAD_PACKS
        if (!CROSSES_ROWS || place.left >= LANES) {
#pragma unroll
            for (unsigned k = 0; k < LANES; k++) {
                const unsigned slot = k;
                evaluate(ARGUMENTS LANE_ELEMENTS EACH_OUTPUT(RESULT) 0);
            }
        } else {
#pragma unroll
            for (unsigned slot = 0; slot < LANES; slot++) {
                const Place place = locate(ARGUMENTS first + slot);
                const unsigned k = 0;
                evaluate(ARGUMENTS EACH_ELEMENT(CROSSING) EACH_OUTPUT(RESULT) 0);
            }
        }
        EACH_OUTPUT(STORE_LANES)
        return;
    }
    // Neighbours take neighbouring elements, and a thread loads all of its own before it writes
    // anything.
    const size_t first = start + threadIdx.x;
    const unsigned k = 0;
    EACH_ELEMENT(DECLARE_OWN)
#pragma unroll
    for (unsigned slot = 0; slot < LANES; slot++) {
        const Place place = locate(ARGUMENTS first + slot * blockDim.x);
        if (place.index < len) { EACH_ELEMENT(FETCH) }
    }
#pragma unroll
    for (unsigned slot = 0; slot < LANES; slot++)
        if (first + slot * blockDim.x < len) evaluate(ARGUMENTS EACH_ELEMENT(OWN) EACH_OUTPUT(RESULT) 0);
#pragma unroll
    for (unsigned slot = 0; slot < LANES; slot++) {
        const Place place = locate(ARGUMENTS first + slot * blockDim.x);
        if (place.index < len) { EACH_OUTPUT(STORE) }
    }
}

#endif
