#pragma once
#include "memory/outline.h"

namespace stratir::arith {
class Analyzer;
}

namespace stratir::memory {

/// Tells the analyzer of the loops and the conditions around the step, and of the bindings before it.
void assume_context(arith::Analyzer& analyzer, const Outline& outline, int step);

}  // namespace stratir::memory
