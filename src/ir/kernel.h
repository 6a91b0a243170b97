#pragma once
#include <vector>

#include "ir/function.h"

namespace stratir::ir {

/// A kernel is an outermost nest of thread loops. In its unified form the nest is perfect: the block axes, then the
/// thread axes, each once and from zero, around a body that holds no thread loop and that every thread runs.
/// Shared buffers are declared in that body too, and still belong to the block.
struct Kernel {
  struct Axis {
    ThreadAxis axis;
    Var var;
    Expr extent;
    Span span{};
  };
  std::vector<Axis> axes;
  Stmt body;
  Span span{};

  [[nodiscard]] const Axis* find(ThreadAxis axis) const;
  /// 1 for an axis that the kernel does not use.
  [[nodiscard]] Expr extent(ThreadAxis axis) const;
  [[nodiscard]] Expr threads_per_block() const;
  [[nodiscard]] Stmt to_stmt() const;
};

[[nodiscard]] bool is_thread_loop(const Stmt& stmt);
[[nodiscard]] bool has_barrier(const Stmt& root);
/// Takes the perfect nest of thread loops off `stmt`. Any other statement gives a kernel with no axes.
[[nodiscard]] Kernel as_kernel(const Stmt& stmt);
/// The outermost thread loops, in program order.
[[nodiscard]] Stmts find_kernels(const Stmt& root);

}  // namespace stratir::ir
