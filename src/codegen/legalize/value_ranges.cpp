#include "codegen/legalize/value_ranges.h"

#include <algorithm>

#include "arith/operator_bounds.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;
using arith::Interval;
using arith::range_of;
using Facts = ValueRanges::Facts;
using Source = ValueRanges::Source;

namespace {

int64_t size_of(Interval range) { return std::max(-range.min, range.max); }

/// What is left of an exact result once `dtype` holds it.
Facts held_in(DType dtype, Facts exact) {
  const Interval limits = range_of(dtype);
  if (exact.range.within(limits.min, limits.max)) return exact;
  if (exact.source == Source::sizes && !exact.wraps && !exact.range.is_bounded() && arith::is_index_type(dtype))
    return exact;
  return {limits, arith::is_index_type(dtype) ? exact.source : Source::data, true};
}

Facts combine(Interval range, const Facts& a, const Facts& b) {
  return {range, std::max(a.source, b.source), a.wraps || b.wraps};
}

/// Null where the operator has no rule for such operands.
std::optional<Interval> exact_range(BinaryOp op, Interval a, Interval b, int bits) {
  // A divisor of zero becomes 1, so unlike the prover this must bound that case too.
  if (op == BinaryOp::div || op == BinaryOp::floor_div) {
    if (b.min < 0) return Interval{-size_of(a), size_of(a)};
    if (b.min == 0 || (op == BinaryOp::div && a.min < 0)) return hull(a, {0, 0});
  }
  if (op == BinaryOp::mod || op == BinaryOp::floor_mod) {
    if (b.min < 0 || (op == BinaryOp::mod && a.min < 0)) return Interval{-size_of(b), size_of(b)};
    b = {std::max<int64_t>(b.min, 1), std::max<int64_t>(b.max, 1)};
  }
  const Interval range = arith::binary_bounds(op, a, b, bits);
  const bool scales = op >= BinaryOp::shift_left && b.is_point() && b.within(0, 30);
  if (op >= BinaryOp::bit_and && !scales && !range.is_bounded()) return std::nullopt;
  return range;
}

/// Whether it divides in a way that would tell a dividend that has wrapped from the exact one.
bool needs_exact_dividend(const Binary& binary) {
  if (!is_division(binary.op)) return false;
  const int64_t divisor = as_integer(binary.b).value_or(0);
  return binary.op != BinaryOp::floor_mod || divisor <= 0 || !is_power_of_two(divisor);
}

/// Gives what says where a kernel goes: the bounds of its loops, and the dividends in its indices.
void for_each_position(const Stmt& body, FunctionRef<void(const Expr&)> callback) {
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) callback(loop->min), callback(loop->extent);
  });
  for_each_access(body, [&](const Access& access) {
    for (const Expr& index : access.indices) {
      for_each_expr(index, [&](const Expr& part) {
        const auto* binary = part.as<Binary>();
        if (binary && needs_exact_dividend(*binary) && !binary->a.reads_memory()) callback(binary->a);
      });
    }
  });
}

}  // namespace

ValueRanges::ValueRanges(const Function& function, Options options) {
  for (const Param& param : function.params) {
    if (options.int64_scalars_count && param.var.dtype() == dtypes::i64) add_size(param.var, {});
    if (!param.buffer && arith::is_index_type(param.var.dtype())) limits_.emplace(param.var, Expr());
  }
  if (!limits_.empty()) {
    for_each_position(function.body, [&](const Expr& position) {
      for (const Var& var : variables_of(position)) {
        if (limits_.contains(var)) add_size(var, {});
      }
    });
  }
  for (const Param& param : function.params) {
    for (const Expr& extent : param.buffer ? param.buffer->shape : Exprs()) {
      for (const Var& var : variables_of(extent)) add_size(var, {0, Interval::no_max});
    }
  }
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) add_loop(*loop, options.data_loops_count);
    const auto* let = stmt.as<Let>();
    if (!let || !let->var.dtype().is_integer()) return;
    const Facts value = of(let->value);
    known_[let->var.node()] = {let->var, {value.range, value.counts() ? value.source : Source::data}};
    limits_[let->var] = let->value;
  });
}

void ValueRanges::add_size(const Var& var, Interval range) {
  if (arith::is_index_type(var.dtype())) known_[var.node()] = {var, {range, Source::sizes}};
}

