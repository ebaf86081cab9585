// Loads whose lanes lie far apart, as when each thread walks along a row of its own.
//
// Such rows often share a few sets of the cache, and evict each other between two elements. So where a warp
// is seen to walk, a whole line of each lane is copied into a *tile* and transposed. The interpreter allows
// that only while the block cannot write the memory.

template <int FIRST, class V, int... I> INLINE V zipped(V a, V b, Sequence<I...>) {
    return pick<(FIRST + I / 2 + I % 2 * COUNT<V>)...>(a, b);
}

template <class V> INLINE void transpose(V (&rows)[COUNT<V>]) {
    constexpr int N = COUNT<V>;
#pragma GCC unroll 4
    for (int round = 1; round < N; round *= 2) {
        V next[N];
#pragma GCC unroll 8
        for (int row = 0; row < N / 2; row++) {
            next[2 * row] = zipped<0>(rows[row], rows[row + N / 2], Below<N>());
            next[2 * row + 1] = zipped<N / 2>(rows[row], rows[row + N / 2], Below<N>());
        }
#pragma GCC unroll 16
        for (int row = 0; row < N; row++) rows[row] = next[row];
    }
}

// `steps` has each lane's bytes from the first lane, and then its slopes.
INLINE void distances(i32* found, const i32* steps, i32 slope) {
    for (int lane = 0; lane < LANES; lane += PIECE<u32>)
        store<i32, PIECE<u32>>(found + lane, load<i32, PIECE<u32>>(steps + lane) + slope * load<i32, PIECE<u32>>(steps + LANES + lane));
}

// The elements of all lanes, of which the first is at `from`.
template <class T> OUTLINE const Held<T>* gather(Held<T>* values, const u8* from, const i32* steps, i32 slope) {
    alignas(BYTES) i32 offsets[LANES];
    distances(offsets, steps, slope);
    for (int first = 0; first < LANES; first += PIECE<T>)
        store<Held<T>, PIECE<T>>(values + first, collect<T>(from, offsets + first, Below<PIECE<T>>()));
    return values;
}

// `distance` is how far the access is from its window's anchor, and `bytes` is its size.
template <class T>
OUTLINE const T* refill(u64* window, T* tile, const u8* from, const i32* steps, i32 slope, i32 distance, u32 bytes) {
    constexpr int N = PIECE<T>, COLUMNS = TILE_LINE / sizeof(T);
    u64 at = u64(from), line = at & -u64(TILE_LINE), last = window[LAST_AT];
    u64 anchor = line - distance - window[TO_HOST] - window[ROW_START], room = window[ROW_COUNT] * bytes;
    window[LAST_AT] = at;
    bool walks = at != last && at - last + TILE_LINE <= 2 * TILE_LINE;
    if (!walks || !window[MAY_TILE] || anchor >= room || anchor + TILE_LINE > room)
        return gather<T>(tile + COLUMNS * LANES, from, steps, slope);
    alignas(BYTES) i32 offsets[LANES];
    distances(offsets, steps, slope);
    for (int first = 0; first < LANES; first += N) {
        for (int column = 0; column < COLUMNS; column += N) {
            Piece<T> rows[N];
#pragma GCC unroll 16
            for (int row = 0; row < N; row++) rows[row] = load<T, N>((const T*)(line + offsets[first + row]) + column);
            transpose(rows);
#pragma GCC unroll 16
            for (int row = 0; row < N; row++) store<T, N>(tile + (column + row) * LANES + first, rows[row]);
        }
    }
    window[TILE_AT] = line;
    return tile + (at - line) / sizeof(T) * LANES;
}

// As `gather`, through a tile.
template <class T>
INLINE const T* tiled(u64* window, T* tile, const u8* from, const i32* steps, i32 slope, i32 distance, u32 bytes) {
    u64 within = u64(from) - window[TILE_AT];
    if (LIKELY(within < TILE_LINE)) return window[LAST_AT] = u64(from), tile + within / sizeof(T) * LANES;
    return refill(window, tile, from, steps, slope, distance, bytes);
}
