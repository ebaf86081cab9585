// For kernels that are launched with `Grid::starting_early`.
#pragma once

#include "team.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && INLINE_PTX

FUNCTION void admit_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }

// Each thread calls this before it returns, and before it touches memory other than what the grid lets
// it read early.
FUNCTION void await_earlier_kernels() {
    admit_next_kernel();
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

// Brings a line into the cache that all multiprocessors share. It may come before the wait.
#define PREFETCH(at) asm volatile("prefetch.L2 [%0];" ::"l"(at))

// They say this for `__restrict__`, with which the compiler may move a load before the wait.
#define RESTRICT

#else

FUNCTION void admit_next_kernel() {}
FUNCTION void await_earlier_kernels() {}
#define PREFETCH(at) (void)0
#define RESTRICT __restrict__

#endif
