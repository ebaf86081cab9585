// Casts and intrinsics whose results are defined to the bit.
#include "rows.h"

template <class To, class From> __device__ To converted(From from) { return static_cast<To>(from); }

TABLE(casts) {
    OPERANDS
    ROW((int)x) ROW((unsigned)x) ROW((long long)x) ROW((unsigned long long)x)
    ROW((int)d) ROW((unsigned int)d) ROW((long)d) ROW((size_t)d)
    ROW((short)x) ROW((unsigned short)x) ROW((signed char)x) ROW((unsigned char)x)
    ROW((short)d) ROW((unsigned char)d)
    ROW(static_cast<int>(x * 2.0f)) ROW(converted<unsigned>(x)) ROW(converted<bool>(x))
    ROW(0 + int(x)) ROW((int)-x) ROW((int)(float)d) ROW((float)(int)x) ROW((int)floorf(x) / 2)
    ROW((int)REALS[u % 32]) ROW((int)make_float2(x, y).y)
    ROUNDINGS(__float2int, x) ROUNDINGS(__float2uint, x) ROUNDINGS(__float2ll, x)
    ROUNDINGS(__float2ull, x) ROUNDINGS(__double2int, d) ROUNDINGS(__double2uint, d)
    ROUNDINGS(__double2ll, d) ROUNDINGS(__double2ull, d) ROUNDINGS(__double2float, d)
    ROUNDINGS(__int2float, i) ROUNDINGS(__uint2float, u) ROUNDINGS(__ll2float, I)
    ROUNDINGS(__ull2float, U) ROUNDINGS(__ll2double, I) ROUNDINGS(__ull2double, U)
    ROW(__hiloint2double(i, j)) ROW(__double2loint(d)) ROW(__int_as_float(i))
}

TABLE(arithmetic) {
    OPERANDS
    ROUNDINGS(__fadd, x, y) ROUNDINGS(__fsub, x, y) ROUNDINGS(__fmul, x, y) ROUNDINGS(__fdiv, x, y)
    ROUNDINGS(__frcp, x) ROUNDINGS(__fsqrt, x) ROUNDINGS(__fmaf, x, y, z)
    ROUNDINGS(__dadd, d, e) ROUNDINGS(__dmul, d, e) ROUNDINGS(__ddiv, d, e) ROUNDINGS(__drcp, d)
    ROUNDINGS(__dsqrt, d) ROUNDINGS(__fma, d, e, c)
    ROW(__fmul_rn(x, y) + z) ROW(__frsqrt_rn(x)) ROW(__saturatef(x))
    ROW(fminf(x, y)) ROW(fmaxf(x, y)) ROW(fmin(d, e)) ROW(max(d, e)) ROW(min(x, -x))
    ROW(roundf(x)) ROW(rintf(x)) ROW(truncf(x)) ROW(ceil(d)) ROW(fmodf(x, y)) ROW(remainder(d, e))
    ROW(lrintf(x)) ROW(llround(d)) ROW(ilogbf(x)) ROW(logb(d)) ROW(ldexpf(x, j % 200))
    ROW(fdimf(x, y)) ROW(nextafterf(x, y)) ROW(frexpf(x, &k)) ROW(modff(x, &z))
    ROW(isnan(x)) ROW(isinf(x)) ROW(isfinite(d))
}

#define PACKED(name) ROW(name##2(u, v)) ROW(name##4(u, v))
#define SIGNED_PACKED(name) PACKED(name##s) PACKED(name##u)

TABLE(integers) {
    OPERANDS
    ROW(__popc(u)) ROW(__popcll(U)) ROW(__clz(i)) ROW(__clzll(I)) ROW(__ffs(i)) ROW(__ffsll(I))
    ROW(__brev(u)) ROW(__brevll(U)) ROW(__byte_perm(u, v, w)) ROW(__fns(u, v % 32, k % 5))
    ROW(__funnelshift_l(u, v, w)) ROW(__funnelshift_lc(u, v, w))
    ROW(__funnelshift_r(u, v, w)) ROW(__funnelshift_rc(u, v, w))
    ROW(__mul24(i, j)) ROW(__umul24(u, v)) ROW(__mulhi(i, j)) ROW(__umulhi(u, v))
    ROW(__mul64hi(I, J)) ROW(__umul64hi(U, V)) ROW(__hadd(i, j)) ROW(__rhadd(i, j))
    ROW(__uhadd(u, v)) ROW(__urhadd(u, v)) ROW(__sad(i, j, w)) ROW(__usad(u, v, w))
    ROW(min(i, v)) ROW(max(I, V)) ROW(min(i, j)) ROW(ullmax(U, V)) ROW(abs(i / 2))
    ROW(__dp4a(i, j, k)) ROW(__dp4a(u, v, w)) ROW(__dp2a_lo(i, j, k)) ROW(__dp2a_hi(u, v, w))
    ROW(__vabs2(u)) ROW(__vabs4(u)) ROW(__vabsss2(u)) ROW(__vabsss4(u))
    ROW(__vneg2(u)) ROW(__vneg4(u)) ROW(__vnegss2(u)) ROW(__vnegss4(u))
    PACKED(__vadd) PACKED(__vaddss) PACKED(__vaddus) PACKED(__vsub) PACKED(__vsubss)
    PACKED(__vsubus) PACKED(__vhaddu) PACKED(__vcmpeq) PACKED(__vsetne)
    SIGNED_PACKED(__vabsdiff) SIGNED_PACKED(__vavg) SIGNED_PACKED(__vmax) SIGNED_PACKED(__vmin)
    SIGNED_PACKED(__vsad) SIGNED_PACKED(__vcmpge) SIGNED_PACKED(__vcmplt) SIGNED_PACKED(__vsetgt)
    SIGNED_PACKED(__vsetle)
}
