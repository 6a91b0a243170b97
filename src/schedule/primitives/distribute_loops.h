#pragma once
#include <optional>
#include <vector>

#include "ir/stmt.h"

namespace stratir::schedule {

struct DistributedLoops {
  ir::Stmt nests;
  std::vector<ir::Buffer> buffers;  ///< What the scalars of the body have become.
};

/// Gives each statement of `body` its own copy of `loops`, whose trips must be independent. None unless each is one
/// store in loops of its own, and no scalar is assigned a second time, but by the loop that accumulates in it.
/// An inner loop with several stores is parted too, where that keeps its meaning.
///
///     for i: s = 0; (for k: s += A[i, k]); B[i] = s
///         ->    for i: s[i] = 0;  for i, k: s[i] += A[i, k];  for i: B[i] = s[i]
[[nodiscard]] std::optional<DistributedLoops> distribute_loops(const std::vector<ir::For>& loops, const ir::Stmt& body);

}  // namespace stratir::schedule
