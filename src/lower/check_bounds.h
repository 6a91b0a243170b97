#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Refuses an index that is proven to leave its axis: a constant that may be reached, or a sum of loop variables
/// that no condition guards. The sanitizer finds the others when they happen. Also refuses a constant divisor
/// of zero, and a constant shift past the width of its type. Level: no blocks.
void check_bounds(const ir::Function& function);

}  // namespace stratir::lower
