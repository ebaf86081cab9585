// What kernels expect of the standard headers. The values are those of C and IEEE 754.
#include <algorithm>
#include <assert.h>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>
#include <float.h>
#include <limits.h>
#include <limits>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Pair { int8_t first; std::uint64_t second; };

static_assert(sizeof(int16_t) == 2 && sizeof(std::uint32_t) == 4 && sizeof(uintptr_t) == 8, "");
static_assert(INT8_MIN == -128 && INT32_MAX == 2147483647 && UINT64_MAX == ~0ull, "");
static_assert(UINT64_C(1) << 40 == 1099511627776 && SIZE_MAX == ~std::size_t(0), "");
static_assert(CHAR_BIT == 8 && INT_MIN == -2147483647 - 1 && ULONG_MAX == ~0ul, "");
static_assert(FLT_MAX == 0x1.fffffep127f && FLT_MIN == 0x1p-126f && FLT_EPSILON == 0x1p-23f, "");
static_assert(DBL_MAX == 0x1.fffffffffffffp1023 && DBL_MIN == 0x1p-1022, "");
static_assert(DBL_EPSILON == 0x1p-52 && M_PI == 0x1.921fb54442d18p1 && INFINITY > FLT_MAX, "");
static_assert(std::numeric_limits<float>::lowest() == -FLT_MAX, "");
static_assert(std::numeric_limits<double>::infinity() > DBL_MAX, "");
static_assert(std::numeric_limits<int64_t>::min() == INT64_MIN, "");
static_assert(std::numeric_limits<uint16_t>::max() == 65535, "");
static_assert(std::numeric_limits<int>::digits == 31 && std::numeric_limits<int>::digits10 == 9, "");
static_assert(sizeof(std::sqrt(2.0f)) == 4 && sizeof(std::sqrt(2)) == 8, "");

// With x[0] = 16, this leaves 4, 2, 3, 1, 8 and 5.
__global__ void standard(float* x) {
    assert(x != nullptr);
    if (x[0] < 0) std::printf("%f\n", x[0]);
    float copy;
    std::memcpy(&copy, x, sizeof copy);
    x[0] = std::sqrt(copy);
    x[1] = std::min(std::max(x[0], 1.0f), 2.0f);
    x[2] = std::abs(-3) * std::exp(0.0f);
    x[3] = std::isnan(NAN) && std::isinf(-INFINITY) && !std::isfinite(HUGE_VALF);
    x[4] = offsetof(Pair, second);
    x[5] = std::fmax(std::pow(x[1], 2.0f), log2(32));
}
