#include "codegen/legalize/binder.h"

#include "codegen/legalize/passes.h"
#include "ir/build.h"

namespace stratir::codegen {

using namespace ir;

namespace {

class LazyOperatorExpander final : public Binder {
  [[nodiscard]] bool keeps_lazy_operators() const override { return false; }
};

}  // namespace

Function expand_lazy_operators(const Function& kernel) { return LazyOperatorExpander().rewrite(kernel); }

Stmt store_to(const Expr& load, const Expr& value) {
  return Stmt(Store{load.get<Load>().buffer, load.get<Load>().indices, value}, value.span());
}

Expr like(const Expr& x, double value) { return float_constant(x.dtype(), value); }
Expr bit_and(const Operand& a, const Operand& b) { return apply(BinaryOp::bit_and, a, b); }
Expr bit_or(const Operand& a, const Operand& b) { return apply(BinaryOp::bit_or, a, b); }
Expr bits_of(const Expr& value) { return reinterpret(unsigned_like(value.dtype()), value); }

Expr Binder::share(const Expr& value, std::string name) {
  const Expr& plain = unbroadcast(value);
  if (plain.as<Variable>() || plain.as<IntLiteral>() || plain.as<FloatLiteral>()) return value;
  const Var var(std::move(name), value.dtype(), value.span());
  precede(Stmt(Let{var, value}, value.span()));
  return var;
}

Expr Binder::share(const Expr& value) {
  const auto* load = value.as<Load>();
  return share(value, load ? load->buffer->name + "_value" : "value");
}

Expr Binder::declare_cell(std::string name, DType dtype) {
  const Buffer cell(BufferFields{std::move(name), dtype.scalar(), {integer(dtype.lanes)}, Scope::local});
  precede(Stmt(Allocate{cell}));
  return load(cell, {dtype.is_vector() ? ramp(integer(0), integer(1), dtype.lanes) : integer(0)});
}

Stmts Binder::collect(FunctionRef<void()> work) {
  Stmts outer = std::exchange(pending_, {});
  work();
  return std::exchange(pending_, std::move(outer));
}

Stmt Binder::visit(const Stmt& stmt) {
  if (stmt.as<Sequence>()) return descend(stmt);
  Stmt result;
  Stmts before = collect([&] { result = lower(stmt); });
  if (before.empty()) return result;
  before.push_back(std::move(result));
  return sequence(std::move(before));
}

Stmt Binder::children(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>(); loop && loop->loop_kind == LoopKind::thread) {
    For changed = *loop;
    changed.body = rewrite(loop->body);
    return changed.body.same_as(loop->body) ? stmt : Stmt(std::move(changed), stmt.span());
  }
  const auto* loop = stmt.as<While>();
  if (!loop) return descend(stmt);
  Guarded test = rewrite_apart(loop->condition);
  if (test.before.empty()) return Stmt(While{test.value, rewrite(loop->body)}, stmt.span());
  test.before.push_back(guard(logical_not(test.value), Stmt(Jump{true})));
  test.before.push_back(rewrite(loop->body));
  return Stmt(While{boolean(true), sequence(std::move(test.before))}, stmt.span());
}

Expr Binder::children(const Expr& expr) {
  const auto* select = expr.as<Select>();
  if (select && select->lazy && !select->condition.dtype().is_vector()) return rewrite_lazy(expr, *select);
  const auto* logical = expr.as<Binary>();
  if (logical && is_logical(logical->op) && !expr.dtype().is_vector()) return rewrite_lazy(expr, *logical);
  return descend(expr);
}

Binder::Guarded Binder::rewrite_apart(const Expr& expr) {
  Guarded result;
  result.before = collect([&] { result.value = rewrite(expr); });
  return result;
}

/// A side that touches no memory is harmless to run, so its statements need no guard.
Binder::Guarded Binder::rewrite_side(const Expr& side) {
  if (!side.reads_memory()) return {{}, rewrite(side)};
  Guarded result = rewrite_apart(side);
  if (result.before.empty() && !keeps_lazy_operators()) result.before.push_back(nothing());
  return result;
}

Expr Binder::branch(const Expr& condition, Guarded if_true, Guarded if_false) {
  Expr chosen = declare_cell("chosen", if_true.value.dtype());
  for (Guarded* side : {&if_true, &if_false}) side->before.push_back(store_to(chosen, side->value));
  precede(Stmt(If{condition, sequence(std::move(if_true.before)), sequence(std::move(if_false.before))}));
  return chosen;
}

Expr Binder::rewrite_lazy(const Expr& expr, const Select& select) {
  const Expr condition = rewrite(select.condition);
  Guarded a = rewrite_side(select.if_true);
  Guarded b = rewrite_side(select.if_false);
  if (!a.before.empty() || !b.before.empty()) return branch(condition, std::move(a), std::move(b));
  const bool is_same =
      condition.same_as(select.condition) && a.value.same_as(select.if_true) && b.value.same_as(select.if_false);
  return is_same ? expr : Expr(Select{condition, a.value, b.value, true}, expr.span());
}

Expr Binder::rewrite_lazy(const Expr& expr, const Binary& logical) {
  const Expr a = rewrite(logical.a);
  Guarded b = rewrite_side(logical.b);
  if (b.before.empty()) {
    return a.same_as(logical.a) && b.value.same_as(logical.b) ? expr
                                                              : Expr(Binary{logical.op, a, b.value}, expr.span());
  }
  if (logical.op == BinaryOp::logical_and) return branch(a, std::move(b), {{}, boolean(false)});
  return branch(a, {{}, boolean(true)}, std::move(b));
}

}  // namespace stratir::codegen
