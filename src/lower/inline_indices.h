#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Writes out the bindings in `body` that are short sums and comparisons of integers, so that each index shows what it
/// depends on.
[[nodiscard]] ir::Stmt inline_indices(const ir::Stmt& body);

}  // namespace stratir::lower
