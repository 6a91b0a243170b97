#pragma once
#include <vector>

#include "memory/outline.h"

namespace stratir::arith {
class Analyzer;
}

/// Questions to the analyzer about one step of an outline.
namespace stratir::memory {

/// Tells the analyzer of the loops and the conditions around the step, and of the bindings before it.
void assume_context(arith::Analyzer& analyzer, const Outline& outline, int step);

/// Whether no two iterations of these `for` loops, outermost first, give the same indices.
[[nodiscard]] bool is_injective(const Outline& outline, const ir::Exprs& indices, const std::vector<int>& loops);

}  // namespace stratir::memory
