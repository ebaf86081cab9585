// What CUDA C++ has without any #include. Every compile reads it, so it uses few headers of the
// system, and `prune` drops the functions that a source does not mention.
#pragma once

// This comes before __CUDACC_RTC__, which would make its functions kernels.
#include "probe.h"

#include "keywords.h"
#include "vectors.h"
#include "abi.h"
#include "threads.h"
#include "entry.h"
#include "library.h"
#include "caches.h"
#include "conversions.h"
#include "shifts.h"
#include "order.h"
#include "maths.h"
#include "integers.h"
#include "warp.h"
#include "atomics.h"
#include "textures.h"
#include "surfaces.h"

#ifdef __WARPLINE_CHECKED
// The compiler would make these copies itself, unseen.
#define __builtin_memcpy memcpy
#define __builtin_memset memset
#endif
