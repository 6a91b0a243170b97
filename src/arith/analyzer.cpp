#include "arith/analyzer.h"

#include <algorithm>
#include <unordered_set>

#include "arith/normalizer.h"
#include "arith/relax.h"
#include "arith/solver.h"
#include "ir/build.h"
#include "ir/lanes.h"

namespace stratir::arith {
namespace {

using ir::Expr;

constexpr Normalizer::Mode value_mode{};
constexpr Normalizer::Mode expanded_value_mode{.expands = true};
constexpr Normalizer::Mode index_mode{.is_index = true};
constexpr Normalizer::Mode expanded_index_mode{.is_index = true, .expands = true};

/// A chain of definitions can double in size with each link, so a heavy one is known by its bounds alone.
constexpr uint32_t max_definition_weight = 96;

template <class Result, class Question>
Result answer_or(Algebra& algebra, Result unknown, const Question& question) {
  const size_t mark = algebra.mark();
  try {
    return question();
  } catch (const Overflow&) {
    algebra.undo(mark);
    return unknown;
  }
}

std::optional<Sum> index_sum(Algebra& algebra, const Expr& index) {
  if (!index.dtype().is_integer()) return std::nullopt;
  return answer_or<std::optional<Sum>>(algebra, std::nullopt,
                                       [&] { return Normalizer(algebra, expanded_index_mode).sum_of(index); });
}

Expr simplified(Algebra& algebra, const Expr& expr, Normalizer::Mode mode) {
  return answer_or(algebra, expr, [&] { return Normalizer(algebra, mode).rewrite(expr); });
}

bool is_true(const Expr& condition) { return ir::is_integer(ir::unbroadcast(condition), 1); }

/// Whether expanding the bool variables in `value` stays cheap.
bool is_light(Algebra& algebra, const Expr& value, uint32_t& budget) {
  return !ir::any_expr(value, [&](const Expr& part) {
    const ir::Var var = part.dtype().is_bool() ? part.as_var() : ir::Var();
    const Expr inner = var ? algebra[algebra.variable(var)].known.written_value : Expr();
    return budget-- == 0 || (inner && !is_light(algebra, inner, budget));
  });
}

}  // namespace

int64_t Linear::coefficient_of(const Expr& atom) const {
  for (const Term& term : terms) {
    if (ir::equal(term.atom, atom)) return term.coefficient;
  }
  return 0;
}

Expr Linear::to_expr(DType dtype) const {
  Expr total = ir::constant(dtype, 0);
  for (const Term& term : terms) {
    const Expr part = ir::cast(dtype, term.atom) * ir::constant(dtype, std::abs(term.coefficient));
    total = term.coefficient < 0 ? total - part : total + part;
  }
  return constant < 0 ? total - ir::constant(dtype, -constant) : total + ir::constant(dtype, constant);
}

Analyzer::Analyzer() : algebra_(std::make_unique<Algebra>()) {}

Analyzer::Analyzer(const ir::Function& function) : Analyzer() {
  std::unordered_set<ir::Var> sizes;
  const auto note_sizes = [&](const Expr& extent) {
    if (extent.as<ir::IntLiteral>()) return;
    for (const ir::Var& var : ir::variables_of(extent)) sizes.insert(var);
  };
  bool has_scalars = false;
  for (const ir::Param& param : function.params) {
    has_scalars |= param.var.dtype().is_integer();
    if (!param.buffer) continue;
    for (const Expr& extent : param.buffer->shape) {
      note_sizes(extent);
      if (extent.as_var()) algebra_->add_fact(Sum::of(algebra_->variable(extent.as_var())));
    }
    for (const Expr& stride : param.buffer->strides) note_sizes(stride);
  }
  if (!has_scalars) return;
  ir::for_each_stmt(function.body, [&](const ir::Stmt& stmt) {
    if (stmt.as<ir::For>() || stmt.as<ir::Allocate>() || stmt.as<ir::View>()) ir::for_each_child(stmt, note_sizes, {});
  });
  for (const ir::Param& param : function.params) {
    if (param.var.dtype().is_integer() && !sizes.contains(param.var)) algebra_->introduce(param.var).is_data = true;
  }
}

Analyzer::~Analyzer() = default;

Analyzer::Scope::Scope(Analyzer& analyzer) : analyzer_(analyzer), mark_(analyzer.algebra_->mark()) {}
Analyzer::Scope::~Scope() { analyzer_.algebra_->undo(mark_); }

void Analyzer::bind(const ir::Var& var, const ir::Range& range) {
  Algebra& algebra = *algebra_;
  if (const auto count = ir::as_integer(range.extent);
      count > 0 && count <= INT32_MAX && ir::is_integer(range.min, 0)) {
    Atom::Knowledge& known = algebra.introduce(var);
    known.bounds = {0, *count - 1};
    known.first = 0;
    known.last = *count - 1;
    return;
  }
  answer_or(algebra, false, [&] {
    Normalizer normalizer(algebra, expanded_index_mode);
    const Sum first = normalizer.value_of(range.min), extent = normalizer.value_of(range.extent);
    const Sum last = first + extent - 1;
    algebra.add_fact(extent - 1);
    const Interval values{algebra.bounds(first).min, algebra.bounds(last).max};
    Atom::Knowledge& known = algebra.introduce(var);
    known.bounds = values;
    if (!algebra.reads_memory(first)) known.first = first;
    if (!algebra.reads_memory(last)) known.last = last;
    const Sum self = Sum::of(algebra.variable(var));
    if (!first.is_constant()) algebra.add_fact(self - first);
    if (!last.is_constant()) algebra.add_fact(last - self);
    return true;
  });
}

void Analyzer::define(const ir::Var& var, const Expr& value) {
  Algebra& algebra = *algebra_;
  if (!var.dtype().is_integer()) {
    uint32_t budget = max_definition_weight;
    const bool is_useful = value.as<ir::FloatLiteral>() || (var.dtype() == dtypes::boolean && !value.reads_memory() &&
                                                            is_light(algebra, value, budget));
    if (is_useful) algebra.introduce(var).written_value = value;
    return;
  }
  const bool is_known = answer_or(algebra, false, [&] {
    const Sum sum = Normalizer(algebra, expanded_value_mode).value_of(value);
    const Interval values = algebra.bounds(sum);
    const Stride steps = algebra.stride(sum);
    Atom::Knowledge& known = algebra.introduce(var);
    known.bounds = values;
    known.stride = steps;
    known.is_data = algebra.has_data(sum);
    if (!algebra.reads_memory(sum) && algebra.weight(sum) <= max_definition_weight) known.value = sum;
    return true;
  });
  if (!is_known) algebra.introduce(var).is_data = true;
}

void Analyzer::assume(const Expr& condition) {
  if (!condition) return;
  answer_or(*algebra_, false, [&] {
    Normalizer(*algebra_, value_mode).assume(condition, true);
    return true;
  });
}

Expr Analyzer::simplify(const Expr& value) { return simplified(*algebra_, value, value_mode); }
Expr Analyzer::simplify_index(const Expr& index) { return simplified(*algebra_, index, index_mode); }
Expr Analyzer::expand_index(const Expr& index) { return simplified(*algebra_, index, expanded_index_mode); }

bool Analyzer::prove_quickly(const Expr& condition) {
  return is_true(simplified(*algebra_, condition, expanded_value_mode));
}

bool Analyzer::prove(const Expr& condition) {
  const Expr rest = simplified(*algebra_, condition, expanded_value_mode);
  if (rest.as<ir::IntLiteral>() || is_true(rest)) return is_true(rest);
  return !answer_or(*algebra_, true, [&] { return may_all_hold(*algebra_, {ir::logical_not(rest)}, false); });
}

bool Analyzer::prove_equal(const Expr& index, const Expr& other) {
  if (ir::equal(index, other)) return !index.has_effect();
  const auto a = index_sum(*algebra_, index), b = index_sum(*algebra_, other);
  if (!a || !b) return false;
  return answer_or(*algebra_, false, [&] {
    const Sum difference = algebra_->recombine(*a - *b);
    if (difference.is_constant()) return difference.constant == 0;
    // Free variables that do not cancel can always be told apart.
    const auto is_free = [&](const Term& term) {
      const Atom& atom = (*algebra_)[term.atom];
      return atom.kind <= Atom::Kind::opaque && atom.known.facts.empty();
    };
    if (std::all_of(difference.begin(), difference.end(), is_free)) return false;
    return !may_all_hold(*algebra_, {ir::ne(index, other)}, true);
  });
}

bool Analyzer::may_hold(const ir::Exprs& conditions) {
  return answer_or(*algebra_, true, [&] { return may_all_hold(*algebra_, conditions, true); });
}

std::optional<int64_t> Analyzer::constant(const Expr& index) {
  if (const auto literal = ir::as_integer(index)) return literal;
  const Interval values = bounds(index);
  return values.is_point() ? std::optional(values.min) : std::nullopt;
}

Interval Analyzer::bounds(const Expr& index) {
  if (index.dtype().is_bool()) return {0, 1};
  const auto sum = index_sum(*algebra_, index);
  return sum ? answer_or(*algebra_, Interval{}, [&] { return algebra_->bounds(*sum, 2); }) : Interval{};
}

Stride Analyzer::stride(const Expr& index) {
  const auto sum = index_sum(*algebra_, index);
  return sum ? answer_or(*algebra_, Stride{}, [&] { return algebra_->stride(*sum); }) : Stride{};
}

Linear Analyzer::linear(const Expr& index) {
  const Linear whole{{{index, 1}}, 0};
  const auto sum = index_sum(*algebra_, index);
  if (!sum) return whole;
  return answer_or(*algebra_, whole, [&] {
    Linear result{{}, sum->constant};
    for (const Term& term : *sum) {
      const Atom& atom = (*algebra_)[term.atom];
      const DType dtype = atom.is_vector ? index.dtype() : index.dtype().scalar();
      result.terms.push_back({atom.expr ? atom.expr : algebra_->emit(Sum::of(term.atom), dtype), term.coefficient});
    }
    std::stable_sort(result.terms.begin(), result.terms.end(), [](const Linear::Term& a, const Linear::Term& b) {
      return std::abs(a.coefficient) > std::abs(b.coefficient);
    });
    return result;
  });
}

Extremes Analyzer::relax(const Expr& index, FunctionRef<bool(const ir::Var&)> varies) {
  const auto sum = index_sum(*algebra_, index);
  if (!sum) return {};
  const DType dtype = is_index_type(index.dtype()) ? index.dtype().scalar() : dtypes::i64;
  const auto end = [&](bool greatest) {
    return answer_or(*algebra_, Expr(), [&] {
      const auto found = extreme_of(*algebra_, *sum, greatest, dtype, varies);
      return found && fits({found->constant, found->constant}, dtype) ? algebra_->emit(*found, dtype) : Expr();
    });
  };
  return {end(false), end(true)};
}

}  // namespace stratir::arith
