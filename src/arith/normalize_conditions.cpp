#include <utility>

#include "arith/normalizer.h"
#include "ir/build.h"
#include "ir/lanes.h"
#include "support/numbers.h"

namespace stratir::arith {
namespace {

using ir::BinaryOp;
using ir::Expr;

Expr tidy_binary(const Expr& expr) {
  const auto& binary = expr.get<ir::Binary>();
  const Expr &a = ir::unbroadcast(binary.a), &b = ir::unbroadcast(binary.b);
  if (a.dtype().is_handle()) return expr;
  if (ir::is_logical(binary.op) && !expr.has_effect()) {
    const int64_t neutral = binary.op == BinaryOp::logical_and ? 1 : 0;
    if (ir::is_integer(a, neutral) || ir::is_integer(b, 1 - neutral)) return binary.b;
    if (ir::is_integer(b, neutral) || ir::is_integer(a, 1 - neutral)) return binary.a;
  }
  if (a.dtype().is_vector() || b.dtype().is_vector()) return expr;
  return ir::broadcast(ir::binary(binary.op, a, b, expr.span()), expr.dtype().lanes);
}

Expr tidy_not(const Expr& expr) {
  const Expr& value = ir::unbroadcast(expr.get<ir::Not>().value);
  Expr result;
  if (const auto* twice = value.as<ir::Not>()) {
    result = twice->value;
  } else if (const auto* compare = as_integer_comparison(value)) {
    const BinaryOp op = opposite_of(compare->op);
    result =
        op < BinaryOp::gt
            ? Expr(ir::Binary{op, compare->a, compare->b}, expr.span())
            : Expr(ir::Binary{op == BinaryOp::gt ? BinaryOp::lt : BinaryOp::le, compare->b, compare->a}, expr.span());
  } else {
    result = ir::logical_not(value, expr.span());
  }
  return ir::broadcast(result, expr.dtype().lanes);
}

Expr tidy_select(const Expr& expr) {
  const auto& select = expr.get<ir::Select>();
  const Expr& condition = ir::unbroadcast(select.condition);
  if (const auto known = ir::as_integer(condition); known && (select.lazy || !expr.has_effect())) {
    return *known != 0 ? select.if_true : select.if_false;
  }
  if (ir::equal(select.if_true, select.if_false) && !expr.has_effect()) return select.if_true;
  return Expr(ir::Select{condition, select.if_true, select.if_false, select.lazy}, expr.span());
}

Expr tidy_cast(const Expr& expr) {
  const Expr& value = expr.get<ir::Cast>().value;
  if (const auto* literal = value.as<ir::FloatLiteral>()) {
    return ir::cast(expr.dtype(), ir::float_constant(value.dtype(), round_to(value.dtype(), literal->value)),
                    expr.span());
  }
  const auto* same = value.as<ir::Broadcast>();
  if (same)
    return ir::broadcast(tidy_cast(Expr(ir::Cast{expr.dtype().scalar(), same->value}, expr.span())), same->lanes);
  return value.as<ir::IntLiteral>() ? ir::cast(expr.dtype(), value, expr.span()) : expr;
}

Expr tidy_load(const Expr& expr) {
  const auto& load = expr.get<ir::Load>();
  const auto known = ir::as_integer(ir::unbroadcast(load.predicate));
  if (!known || expr.has_effect()) return expr;
  return *known != 0 ? Expr(ir::Load{load.buffer, load.indices}, expr.span()) : ir::constant(expr.dtype(), 0);
}

Expr tidy_shuffle(const Expr& expr) {
  const auto& shuffle = expr.get<ir::Shuffle>();
  if (shuffle.indices.size() > 1 || expr.has_effect()) return expr;
  int lane = shuffle.indices[0];
  for (const Expr& vector : shuffle.vectors) {
    if (lane < vector.dtype().lanes) return ir::lane_of(vector, lane);
    lane -= vector.dtype().lanes;
  }
  return expr;
}

/// Local rules on a node whose operands are simplified. None of them holds only for finite floats.
Expr tidy(const Expr& expr) {
  switch (expr.kind()) {
    case ir::ExprKind::binary:
      return tidy_binary(expr);
    case ir::ExprKind::logical_not:
      return tidy_not(expr);
    case ir::ExprKind::select:
      return tidy_select(expr);
    case ir::ExprKind::cast:
      return tidy_cast(expr);
    case ir::ExprKind::load:
      return tidy_load(expr);
    case ir::ExprKind::shuffle:
      return tidy_shuffle(expr);
    default:
      return without_hints(expr).as<ir::IntLiteral>() ? without_hints(expr) : expr;
  }
}

}  // namespace

BinaryOp opposite_of(BinaryOp op) {
  constexpr BinaryOp opposites[] = {BinaryOp::ne, BinaryOp::eq, BinaryOp::ge, BinaryOp::gt, BinaryOp::le, BinaryOp::lt};
  return opposites[static_cast<int>(op) - static_cast<int>(BinaryOp::eq)];
}

Sum as_inequality(BinaryOp op, const Sum& difference) {
  const Sum oriented = op == BinaryOp::gt || op == BinaryOp::ge ? difference : scaled(difference, -1);
  return op == BinaryOp::lt || op == BinaryOp::gt ? oriented - 1 : oriented;
}

const ir::Binary* as_integer_comparison(const Expr& expr) {
  const auto* binary = expr.as<ir::Binary>();
  return binary && ir::is_comparison(binary->op) && binary->a.dtype().is_integer() ? binary : nullptr;
}

const Expr& without_hints(const Expr& expr) {
  const bool is_hint = is_call_of(expr, ir::Intrinsic::likely) || is_call_of(expr, ir::Intrinsic::thread_invariant);
  return is_hint ? without_hints(expr.get<ir::Call>().args[0]) : expr;
}

Expr Normalizer::visit_under(const Expr& value, const Expr& condition, bool holds) {
  // In a long chain of `and`, each link would read all before it again.
  constexpr uint32_t max_depth = 48;
  const size_t mark = algebra_.mark();
  if (condition.node()->depth <= max_depth) assume(condition, holds);
  Expr result = visit(value);
  algebra_.undo(mark);
  return result;
}

Expr Normalizer::simplify_other(const Expr& expr) {
  if (const ir::Var var = expr.as_var()) {
    const Expr value = algebra_[algebra_.variable(var)].known.written_value;
    if (value && mode_.expands) return visit(value);
    if (value && value.kind() <= ir::ExprKind::float_literal) return value;
  }
  Expr result = tidy(descend(expr));
  if (result.dtype() != dtypes::boolean) return result;
  const auto known = algebra_.truth_of(result);
  return known ? ir::boolean(*known) : result;
}

std::optional<bool> Normalizer::decide(BinaryOp op, const Sum& difference) {
  if (op != BinaryOp::eq && op != BinaryOp::ne) {
    if (algebra_.prove_nonnegative(as_inequality(op, difference))) return true;
    if (algebra_.prove_nonnegative(as_inequality(opposite_of(op), difference))) return false;
    return std::nullopt;
  }
  const auto holds = [&](BinaryOp order) { return algebra_.prove_nonnegative(as_inequality(order, difference)); };
  if (algebra_.stride(difference).remainder != 0 || holds(BinaryOp::lt) || holds(BinaryOp::gt))
    return op == BinaryOp::ne;
  if (holds(BinaryOp::le) && holds(BinaryOp::ge)) return op == BinaryOp::eq;
  return std::nullopt;
}

/// Writes `difference op 0` with the positive terms on the left, or gives null if a side could then overflow.
Expr Normalizer::write_comparison(BinaryOp op, const Sum& difference, const Expr& original) {
  const DType dtype = original.get<ir::Binary>().a.dtype();
  Sum left, right;
  for (const Term& term : difference)
    (term.coefficient > 0 ? left : right).append({term.atom, std::abs(term.coefficient)});
  const bool constant_is_left = left.is_constant() || (difference.constant > 0 && !right.is_constant());
  (constant_is_left ? left : right).constant = constant_is_left ? difference.constant : -difference.constant;
  if (left.is_constant() && op <= BinaryOp::ne) std::swap(left, right);
  for (const Sum* side : {&left, &right}) {
    if (!is_exact(*side, dtype) || !fits({side->constant, side->constant}, dtype)) return {};
  }
  const DType written = algebra_.has_vector(difference) ? dtype : dtype.scalar();
  const Expr result(ir::Binary{op, algebra_.emit(left, written), algebra_.emit(right, written)}, original.span());
  return ir::broadcast(result, dtype.lanes);
}

Expr Normalizer::simplify_comparison(const Expr& expr) {
  const auto& compare = expr.get<ir::Binary>();
  const DType dtype = compare.a.dtype();
  const bool met_before = std::exchange(met_definition_, false);
  const Sum a = value_of(compare.a), b = value_of(compare.b);
  const bool hides_definitions = met_definition_ && !mode_.expands;
  met_definition_ |= met_before;
  const auto as_given = [&] {
    return tidy(Expr(ir::Binary{compare.op, algebra_.emit(a, dtype), algebra_.emit(b, dtype)}, expr.span()));
  };
  if (expr.has_effect()) return as_given();

  const Sum difference = algebra_.recombine(a - b);
  std::optional<bool> known = decide(compare.op, difference);
  if (!known && hides_definitions) {
    Normalizer expanding(algebra_, {mode_.is_index, true});
    known = decide(compare.op, expanding.value_of(compare.a) - expanding.value_of(compare.b));
  }
  if (known) return ir::constant(expr.dtype(), *known ? 1 : 0);

  Expr result;
  if (is_index_type(dtype) && !algebra_.has_data(a) && !algebra_.has_data(b)) {
    if (compare.op <= BinaryOp::ne) {
      result = write_comparison(compare.op, difference, expr);
    } else {
      const Sum negative = algebra_.reduce_for_sign(as_inequality(opposite_of(compare.op), difference));
      const bool is_strict = compare.op == BinaryOp::lt || compare.op == BinaryOp::gt;
      result = is_strict ? write_comparison(BinaryOp::lt, negative, expr)
                         : write_comparison(BinaryOp::le, negative + 1, expr);
    }
  }
  if (!result) result = as_given();
  if (!result.dtype().is_vector()) known = algebra_.truth_of(result);
  return known ? ir::boolean(*known) : result;
}

void Normalizer::assume_comparison(const Expr& condition, bool holds) {
  const auto& compare = condition.get<ir::Binary>();
  const BinaryOp op = holds ? compare.op : opposite_of(compare.op);
  const bool met_before = std::exchange(met_definition_, false);
  const Sum difference = value_of(compare.a) - value_of(compare.b);
  if (met_definition_ && !mode_.expands)
    Normalizer(algebra_, {mode_.is_index, true}).assume_comparison(condition, holds);
  met_definition_ |= met_before;

  if (op == BinaryOp::eq) {
    algebra_.add_fact(difference);
    algebra_.add_fact(scaled(difference, -1));
  } else if (op != BinaryOp::ne) {
    algebra_.add_fact(as_inequality(op, difference));
  } else if (algebra_.prove_nonnegative(difference)) {
    algebra_.add_fact(difference - 1);
  } else if (algebra_.prove_nonnegative(scaled(difference, -1))) {
    algebra_.add_fact(Sum(-1) - difference);
  } else {
    algebra_.add_truth(Expr(ir::Binary{BinaryOp::ne, compare.a, compare.b}), true);
    algebra_.add_truth(Expr(ir::Binary{BinaryOp::eq, compare.a, compare.b}), false);
  }
}

void Normalizer::assume(const Expr& hinted, bool holds) {
  const Expr& condition = ir::unbroadcast(without_hints(hinted));
  if (condition.dtype() != dtypes::boolean || condition.as<ir::IntLiteral>()) return;
  if (const auto* negation = condition.as<ir::Not>()) return assume(negation->value, !holds);
  if (const auto* both = condition.as<ir::Binary>();
      both && both->op == (holds ? BinaryOp::logical_and : BinaryOp::logical_or)) {
    assume(both->a, holds);
    return assume(both->b, holds);
  }
  if (condition.reads_memory()) return;
  if (as_integer_comparison(condition)) return assume_comparison(condition, holds);
  algebra_.add_truth(condition, holds);
  if (const ir::Var var = condition.as_var()) {
    if (const Expr value = algebra_[algebra_.variable(var)].known.written_value) assume(value, holds);
  }
}

}  // namespace stratir::arith
