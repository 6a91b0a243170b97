#include "arith/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/sharing.h"

namespace stratir::arith {
namespace {

using namespace ir;

constexpr size_t max_custom_outputs = 5;
constexpr size_t max_statements = 64;

/// The stores of a body, with its bindings written out. Empty for a body that does anything else.
std::vector<Store> stores_of(const Stmt& body) {
  if (const auto* branch = body.as<If>(); branch && !branch->else_body && !branch->condition.has_effect()) {
    std::vector<Store> stores = stores_of(branch->then_body);
    for (Store& store : stores)
      store.value = if_then_else(branch->condition, store.value, load(store.buffer, store.indices));
    return stores;
  }
  std::vector<Store> stores;
  Substitution lets;
  if (items_of(body).size() > max_statements) return {};
  for (const Stmt& item : items_of(body)) {
    const auto* let = item.as<Let>();
    if (!let && !item.as<Store>()) return {};
    const Stmt expanded = substitute(item, lets);
    bool is_stale = false;  // It reads what an earlier store of this step has written.
    for_each_access(item, [&](const Access& access) {
      for (const Store& earlier : stores) is_stale |= earlier.buffer->data == access.buffer->data;
    });
    if (is_stale) return {};
    if (let) {
      if (let->value.has_effect() || is_too_large_to_inline(expanded.get<Let>().value)) return {};
      lets[let->var] = expanded.get<Let>().value;
    } else {
      stores.push_back(expanded.get<Store>());
      if (stores.back().predicate || stores.back().value.has_effect()) return {};
    }
  }
  return stores;
}

bool reads_output(const Expr& expr, const Exprs& outputs) {
  return expr.reads_memory() && any_expr(expr, [&](const Expr& part) {
           const auto* load = part.as<Load>();
           return load && std::any_of(outputs.begin(), outputs.end(), [&](const Expr& output) {
                    return output.get<Load>().buffer->data == load->buffer->data;
                  });
         });
}

Expr identity_of(BinaryOp op, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (op) {
    case BinaryOp::add:
    case BinaryOp::bit_or:
    case BinaryOp::bit_xor:
    case BinaryOp::logical_or:
      return constant(dtype, 0);
    case BinaryOp::mul:
    case BinaryOp::logical_and:
      return constant(dtype, 1);
    case BinaryOp::bit_and:
      return constant(dtype, -1);
    case BinaryOp::min:
      return dtype.is_float() ? float_constant(dtype, infinity) : max_value(dtype);
    case BinaryOp::max:
      return dtype.is_float() ? float_constant(dtype, -infinity) : min_value(dtype);
    default:
      return {};
  }
}

/// Spells `a - b` and `fma(a, b, c)` as sums.
Expr as_sum(const Expr& expr) {
  const auto* difference = expr.as<Binary>();
  if (difference && difference->op == BinaryOp::sub) {
    return Expr(Binary{BinaryOp::add, difference->a, negate(difference->b)});
  }
  const auto* fused = expr.as<Call>();
  if (!fused || fused->intrinsic != Intrinsic::fma) return expr;
  return Expr(Binary{BinaryOp::add, fused->args[2], fused->args[0] * fused->args[1]});
}

struct Chain {
  BinaryOp op;
  Expr value;
};

/// Reads `update` as `output op a op b ...`, in any order and grouping.
std::optional<Chain> match_chain(const Expr& update, const Expr& output, const Exprs& outputs) {
  if (const auto* choice = update.as<Select>(); choice && equal(choice->if_false, output)) {
    auto chain =
        reads_output(choice->condition, outputs) ? std::nullopt : match_chain(choice->if_true, output, outputs);
    if (chain) chain->value = if_then_else(choice->condition, chain->value, identity_of(chain->op, output.dtype()));
    return chain;
  }
  const auto* narrowed = update.as<Cast>();
  Expr rest = as_sum(narrowed ? narrowed->value : update);
  if (!rest.as<Binary>()) return std::nullopt;
  Chain chain{rest.get<Binary>().op, {}};
  const bool compares = chain.op == BinaryOp::min || chain.op == BinaryOp::max;
  const DType dtype = output.dtype();
  if (narrowed && (dtype.is_float() ? !rest.dtype().is_float() : compares || !rest.dtype().is_integer())) {
    return std::nullopt;
  }
  const Expr start = cast(rest.dtype(), output);
  while (!equal(rest, start)) {
    const auto* link = rest.as<Binary>();
    if (!link || link->op != chain.op) return std::nullopt;
    const bool left = reads_output(link->a, outputs);
    if (left == reads_output(link->b, outputs)) return std::nullopt;
    const Expr& operand = left ? link->b : link->a;
    chain.value = chain.value ? binary(chain.op, operand, chain.value) : operand;
    rest = as_sum(left ? link->a : link->b);
  }
  if (!identity_of(chain.op, dtype)) return std::nullopt;
  chain.value = cast(dtype, chain.value);
  return chain;
}

bool match_chains(const Exprs& updates, Reduction& reduction) {
  Reducer& reducer = reduction.reducer;
  reduction.is_idempotent = true;
  for (size_t at = 0; at < updates.size(); ++at) {
    const auto chain = match_chain(updates[at], reduction.outputs[at], reduction.outputs);
    if (!chain) return false;
    reduction.values.push_back(chain->value);
    reducer.results.push_back(binary(chain->op, reducer.lhs[at], reducer.rhs[at]));
    reducer.identity.push_back(identity_of(chain->op, updates[at].dtype()));
    reduction.is_idempotent &=
        chain->op != BinaryOp::add && chain->op != BinaryOp::mul && chain->op != BinaryOp::bit_xor;
  }
  return true;
}

/// Tries a reducer on small numbers, which often tie, and then on large ones, on fractions, and on those around its own
/// literals, where a threshold or a clamp shows. NaN stands for what it cannot compute.
class Trial {
 public:
  using Tuple = std::vector<double>;
  explicit Trial(const Reducer& reducer) : reducer_(reducer) {
    for (const Expr& result : reducer.results) {
      for_each_expr(result, [&](const Expr& part) {
        if (!part.as<IntLiteral>() && !part.as<FloatLiteral>()) return;
        const double value = evaluate(part, {}, {});
        if (std::abs(value) < 4 || std::abs(value) > largest_landmark) return;
        landmarks_.insert(landmarks_.end(), {value, value + 1, value - 1, value * 0.75, -value * 0.75, -value});
      });
    }
  }

