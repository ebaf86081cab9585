// <cooperative_groups/reduce.h>, <cooperative_groups/scan.h> and
// <cooperative_groups/memcpy_async.h>.
#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups {

#define __WARPLINE_OPERATION(name, value)                                 \
    template <class Value> struct name {                                  \
        Value operator()(Value left, Value right) const { return value; } \
    };

__WARPLINE_OPERATION(plus, left + right)
__WARPLINE_OPERATION(less, right < left ? right : left)
__WARPLINE_OPERATION(greater, left < right ? right : left)
__WARPLINE_OPERATION(bit_and, left & right)
__WARPLINE_OPERATION(bit_or, left | right)
__WARPLINE_OPERATION(bit_xor, left ^ right)

template <class Value, class Operation = plus<Value>>
inline Value inclusive_scan(const _exchanging_group& group, Value value, Operation combine = {}) {
    for (unsigned step = 1; step < group.size(); step *= 2) {
        Value earlier = group.shfl_up(value, step);
        if (group.thread_rank() >= step) value = combine(value, earlier);
    }
    return value;
}

template <class Value, class Operation = plus<Value>>
inline Value exclusive_scan(const _exchanging_group& group, Value value, Operation combine = {}) {
    Value earlier = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? earlier : Value();
}

// A warp combines its values in the GPU's order, so that sums of reals round alike.
template <class Value, class Operation>
inline Value reduce(const _exchanging_group& group, Value value, Operation combine) {
    unsigned count = group.size();
    if (count & (count - 1)) return group.shfl(inclusive_scan(group, value, combine), count - 1);
    for (unsigned step = count / 2; step; step /= 2) {
        value = combine(value, group.shfl_xor(value, step));
    }
    return value;
}

template <class Group> inline void _copy(const Group& group, void* to, const void* from, size_t bytes) {
    for (size_t at = group.thread_rank(); at < bytes; at += group.size()) {
        ((char*)to)[at] = ((const char*)from)[at];
    }
}

// The copy is done at once, so only checked mode has more to wait for than the other threads.
template <class Group, class Element>
inline void memcpy_async(const Group& group, Element* to, const Element* from, size_t bytes) {
#ifdef __WARPLINE_CHECKED
    __warpline_self->is_copying = true;
    _copy(group, to, from, bytes);
    __warpline_self->is_copying = false;
    __warpline_atomic_load(__warpline::Access::Commit, nullptr, 0);
#else
    _copy(group, to, from, bytes);
#endif
}
template <class Group, class Element>
inline void memcpy_async(const Group& group, Element* to, size_t room, const Element* from,
                         size_t count) {
    memcpy_async(group, to, from, (room < count ? room : count) * sizeof(Element));
}
template <unsigned Stages, class Group>
inline void wait_prior(const Group& group, __WARPLINE_HERE) {
#ifdef __WARPLINE_CHECKED
    __warpline_atomic_load(__warpline::Access::Await, (void*)size_t(Stages), 0);
#endif
    group.sync(line);
}
template <class Group> inline void wait(const Group& group, __WARPLINE_HERE) {
    wait_prior<0>(group, line);
}

}
