// The 16-bit and 8-bit formats.
#include <cuda/std/limits>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "rows.h"

__device__ u64 bits(half value) { return __hisnan(value) ? 0xffff : __half_as_ushort(value); }
__device__ u64 bits(nv_bfloat16 value) {
    return __hisnan(value) ? 0xffff : __bfloat16_as_ushort(value);
}
__device__ u64 bits(half2 pair) { return bits(pair.x) | bits(pair.y) << 16; }
__device__ u64 bits(nv_bfloat162 pair) { return bits(pair.x) | bits(pair.y) << 16; }

#define FORMAT(H, word)                                                                          \
    OPERANDS                                                                                     \
    H a = x, b = y, g = z;                                                                       \
    H##2 p(a, b), q(g, a);                                                                       \
    ROUNDINGS(__float2##word, x) ROUNDINGS(__int2##word, i >> v % 32) ROUNDINGS(__ull2##word, U) \
    ROUNDINGS(__##word##2int, a) ROW(__##word##2uint_rn(a)) ROW(__##word##2short_rz(a))          \
    ROW(__##word##2ushort_ru(a)) ROW(__##word##2ll_rd(a)) ROW(__##word##2ull_rz(a))              \
    ROW(__##word##2char_rz(a)) ROW(__double2##word(d))                                           \
    ROW(__##word##2float(__ushort_as_##word(u)))                                                 \
    ROW(H(I)) ROW((int)a) ROW((unsigned char)a) ROW((bool)a)                                     \
    ROW(a + b) ROW(a - b) ROW(a * b) ROW(-a) ROW(__habs(a)) ROW(__hadd_sat(a, b))                \
    ROW(__hfma(a, b, g)) ROW(__hfma_sat(a, b, g)) ROW(__hfma_relu(a, b, g))                      \
    ROW(__hmin(a, b)) ROW(__hmax(a, b)) ROW(__hmax_nan(a, b)) ROW(hrint(a)) ROW(hfloor(a))       \
    ROW(a == b) ROW(a != b) ROW(a < b) ROW(__hne(a, b)) ROW(__hgeu(a, b)) ROW(__hisinf(a))       \
    ROW(p * q) ROW(__hfma2(p, q, p)) ROW(__hle2(p, q)) ROW(__hgt2_mask(p, q)) ROW(p != q)        \
    ROW(__hcmadd(p, q, p)) ROW(__lowhigh2highlow(p)) ROW(__highs2##word##2(p, q))                \
    ROW(__shfl_xor_sync(~0u, p, 1)) ROW(cuda::std::numeric_limits<H>::epsilon())                 \
    ROW(cuda::std::numeric_limits<H>::lowest()) ROW(cuda::std::numeric_limits<H>::min())

TABLE(fp16) { FORMAT(half, half) }
TABLE(bf16) { FORMAT(nv_bfloat16, bfloat16) }

__device__ u64 fp8_bits(unsigned char code, __nv_fp8_interpretation_t format) {
    return __hisnan(half(__nv_cvt_fp8_to_halfraw(code, format))) ? ~0ull : code;
}

#define EIGHT_BITS(name, format)                                                            \
    ROW(fp8_bits(__nv_cvt_float_to_fp8(x, __NV_SATFINITE, format), format))                 \
    ROW(fp8_bits(__nv_cvt_double_to_fp8(d, __NV_NOSAT, format), format))                    \
    ROW(half(__nv_cvt_fp8_to_halfraw(threadIdx.x, format)))                                 \
    ROW((float)__nv_fp8_##name(half(x))) ROW((int)__nv_fp8_##name(i >> 20))                 \
    ROW((unsigned char)__nv_fp8_##name(d)) ROW(((float2)__nv_fp8x2_##name(float2{x, y})).y) \
    ROW(((float4)__nv_fp8x4_##name(float4{x, y, z, x})).z)

TABLE(fp8) {
    OPERANDS
    EIGHT_BITS(e4m3, __NV_E4M3)
    EIGHT_BITS(e5m2, __NV_E5M2)
}
