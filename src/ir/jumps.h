#pragma once
#include "ir/stmt.h"

namespace stratir::ir {

/// Whether a `break` or a `continue` in `body` belongs to the loop around it.
[[nodiscard]] bool jumps_out(const Stmt& body);
/// Whether such a jump or a `return` may cut a trip of the loop short.
[[nodiscard]] bool is_left_early(const For& loop);

}  // namespace stratir::ir
