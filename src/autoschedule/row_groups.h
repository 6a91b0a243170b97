#pragma once
#include <vector>

#include "autoschedule/scheduler.h"

namespace stratir::autoschedule {

/// Blocks that can run row by row in one loop nest, since what one reads of another's result lies in its own row. A
/// softmax is one, with the axes that it does not reduce as its rows, and so is a norm with the sum before it.
struct RowGroup {
  struct Member {
    Handle block;
    /// For each of the group's row axes, the position of the block's own axis. That axis is spatial.
    std::vector<int> axes;
  };
  std::vector<Member> members;  ///< In program order. Any of them may write a result of the function.
  ir::Exprs rows;  ///< The extents of the row axes, in the first member's order. None is 1, and there may be none.
};

/// Puts each of `blocks`, which are untouched and in program order, into exactly one group. A block joins its
/// producers, and a reduction joins one that reads the same rows of the same buffer. A group keeps the row axes that
/// all its members have, and none joins that would take away the last, unless it takes in a reduction to a single
/// value. The groups come in an order in which they can run.
[[nodiscard]] std::vector<RowGroup> find_row_groups(Scheduler& sch, const Handles& blocks);

}  // namespace stratir::autoschedule
