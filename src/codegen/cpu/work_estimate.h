#pragma once
#include "ir/stmt.h"

namespace stratir::codegen {

/// A condition under which a parallel loop of symbolic size is done sooner than threads could be woken for it. Null if
/// it lacks `parallel_if_large`, if its size is constant, or if the work cannot be told before it starts.
/// Level: legal in and out.
[[nodiscard]] ir::Expr is_too_small_for_threads(const ir::For& loop);

}  // namespace stratir::codegen
