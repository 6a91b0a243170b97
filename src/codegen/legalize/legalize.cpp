#include "codegen/legalize/legalize.h"

#include "codegen/legalize/passes.h"
#include "ir/async_copies.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace stratir::codegen {

using namespace ir;

namespace {

class HintRemover final : public Rewriter {
 public:
  explicit HintRemover(const Target& target) : keeps_copies_(target.has_async_copy) {}

 private:
  Expr visit(const Expr& expr) override {
    const auto* call = expr.as<Call>();
    if (!call) return descend(expr);
    switch (call->intrinsic) {
      case Intrinsic::likely:
      case Intrinsic::thread_invariant:
      case Intrinsic::async_copy:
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
    if (!keeps_copies_ && (is_commit(stmt) || groups_left_by(stmt))) return nothing();
    Stmt result = descend(stmt);
    if (keeps_copies_ && is_async_copy(stmt))
      return with_async_mark(result, source_of_copy(result.get<Store>()).has_value());
    const auto* evaluate = result.as<Evaluate>();
    return evaluate && !evaluate->value.has_effect() ? nothing() : result;
  }

  bool keeps_copies_;
};

[[noreturn]] void refuse_type(DType dtype, const Span& span, const Target& target) {
  throw Error(span, cat(target.name, " does not support ", dtype.scalar()))
      .help(cat("use ", dtype.scalar().with_bits(32), ", or build for another target"));
}

}  // namespace

Function remove_hints(const Function& kernel, const Target& target) { return HintRemover(target).rewrite(kernel); }

void check_types(const Function& kernel, const Target& target) {
  if (target.has_int64 && target.has_float64) return;
  for_each_access(kernel.body, [&](const Access& access) {
    const DType dtype = access.buffer->dtype;
    const bool is_missing =
        dtype.is_float() ? !target.has_float64 : !target.has_int64 && access.buffer->scope != Scope::local;
    if (dtype.bits == 64 && is_missing) refuse_type(dtype, access.span ? access.span : access.buffer->span, target);
  });
  for_each_expr(kernel.body, [&](const Expr& expr) {
    if (expr.dtype().scalar() == dtypes::f64 && !target.has_float64)
      refuse_type(dtypes::f64, expr.span() ? expr.span() : kernel.span, target);
  });
  for (const Param& param : kernel.params) {
    if (param.var.dtype() == dtypes::u64 && !target.has_int64) refuse_type(dtypes::u64, param.var.span(), target);
  }
}

LegalKernel legalize(const Function& kernel, const Target& target, const Abilities& abilities, DType index_type) {
  LegalKernel legal = set_index_type(kernel, target, index_type);
  Function& function = legal.function;
  check_types(function, target);
  function = split_vectors(function, target, abilities);
  function = expand_atomics(function, target, abilities);
  function = widen_halves(function, target, abilities);
  if (!abilities.signed_overflow_wraps) function = wrap_signed_overflow(function);
  function = expand_math(function, target, abilities);
  function = lower_integers(function);
  if (!abilities.has_lazy_operators || !target.has_int64) function = expand_lazy_operators(function);
  function = split_into_word_pairs(function, target);
  function = name_common_terms(function);
  function.level = Level::legal;
  return legal;
}

}  // namespace stratir::codegen
