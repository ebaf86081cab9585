// The cross-entropy of each row of logits `x`, or with GRADIENT that of the mean of `counted` rows.
#include "labels.h"

#define KEEPS_TERMS GRADIENT

#if GRADIENT

#define PARAMETERS \
    __global const real* RESTRICT x, LABELS, __global const real* counted, __global real* RESTRICT out
#define SUMMARISE                                        \
    const uint64_t label = label_of(labels, width, row); \
    const real share = 1 / sum, weight = label < limit ? 1 / *counted : NAN;
#define RESULT(x, dy, term, at) \
    (label == ignored ? 0 : ((term) * share - (label == (at) ? 1 : 0)) * weight)

#else

#define PARAMETERS __global const real* RESTRICT x, LABELS, __global real* RESTRICT out
#define SUMMARISE                                                                           \
    if (is_leader) {                                                                        \
        const uint64_t label = label_of(labels, width, row);                                \
        const real loss = label < limit ? MATH(log)(sum) - (x[start + label] - peak) : NAN; \
        out[row] = label == ignored ? 0 : loss;                                             \
    }

#endif

#include "rows.h"
