#pragma once
#include <vector>

#include "ir/stmt.h"

namespace stratir::lower {

/// One statement of a pipelined loop. Its run for trip `i` happens in round `i + stage`, at the place `order`.
struct PipelineStep {
  ir::Stmt body;  ///< With its own copy of the loop's bindings that it needs.
  ir::Var trip;   ///< Counts from zero. Each step has its own.
  int64_t stage;
  int64_t order;
  bool is_doubled;
  Span span;
};

/// A pipelined loop, taken apart.
struct Pipeline {
  ir::For header;
  Span span;
  ir::Stmts allocations;            ///< Each trip has these buffers anew.
  std::vector<PipelineStep> steps;  ///< As they are written. The first stage is 0.
  int64_t last_stage = 0;
  int64_t first_stage = 0;  ///< What the annotation calls the first stage.
};

/// A pipelined loop, written out. The parts run in this order.
struct PipelineParts {
  ir::Stmts declarations;
  ir::Stmt prologue;
  ir::Stmt body;
  ir::Stmt epilogue;
};

[[nodiscard]] bool is_pipelined_loop(const ir::Stmt& stmt);
[[nodiscard]] bool is_marked_step(const ir::Stmt& stmt);

/// What the reader of a loop needs done to the statements inside it.
class InnerPipelines {
 public:
  /// Writes out all the pipelines in the statement.
  virtual ir::Stmt write_out(const ir::Stmt& stmt) = 0;
  /// The same for a pipelined loop whose parts are steps of the outer one.
  virtual PipelineParts write_in_parts(const ir::Stmt& loop) = 0;

 protected:
  ~InnerPipelines() = default;
};

/// Takes apart a loop that `mark_pipelines` has marked, and whose bounds read no memory.
[[nodiscard]] Pipeline read_pipeline(const ir::Stmt& loop, InnerPipelines& inner);

}  // namespace stratir::lower
