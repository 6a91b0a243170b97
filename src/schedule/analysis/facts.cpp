#include "schedule/analysis/facts.h"

#include <algorithm>

#include "ir/build.h"

namespace stratir::schedule {
namespace {

using namespace ir;

struct Factors {
  int64_t constant = 1;
  Exprs others;

  void add(const Expr& expr) {
    const auto* product = expr.as<Binary>();
    int64_t scaled = 0;
    if (product && product->op == BinaryOp::mul) {
      add(product->a);
      add(product->b);
    } else if (as_integer(expr) && !__builtin_mul_overflow(constant, *as_integer(expr), &scaled)) {
      constant = scaled;
    } else {
      others.push_back(expr);
    }
  }
};

bool is_extreme(const Expr& expr) {
  return expr.as<Binary>() && (expr.get<Binary>().op == BinaryOp::min || expr.get<Binary>().op == BinaryOp::max);
}

Expr cancel_factors(const Expr& a, const Expr& b) {
  Factors above, under;
  above.add(a);
  under.add(b);
  if (under.constant == 0 || (under.constant != -1 && above.constant % under.constant != 0)) return {};
  for (const Expr& factor : under.others) {
    const auto found =
        std::find_if(above.others.begin(), above.others.end(), [&](const Expr& other) { return equal(factor, other); });
    if (found == above.others.end()) return {};
    above.others.erase(found);
  }
  const Expr number = constant(a.dtype(), under.constant == -1 ? -above.constant : above.constant / under.constant);
  return above.others.empty() ? number : product(above.others) * number;
}

}  // namespace

Iterators iterators_of(const Sites& loops) {
  Iterators iterators;
  iterators.reserve(loops.size());
  for (const Site* site : loops) iterators.push_back({site->loop()->var, {site->loop()->min, site->loop()->extent}});
  return iterators;
}

Iterators iterators_of(const Block& block) {
  Iterators iterators;
  iterators.reserve(block.axes.size());
  for (const BlockAxis& axis : block.axes) iterators.push_back({axis.var, axis.domain});
  return iterators;
}

Iterators iterators_of(const Block& block, AxisKind kind) {
  Iterators iterators;
  for (const BlockAxis& axis : block.axes) {
    if (axis.axis_kind == kind) iterators.push_back({axis.var, axis.domain});
  }
  return iterators;
}

bool uses_any(const Expr& expr, const Iterators& iterators) {
  if (const auto* node = expr.as<Binary>()) return uses_any(node->a, iterators) || uses_any(node->b, iterators);
  if (!expr || expr.as<IntLiteral>()) return false;
  bool found =
      std::any_of(iterators.begin(), iterators.end(), [&](const Iterator& one) { return one.var.same_as(expr); });
  if (!expr.as<Variable>())
    for_each_child(expr, [&](const Expr& child) { found = found || uses_any(child, iterators); });
  return found;
}

Substitution at_start(const Iterators& iterators) {
  Substitution values;
  for (const Iterator& iterator : iterators) values[iterator.var] = iterator.range.min;
  return values;
}

Substitution bindings_of(const Site& leaf) {
  Substitution values;
  if (!leaf.block()) return values;
  for (const BlockAxis& axis : leaf.block()->axes) values[axis.var] = axis.value;
  return values;
}

Exprs values_of(const Block& block) {
  Exprs values;
  values.reserve(block.axes.size());
  for (const BlockAxis& axis : block.axes) values.push_back(axis.value);
  return values;
}

Expr predicate_of(const Site& leaf) { return leaf.block() ? leaf.block()->predicate : Expr(); }

Expr conjoin(Expr a, const Expr& b) {
  for (const Expr& part : conjuncts(b)) a = logical_and(a, part);
  return a;
}

Expr times(const Expr& a, const Expr& b) {
  if (a.dtype() != b.dtype()) return a * b;
  return is_integer(b, 1) ? a : is_integer(a, 1) ? b : binary(BinaryOp::mul, a, b);
}

Facts::Facts(const Tree& tree, const Site& at) : Analyzer(tree.function()) {
  for (const Param& param : tree.function().params) {
    for (size_t axis = 0; param.buffer && axis < param.buffer->shape.size(); ++axis) {
      if (param.buffer->shape[axis].as<Binary>()) assume(ge(param.buffer->shape[axis], 0));
    }
  }
  bind_path(at);
}

void Facts::bind_path(const Site& site) {
  if (site.parent) bind_path(*site.parent);
  if (const For* loop = site.loop()) bind(loop->var, {loop->min, loop->extent});
  if (const Block* block = site.block()) bind(iterators_of(*block));
}

arith::Interval Facts::rough_bounds(const Expr& index) {
  if (const auto value = as_integer(index)) return {*value, *value};
  if (index.dtype() != dtypes::i32 && index.dtype() != dtypes::i64) return {};
  if (index.as<Variable>()) return bounds(index);
  const auto* node = index.as<Binary>();
  if (!node) return {};
  const arith::Interval a = rough_bounds(node->a);
  if (!a.is_bounded()) return {};
  const int64_t divisor = as_integer(node->b).value_or(0);
  arith::Interval result;
  if (node->op == BinaryOp::add) result = a + rough_bounds(node->b);
  if (node->op == BinaryOp::mul) result = a * rough_bounds(node->b);
  if (node->op == BinaryOp::floor_div && divisor > 0) result = divide_down(a, divisor);
  if (node->op == BinaryOp::floor_mod && divisor > 0) result = {0, divisor - 1};
  return result.within(INT32_MIN, INT32_MAX) ? result : arith::Interval{};
}

void Facts::bind(const Iterators& iterators) {
  for (const Iterator& iterator : iterators) bind(iterator.var, iterator.range);
}

Expr Facts::tidy(const Expr& index) {
  if (as_integer(index)) return index;
  const Expr simple = simplify_index(index);
  if (!any_expr(simple, [](const Expr& part) { return is_extreme(part); })) return simple;
  // The operands of a minimum or a maximum keep the order in which the user wrote them.
  return rewrite_exprs(simple, [&](const Expr& part) {
    if (!is_extreme(part)) return part;
    const Expr swapped(Binary{part.get<Binary>().op, part.get<Binary>().b, part.get<Binary>().a});
    return any_expr(index, [&](const Expr& old) { return equal(old, swapped); }) ? swapped : part;
  });
}

/// Terms go to the side where they are positive, and so does the constant.
Expr Facts::comparison(BinaryOp op, const Expr& a, const Expr& b) {
  const Expr difference = a - b;
  const arith::Linear sum = linear(difference);
  arith::Linear left, right;
  for (const auto& [atom, coefficient] : sum.terms) {
    (coefficient > 0 ? left : right).terms.push_back({atom, std::abs(coefficient)});
  }
  if (left.terms.empty() || (!right.terms.empty() && sum.constant > 0)) {
    left.constant = sum.constant;
  } else {
    right.constant = -sum.constant;
  }
  return binary(op, tidy(left.to_expr(difference.dtype())), tidy(right.to_expr(difference.dtype())));
}

Expr Facts::unless_proven_le(const Expr& a, const Expr& b) {
  return at_most(a, b) ? Expr() : comparison(BinaryOp::le, a, b);
}

Expr Facts::unless_proven_lt(const Expr& a, const Expr& b) {
  return prove(lt(a, b)) ? Expr() : comparison(BinaryOp::lt, a, b);
}

Expr Facts::unless_proven_within(const Expr& index, const Range& range) {
  const auto first = as_integer(range.min), count = as_integer(range.extent);
  if (first == 0 && count && (rough_bounds(index).within(0, *count - 1) || bounds(index).within(0, *count - 1)))
    return {};
  return logical_and(unless_proven_le(range.min, index), unless_proven_lt(index, range.min + range.extent));
}

Expr Facts::unless_proven(const Expr& condition) {
  Expr rest;
  for (const Expr& part : conjuncts(condition)) {
    if (!prove(part)) rest = logical_and(rest, part);
  }
  return rest;
}

bool Facts::same(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return true;
  const auto *x = a.as<IntLiteral>(), *y = b.as<IntLiteral>();
  if (x && y) return x->value == y->value;
  return equal(a, b) || constant(a - b) == 0;
}

bool Facts::at_most(const Expr& a, const Expr& b) {
  const auto *x = a.as<IntLiteral>(), *y = b.as<IntLiteral>();
  if (x && y) return x->value <= y->value;
  return equal(a, b) || prove(le(a, b));
}

Expr Facts::quotient(const Expr& a, const Expr& b) {
  if (is_integer(b, 1) || is_integer(a, 0)) return a;
  if (Expr result = cancel_factors(a, b)) return result;
  if (as_integer(a) || is_integer(b, 0)) return {};
  const Expr result = tidy(floordiv(a, b));
  return same(result * b, a) ? result : Expr();
}

}  // namespace stratir::schedule
