#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Turns each mutable scalar that is assigned once, before all its uses, into a binding. Proofs can then see its value,
/// and host code can use it. Level: any.
///
///     x: int32[1] in local; x[0] = n * 2; B[x[0]] = 1    ->    x = n * 2; B[x] = 1
[[nodiscard]] ir::Function bind_scalars(const ir::Function& function);

}  // namespace stratir::lower