  /// Whether `law` gives two equal tuples wherever it can be computed, and can be computed often.
  bool holds(FunctionRef<std::pair<Tuple, Tuple>(const Tuple&, const Tuple&, const Tuple&)> law) {
    constexpr int small_rounds = 64, rounds = 2 * small_rounds;
    int computed = 0;
    for (int round = 0; round < rounds; ++round) {
      const bool is_small = round < small_rounds;
      const Tuple a = sample(is_small), b = sample(is_small), c = sample(is_small);
      const auto [left, right] = law(a, b, c);
      double distance = 0;
      for (size_t at = 0; at < left.size(); ++at) {
        distance += std::abs(left[at] - right[at]) / (1 + std::abs(left[at]) * 1e-3);
      }
      if (!std::isfinite(distance)) continue;
      if (distance > 1e-6) return false;
      ++computed;
    }
    return computed >= small_rounds / 4;
  }

  Tuple operator()(const Tuple& lhs, const Tuple& rhs) const { return evaluate(reducer_.results, lhs, rhs); }

  Tuple evaluate(const Exprs& exprs, const Tuple& lhs, const Tuple& rhs) const {
    Tuple results;
    for (const Expr& expr : exprs) results.push_back(evaluate(expr, lhs, rhs));
    return results;
  }

 private:
  /// Doubles hold products of three such numbers exactly, or nearly.
  static constexpr double largest_landmark = 1 << 17;

