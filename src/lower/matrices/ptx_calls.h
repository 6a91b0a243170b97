#pragma once
#include "lower/matrices/places.h"

namespace stratir::lower {

/// What the thread at `lane` of its warp does for a call of `ptx_mma`, `ptx_ldmatrix`, `mma_fill` or `mma_store`.
[[nodiscard]] ir::Stmt lower_ptx_call(const ir::Expr& call, const ir::Expr& lane, PointerTable& pointers);

}  // namespace stratir::lower
