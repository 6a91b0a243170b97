#include "codegen/legalize/binder.h"
#include "codegen/legalize/passes.h"
#include "ir/build.h"

namespace stratir::codegen {

using namespace ir;

namespace {

bool is_update(const Expr& expr) {
  const auto* function = expr.as<Call>();
  return function && function->intrinsic >= Intrinsic::atomic_add && function->intrinsic <= Intrinsic::atomic_exchange;
}

Expr updated(Intrinsic atomic, const Expr& old, const Expr& operand) {
  if (atomic == Intrinsic::atomic_exchange) return operand;
  if (atomic == Intrinsic::atomic_add) return old + operand;
  return atomic == Intrinsic::atomic_min ? min(old, operand) : max(old, operand);
}

Expr comparable(const Expr& value) { return value.dtype().is_float() ? bits_of(value) : value; }

class AtomicExpander final : public Binder {
 public:
  AtomicExpander(const Target& target, const Abilities& abilities) : target_(target), abilities_(abilities) {}

 private:
  Expr lower(const Expr& expr) override {
    Expr result = children(expr);
    if (!is_update(result) || abilities_.has_call(result.get<Call>(), target_)) return result;
    const auto& atomic = result.get<Call>();
    const Expr place = settle(atomic.args[0]);
    const Expr operand = share(atomic.args[1], "operand");

    // The first guess is zero, since a plain load would race with the other threads' atomics.
    Expr seen = declare_cell("seen", atomic.dtype);
    precede(store_to(seen, constant(atomic.dtype, 0)));
    const Var expected("expected", atomic.dtype);
    const Exprs args{place, expected, updated(atomic.intrinsic, expected, operand)};
    const Stmt attempt = sequence({
        Stmt(Let{expected, seen}),
        store_to(seen, Expr(Call{atomic.dtype, Intrinsic::atomic_compare_exchange, args}, expr.span())),
        guard(eq(comparable(seen), comparable(expected)), Stmt(Jump{true})),
    });
    precede(Stmt(While{boolean(true), attempt}, expr.span()));
    return seen;
  }

  Stmt lower(const Stmt& stmt) override {
    Stmt result = children(stmt);
    const auto* evaluate = result.as<Evaluate>();
    return evaluate && !evaluate->value.has_effect() ? nothing() : result;
  }

  /// The same place, with nothing in it that could change between attempts.
  Expr settle(const Expr& pointer) {
    const auto* address = pointer.as<Address>();
    if (!address) return share(pointer, "place");
    return Expr(Address{address->buffer, {share(address->indices[0], "index")}}, pointer.span());
  }

  const Target& target_;
  const Abilities& abilities_;
};

}  // namespace

Function expand_atomics(const Function& kernel, const Target& target, const Abilities& abilities) {
  if (!any_expr(kernel.body, [](const Expr& expr) { return is_update(expr); })) return kernel;
  return AtomicExpander(target, abilities).rewrite(kernel);
}

}  // namespace stratir::codegen
