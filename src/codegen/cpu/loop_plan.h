#pragma once
#include <optional>

#include "codegen/memory_use.h"

namespace stratir::codegen {

/// How a plain loop would best run several of its trips at once, one in each lane.
struct LoopPlan {
  /// `cell = cell op term`, where the cell is the same on every trip and nothing else in the loop touches it.
  struct Reduction {
    ir::Stmt store;
    ir::BinaryOp op;
    ir::Expr cell;
    ir::Expr term;
  };
  std::vector<Reduction> reductions;
  int register_lanes = 0;  ///< How many of the loop's widest values fill a register.
  int lanes = 0;           ///< Trips at once. Several registers hide the latency of a chain of sums.
  bool is_heavy = false;   ///< The body is long, so that copies of it cost time to compile.
  bool has_inner_loop = false;
};

/// None for a loop that is too short or too large, or that writes through a pointer which may overlap another.
/// Whether the trips meet in one buffer is left to the caller.
[[nodiscard]] std::optional<LoopPlan> plan_loop(const ir::For& loop, const MemoryUse& memory, const Target& target);

}  // namespace stratir::codegen
