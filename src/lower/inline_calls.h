#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Replaces each call of one of `module`'s functions by its body. Refuses recursion.
/// A pointer argument becomes a binding, and a buffer parameter a view of it. Level: any.
///
///     B[i] = Module.twice(A[i])    ->    x = A[i]; result[0] = x * 2; B[i] = result[0]
[[nodiscard]] ir::Function inline_calls(const ir::Function& function, const ir::Module& module);

}  // namespace stratir::lower
