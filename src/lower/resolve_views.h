#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Makes each view lie directly on the memory that it views, so that buffers overlap exactly when they share their
/// `data`. A view that only repeats its buffer is removed. Level: no blocks.
///
///     p = address_of(A[i, 0]); V = view(p)    ->    V = view(A.data, elem_offset=i * 16)
[[nodiscard]] ir::Function resolve_views(const ir::Function& function);

}  // namespace stratir::lower
