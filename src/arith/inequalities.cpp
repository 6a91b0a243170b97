#include "arith/inequalities.h"

#include "ir/build.h"
#include "ir/visit.h"

namespace stratir::arith {

using namespace ir;

std::optional<Linear> as_inequality(const Expr& condition, Analyzer& analyzer) {
  const auto* pair = condition.as<Binary>();
  if (!pair || pair->op < BinaryOp::lt || pair->op > BinaryOp::ge || condition.reads_memory()) return std::nullopt;
  if (pair->a.dtype() != dtypes::i32 && pair->a.dtype() != dtypes::i64) return std::nullopt;
  const bool is_upper = pair->op <= BinaryOp::le;
  // Through a name the analyzer takes each side as a value, and keeps as one term what may wrap.
  const Analyzer::Scope scope(analyzer);
  const Var low("low", pair->a.dtype()), high("high", pair->a.dtype());
  analyzer.define(low, is_upper ? pair->a : pair->b);
  analyzer.define(high, is_upper ? pair->b : pair->a);
  Linear sum = analyzer.linear(low - high);
  for (const auto& term : sum.terms) {
    if (uses(term.atom, low) || uses(term.atom, high)) return std::nullopt;
  }
  if (pair->op == BinaryOp::le || pair->op == BinaryOp::ge) --sum.constant;
  return sum;
}

int64_t slope_of(const Linear& sum, const Var& var) {
  for (const auto& term : sum.terms) {
    if (!term.atom.same_as(var) && uses(term.atom, var)) return 0;
  }
  return sum.coefficient_of(var);
}

Expr trips_below_zero(const Linear& sum, const For& loop) {
  Linear room{{}, -sum.constant - 1};
  DType dtype = room.constant == static_cast<int32_t>(room.constant) ? loop.var.dtype() : dtypes::i64;
  for (const auto& [atom, coefficient] : sum.terms) {
    if (!atom.same_as(loop.var)) room.terms.push_back({atom, -coefficient});
    if (atom.dtype() != dtype) dtype = dtypes::i64;
  }
  const Expr trips = floordiv(room.to_expr(dtype), sum.coefficient_of(loop.var)) + 1 - loop.min;
  return cast(loop.var.dtype(), dtype == loop.var.dtype() ? min(trips, loop.extent) : max(min(trips, loop.extent), 0));
}

}  // namespace stratir::arith
