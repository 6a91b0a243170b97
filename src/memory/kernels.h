#pragma once
#include "ir/rewrite.h"

/// Small things that the planner's passes share.
namespace stratir::memory {

/// Gives each kernel to the callback.
[[nodiscard]] ir::Function rewrite_kernels(const ir::Function& function, ir::StmtMapping mapping);
/// Gives the callback what stands inside the kernel's perfect nest of thread loops.
[[nodiscard]] ir::Stmt rewrite_kernel_body(const ir::Stmt& kernel, ir::StmtMapping mapping);

/// Of a `for` or a `while`.
[[nodiscard]] const ir::Stmt& loop_body(const ir::Stmt& loop);
[[nodiscard]] ir::Stmt with_loop_body(const ir::Stmt& loop, ir::Stmt body);

/// Counts steps as an `Outline` of the same tree does.
class StepRewriter : public ir::Rewriter {
 protected:
  using ir::Rewriter::visit;
  ir::Stmt visit(const ir::Stmt& stmt) final;
  /// Must call `descend` on a statement that holds others.
  virtual ir::Stmt visit_step(const ir::Stmt& stmt, int step) = 0;

 private:
  int next_step_ = 0;
};

/// What an element takes on the target. Typed storage widens the types that the target lacks.
[[nodiscard]] int storage_bytes(DType dtype, const Target& target);

}  // namespace stratir::memory
