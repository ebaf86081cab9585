// The functions that the operations' formulas use. Each gives the bits that the Rust code beside the
// formula gives, for a number or for a vector.

template <class V> constexpr Unsigned<V> SIGN = Unsigned<V>(1) << (BITS<V> - 1);

// Shifts by a count that may be the width or more.
template <class V, class C> INLINE V left(V a, C count) {
    auto by = to<Unsigned<V>>(count);
    return by < BITS<V> ? a << as<Lane<V>>(by & (BITS<V> - 1)) : like(a, 0);
}
template <class V, class C> INLINE V right(V a, C count) {
    auto by = to<Unsigned<V>>(count);
    if constexpr (IS_SIGNED<V>) return a >> as<Lane<V>>(by < BITS<V> ? by : like(by, BITS<V> - 1));
    else return by < BITS<V> ? a >> (by & (BITS<V> - 1)) : like(a, 0);
}

template <class V> INLINE auto product(V a, V b) {
    typedef typename Either<IS_SIGNED<V>, i64, u64>::Type Wide;
    return to<Wide>(a) * to<Wide>(b);
}

// The upper half of a product.
template <class V> INLINE V high(V a, V b) {
    if constexpr (BITS<V> == 32 && COUNT<V> == 1) {
        return product(a, b) >> 32;
    } else if constexpr (BITS<V> == 32) {
#ifdef __x86_64__
        typedef Vector<u64, COUNT<V> / 2> Pairs;
        auto times = [](Pairs a, Pairs b) {
            if constexpr (IS_SIGNED<V>) asm("vpmuldq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
            else asm("vpmuludq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
            return a;
        };
        return V(times(Pairs(a), Pairs(b)) >> 32 | times(Pairs(a) >> 32, Pairs(b) >> 32) & ~0ull << 32);
#else
        return by_halves([](auto a, auto b) { return to<Lane<V>>(product(a, b) >> 32); }, a, b);
#endif
    } else if constexpr (IS_SIGNED<V>) {
        return as<i64>(high(as<u64>(a), as<u64>(b))) - (a >> 63 & b) - (b >> 63 & a);
    } else if constexpr (COUNT<V> == 1) {
        return (unsigned __int128)a * b >> 64;
    } else {
        constexpr u64 LOW = 0xffffffff;
        V middle = (a >> 32) * (b & LOW) + ((a & LOW) * (b & LOW) >> 32);
        return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & LOW) * (b >> 32) + (middle & LOW)) >> 32);
    }
}

template <class V> OUTLINE V divide_each(V a, V b) { return a / b; }

// It is anything for a divisor of 0. An `f64` has enough digits for any quotient of 32 bits.
template <class V> INLINE V quotient(V a, V b) {
    V safe = b == 0 ? like(b, 1) : b, found;
    if constexpr (IS_SIGNED<V>) safe = b == -1 ? like(b, 1) : safe;
    if constexpr (COUNT<V> == 1) found = a / safe;
    else if constexpr (BITS<V> == 64) found = divide_each(a, safe);
    else found = by_halves([](auto a, auto b) { return to<Lane<V>>(to<f64>(a) / to<f64>(b)); }, a, safe);
    if constexpr (IS_SIGNED<V>) found = b == -1 ? -a : found;
    return found;
}

// Of four signed bytes.
template <class V> INLINE V dot(V a, V b) {
    auto term = [&](int shift) { return (a << shift >> 24) * (b << shift >> 24); };
    return term(0) + term(8) + term(16) + term(24);
}

// Runs of so many ones and as many zeros, from the lowest bit up.
template <class V, int RUN> constexpr Lane<V> STRIPES = Lane<V>(~0ull / ((1ull << RUN) + 1));

template <class V> INLINE V ones(V a) {
    a -= a >> 1 & STRIPES<V, 1>;
    a = (a & STRIPES<V, 2>) + (a >> 2 & STRIPES<V, 2>);
    return ((a + (a >> 4)) & STRIPES<V, 4>) * Lane<V>(~0ull / 255) >> (BITS<V> - 8);
}

