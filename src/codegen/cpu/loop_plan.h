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
  bool masks_tail = false;  ///< One masked vector is quicker than several narrow ones.
};

/// A straight body in the form that shows its reductions: a value is stored where it is computed, and is not loaded
/// again at once.
///
///     a = S[0] + x; b = Q[0] + x * x; S[0] = a; Q[0] = b    ->    S[0] = S[0] + x; Q[0] = Q[0] + x * x
///     E[i] = exp(x); S[0] = S[0] + E[i]                     ->    e = exp(x); E[i] = e; S[0] = S[0] + e
[[nodiscard]] ir::Stmt with_direct_values(const ir::Stmt& body, const MemoryUse& memory);

/// None for a loop that is too short or too large, or that writes through a pointer which may overlap another.
/// Whether the trips meet in one buffer is left to the caller.
[[nodiscard]] std::optional<LoopPlan> plan_loop(const ir::For& loop, const MemoryUse& memory, const Target& target);

}  // namespace stratir::codegen
