#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Moves each condition out of the loops that it does not depend on, and shortens a loop that a condition ends.
/// Level: loops.
///
///     for k: for v in vector(4): if v < 2 and i < n: ...    ->    if i < n: for k: for v in vector(2): ...
[[nodiscard]] ir::Function hoist_conditions(const ir::Function& function);

}  // namespace stratir::lower
