#include <algorithm>
#include <utility>

#include "arith/normalizer.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::arith {
namespace {

using ir::BinaryOp;
using ir::Expr;

/// Beyond these, multiplying out or adding up would cost more than it can find.
constexpr size_t max_product_terms = 16;
constexpr size_t max_sum_terms = 64;

}  // namespace

Expr Normalizer::visit(const Expr& expr) {
  if (expr.kind() <= ir::ExprKind::string_literal) return expr;
  Expr result = expr.dtype().is_integer()     ? algebra_.emit(sum_of(expr), expr.dtype())
                : as_integer_comparison(expr) ? simplify_comparison(expr)
                                              : simplify_other(expr);
  return ir::equal(result, expr) ? expr : result;
}

Expr Normalizer::visit_index(const Expr& index) {
  const bool before = std::exchange(mode_.is_index, true);
  Expr result = visit(index);
  mode_.is_index = before;
  return result;
}

bool Normalizer::is_exact(const Sum& sum, DType dtype) {
  if (sum.is_atom() && algebra_[sum.begin()->atom].expr &&
      algebra_[sum.begin()->atom].expr.dtype().scalar() == dtype.scalar())
    return true;
  const bool has_data = algebra_.has_data(sum);
  if (mode_.is_index && !has_data && is_index_type(dtype)) return true;
  const Interval values = algebra_.bounds(sum);
  if (fits(values, dtype)) return true;
  if (has_data || values.is_bounded() || !is_index_type(dtype)) return false;
  // Nobody scales a size by a billion. That is a hash of a loop variable, which is meant to wrap.
  const int64_t limit = int64_t{1} << (dtype.bits - 12);
  return std::abs(sum.constant) <= limit &&
         std::all_of(sum.begin(), sum.end(), [&](const Term& term) { return std::abs(term.coefficient) <= limit; });
}

Sum Normalizer::settle(Sum sum, DType dtype) {
  if (is_exact(sum, dtype)) return sum;
  if (sum.is_constant() && dtype.is_signed()) return wrap_to(dtype, sum.constant);
  const DType written = algebra_.has_vector(sum) ? dtype : dtype.scalar();
  // Operands of no known value, so that the bounds are those of the type.
  const Sum unknown = algebra_.opaque(Expr(ir::Call{dtypes::i64, ir::Intrinsic::undef, {}}), true);
  const Sum wrapped = algebra_.opaque(algebra_.emit(sum, written), true, unknown, unknown);
  algebra_.weigh(wrapped.begin()->atom, algebra_.weight(sum));
  return wrapped;
}

Sum Normalizer::value_of(const Expr& expr) { return settle(sum_of(expr), expr.dtype()); }

Sum Normalizer::opaque(const Expr& expr, const Sum& a, const Sum& b) {
  const bool is_derived = expr.as<ir::Binary>() || expr.as<ir::Select>() ||
                          (expr.as<ir::Cast>() && expr.get<ir::Cast>().value.dtype().is_bool());
  Sum sum = algebra_.opaque(expr, !is_derived || !is_index_type(expr.dtype()), a, b);
  if (expr.reads_memory()) return sum;
  const Interval values = algebra_.bounds(sum.begin()->atom);
  return values.is_point() ? values.min : sum;
}

Sum Normalizer::sum_of(const Expr& expr) {
  switch (expr.kind()) {
    case ir::ExprKind::int_literal: {
      const int64_t value = expr.get<ir::IntLiteral>().value;
      const bool is_huge = value > INT64_MAX / 4 || value < (expr.dtype().is_signed() ? INT64_MIN / 4 : 0);
      return is_huge ? algebra_.opaque(expr, true) : Sum(value);
    }
    case ir::ExprKind::variable:
      return variable_sum(expr.as_var());
    case ir::ExprKind::binary:
      return binary_sum(expr);
    case ir::ExprKind::cast:
      return cast_sum(expr);
    case ir::ExprKind::select:
      return select_sum(expr);
    case ir::ExprKind::broadcast:
      if (expr.has_effect()) break;
      return sum_of(expr.get<ir::Broadcast>().value);
    case ir::ExprKind::ramp: {
      if (expr.has_effect() || !is_index_type(expr.dtype())) break;
      const auto& ramp = expr.get<ir::Ramp>();
      const Sum base = sum_of(ramp.base);
      return base + algebra_.multiply(sum_of(ramp.stride), algebra_.lane(ramp.lanes));
    }
    case ir::ExprKind::load:
    case ir::ExprKind::shuffle: {
      const Expr result = simplify_other(expr);
      return result.kind() == expr.kind() ? opaque(result) : sum_of(result);
    }
    default:
      break;
  }
  return opaque(descend(expr));
}

Sum Normalizer::variable_sum(const ir::Var& var) {
  const AtomId id = algebra_.variable(var);
  if (const Interval values = algebra_.bounds(id); values.is_point() && std::abs(values.min) <= INT64_MAX / 4)
    return values.min;
  const std::optional<Sum>& value = algebra_[id].known.value;
  met_definition_ |= value.has_value();
  return value && mode_.expands ? *value : Sum::of(id);
}

std::optional<Sum> Normalizer::ring_sum(BinaryOp op, const Sum& a, const Sum& b, DType dtype) {
  const bool is_product = op == BinaryOp::mul && !a.is_constant() && !b.is_constant();
  const bool is_data = !mode_.is_index && (algebra_.has_data(a) || algebra_.has_data(b));
  if (is_product ? is_data || a.size() * b.size() > max_product_terms ||
                       algebra_.weight(a) + algebra_.weight(b) > 4 * max_sum_terms
                 : a.size() + b.size() > max_sum_terms) {
    return std::nullopt;
  }
  // What a program computes from memory is left in the shape that its author gave it.
  if (is_data && (algebra_.reads_memory(a) || algebra_.reads_memory(b))) return std::nullopt;
  Sum result = algebra_.recombine(op == BinaryOp::mul ? algebra_.multiply(a, b) : op == BinaryOp::add ? a + b : a - b);
  if (is_data && !is_exact(result, dtype)) return std::nullopt;
  return result;
}

