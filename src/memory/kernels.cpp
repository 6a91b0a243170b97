#include "memory/kernels.h"

#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;

class KernelRewriter final : public Rewriter {
 public:
  explicit KernelRewriter(StmtMapping mapping) : mapping_(mapping) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }
  Stmt visit(const Stmt& stmt) override { return is_thread_loop(stmt) ? mapping_(stmt) : descend(stmt); }

  StmtMapping mapping_;
};

}  // namespace

Function rewrite_kernels(const Function& function, StmtMapping mapping) {
  return KernelRewriter(mapping).rewrite(function);
}

Stmt rewrite_kernel_body(const Stmt& kernel, StmtMapping mapping) {
  return is_thread_loop(kernel) ? with_loop_body(kernel, rewrite_kernel_body(loop_body(kernel), mapping))
                                : mapping(kernel);
}

const Stmt& loop_body(const Stmt& loop) { return loop.as<For>() ? loop.get<For>().body : loop.get<While>().body; }

Stmt with_loop_body(const Stmt& loop, Stmt body) {
  if (body.same_as(loop_body(loop))) return loop;
  if (const auto* repeat = loop.as<While>()) return Stmt(While{repeat->condition, std::move(body)}, loop.span());
  For changed = loop.get<For>();
  changed.body = std::move(body);
  return Stmt(std::move(changed), loop.span());
}

Stmt with_loop_kind(For loop, LoopKind kind, const Span& span) {
  loop.loop_kind = kind;
  return Stmt(std::move(loop), span);
}

Stmt StepRewriter::visit(const Stmt& stmt) {
  return stmt.as<Sequence>() ? descend(stmt) : visit_step(stmt, next_step_++);
}

Var HoistingRewriter::bind(std::string name, const Expr& value, const Span& span) {
  Var var(std::move(name), value.dtype(), span);
  hoist(Stmt(Let{var, value}, span));
  return var;
}

Expr HoistingRewriter::lazy_condition() const { return all_of(conditions_); }

Stmt HoistingRewriter::visit_step(const Stmt& stmt, int step) {
  const int outer_step = std::exchange(step_, step);
  Stmts outer_hoisted = std::exchange(hoisted_, {});
  Stmt result = rewrite_step(stmt);
  Stmts items = std::exchange(hoisted_, std::move(outer_hoisted));
  step_ = outer_step;
  items.push_back(std::move(result));
  return sequence(std::move(items));
}

Expr HoistingRewriter::visit_under(const Expr& value, const Expr& condition, bool holds) {
  conditions_.push_back(holds ? condition : logical_not(condition));
  Expr result = visit(value);
  conditions_.pop_back();
  return result;
}

int storage_bytes(DType dtype, const Target& target) {
  const bool is_native = dtype.bits == 8        ? target.has_int8
                         : dtype == dtypes::f16 ? target.has_float16
                                                : target.has_int16;
  return target.typed_storage && dtype.bits < 32 && !is_native ? 4 * dtype.lanes : dtype.bytes();
}

}  // namespace stratir::memory
