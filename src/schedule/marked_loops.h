#pragma once
#include <optional>
#include <vector>

#include "ir/function.h"

namespace stratir::schedule {

/// An intrinsic of a classic schedule. For a sum that goes on outside it, `reset` starts and `update` adds to it.
struct StageIntrinsic {
  ir::Function description;
  ir::Function body;
  std::optional<ir::Function> reset;
  std::optional<ir::Function> update;
};

/// Replaces each marked loop by a block that holds its intrinsic, and refuses one that does something else.
[[nodiscard]] ir::Function tensorize_marked_loops(const ir::Function& function,
                                                  const std::vector<StageIntrinsic>& intrinsics);

}  // namespace stratir::schedule