void ValueRanges::add_loop(const For& loop, bool data_counts) {
  const Facts first = of(loop.min);
  const Facts extent = of(loop.extent);
  Facts facts = combine({first.range.min, (first.range + extent.range + Interval{-1, -1}).max}, first, extent);
  facts.range.max = std::max(facts.range.min, facts.range.max);
  if (facts.counts() && arith::is_index_type(loop.var.dtype())) {
    limits_[loop.var] = max(loop.min, loop.min + loop.extent);
  } else {
    // Bounds that come from data still keep the variable inside its own type.
    const Source source = data_counts && loop.var.dtype() == dtypes::i32 ? Source::constants : Source::data;
    facts = {intersect(facts.range, range_of(loop.var.dtype())), source};
  }
  known_[loop.var.node()] = {loop.var, facts};
}

Facts ValueRanges::of(const Expr& expr) {
  if (const auto* literal = expr.as<IntLiteral>()) {
    const bool has_no_interval = literal->value == INT64_MIN || (literal->value < 0 && literal->dtype.is_unsigned());
    if (has_no_interval) return {range_of(literal->dtype)};
    return {{literal->value, literal->value}, Source::constants};
  }
  if (!expr.dtype().is_integer()) return {range_of(expr.dtype())};
  if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second.facts;
  const Facts facts = compute(expr);
  known_.emplace(expr.node(), Entry{expr, facts});
  return facts;
}

Facts ValueRanges::compute(const Expr& expr) {
  const DType dtype = expr.dtype();
  if (const auto* binary = expr.as<Binary>()) {
    const Facts a = of(binary->a);
    const Facts b = of(binary->b);
    // No interval reaches the upper half of uint64.
    if (dtype.is_unsigned() && (!a.range.has_max() || !b.range.has_max())) return {range_of(dtype)};
    const std::optional<Interval> range = exact_range(binary->op, a.range, b.range, dtype.bits);
    return range ? held_in(dtype, combine(*range, a, b)) : Facts{range_of(dtype)};
  }
  if (const auto* select = expr.as<Select>()) {
    const Facts a = of(select->if_true);
    const Facts b = of(select->if_false);
    return combine(hull(a.range, b.range), a, b);
  }
  if (const auto* ramp = expr.as<Ramp>()) {
    const Facts base = of(ramp->base);
    const Facts stride = of(ramp->stride);
    return held_in(dtype, combine(base.range + stride.range * Interval{0, ramp->lanes - 1}, base, stride));
  }
  if (const auto* cast = expr.as<Cast>()) return held_in(dtype, of(cast->value));
  if (const auto* broadcast = expr.as<Broadcast>()) return of(broadcast->value);
  return {range_of(dtype)};
}

Expr ValueRanges::magnitude(const Expr& expr) {
  const Facts facts = of(expr);
  if (facts.range.is_bounded() || facts.wraps) return constant(dtypes::i64, size_of(facts.range));
  if (const auto* binary = expr.as<Binary>()) return magnitude_of_binary(*binary);
  if (const auto* select = expr.as<Select>()) return max(magnitude(select->if_true), magnitude(select->if_false));
  if (const auto* ramp = expr.as<Ramp>()) return magnitude(ramp->base) + magnitude(ramp->stride) * ramp->lanes;
  if (const auto* converted = expr.as<Cast>()) return magnitude(converted->value);
  if (const auto* broadcast = expr.as<Broadcast>()) return magnitude(broadcast->value);
  const auto limit = limits_.find(expr.as_var());
  if (limit != limits_.end() && limit->second) return magnitude(limit->second);
  const Expr scalar = cast(dtypes::i64, expr);
  return facts.range.min >= 0 ? scalar : max(scalar, scalar * -1);
}

Expr ValueRanges::magnitude_of_binary(const Binary& binary) {
  const Interval right = of(binary.b).range;
  switch (binary.op) {
    case BinaryOp::add:
    case BinaryOp::sub:
      return magnitude(binary.a) + magnitude(binary.b);
    case BinaryOp::mul:
      return magnitude(binary.a) * magnitude(binary.b);
    case BinaryOp::shift_left:
      return magnitude(binary.a) * (int64_t{1} << right.min);
    case BinaryOp::div:
    case BinaryOp::floor_div:
      return right.min > 1 ? floordiv(magnitude(binary.a), right.min) + 1 : magnitude(binary.a);
    case BinaryOp::mod:
    case BinaryOp::floor_mod:
      return magnitude(binary.b);
    default:
      return max(magnitude(binary.a), magnitude(binary.b));
  }
}

}  // namespace stratir::codegen