template <int RUN = 1, class V> INLINE V leading_zeros(V a) {
    if constexpr (RUN == BITS<V>) return ones(~a);
    else return leading_zeros<2 * RUN>(a | a >> RUN);
}

template <int RUN = 1, class V> INLINE V reversed(V a) {
    if constexpr (RUN == BITS<V>) return a;
    else return reversed<2 * RUN>((a & STRIPES<V, RUN>) << RUN | (a >> RUN & STRIPES<V, RUN>));
}

template <class V, class C> INLINE V field(V a, C position, C length) {
    C unused = length < 32 ? 32 - length : like(length, 0);
    return length == 0 ? like(a, 0) : right(left(right(a, position), unused), unused);
}

template <class V, class C> INLINE V inserted(V a, V b, C position, C length) {
    V mask = left(~left(~like(a, 0), length), position);
    return (b & ~mask) | (left(a, position) & mask);
}

template <class V> INLINE V bytes_of(V a, V b, V selector) {
    auto byte = [&](int index) {
        V choice = selector >> 4 * index;
        auto top = as<i32>(((choice & 4) == 0 ? a : b) << (24 - 8 * (choice & 3)));
        return as<u32>((choice & 8) == 0 ? top : top >> 31) >> 24 << 8 * index;
    };
    return byte(0) | byte(1) | byte(2) | byte(3);
}

template <int TABLE, int ROW = 0, class V> INLINE V by_table(V a, V b, V c) {
    if constexpr (ROW == 8) return like(a, 0);
    else if constexpr (!(TABLE >> ROW & 1)) return by_table<TABLE, ROW + 1>(a, b, c);
    else return by_table<TABLE, ROW + 1>(a, b, c) | ((ROW & 4 ? a : ~a) & (ROW & 2 ? b : ~b) & (ROW & 1 ? c : ~c));
}

template <class V> INLINE auto bits(V a) { return as<Unsigned<V>>(a); }
template <class V> INLINE V magnitude(V a) { return as<Lane<V>>(bits(a) & ~SIGN<V>); }
template <class V> INLINE V signed_as(V a, V b) { return as<Lane<V>>(bits(magnitude(a)) | (bits(b) & SIGN<V>)); }
// The compiler must not move the sign into another instruction, which would leave a NaN's alone.
template <class V> INLINE V negated(V a) { return opaque(-opaque(a)); }
// Nor may it leave out a conversion there and back, which makes a NaN quiet.
template <class V> INLINE auto widened(V a) { return opaque(to<f64>(a)); }

template <class V> INLINE V canonical(V a) {
    auto real = as<f32>(a);
    return as<Lane<V>>(real != real ? like(bits(a), 0x7fffffff) : bits(a));
}

template <class V> INLINE V flush(V a) {
    constexpr Lane<V> LEAST = BITS<V> == 32 ? 0x1p-126 : 0x1p-1022;
    return magnitude(a) < LEAST ? signed_as(like(a, 0), a) : a;
}

template <class V> INLINE V unless_nan(V a, V b, V found) {
    constexpr Unsigned<V> QUIET = Unsigned<V>(1) << (BITS<V> == 32 ? 22 : 51);
    return b == b ? found : a == a ? a : as<Lane<V>>(bits(b) | QUIET);
}
template <class V> INLINE V least(V a, V b) { return unless_nan(a, b, a == b ? as<Lane<V>>(bits(a) | bits(b)) : a < b ? a : b); }
template <class V> INLINE V greatest(V a, V b) { return unless_nan(a, b, a == b ? as<Lane<V>>(bits(a) & bits(b)) : a > b ? a : b); }

// It passes on the first NaN, and makes the same new one on every host.
INLINE f64 sum_in_order(f64 a, f64 b) {
    f64 sum = a + b;
    return sum == sum ? sum : as<f64>((a != a ? bits(a) : b != b ? bits(b) : 0xfffull << 52) | 1ull << 51);
}

