// Tests the subscripts that `subscripts.rs` has edited.
extern "C" __device__ void __warpline_bad_index(long long index, long long length);

template <class Any> struct __warpline_array {
    template <int Past, class Index>
    static __device__ __forceinline__ constexpr Index&& at(Index&& index) {
        return static_cast<Index&&>(index);
    }
};

template <class Any> struct __warpline_array<Any&> : __warpline_array<Any> {};

template <class Element> struct __warpline_array<Element*> {
    template <int Past, class Index>
    static __device__ __forceinline__ constexpr Index at(Index index) {
        return index;
    }
};

// An array of one at the end of a struct stands for one of any length.
template <class Element, decltype(sizeof 0) Length> struct __warpline_array<Element[Length]> {
    template <int Past> static __device__ __forceinline__ constexpr long long at(long long index) {
        return Length < 2 || (unsigned long long)index < Length + Past
                   ? index
                   : (__warpline_bad_index(index, Length), index);
    }
};
