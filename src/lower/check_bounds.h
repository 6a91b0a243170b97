#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Refuses an index that is proven to leave its axis: a constant that may be reached, or a sum of loop variables
/// that no condition guards. The sanitizer finds the others when they happen. Level: no blocks.
void check_bounds(const ir::Function& function);

}  // namespace stratir::lower
