#include <unordered_set>

#include "codegen/legalize/passes.h"
#include "codegen/legalize/value_ranges.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace stratir::codegen {

using namespace ir;

namespace {

using Source = ValueRanges::Source;

/// Sums and products are right modulo 2^32, and an index lies inside its buffer. So with int32 indices only the size of
/// each buffer, the bounds of loops, and the operands of the other operators have to fit.
class IndexRetyper final : public Rewriter {
 public:
  IndexRetyper(const Function& kernel, const Target& target, DType index_type)
      : ranges_(kernel, {!target.has_int64, index_type == dtypes::i64}), target_(target), index_type_(index_type) {}

  LegalKernel run(const Function& kernel) {
    for (const Param& param : kernel.params) {
      if (param.buffer) require_fit(param.buffer);
    }
    Function result = rewrite(kernel);
    return {std::move(result), std::move(bounds_)};
  }

 private:
  void require_fit(const Buffer& buffer) {
    if (index_type_ == dtypes::i64) return;
    Expr count = constant(dtypes::i64, 1);
    for (const Expr& extent : buffer->shape) {
      if (ranges_.of(extent).source == Source::data) return;
      count = count * ranges_.magnitude(extent);
    }
    if (!as_integer(count)) require(count);
  }

  void require(const Expr& bound) {
    const auto* widened = bound.as<Cast>();
    const bool is_int32 = widened && widened->value.dtype() == dtypes::i32;
    if (!is_int32 && required_.insert(bound).second) bounds_.push_back(bound);
  }

  /// Whether `type` holds `expr`, if need be on a condition that the launch checks.
  bool fits(const Expr& expr, DType type) {
    const ValueRanges::Facts facts = ranges_.of(expr);
    if (type == dtypes::i64) return facts.source != Source::data;
    if (!facts.counts()) return false;
    if (facts.range.within(INT32_MIN, INT32_MAX)) return true;
    if (facts.range.is_bounded()) return false;
    require(ranges_.magnitude(expr));
    return true;
  }

  /// The exact value of `expr`, modulo the width of `type`.
  Expr exact(const Expr& expr, DType type) {
    const DType wanted = type.with_lanes(expr.dtype().lanes);
    const Span& span = expr.span();
    if (arith::is_index_type(expr.dtype())) {
      if (const auto* operation = expr.as<Binary>()) return exact_binary(expr, *operation, type);
      if (const auto* lanes = expr.as<Ramp>()) {
        return ramp(exact(lanes->base, type), exact(lanes->stride, type), lanes->lanes, span);
      }
      if (const auto* lanes = expr.as<Broadcast>()) return broadcast(exact(lanes->value, type), lanes->lanes, span);
      if (const auto* choice = expr.as<Select>()) {
        const Expr condition = rewrite(choice->condition);
        return Expr(Select{condition, exact(choice->if_true, type), exact(choice->if_false, type), choice->lazy}, span);
      }
      const auto* converted = expr.as<Cast>();
      if (converted && arith::is_index_type(converted->value.dtype())) {
        // A cast of data stands between arithmetic that wraps and the index.
        if (ranges_.of(converted->value).source != Source::data) return exact(converted->value, type);
      }
    }
    return cast(wanted, expr.as<Variable>() ? retyped(expr.as_var()) : descend(expr), span);
  }

  Expr exact_binary(const Expr& expr, const Binary& operation, DType type) {
    const DType wanted = type.with_lanes(expr.dtype().lanes);
    const bool is_data = ranges_.of(expr).source == Source::data;
    if (is_ring_operator(operation.op) || (!is_data && fits(operation.a, type) && fits(operation.b, type))) {
      Expr a = exact(operation.a, type);
      Expr b = exact(operation.b, type);
      if (a.same_as(operation.a) && b.same_as(operation.b)) return expr;
      return Expr(Binary{operation.op, std::move(a), std::move(b)}, expr.span());
    }
    return cast(wanted, is_data || !target_.has_int64 ? descend(expr) : exact(expr, dtypes::i64), expr.span());
  }

  Expr retyped(const Var& var) const {
    const auto found = counters_.find(var);
    return found == counters_.end() ? var : found->second;
  }

  Var retype(const Var& var) {
    if (var.dtype().scalar() == index_type_) return var;
    return counters_[var] = Var(var->name, index_type_.with_lanes(var.dtype().lanes), var.span());
  }

  bool counts(const Expr& expr) { return arith::is_index_type(expr.dtype()) && ranges_.of(expr).counts(); }

  Expr visit_index(const Expr& index) override { return exact(index, index_type_); }

