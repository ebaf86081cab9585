// For kernels whose tensors hold the type `stored`, and which compute in the type `real`. The two
// differ for 16-bit floats, where `real` is `float`.
#pragma once

#include "half.h"

#if STORED_IS_F16
#define TO_REAL(x) widen_f16(x)
#define TO_STORED(x) narrow_f16(x)
#elif STORED_BYTES == 2
#define TO_REAL(x) widen_bf16(x)
#define TO_STORED(x) narrow_bf16(x)
#else
#define TO_REAL(x) (x)
#define TO_STORED(x) (x)
#endif
