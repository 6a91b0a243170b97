#pragma once
#include "te/stage_plan.h"

namespace stratir::te {

/// The stages that are computed at one loop.
struct Attached {
  ir::Stmts before;  ///< Ahead of the loop.
  ir::Stmts inside;  ///< At the start of its body.
};

/// The loops of a compute, over the handles of tensors and with their own indices. `attached` has an entry for each of
/// `plan.loops`.
[[nodiscard]] ir::Stmt stage_nest(const StagePlan& plan, const std::vector<Attached>& attached,
                                  arith::Analyzer& analyzer);

}  // namespace stratir::te
