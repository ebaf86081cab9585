// What the threads of a warp, a tile and a block work out together.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "rows.h"

namespace cg = cooperative_groups;

TABLE(warps) {
    OPERANDS
    const unsigned all = ~0u, lane = threadIdx.x % 32;
    ROW(__shfl_sync(all, u, 5)) ROW(__shfl_sync(all, U, j)) ROW(__shfl_sync(all, d, j, 8))
    ROW(__shfl_up_sync(all, i, 3)) ROW(__shfl_up_sync(all, x, 5, 8))
    ROW(__shfl_down_sync(all, i, 16)) ROW(__shfl_down_sync(all, I, 3, 4))
    ROW(__shfl_xor_sync(all, u, 21)) ROW(__shfl_xor_sync(all, u, 9, 8))
    ROW(__ballot_sync(all, u & 1)) ROW(__any_sync(all, u == 31)) ROW(__all_sync(all, u != 31))
    ROW(__uni_sync(all, threadIdx.x < 40)) ROW(__match_any_sync(all, u % 5))
    ROW(__match_all_sync(all, threadIdx.x / 48, &k)) ROW(k)
    ROW(__reduce_add_sync(all, u)) ROW(__reduce_min_sync(all, i)) ROW(__reduce_max_sync(all, u))
    ROW(__reduce_and_sync(all, u | v | w)) ROW(__reduce_or_sync(all, u & v & w))
    ROW(__reduce_xor_sync(all, u))
    const unsigned own = lane % 2 ? 0xaaaaaaaa : 0x55555555;
    ROW(__shfl_xor_sync(own, u, 2)) ROW(__ballot_sync(own, u & 1)) ROW(__reduce_add_sync(own, u))
    ROW(lane < 10 ? __reduce_max_sync(0x3ff, i) : __shfl_sync(0xfffffc00, j, 20))
    ROW(__syncthreads_count(u & 2)) ROW(__syncthreads_and(u != 31) != 0)
    ROW(__syncthreads_or(u == 31) != 0) ROW(__syncthreads_and(1) != 0)
    if (threadIdx.x >= 70) return;
    ROW(__ballot_sync(all, 1)) ROW(__syncthreads_count(1))
}

TABLE(groups) {
    OPERANDS
    __shared__ cg::block_tile_memory<COLUMNS> scratch;
    __shared__ u64 copied[16];
    auto block = cg::this_thread_block(scratch);
    auto warp = cg::tiled_partition<32>(block);
    auto eight = cg::tiled_partition<8>(warp);
    auto wide = cg::tiled_partition<128>(block);
    ROW(warp.meta_group_rank()) ROW(eight.meta_group_rank()) ROW(eight.meta_group_size())
    ROW(eight.thread_rank()) ROW(eight.shfl(u, 3)) ROW(eight.shfl_up(u, 2))
    ROW(eight.shfl_xor(u, 5))
    ROW(eight.shfl_down(make_uint3(u, v, w), 3).z) ROW(eight.ballot(u & 1)) ROW(eight.any(u == 31))
    ROW(eight.match_any(u % 3)) ROW(cg::reduce(warp, x, cg::plus<float>()))
    ROW(cg::reduce(eight, i, cg::less<int>())) ROW(cg::reduce(wide, u, cg::plus<unsigned>()))
    ROW(cg::inclusive_scan(warp, u)) ROW(cg::exclusive_scan(eight, u)) ROW(wide.shfl(U, 77))
    ROW(wide.thread_rank()) ROW(wide.meta_group_rank()) ROW(wide.all(u != 31) != 0)
    auto part = cg::labeled_partition(warp, u % 3);
    ROW(part.size()) ROW(part.thread_rank()) ROW(part.shfl(u, 0)) ROW(part.shfl_down(u, 1))
    ROW(part.ballot(v & 1)) ROW(cg::reduce(part, u, cg::bit_xor<unsigned>()))
    ROW(cg::inclusive_scan(part, u)) ROW(cg::binary_partition(warp, u & 1).thread_rank())
    cg::thread_group four = cg::tiled_partition(block, 4);
    four.sync();
    ROW(four.thread_rank()) ROW(four.size()) ROW(cg::this_grid().thread_rank())
    cg::memcpy_async(block, copied, INTEGERS, sizeof copied);
    cg::wait(block);
    ROW(copied[u % 16])
}
