#pragma once
#include "ir/fwd.h"

namespace stratir::memory {

/// Moves each allocation out of serial loops and to the front of its sequence, as far as its size allows. It stays
/// inside parallel and thread loops. A build does not need this: it is where users of TVM's `StorageRewrite` look for
/// allocations. Level: no blocks.
///
///     for i: B[i] = 0; alloc T[4]; ...    ->    alloc T[4]; for i: B[i] = 0; ...
[[nodiscard]] ir::Function lift_allocations(const ir::Function& function);

}  // namespace stratir::memory
