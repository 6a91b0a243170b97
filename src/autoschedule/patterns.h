#pragma once
#include <string_view>
#include <vector>

#include "ir/fwd.h"

namespace stratir::autoschedule {

/// What the function's blocks are, for those who choose among rules by name: "matmul", "symbolic_matmul" if all of one
/// side is symbolic, "gemv", "reduction" or "transpose". Other blocks are left out.
[[nodiscard]] std::vector<std::string_view> patterns_of(const ir::Function& function);

}  // namespace stratir::autoschedule
