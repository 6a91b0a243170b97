#pragma once
#include <array>
#include <list>
#include <memory>

#include "arith/analyzer.h"
#include "te/signature.h"
#include "te/stage_graph.h"

namespace stratir::te {

struct Loop {
  ir::Var var;  ///< All loops of one kernel over one hardware axis have the same variable.
  ir::Expr extent;
  ir::LoopKind kind = ir::LoopKind::serial;
  ir::ThreadAxis thread = ir::ThreadAxis::block_x;
  const Leaf* leaf = nullptr;  ///< Null for a thread loop that the stage needs and did not ask for.

  [[nodiscard]] bool is_hardware() const { return kind == ir::LoopKind::thread && !ir::is_virtual_axis(thread); }
  [[nodiscard]] bool reduces() const { return leaf != nullptr && leaf->axis.reduces; }
};

/// The hardware axes of one kernel, indexed by `ir::ThreadAxis`. One that is not used has a null variable.
using Launch = std::array<Loop, 6>;

/// A stage with everything inferred: its loops, and the part of its tensors that one run of them computes.
struct StagePlan {
  const Stage* stage = nullptr;
  Definition definition;             ///< With inlined stages pasted in.
  const Definition* scan = nullptr;  ///< The scan that runs the stage in each of its steps.
  ir::Scope scope = ir::Scope::global;
  std::vector<ir::Range> region;  ///< The starts are over the enclosing loops, and the extents over sizes alone.
  std::vector<Loop> loops;        ///< Outermost first: those around the stage, and then its own.
  size_t depth = 0;               ///< How many of `loops` are around the stage.
  bool in_kernel = false;         ///< Whether one of those is a hardware axis.
  std::shared_ptr<Launch> launch;
  ir::Substitution extents;  ///< Of every axis. That of a reduce axis may use the operation's earlier axes.
  std::vector<const StagePlan*> readers;
  ir::Substitution thread_variables;  ///< For the variable of each thread axis that the user made, the loop's.

  /// Whether the iterations of a thread loop around the stage have one copy of its tensors between them.
  [[nodiscard]] bool is_shared_by(const Loop& loop) const;
  /// Whether the stage stands in a loop with this variable, or has one.
  [[nodiscard]] bool has_loop(const ir::Var& var) const;
  [[nodiscard]] bool reduces_across_threads() const;
  /// The offset of each axis from its start, over the loops. Those in `known` are kept.
  [[nodiscard]] ir::Substitution offsets(ir::Substitution known = {}) const;
  /// The value of each of the operation's own axes, and of each thread axis that the user made.
  [[nodiscard]] ir::Substitution values(const ir::Substitution& offsets) const;
};

/// Tells `analyzer` the range of the step, for a stage that a scan runs.
void bind_step(const StagePlan& plan, arith::Analyzer& analyzer);
/// Tells `analyzer` the ranges of the first `count` loops.
void bind_loops(const std::vector<Loop>& loops, size_t count, arith::Analyzer& analyzer);

/// A plan for each stage that computes something which is needed, producers first. `storage` holds the arguments.
[[nodiscard]] std::list<StagePlan> plan_stages(const StageGraph& graph, const Storage& storage,
                                               arith::Analyzer& analyzer);

}  // namespace stratir::te
