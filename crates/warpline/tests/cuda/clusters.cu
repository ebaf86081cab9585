#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// Each block writes `base` plus the index of the next block of its cluster, read from that block's
// shared memory.
__device__ void pass_round(unsigned* out, unsigned base) {
    __shared__ unsigned own;
    cg::cluster_group cluster = cg::this_cluster();
    unsigned block = blockIdx.y * gridDim.x + blockIdx.x;
    if (threadIdx.x == 0) own = base + block;
    cluster.sync();
    unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
    if (threadIdx.x == 0) out[block] = *cluster.map_shared_rank(&own, next);
    cluster.sync();
}

extern "C" {

__global__ void any_size(unsigned* out, unsigned base) { pass_round(out, base); }

__global__ void __cluster_dims__(4, 1, 1) fours(unsigned* out, unsigned base) { pass_round(out, base); }

__global__ void whole_grid(unsigned* out, unsigned base) {
    cg::this_grid().sync();
    pass_round(out, base);
}

}