  Expr visit(const Expr& expr) override {
    if (expr.as<Variable>()) return cast(expr.dtype(), retyped(expr.as_var()));
    const auto* operation = expr.as<Binary>();
    if (operation && is_comparison(operation->op) && counts(operation->a) && counts(operation->b)) {
      if (Expr compared = compare(*operation, expr.span())) return compared;
    }
    if (operation && !is_ring_operator(operation->op) && counts(expr) && !ranges_.of(operation->a).range.is_bounded()) {
      return cast(expr.dtype(), exact(expr, index_type_));
    }
    if (const auto* converted = expr.as<Cast>(); converted && is_cheaper_as_index(converted->value)) {
      return cast(converted->dtype, exact(converted->value, index_type_), expr.span());
    }
    return descend(expr);
  }

  bool is_cheaper_as_index(const Expr& expr) {
    if (expr.dtype().bits <= index_type_.bits || !counts(expr)) return false;
    return (ranges_.of(expr).range.is_bounded() || !target_.has_int64) && fits(expr, index_type_);
  }

  /// Null where the operands are best left in their own type.
  Expr compare(const Binary& comparison, const Span& span) {
    if (comparison.a.dtype().is_vector() && index_type_ == dtypes::i64) return compare_lanes(comparison, span);
    if (!fits(comparison.a, index_type_) || !fits(comparison.b, index_type_)) return {};
    return Expr(Binary{comparison.op, exact(comparison.a, index_type_), exact(comparison.b, index_type_)}, span);
  }

  /// `ramp(i, 1, 8) < n` becomes `ramp(0, 1, 8) < clamp(n - i)`, whose lanes are half as wide as an index.
  Expr compare_lanes(const Binary& comparison, const Span& span) {
    const bool ramp_is_first = comparison.a.as<Ramp>() != nullptr;
    const auto* lanes = (ramp_is_first ? comparison.a : comparison.b).as<Ramp>();
    const auto* limit = (ramp_is_first ? comparison.b : comparison.a).as<Broadcast>();
    const std::optional<int64_t> stride = lanes ? as_integer(lanes->stride) : std::nullopt;
    if (!limit || !stride || std::abs(*stride) > INT16_MAX) return {};
    Expr distance = exact(limit->value, index_type_) - exact(lanes->base, index_type_);
    const arith::Interval range = ranges_.of(limit->value).range + -ranges_.of(lanes->base).range;
    const int64_t reach = std::abs(*stride) * lanes->lanes + 1;
    if (!range.within(INT32_MIN, INT32_MAX)) distance = min(max(distance, -reach), reach);
    Expr a = ramp(integer(0), integer(*stride), lanes->lanes);
    Expr b = broadcast(cast(dtypes::i32, distance), lanes->lanes);
    if (!ramp_is_first) std::swap(a, b);
    return Expr(Binary{comparison.op, a, b}, span);
  }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* loop = stmt.as<For>()) return visit_loop(*loop, stmt.span());
    const auto* let = stmt.as<Let>();
    if (let && !let->var.dtype().is_vector() && counts(let->value) && fits(let->value, index_type_)) {
      const Expr value = exact(let->value, index_type_);
      return Stmt(Let{retype(let->var), value}, stmt.span());
    }
    if (const auto* allocate = stmt.as<Allocate>()) require_fit(allocate->buffer);
    if (const auto* view = stmt.as<View>()) require_fit(view->buffer);
    return descend(stmt);
  }

  Stmt visit_loop(For loop, const Span& span) {
    const bool is_counter = counts(loop.var) && fits(loop.var, index_type_);
    if (is_counter) loop.var = retype(loop.var);
    for (Expr* bound : {&loop.min, &loop.extent}) {
      *bound = is_counter ? exact(*bound, index_type_) : rewrite(*bound);
    }
    loop.body = rewrite(loop.body);
    return Stmt(std::move(loop), span);
  }

  ValueRanges ranges_;
  const Target& target_;
  DType index_type_;
  std::unordered_map<Var, Var> counters_;
  Exprs bounds_;
  std::unordered_set<Expr, ExprHash, ExprEqual> required_;
};

}  // namespace

LegalKernel set_index_type(const Function& kernel, const Target& target, DType index_type) {
  return IndexRetyper(kernel, target, index_type).run(kernel);
}

DType choose_index_type(const Function& kernel, const Target& target) {
  if (!target.has_threads) return dtypes::i64;
  Buffer large;
  const auto inspect = [&](const Buffer& buffer) {
    if (buffer && as_integer(product(buffer->shape)).value_or(0) > INT32_MAX) large = buffer;
  };
  for (const Param& param : kernel.params) inspect(param.buffer);
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto* view = stmt.as<View>()) inspect(view->buffer);
  });
  if (!large) return dtypes::i32;
  if (target.has_int64) return dtypes::i64;
  throw Error(large->span, cat("'", large->name, "' has more than ", INT32_MAX, " elements, which is the most that ",
                               target.name, " can index"))
      .help("split the tensor, and call the function on each part");
}

}  // namespace stratir::codegen
