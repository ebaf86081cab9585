// Vectors of any width, and the instructions that C++ has no operator for. Each function takes plain
// numbers too. `BYTES` is the size of the widest vector.
//
// The processor's own instructions are written as assembly. The compilers' built-in functions change
// their names between releases, and their headers take longer to read than a kernel to compile.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define LIKELY(test) __builtin_expect(!!(test), 1)
#define RARELY(test) __builtin_expect(!!(test), 0)

template <class T, int N> struct Vectors {
    typedef T Type __attribute__((vector_size(N * sizeof(T))));
    typedef T Loose __attribute__((vector_size(N * sizeof(T)), aligned(1)));
};
template <class T> struct Vectors<T, 1> {
    typedef T Type;
    typedef T Loose;
};
template <class T, int N> using Vector = typename Vectors<T, N>::Type;

template <class V> auto lane_of(V v, int) -> decltype(+v[0]);
template <class V> V lane_of(V, ...);
template <class V> using Lane = decltype(lane_of(V(), 0));
template <class V> constexpr int COUNT = sizeof(V) / sizeof(Lane<V>);
template <class V> constexpr int BITS = 8 * sizeof(Lane<V>);
template <class V> constexpr bool IS_REAL = Lane<V>(0.5) != 0;
template <class V> constexpr bool IS_SIGNED = Lane<V>(-1) < 0;

template <bool, class A, class B> struct Either { typedef B Type; };
template <class A, class B> struct Either<true, A, B> { typedef A Type; };
template <class V> using Unsigned = typename Either<BITS<V> == 32, u32, u64>::Type;
template <class V> using Signed = typename Either<BITS<V> == 32, i32, i64>::Type;

// The same bits, and the same values, in lanes of another type.
template <class T, class V> INLINE auto as(V v) { return __builtin_bit_cast(Vector<T, COUNT<V>>, v); }
template <class T, class V> INLINE auto to(V v) {
    if constexpr (COUNT<V> == 1) {
        return T(v);
    } else {
        typedef Vector<T, COUNT<V>> Result;
#if defined(__x86_64__) && !defined(__clang__)
        // g++ would convert each half, and join them.
        if constexpr (sizeof(Result) == BYTES && sizeof(T) == 8 && BITS<V> == 32 && BYTES > 16) {
            Result r;
#define WIDEN(test, name) if constexpr (test) { asm(name " %1, %0" : "=v"(r) : "v"(v)); return r; }
            WIDEN(IS_REAL<V> && IS_REAL<T>, "vcvtps2pd")
            WIDEN(!IS_REAL<V> && IS_SIGNED<V> && IS_REAL<T>, "vcvtdq2pd")
            WIDEN(!IS_REAL<V> && IS_SIGNED<V> && !IS_REAL<T>, "vpmovsxdq")
            WIDEN(!IS_SIGNED<V> && !IS_REAL<T>, "vpmovzxdq")
        }
#endif
        return __builtin_convertvector(v, Result);
    }
}

template <int N, class T> INLINE Vector<T, N> splat(T value) { return value - Vector<T, N>{}; }
template <class V, class T> INLINE V like(V, T value) { return splat<COUNT<V>>(Lane<V>(value)); }

template <int... I> struct Sequence {};
template <int N, int... I> struct Counter : Counter<N - 1, N - 1, I...> {};
template <int... I> struct Counter<0, I...> { typedef Sequence<I...> Type; };
template <int N> using Below = typename Counter<N>::Type;

template <class T, int... I> INLINE auto counting(Sequence<I...>) { return Vector<T, sizeof...(I)>{I...}; }
// Each lane's number.
template <class V> INLINE V numbers(V) { return counting<Lane<V>>(Below<COUNT<V>>()); }

// Lanes of two vectors, by their numbers in both together.
template <int... I, class V> INLINE auto pick(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(a, b, I...);
#else
    constexpr int N = sizeof(V) / sizeof(a[0]);
    auto lane = a[0];
    if constexpr (sizeof...(I) == N) return __builtin_shuffle(a, b, V{I...});
    else return Vector<decltype(lane), sizeof...(I)>{(I < N ? a : b)[I % N]...};
#endif
}
template <int FIRST, class V, int... I> INLINE auto run_of(V a, V b, Sequence<I...>) { return pick<FIRST + I...>(a, b); }
template <int WHICH, class V> INLINE auto half(V v) { return run_of<WHICH * COUNT<V> / 2>(v, v, Below<COUNT<V> / 2>()); }
template <class V> INLINE auto joined(V a, V b) { return run_of<0>(a, b, Below<2 * COUNT<V>>()); }

// For a function that needs lanes twice as wide as its operands'.
template <class F, class V, class... W> INLINE auto by_halves(F f, V a, W... others) {
    if constexpr (COUNT<V> == 1) return f(a, others...);
    else return joined(f(half<0>(a), half<0>(others)...), f(half<1>(a), half<1>(others)...));
}

