// Loads, stores and atomics. `LANES` is how many of a warp's lanes the block has, in whole vectors.
// The upper-case names of words come from `layout.rs`.

template <class T, int N> INLINE Vector<T, N> load(const void* from) { return *(const typename Vectors<T, N>::Loose*)from; }
template <class T, int N> INLINE void store(void* to, Vector<T, N> v) { *(typename Vectors<T, N>::Loose*)to = v; }

// Lanes of registers have at least 32 bits.
template <class T> using Held = typename Either<sizeof(T) == 8, u64, u32>::Type;
template <class T> constexpr int PIECE = BYTES / sizeof(Held<T>);
template <class T> using Piece = Vector<Held<T>, PIECE<T>>;
template <int N> constexpr u32 ALL = ~0u >> (32 - N);

template <class T, class V> INLINE Piece<T> held(V v) { return __builtin_convertvector(v, Piece<T>); }
template <class T> INLINE auto stored(Piece<T> v) { return __builtin_convertvector(v, Vector<T, PIECE<T>>); }

template <class T> OUTLINE void store_each(void* to, Piece<T> v, u32 lanes) {
    for (; lanes; lanes &= lanes - 1) ((T*)to)[__builtin_ctz(lanes)] = v[__builtin_ctz(lanes)];
}

// Touches no memory for the lanes whose bit is not set.
template <class T> INLINE void store_some(void* to, Piece<T> v, u32 lanes) {
    lanes &= ALL<PIECE<T>>;
    if (LIKELY(lanes == ALL<PIECE<T>>)) return store<T, PIECE<T>>(to, stored<T>(v));
#ifdef __x86_64__
    auto& memory = *(u8(*)[PIECE<T> * sizeof(T)])to;
#if BYTES == 64
#define STORE(size, name) if constexpr (sizeof(T) == size) asm(name " %1, %0%{%2%}" : "+m"(memory) : "v"(v), "Yk"(lanes));
    STORE(1, "vpmovdb") STORE(2, "vpmovdw") STORE(4, "vmovdqu32") STORE(8, "vmovdqu64")
    return;
#else
    if constexpr (sizeof(T) >= 4) {
        if (lanes) asm("vpmaskmovd %1, %2, %0" : "+m"(memory) : "x"(v), "x"(choose<0>(lanes, ~like(v, 0), like(v, 0))));
        return;
    }
#endif
#endif
    store_each<T>(to, v, lanes);
}

template <class T, class O, int... I> INLINE Piece<T> collect(const u8* from, O offsets, Sequence<I...>) {
    return Piece<T>{*(const T*)(from + offsets[I])...};
}

// How many times `ALIGNMENT` goes into an offset. If that leaves a rest, it is more than any memory has.
template <int ALIGNMENT, class V> INLINE V units(V offset) {
    constexpr int SHIFT = __builtin_ctz(ALIGNMENT);
    if constexpr (SHIFT == 0) return offset;
    else return offset >> SHIFT | offset << (BITS<V> - SHIFT);
}

// A test of each lane's address, which is `A` wide. It sets the lanes' offsets in the window.
template <int ALIGNMENT, class A> INLINE u32 inside(const u64* window, const A* addresses, A offset, A* offsets) {
    u32 lanes = 0;
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane += PIECE<A>) {
        Piece<A> from_start = load<A, PIECE<A>>(addresses + lane) + A(offset - window[LANE_START]);
        store<A, PIECE<A>>(offsets + lane, from_start);
        lanes |= less(units<ALIGNMENT>(from_start), like(from_start, window[LANE_COUNT])) << lane;
    }
    return lanes;
}

// Whether a row of shared memory is inside for the running lanes. The others then read only padding.
template <int ALIGNMENT> OUTLINE bool is_partly_inside(const u64* window, u32 anchor, const u32* steps, u32 lanes) {
    u32 offsets[LANES];
    return !(lanes & ~inside<ALIGNMENT>(window, steps, anchor, offsets));
}

