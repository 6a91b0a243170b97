#include "codegen/legalize/legalize.h"

#include "codegen/legalize/passes.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace stratir::codegen {

using namespace ir;

namespace {

class HintRemover final : public Rewriter {
  Expr visit(const Expr& expr) override {
    const auto* call = expr.as<Call>();
    if (!call) return descend(expr);
    switch (call->intrinsic) {
      case Intrinsic::likely:
      case Intrinsic::thread_invariant:
        return rewrite(call->args[0]);
      case Intrinsic::undef:
        return constant(call->dtype, 0, expr.span());
      case Intrinsic::assume:
        return boolean(true);
      default:
        return descend(expr);
    }
  }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* attribute = stmt.as<Attribute>()) return rewrite(attribute->body);
    Stmt result = descend(stmt);
    const auto* evaluate = result.as<Evaluate>();
    return evaluate && !evaluate->value.has_effect() ? nothing() : result;
  }
};

class TypeChecker {
 public:
  explicit TypeChecker(const Target& target) : target_(target) {}

  void check(const Stmt& stmt) {
    if (stmt.span()) statement_ = stmt.span();
    if (const auto* allocate = stmt.as<Allocate>()) check(allocate->buffer->dtype, stmt.span());
    const auto* loop = stmt.as<For>();
    if (loop && loop->loop_kind == LoopKind::thread) return check(loop->body);
    for_each_child(stmt, [&](const Expr& child) { check(child); }, [&](const Stmt& child) { check(child); });
  }

 private:
  void check(const Expr& expr) {
    const auto* cast = expr.as<Cast>();
    if (cast && cast->dtype == dtypes::i32 && cast->value.as<Variable>()) return;
    for_each_child(expr, [&](const Expr& child) { check(child); });
    check(expr.dtype(), expr.span());
  }

  void check(DType dtype, const Span& span) const {
    const bool is_missing = dtype.is_float() ? !target_.has_float64 : dtype.is_integer() && !target_.has_int64;
    if (dtype.bits != 64 || !is_missing) return;
    throw Error(span ? span : statement_, cat(target_.name, " does not support ", dtype.scalar()))
        .help(cat("use ", dtype.scalar().with_bits(32), ", or build for another target"));
  }

  const Target& target_;
  Span statement_;
};

}  // namespace

Function remove_hints(const Function& kernel) { return HintRemover().rewrite(kernel); }

void check_types(const Function& kernel, const Target& target) {
  if (!target.has_int64 || !target.has_float64) TypeChecker(target).check(kernel.body);
}

LegalKernel legalize(const Function& kernel, const Target& target, const Abilities& abilities, DType index_type) {
  LegalKernel legal = set_index_type(remove_hints(kernel), target, index_type);
  Function& function = legal.function;
  check_types(function, target);
  function = split_vectors(function, target, abilities);
  function = expand_atomics(function, target, abilities);
  function = widen_halves(function, target, abilities);
  if (!abilities.signed_overflow_wraps) function = wrap_signed_overflow(function);
  function = expand_math(function, target, abilities);
  function = lower_integers(function);
  if (!abilities.has_lazy_operators) function = expand_lazy_operators(function);
  function = name_common_terms(function);
  function.level = Level::legal;
  return legal;
}

}  // namespace stratir::codegen