/// The operands are exact.
std::optional<Sum> Normalizer::rounding_sum(BinaryOp op, const Sum& a, const Sum& b, const Expr& expr) {
  const DType dtype = expr.dtype();
  if (op == BinaryOp::min) return algebra_.minimum(a, b, dtype);
  if (op == BinaryOp::max) return algebra_.maximum(a, b, dtype);
  const bool has_data = algebra_.has_data(a) || algebra_.has_data(b);
  if (op >= BinaryOp::bit_and) {
    if (has_data || !b.is_constant() || b.constant < 0) return std::nullopt;
    if (op == BinaryOp::bit_and && is_power_of_two(b.constant + 1)) return algebra_.modulo(a, b + 1, dtype);
    if (op < BinaryOp::shift_left || b.constant >= 31) return std::nullopt;
    const int64_t power = int64_t{1} << b.constant;
    return op == BinaryOp::shift_left ? scaled(a, power) : algebra_.divide(a, power, dtype);
  }
  const Interval divisor = algebra_.bounds(b);
  if (divisor.min < 0 || divisor.max <= 0 || (has_data && !b.is_constant())) return std::nullopt;
  if (op <= BinaryOp::mod && !algebra_.prove_nonnegative(a)) return std::nullopt;
  // The rules move constants out of the dividend, which data at the edge of its type has no room for.
  if (has_data && !a.is_atom() && !algebra_.bounds(a).within(INT32_MIN / 4, INT32_MAX / 4)) return std::nullopt;
  if (op == BinaryOp::div || op == BinaryOp::floor_div) return algebra_.divide(a, b, dtype, expr.span());
  return algebra_.modulo(a, b, dtype, expr.span());
}

Sum Normalizer::binary_sum(const Expr& expr) {
  const auto& binary = expr.get<ir::Binary>();
  const DType dtype = expr.dtype();
  const bool has_rules = is_index_type(dtype) && !expr.has_effect();
  Sum a = sum_of(binary.a), b = sum_of(binary.b);
  if (has_rules && binary.op <= BinaryOp::mul) {
    if (auto result = ring_sum(binary.op, a, b, dtype)) return std::move(*result);
  }
  a = settle(std::move(a), dtype);
  b = settle(std::move(b), dtype);
  if (has_rules && binary.op > BinaryOp::mul) {
    if (auto result = rounding_sum(binary.op, a, b, expr)) return std::move(*result);
  }
  const bool is_uniform = !algebra_.has_vector(a) && !algebra_.has_vector(b);
  const DType written = is_uniform ? dtype.scalar() : dtype;
  const Expr left = algebra_.emit(a, written), right = algebra_.emit(b, written);
  const Expr result = ir::binary(binary.op, left, right, expr.span());
  if (result.as<ir::IntLiteral>()) return sum_of(result);
  if (result.same_as(left)) return a;
  if (result.same_as(right)) return b;
  return opaque(ir::equal(result, expr) ? expr : result, a, b);
}

Sum Normalizer::cast_sum(const Expr& expr) {
  const Expr& operand = expr.get<ir::Cast>().value;
  const DType from = operand.dtype(), to = expr.dtype();
  if (!from.is_integer()) {
    const Expr result = ir::cast(to, visit(operand), expr.span());
    if (const auto* same = result.as<ir::Broadcast>()) return sum_of(same->value);
    return result.as<ir::IntLiteral>() ? sum_of(result) : opaque(result);
  }
  const Sum value = value_of(operand);
  if (value.is_constant()) return sum_of(ir::constant(to.scalar(), value.constant));
  if (from == to || (is_index_type(to) && !expr.has_effect() && is_exact(value, to))) return value;
  const int lanes = algebra_.has_vector(value) ? to.lanes : 1;
  const Expr result = ir::cast(to.with_lanes(lanes), algebra_.emit(value, from.with_lanes(lanes)), expr.span());
  return opaque(result, value);
}

Sum Normalizer::select_sum(const Expr& expr) {
  const auto& select = expr.get<ir::Select>();
  const DType dtype = expr.dtype();
  Expr condition = visit(select.condition);
  if (const auto* same = condition.as<ir::Broadcast>()) condition = Expr(same->value);
  if (const auto known = ir::as_integer(condition); known && (select.lazy || !expr.has_effect())) {
    return sum_of(*known != 0 ? select.if_true : select.if_false);
  }
  const auto side = [&](const Expr& value, bool holds) {
    const size_t mark = algebra_.mark();
    if (select.lazy) assume(condition, holds);
    Sum sum = value_of(value);
    Expr written = algebra_.emit(sum, dtype);
    algebra_.undo(mark);
    return std::pair(std::move(sum), std::move(written));
  };
  const auto [a, if_true] = side(select.if_true, true);
  const auto [b, if_false] = side(select.if_false, false);
  if (ir::equal(if_true, if_false) && !expr.has_effect() && !if_true.reads_memory()) return sum_of(if_true);
  const Expr result(ir::Select{condition, if_true, if_false, select.lazy}, expr.span());
  return opaque(ir::equal(result, expr) ? expr : result, a, b);
}

}  // namespace stratir::arith
