#pragma once
#include "ir/rewrite.h"

/// Small things that the passes of the planner and of lowering share.
namespace stratir::memory {

/// Gives each kernel to the callback.
[[nodiscard]] ir::Function rewrite_kernels(const ir::Function& function, ir::StmtMapping mapping);
/// Gives the callback what stands inside the kernel's perfect nest of thread loops.
[[nodiscard]] ir::Stmt rewrite_kernel_body(const ir::Stmt& kernel, ir::StmtMapping mapping);

/// Of a `for` or a `while`.
[[nodiscard]] const ir::Stmt& loop_body(const ir::Stmt& loop);
[[nodiscard]] ir::Stmt with_loop_body(const ir::Stmt& loop, ir::Stmt body);

[[nodiscard]] ir::Stmt with_loop_kind(ir::For loop, ir::LoopKind kind, const Span& span);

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

/// For a rewrite that takes a part of an expression out, into statements of its own.
class HoistingRewriter : public StepRewriter {
 protected:
  virtual ir::Stmt rewrite_step(const ir::Stmt& stmt) { return descend(stmt); }
  [[nodiscard]] int step() const { return step_; }
  /// Puts it before the statement in hand.
  void hoist(ir::Stmt stmt) { hoisted_.push_back(std::move(stmt)); }
  ir::Var bind(std::string name, const ir::Expr& value, const Span& span);
  /// Under which the statement evaluates the expression in hand.
  [[nodiscard]] ir::Expr lazy_condition() const;

 private:
  ir::Stmt visit_step(const ir::Stmt& stmt, int step) final;
  ir::Expr visit_under(const ir::Expr& value, const ir::Expr& condition, bool holds) final;

  int step_ = 0;
  ir::Stmts hoisted_;
  ir::Exprs conditions_;
};

/// What an element takes on the target. Typed storage widens the types that the target lacks.
[[nodiscard]] int storage_bytes(DType dtype, const Target& target);

}  // namespace stratir::memory