// A bit for each lane of a comparison's result.
template <class V> INLINE u32 bits_of(V truth) {
    if constexpr (sizeof(V) == 1) {
        return truth;
    } else {
#ifdef __x86_64__
        u32 bits;
        if constexpr (BITS<V> == 32) asm("vmovmskps %1, %0" : "=r"(bits) : "x"(truth));
        else asm("vmovmskpd %1, %0" : "=r"(bits) : "x"(truth));
        return bits;
#else
        V each = truth & (like(truth, 1) << numbers(truth));
        if constexpr (BITS<V> == 32) asm("addv %s0, %0.4s" : "+w"(each));
        else asm("addp %d0, %0.2d" : "+w"(each));
        return each[0];
#endif
    }
}

// The comparisons give a bit for each lane.
#if BYTES == 64
template <int REAL, int WHOLE, class V> INLINE u32 compare(V a, V b) {
    u32 bits;
#define COMPARE(test, name, code) \
    if constexpr (test) asm(name " %3, %2, %1, %0" : "=k"(bits) : "v"(a), "v"(b), "n"(code)); else
    COMPARE(IS_REAL<V> && BITS<V> == 32, "vcmpps", REAL)
    COMPARE(IS_REAL<V>, "vcmppd", REAL)
    COMPARE(IS_SIGNED<V> && BITS<V> == 32, "vpcmpd", WHOLE)
    COMPARE(IS_SIGNED<V>, "vpcmpq", WHOLE)
    COMPARE(BITS<V> == 32, "vpcmpud", WHOLE)
    COMPARE(true, "vpcmpuq", WHOLE);
    return bits;
}
#define TEST(name, real, whole, test) template <class V> INLINE u32 name(V a, V b) { \
    if constexpr (COUNT<V> == 1) return test; else return compare<real, whole>(a, b); }
#else
#define TEST(name, real, whole, test) template <class V> INLINE u32 name(V a, V b) { return bits_of(test); }
#endif
TEST(equal, 0, 0, a == b)
TEST(unequal, 12, 4, a < b || a > b)
TEST(less, 17, 1, a < b)
TEST(at_most, 18, 2, a <= b)
TEST(ordered, 7, 7, a == a && b == b)

// `a` in each lane whose bit is set, counting from bit `FIRST`, and `b` in the others.
template <int FIRST, class V> INLINE V choose(u32 bits, V a, V b) {
#if BYTES == 64
    if constexpr (sizeof(V) == 64) {
        if constexpr (BITS<V> == 32) asm("vpblendmd %1, %2, %0%{%3%}" : "=v"(a) : "v"(a), "v"(b), "Yk"(bits >> FIRST));
        else asm("vpblendmq %1, %2, %0%{%3%}" : "=v"(a) : "v"(a), "v"(b), "Yk"(bits >> FIRST));
        return a;
    }
#endif
    auto all = like(as<Unsigned<V>>(a), bits);
    return as<Signed<V>>(all << (BITS<V> - 1 - FIRST - numbers(all))) < 0 ? a : b;
}

#ifdef __x86_64__
#define REAL(name, arm, ...) \
    if constexpr (BITS<V> == 32) asm(name("ps") : __VA_ARGS__); else asm(name("pd") : __VA_ARGS__)
#define VECTOR "v"
#else
#define REAL(x86, name, ...) \
    if constexpr (BITS<V> == 32) asm(name("4s") : __VA_ARGS__); else asm(name("2d") : __VA_ARGS__)
#define VECTOR "w"
#endif

// `a * b + c`, rounded once.
template <class V> INLINE V fused(V a, V b, V c) {
    if constexpr (COUNT<V> > 1) {
#define FUSED_X86(size) "vfmadd231" size " %2, %1, %0"
#define FUSED_ARM(size) "fmla %0." size ", %1." size ", %2." size
        REAL(FUSED_X86, FUSED_ARM, "+" VECTOR(c) : VECTOR(a), VECTOR(b));
        return c;
    } else if constexpr (BITS<V> == 32) {
        return __builtin_fmaf(a, b, c);
    } else {
        return __builtin_fma(a, b, c);
    }
}

template <class V> INLINE V root(V a) {
    if constexpr (COUNT<V> > 1) {
#define ROOT_X86(size) "vsqrt" size " %1, %0"
#define ROOT_ARM(size) "fsqrt %0." size ", %1." size
        REAL(ROOT_X86, ROOT_ARM, "=" VECTOR(a) : VECTOR(a));
        return a;
    } else if constexpr (BITS<V> == 32) {
        return __builtin_sqrtf(a);
    } else {
        return __builtin_sqrt(a);
    }
}

// The same value, of which the compiler then knows nothing.
template <class V> INLINE V opaque(V a) {
    asm("" : "+" VECTOR(a));
    return a;
}
