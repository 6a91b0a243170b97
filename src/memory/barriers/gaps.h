#pragma once
#include <vector>

#include "memory/uniformity.h"

namespace stratir::memory {

/// A place between statements where a barrier stands or could stand.
struct Gap {
  int next;   ///< The first step after it.
  int owner;  ///< The statement in whose body it lies.
  int loop;   ///< The innermost loop around it.
  /// It lies on every path that leads on from a step in [`from`, `next`), and on every path to one in [`next`, `to`].
  int from;
  int to;
  bool ends_body;  ///< Or else it stands right before the step `next`.
  bool is_barrier;
};

struct Gaps {
  std::vector<Gap> list;   ///< In program order.
  std::vector<int> costs;  ///< Lower for a gap that is passed less often, or that splits no branch.
};

/// The author's barriers, and the gaps that matter to the steps which are marked. Ragged loops have none.
[[nodiscard]] Gaps find_gaps(const Outline& outline, const Uniformity& uniformity, std::vector<bool> marked);

/// Whether it is a barrier for a whole block.
[[nodiscard]] bool is_block_barrier(const ir::Stmt& stmt);

}  // namespace stratir::memory
