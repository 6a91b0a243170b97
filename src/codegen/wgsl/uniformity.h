#pragma once
#include "codegen/shader/shader.h"

namespace stratir::codegen {

/// Browsers refuse a barrier unless they can see that every thread reaches it, and they take whatever is read from
/// writable memory to differ between threads. The planner has made sure that such a condition does not, so this passes
/// it through `builtin::uniform`.
///
///     if S[0] > 0: barrier    ->    c = sr_uniform(S[0] > 0); if c: barrier
[[nodiscard]] ir::Stmt show_uniformity(const Shader& shader);

}  // namespace stratir::codegen
