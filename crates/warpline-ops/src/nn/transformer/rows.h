// For kernels that give each row a team of 2^team_bits threads, which move packs of LANES elements.
// If SERIAL, both numbers are 1.
#pragma once

#include "early.h"
#include "stored.h"

#define UNROLL _Pragma("unroll")

// For a kernel with a batch of loads. NVIDIA's compiler would rather wait for each than use more registers.
#define ROOMY __launch_bounds__(BLOCK, 4)

#define TEAM_INDEX (THREAD_INDEX >> team_bits)
#define TEAM (SERIAL ? 1u : 1u << team_bits)
#define MEMBER (threadIdx.x & (TEAM - 1))

#ifdef LANES
typedef PACK(stored, LANES) Pack;

#define PACK_OF(row, index) ((__global const Pack*)(row))[index]
#define PACK_TO(row, index) ((__global Pack*)(row))[index]
#endif
