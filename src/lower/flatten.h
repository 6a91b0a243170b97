#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Makes each buffer one row of scalars. The parameters keep their shapes, which calls are checked against, and are
/// reached through flat views of the same names. A buffer of more than 2^31 - 1 elements gets int64 indices.
/// Level: loops in.
///
///     A: float32x4[8, 16]; A[i, j]    ->    A: float32[512]; A[ramp(i * 64 + j * 4, 1, 4)]
[[nodiscard]] ir::Function flatten_buffers(const ir::Function& function);

}  // namespace stratir::lower
