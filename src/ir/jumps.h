#pragma once
#include "ir/fwd.h"

namespace stratir::ir {

/// Whether a `break` or a `continue` in `body` belongs to the loop around it.
[[nodiscard]] bool jumps_out(const Stmt& body);

}  // namespace stratir::ir
