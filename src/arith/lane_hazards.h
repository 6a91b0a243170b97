#pragma once
#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace stratir::arith {

/// Whether running each statement of `loop` for all its trips at once keeps the order of every two accesses to one
/// place. The buffers are flat, and the analyzer knows what lies around the loop.
[[nodiscard]] bool lanes_are_independent(const ir::For& loop, Analyzer& analyzer);

}  // namespace stratir::arith