// The whole numbers, by PTX's names for the roundings.
template <class V> INLINE V rni(V a) {
    constexpr Lane<V> WHOLE = BITS<V> == 32 ? 0x1p23 : 0x1p52;
    return magnitude(a) >= WHOLE ? a : signed_as(magnitude(a) + WHOLE - WHOLE, a);
}
template <class V> INLINE V rmi(V a) { return rni(a) > a ? rni(a) - 1 : rni(a); }
template <class V> INLINE V rpi(V a) { return signed_as(rni(a) < a ? rni(a) + 1 : rni(a), a); }
template <class V> INLINE V rzi(V a) { return signed_as(rmi(magnitude(a)), a); }

// Rounds towards 0, and gives the nearest integer that `R` holds.
template <class R, class V> INLINE auto saturated(V a, R of_nan) {
    constexpr R LEAST = IS_SIGNED<R> ? SIGN<R> : 0, MOST = ~LEAST;
    constexpr Lane<V> BELOW = LEAST, BEYOND = Lane<V>(MOST / 2 + 1) * 2;
    if constexpr (BITS<R> > BITS<V>) {
        return saturated<R>(to<f64>(a), of_nan);
    } else if constexpr (BITS<R> < BITS<V>) {
        return to<R>(a != a ? like(a, of_nan) : a < BELOW ? like(a, LEAST) : a >= BEYOND ? like(a, MOST) : a);
    } else {
        auto r = to<R>(a > BELOW && a < BEYOND ? a : like(a, BELOW));
        return a != a ? like(r, of_nan) : a >= BEYOND ? like(r, MOST) : r;
    }
}

enum Way { UP, INWARD, ODD };

// `a * b + c` for `f32`. In `f64` the product is exact, and Knuth's two-sum gives the sum's error.
template <Way WAY, class V> static V rounded(V a, V b, V c) {
    return by_halves([](auto a, auto b, auto c) {
        auto product = to<f64>(a) * to<f64>(b), addend = to<f64>(c), sum = product + addend, part = sum - product;
        auto near = to<f32>(sum);
        auto rest = (sum - to<f64>(near)) + ((product - (sum - part)) + (addend - part));
        auto zero = like(sum, 0), one = like(sum, 1), outward = sum < 0.0 ? -rest : rest;
        auto step = WAY == UP ? (rest > 0.0 ? signed_as(one, sum) : zero) : (outward < 0.0 ? -one : zero);
        auto moved = as<i32>(near) + to<i32>(step);
        return as<f32>(WAY == ODD ? moved | to<i32>(magnitude(rest) > 0.0 ? one : zero) : moved);
    }, a, b, c);
}

