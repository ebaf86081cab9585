// The maths library, whose results may differ in their last bits. Only a few columns are compared.
#include <cuda_fp16.h>

#include "rows.h"

__device__ double ARGUMENTS[8] = {0.0, 1e-5, 0.3, -0.75, 1.0, 1.9, -6.25, 27.5};

#define BOTH(name, ...) ROW(name(d, ##__VA_ARGS__)) ROW(name##f(x, ##__VA_ARGS__))

TABLE(maths) {
    Table table{values, names};
    double d = ARGUMENTS[threadIdx.x % 8];
    float x = d;
    BOTH(acos) BOTH(asinh) BOTH(atanh) BOTH(cbrt) BOTH(rcbrt) BOTH(cos) BOTH(cospi) BOTH(sinpi)
    BOTH(erf) BOTH(erfc) BOTH(erfcx) BOTH(erfinv) BOTH(erfcinv) BOTH(normcdf) BOTH(normcdfinv)
    BOTH(exp) BOTH(exp10) BOTH(expm1) BOTH(log) BOTH(log1p) BOTH(lgamma) BOTH(tgamma) BOTH(rsqrt)
    BOTH(tanh) BOTH(j0) BOTH(y1) BOTH(cyl_bessel_i0) BOTH(cyl_bessel_i1) BOTH(atan2, -2)
    BOTH(pow, 3) BOTH(hypot, 2) BOTH(rhypot, 2) BOTH(norm3d, 1, 2) BOTH(rnorm4d, 1, 2, 3)
    ROW(__expf(x)) ROW(__logf(x + 2)) ROW(__powf(x, 2)) ROW(__fdividef(x, 3))
    ROW(__fdividef(x, 1e38f)) ROW(sin(x)) ROW((float)hexp(half(x))) ROW((float)hsqrt(half(x)))
    ROW((float)(half(x) / half(3)))
}
