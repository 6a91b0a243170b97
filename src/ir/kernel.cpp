#include "ir/kernel.h"

#include "ir/build.h"
#include "ir/visit.h"

namespace stratir::ir {
namespace {

void collect_kernels(const Stmt& stmt, Stmts& kernels) {
  if (is_thread_loop(stmt)) return kernels.push_back(stmt);
  for_each_child(stmt, {}, [&](const Stmt& child) { collect_kernels(child, kernels); });
}

}  // namespace

const Kernel::Axis* Kernel::find(ThreadAxis axis) const {
  for (const Axis& candidate : axes) {
    if (candidate.axis == axis) return &candidate;
  }
  return nullptr;
}

Expr Kernel::extent(ThreadAxis axis) const {
  const Axis* found = find(axis);
  return found ? found->extent : integer(1);
}

Expr Kernel::threads_per_block() const {
  return product({extent(ThreadAxis::thread_x), extent(ThreadAxis::thread_y), extent(ThreadAxis::thread_z)});
}

Stmt Kernel::to_stmt() const {
  Stmt stmt = body;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const DType dtype = axis->var.dtype();
    stmt = Stmt(For{axis->var, constant(dtype, 0), cast(dtype, axis->extent), stmt, LoopKind::thread, axis->axis},
                axis->span ? axis->span : span);
  }
  return stmt;
}

bool is_thread_loop(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  return loop && loop->loop_kind == LoopKind::thread;
}

bool has_barrier(const Stmt& root) {
  return any_stmt(root, [](const Stmt& stmt) { return stmt.as<Barrier>() != nullptr; });
}

Kernel as_kernel(const Stmt& stmt) {
  Kernel kernel{{}, stmt, stmt ? stmt.span() : Span{}};
  while (is_thread_loop(kernel.body)) {
    const auto& loop = kernel.body.get<For>();
    kernel.axes.push_back({loop.axis, loop.var, loop.extent, kernel.body.span()});
    kernel.body = loop.body;
  }
  return kernel;
}

Stmts find_kernels(const Stmt& root) {
  Stmts kernels;
  collect_kernels(root, kernels);
  return kernels;
}

}  // namespace stratir::ir