template <Way WAY, class V> INLINE V directed(V a, V b, V c) {
#if BYTES == 64
    if constexpr (COUNT<V> > 1) {
        if constexpr (WAY == UP) asm("vfmadd231ps %{ru-sae%}, %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
        else asm("vfmadd231ps %{rz-sae%}, %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
        return c;
    }
#endif
    return rounded<WAY>(a, b, c);
}
template <class V> INLINE V fused_up(V a, V b, V c) { return directed<UP>(a, b, c); }
template <class V> INLINE V fused_down(V a, V b, V c) { return -directed<UP>(-a, b, -c); }
template <class V> INLINE V fused_inward(V a, V b, V c) { return directed<INWARD>(a, b, c); }
// An inexact value with an odd last digit survives a second rounding.
template <class V> INLINE V fused_odd(V a, V b, V c) { return rounded<ODD>(a, b, c); }

template <int DIGITS, class V> INLINE V drop_digits(V a) { return (a + ((1 << (DIGITS - 1)) - 1) + (a >> DIGITS & 1)) >> DIGITS; }

template <class V> INLINE auto from_half(V a) {
    V size = a & 0x7fff, small = as<u32>(to<f32>(as<i32>(size)) * 0x1p-24f);
    V wide = size < 0x400 ? small : size < 0x7c00 ? (size << 13) + (112 << 23) : size << 13 | 0x7f800000;
    return as<f32>(wide | (a & 0x8000) << 16);
}

template <class V> INLINE auto to_half(V a) {
    auto sign = bits(a) >> 16 & 0x8000, size = bits(magnitude(a));
    return size < 0x38800000 ? sign | (bits(magnitude(a) + 0.5f) - 0x3f000000)
        : size < 0x47800000 ? sign | drop_digits<13>(size - (112 << 23))
        : size <= 0x7f800000 ? sign | 0x7c00 : like(size, 0x7fff);
}

template <class V> INLINE auto to_bfloat(V a) { return a != a ? like(bits(a), 0x7fff) : drop_digits<16>(bits(a)); }

// Applies a function of `f32` to 16-bit reals, or to pairs of them.
template <bool IS_PAIR, class F, class V> static V on_halves(F f, V a, V b, V c = V()) {
    V low = to_half(f(from_half(a), from_half(b), from_half(c)));
    if constexpr (IS_PAIR) return low | on_halves<false>(f, a >> 16, b >> 16, c >> 16) << 16;
    else return low;
}
template <bool IS_PAIR, class F, class V> static V on_bfloats(F f, V a, V b, V c = V()) {
    V low = to_bfloat(f(as<f32>(a << 16), as<f32>(b << 16), as<f32>(c << 16)));
    if constexpr (IS_PAIR) return low | on_bfloats<false>(f, a >> 16, b >> 16, c >> 16) << 16;
    else return low;
}

template <class V> INLINE V upper_half(V a) { return as<f64>(bits(a) & ~0ull << 32); }
template <class V> INLINE V gross(V a) { return a != a ? as<f64>(like(bits(a), 0x7fffffffull << 32)) : upper_half(a); }

// These follow `warpline-ptx`'s `elementary.rs`, step by step.
constexpr f64 ROUNDER = 0x3p51, LN_2 = 0.693147180559945309417, PI = 3.14159265358979323846;

template <class V, class... T> INLINE V series(V x, f64 first, T... terms) {
    V sum = like(x, first);
    ((sum = fused(sum, x, like(x, terms))), ...);
    return sum;
}

template <class V> static V power_of_two(V a) {
    return by_halves([](auto a) {
        auto x = to<f64>(a), whole = x + ROUNDER;
        auto sum = series((x - (whole - ROUNDER)) * LN_2, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
                          1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1.0, 1.0);
        return to<f32>(sum * as<f64>((bits(whole) + 1023) << 52));
    }, a < -200.0f ? like(a, -200) : a > 200.0f ? like(a, 200) : a);
}

template <class V> static V logarithm(V a) {
    V value = by_halves([](auto a) {
        auto all = as<i64>(to<f64>(a)), exponent = (all - as<i64>(0.707106781186547524401)) >> 52;
        auto factor = as<f64>(all - (exponent << 52)), ratio = (factor - 1.0) / (factor + 1.0);
        auto sum = series(ratio * ratio, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 0.2, 1.0 / 3, 1.0);
        return to<f32>(fused(sum * ratio, like(sum, 2 / LN_2), to<f64>(to<i32>(exponent))));
    }, a);
    V infinity = like(a, __builtin_inff());
    return a == 0.0f ? -infinity : a == infinity ? a : a > 0.0f ? value : like(a, __builtin_nanf(""));
}

template <class V> static V sine(V a, f64 shift) {
    return by_halves([=](auto a) {
        auto half_turns = to<f64>(a) * 0.318309886183790671538 - (0.0 - shift), whole = half_turns + ROUNDER;
        auto angle = (half_turns - (whole - ROUNDER)) * PI;
        auto sum = series(angle * angle, -1.0 / 1307674368000, 1.0 / 6227020800, -1.0 / 39916800, 1.0 / 362880,
                          -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0);
        return to<f32>(as<f64>(bits(sum * angle) ^ bits(whole) << 63));
    }, magnitude(a) < 0x1p50f ? a : a * 0.0f);
}
