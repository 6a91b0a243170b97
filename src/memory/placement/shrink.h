#pragma once
#include "ir/fwd.h"

namespace stratir::memory {

/// Shrinks each buffer to the region that one owner touches while it lives, and pads it as `buffer_dim_align` asks.
/// A buffer that is not movable keeps each axis on which that region stands still. One whose address is taken keeps its
/// shape. Level: no blocks.
///
///     for i: alloc T[64]; for j in 4: T[i * 4 + j] = ...    ->    for i: alloc T[4]; for j in 4: T[j] = ...
[[nodiscard]] ir::Function shrink_buffers(const ir::Function& function);

}  // namespace stratir::memory