// Moves `N` elements for each lane at an address of its own, unless some address is not in the window.
// The values lie register by register, 32 lanes for each.
template <class T, int N, bool STORES, class A>
OUTLINE bool scattered(const u64* window, const A* addresses, A offset, Held<T>* values, u32 lanes) {
    alignas(BYTES) A offsets[LANES];
    u32 valid = inside<N * sizeof(T)>(window, addresses, offset, offsets);
    if (RARELY(lanes & ~valid)) return false;
    u8* start = (u8*)(window[LANE_START] + window[TO_HOST]);
    for (int first = 0; first < LANES; first += PIECE<T>) {
        constexpr u32 WHOLE = ALL<PIECE<T>>;
        constexpr int STEP = PIECE<A> < PIECE<T> ? PIECE<A> : PIECE<T>;
        u32 running = lanes >> first & WHOLE;
        if (!running) continue;
        // Addresses often turn out to be neighbours.
        if constexpr (N == 1) {
            u32 in_a_row = 0;
            for (int lane = 0; lane < PIECE<T>; lane += STEP) {
                int at = (first + lane) / PIECE<A> * PIECE<A>;
                Piece<A> found = load<A, PIECE<A>>(offsets + at);
                found -= (numbers(found) + A(at - first)) * A(sizeof(T));
                in_a_row |= equal(found, like(found, offsets[first])) << at;
            }
            if (((in_a_row & valid) >> first & WHOLE) == WHOLE) {
                if constexpr (STORES) store_some<T>(start + offsets[first], load<Held<T>, PIECE<T>>(values + first), running);
                else store<Held<T>, PIECE<T>>(values + first, held<T>(load<T, PIECE<T>>(start + offsets[first])));
                continue;
            }
        }
        if (!STORES && (valid >> first & WHOLE) == WHOLE) {
            for (int element = 0; element < N; element++) {
                auto found = collect<T>(start + element * sizeof(T), offsets + first, Below<PIECE<T>>());
                store<Held<T>, PIECE<T>>(values + 32 * element + first, found);
            }
            continue;
        }
        for (; running; running &= running - 1) {
            int lane = first + __builtin_ctz(running);
            T* elements = (T*)(start + offsets[lane]);
            for (int element = 0; element < N; element++) {
                if constexpr (STORES) elements[element] = values[32 * element + lane];
                else values[32 * element + lane] = elements[element];
            }
        }
    }
    return true;
}

// The same for local memory, which has each word for all threads, and then the next word.
template <class T, int N, bool STORES, class A>
OUTLINE bool scattered_locally(u8* local, u64 end, const A* addresses, A offset, Held<T>* values, u32 lanes) {
    alignas(BYTES) A offsets[LANES];
    u64 window[WINDOW_WORDS];
    window[LANE_START] = 0, window[LANE_COUNT] = end / (N * sizeof(T));
    if (RARELY(lanes & ~inside<N * sizeof(T)>(window, addresses, offset, offsets))) return false;
    for (u32 rest = lanes; rest; rest &= rest - 1)
        if (RARELY(offsets[__builtin_ctz(rest)] < FIRST_LOCAL_BYTE)) return false;
    typedef typename Either<sizeof(T) == 8, u32, T>::Type Part;
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        for (u32 byte = 0; byte < N * sizeof(T); byte += sizeof(Part)) {
            u32 at = offsets[lane] + byte;
            Part* part = (Part*)(local + at / 4 * LOCAL_ROW + 4 * lane + at % 4);
            u32* value = (u32*)(values + 32 * (byte / sizeof(T)) + lane) + byte % sizeof(T) / 4;
            if constexpr (STORES) *part = *value;
            else *value = *part;
        }
    }
    return true;
}

// `values` has two operands for each lane, and room for the old values. Neighbours that have one address
// make one change together.
template <class T, class A, class F>
OUTLINE bool atomics(const u64* window, const A* addresses, T* values, u32 lanes, F change) {
    alignas(BYTES) A offsets[LANES];
    if (RARELY(lanes & ~inside<sizeof(T)>(window, addresses, A(0), offsets))) return false;
    u8* start = (u8*)(window[LANE_START] + window[TO_HOST]);
    for (; lanes && !window[IS_GLOBAL]; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        T* place = (T*)(start + offsets[lane]);
        *place = change(values[64 + lane] = *place, values[lane], values[32 + lane], false);
    }
    while (lanes) {
        A offset = offsets[__builtin_ctz(lanes)];
        T *place = (T*)(start + offset), old = __atomic_load_n(place, __ATOMIC_ACQUIRE), value;
        u32 rest;
        do {
            for (value = old, rest = lanes; rest && offsets[__builtin_ctz(rest)] == offset; rest &= rest - 1) {
                int lane = __builtin_ctz(rest);
                value = change(values[64 + lane] = value, values[lane], values[32 + lane], true);
            }
        } while (value != old && !__atomic_compare_exchange_n(place, &old, value, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
        lanes = rest;
    }
    return true;
}
