// Softmax, or with LOGARITHM its logarithm. With BACKWARD it is their gradient, and `x` is the forward
// output.

#if BACKWARD
#define PARAMETERS                                                         \
    __global const stored* RESTRICT x, __global const stored* RESTRICT dy, \
        __global stored* RESTRICT out
#else
#define PARAMETERS __global const stored* RESTRICT x, __global stored* RESTRICT out
#endif

#define KEEPS_TERMS (!BACKWARD && !LOGARITHM)

#if BACKWARD && LOGARITHM
#define TERM(y, dy) (dy)
#define SUMMARISE
#define RESULT(y, dy, term, at) ((dy) - EXP(y) * sum)
#elif BACKWARD
#define TERM(y, dy) ((dy) * (y))
#define SUMMARISE
#define RESULT(y, dy, term, at) ((y) * ((dy) - sum))
#elif LOGARITHM
#define SUMMARISE const real logarithm = MATH(log)(sum);
#define RESULT(x, dy, term, at) ((x) - peak - logarithm)
#else
#define SUMMARISE const real share = 1 / sum;
#define RESULT(x, dy, term, at) ((term) * share)
#endif

#include "rows.h"