  Tuple sample(bool is_small) {
    Tuple tuple;
    for (const Var& var : reducer_.lhs) {
      state_ = state_ * 1664525 + 1013904223;
      const DType dtype = var.dtype();
      const int pick = static_cast<int>(state_ >> 16);
      const bool has_sign = dtype.is_signed() || dtype.is_float();
      double value = pick % (dtype.is_bool() ? 2 : 5) - (has_sign ? 1 : 0);
      if (!is_small && !dtype.is_bool()) value = landmarks_[pick % landmarks_.size()];
      tuple.push_back(dtype.is_float() ? value : std::trunc(has_sign ? value : std::abs(value)));
    }
    return tuple;
  }

  double evaluate(const Expr& expr, const Tuple& lhs, const Tuple& rhs) const {
    for (size_t at = 0; at < lhs.size(); ++at) {
      if (expr.same_as(reducer_.lhs[at])) return lhs[at];
      if (expr.same_as(reducer_.rhs[at])) return rhs[at];
    }
    if (const auto number = as_integer(expr)) return static_cast<double>(*number);
    if (const auto* literal = expr.as<FloatLiteral>()) return literal->value;
    Tuple x;
    for_each_child(expr, [&](const Expr& child) { x.push_back(evaluate(child, lhs, rhs)); });
    if (expr.as<Select>()) return std::isnan(x[0]) ? x[0] : x[x[0] != 0 ? 1 : 2];
    if (std::any_of(x.begin(), x.end(), [](double operand) { return std::isnan(operand); })) return NAN;
    if (expr.as<Cast>()) return expr.dtype().is_float() ? x[0] : std::trunc(x[0]);
    if (expr.as<Not>()) return x[0] == 0 ? 1 : 0;
    if (const auto* pair = expr.as<Binary>()) return evaluate(*pair, x[0], x[1]);
    return expr.as<Call>() ? evaluate(expr.get<Call>().intrinsic, x) : NAN;
  }

  static double evaluate(const Binary& pair, double a, double b) {
    const DType dtype = pair.a.dtype().is_float() ? dtypes::f64 : dtypes::i64;
    const Expr result = fold(pair.op, float_constant(dtype, a), float_constant(dtype, b));
    if (const auto number = as_integer(result)) return static_cast<double>(*number);
    return result ? result.get<FloatLiteral>().value : NAN;
  }

  static double evaluate(Intrinsic intrinsic, const Tuple& x) {
    switch (intrinsic) {
      case Intrinsic::exp:
        return std::exp(x[0]);
      case Intrinsic::exp2:
        return std::exp2(x[0]);
      case Intrinsic::log:
        return std::log(x[0]);
      case Intrinsic::abs:
        return std::abs(x[0]);
      case Intrinsic::isnan:
        return 0;
      default:
        return NAN;
    }
  }

  const Reducer& reducer_;
  std::vector<double> landmarks_{-100, -7, -2.5, 0.25, 1.5, 6, 11, 120};
  uint32_t state_ = 1;
};

/// The largest parts of `expr` that read no output and are no literals. False if an output is read at another place.
bool collect_operands(const Expr& expr, const Exprs& outputs, Exprs& operands) {
  const auto is_in = [&](const Exprs& list) {
    return std::any_of(list.begin(), list.end(), [&](const Expr& item) { return equal(item, expr); });
  };
  if (is_in(outputs) || is_in(operands) || expr.as<IntLiteral>() || expr.as<FloatLiteral>()) return true;
  if (!reads_output(expr, outputs)) {
    operands.push_back(expr);
    return true;
  }
  bool fits = !expr.as<Load>();
  for_each_child(expr, [&](const Expr& child) { fits = fits && collect_operands(child, outputs, operands); });
  return fits;
}

/// Writes updates over the reducer's variables.
class Abstraction final : public Rewriter {
 public:
  explicit Abstraction(const Reduction& reduction) : reduction_(reduction) {}

 private:
  using Rewriter::visit;
  Expr visit(const Expr& expr) override {
    for (size_t at = 0; at < reduction_.outputs.size(); ++at) {
      if (equal(expr, reduction_.outputs[at])) return reduction_.reducer.lhs[at];
      if (equal(expr, reduction_.values[at])) return reduction_.reducer.rhs[at];
    }
    return descend(expr);
  }

  const Reduction& reduction_;
};

/// Takes `reduction.values` for the right operands, and keeps the reducer if it behaves as one.
bool try_operands(const Exprs& updates, Reduction& reduction) {
  using Tuple = Trial::Tuple;
  for (size_t at = 0; at < updates.size(); ++at) {
    if (reduction.values[at].dtype() != updates[at].dtype()) return false;
  }
  reduction.reducer.results = Abstraction(reduction).rewrite(updates);
  Trial f(reduction.reducer);
  if (!f.holds(
          [&](const Tuple& a, const Tuple& b, const Tuple& c) { return std::pair(f(f(a, b), c), f(a, f(b, c))); })) {
    return false;
  }
  reduction.is_commutative =
      f.holds([&](const Tuple& a, const Tuple& b, const Tuple&) { return std::pair(f(a, b), f(b, a)); });
  reduction.is_idempotent = f.holds([&](const Tuple& a, const Tuple&, const Tuple&) { return std::pair(f(a, a), a); });
  if (reduction.is_idempotent) return true;
  if (reduction.initial.empty()) return false;
  const Tuple start = f.evaluate(reduction.initial, {}, {});
  if (!f.holds([&](const Tuple& a, const Tuple&, const Tuple&) { return std::pair(f(start, a), a); })) return false;
  reduction.reducer.identity = reduction.initial;
  return true;
}

/// Reducers such as argmax. The text does not say which operand belongs to which output, so each order is tried.
bool match_custom(const Exprs& updates, Reduction& reduction) {
  Exprs operands;
  for (const Expr& update : updates) {
    if (!reads_output(update, reduction.outputs) || !collect_operands(update, reduction.outputs, operands))
      return false;
  }
  if (operands.size() != updates.size() || operands.size() > max_custom_outputs) return false;
  std::vector<size_t> order;
  for (size_t at = 0; at < operands.size(); ++at) order.push_back(at);
  do {
    reduction.values.clear();
    for (const size_t at : order) reduction.values.push_back(operands[at]);
    if (try_operands(updates, reduction)) return true;
  } while (std::next_permutation(order.begin(), order.end()));
  return false;
}

}  // namespace

std::optional<Reduction> match_reduction(const Block& block) {
  const std::vector<Store> stores = stores_of(block.body), inits = stores_of(block.init);
  if (stores.empty() || (block.init && inits.size() != stores.size())) return std::nullopt;
  Reduction blank;
  Exprs updates;
  for (const Store& update : stores) {
    blank.outputs.push_back(load(update.buffer, update.indices, update.value.span()));
    blank.reducer.lhs.emplace_back("x", update.value.dtype());
    blank.reducer.rhs.emplace_back("y", update.value.dtype());
    updates.push_back(update.value);
    for (const Store& init : inits) {
      if (init.buffer == update.buffer && equal(init.indices, update.indices)) blank.initial.push_back(init.value);
    }
  }
  if (blank.initial.size() != inits.size()) return std::nullopt;
  if (Reduction reduction = blank; match_chains(updates, reduction)) return reduction;
  if (Reduction reduction = blank; match_custom(updates, reduction)) return reduction;
  return std::nullopt;
}

Exprs combine(const Reducer& reducer, const Exprs& lhs, const Exprs& rhs) {
  Substitution operands;
  for (size_t at = 0; at < lhs.size(); ++at) {
    operands[reducer.lhs[at]] = lhs[at];
    operands[reducer.rhs[at]] = rhs[at];
  }
  Exprs results;
  for (const Expr& result : reducer.results) results.push_back(substitute(result, operands));
  return results;
}

}  // namespace stratir::arith
