#include "arith/solver.h"

#include <algorithm>

#include "arith/normalizer.h"
#include "arith/omega.h"
#include "ir/build.h"

namespace stratir::arith {
namespace {

using ir::BinaryOp;
using ir::Expr;

/// A condition with its negations pushed down to sums.
struct Formula {
  enum class Kind : uint8_t { all, any, zero, nonnegative } kind;
  Sum sum{};
  std::vector<Formula> parts{};
};

Formula nonnegative(Sum sum) { return {Formula::Kind::nonnegative, std::move(sum)}; }
Formula either(Formula a, Formula b) { return {Formula::Kind::any, 0, {std::move(a), std::move(b)}}; }

class Solver {
 public:
  Solver(Algebra& algebra, bool is_index) : algebra_(algebra), is_index_(is_index) {}

  bool run(const ir::Exprs& conditions) {
    for (const Expr& condition : conditions) {
      if (condition) require(read(condition, true, is_index_));
    }
    // Only what shares an unknown with the question can bear on it.
    const auto& truths = algebra_.truths();
    for (size_t at = truths.size() - std::min(truths.size(), max_truths); at < truths.size(); ++at) {
      const auto [condition, holds] = truths[at];
      if (Formula truth = read(condition, holds, false); touches_unknown(truth)) require(std::move(truth));
    }
    for (size_t at = 0; at < unknowns_.size(); ++at) {
      if (at >= max_unknowns) return true;
      describe(unknowns_[at]);
    }
    std::vector<const Formula*> open;
    for (const Formula& formula : required_) open.push_back(&formula);
    return search({}, std::move(open));
  }

 private:
  static constexpr size_t max_truths = 8;
  static constexpr size_t max_unknowns = 96;

  Formula read(const Expr& hinted, bool holds, bool is_index) {
    const Expr& condition = without_hints(hinted);
    if (const auto known = ir::as_integer(condition)) return nonnegative((*known != 0) == holds ? 0 : -1);
    if (const auto* same = condition.as<ir::Broadcast>()) return read(same->value, holds, is_index);
    if (const auto* negation = condition.as<ir::Not>()) return read(negation->value, !holds, is_index);
    if (const auto* both = condition.as<ir::Binary>(); both && ir::is_logical(both->op)) {
      const bool needs_both = (both->op == BinaryOp::logical_and) == holds;
      return {needs_both ? Formula::Kind::all : Formula::Kind::any,
              0,
              {read(both->a, holds, is_index), read(both->b, holds, is_index)}};
    }
    if (const ir::Var var = condition.as_var()) {
      if (const Expr value = algebra_[algebra_.variable(var)].known.written_value) return read(value, holds, false);
    }
    const auto* compare = as_integer_comparison(condition);
    if (!compare) return {Formula::Kind::zero, algebra_.opaque(condition, true) - (holds ? 1 : 0)};

    Normalizer normalizer(algebra_, {is_index, true});
    const auto side = [&](const Expr& expr) { return is_index ? normalizer.sum_of(expr) : normalizer.value_of(expr); };
    const Sum left = side(compare->a);
    const Sum difference = algebra_.recombine(left - side(compare->b));
    const BinaryOp op = holds ? compare->op : opposite_of(compare->op);
    if (op == BinaryOp::eq) return {Formula::Kind::zero, difference};
    if (op != BinaryOp::ne) return nonnegative(as_inequality(op, difference));
    return either(nonnegative(difference - 1), nonnegative(Sum(-1) - difference));
  }

  [[nodiscard]] size_t column_of(AtomId atom) const {
    return std::find(unknowns_.begin(), unknowns_.end(), atom) - unknowns_.begin();
  }

  [[nodiscard]] bool touches_unknown(const Formula& formula) const {
    return std::any_of(formula.sum.begin(), formula.sum.end(),
                       [&](const Term& term) { return column_of(term.atom) < unknowns_.size(); }) ||
           std::any_of(formula.parts.begin(), formula.parts.end(),
                       [&](const Formula& part) { return touches_unknown(part); });
  }

  void note_unknowns(const Formula& formula) {
    for (const Term& term : formula.sum) {
      if (column_of(term.atom) == unknowns_.size()) unknowns_.push_back(term.atom);
    }
    for (const Formula& part : formula.parts) note_unknowns(part);
  }

  void require(Formula formula) {
    note_unknowns(formula);
    required_.push_back(std::move(formula));
  }

  /// Requires all that is known of an unknown, which may bring in more of them.
  void describe(AtomId id) {
    const Atom& atom = algebra_[id];
    const Sum self = Sum::of(id);
    // The bounds of a whole type say little, and would overflow the coefficients.
    const Interval values = algebra_.bounds(id);
    if (std::abs(values.min) < INT32_MAX) require(nonnegative(self - values.min));
    if (std::abs(values.max) < INT32_MAX) require(nonnegative(Sum(values.max) - self));
    for (const Sum& fact : atom.known.facts) require(nonnegative(fact));
    if (atom.kind != Atom::Kind::product) {
      for (Sum& fact : algebra_.own_facts(id)) require(nonnegative(std::move(fact)));
    }
    if (atom.kind == Atom::Kind::mod && algebra_.bounds(atom.b).min >= 0) {
      const Sum multiple = algebra_.multiply(algebra_.divide(atom.a, atom.b, dtypes::i32), atom.b);
      require({Formula::Kind::zero, atom.a - multiple - self});
    } else if (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max) {
      require(either({Formula::Kind::zero, self - atom.a}, {Formula::Kind::zero, self - atom.b}));
    }
  }

  [[nodiscard]] LinearSystem::Row row_of(const Sum& sum) const {
    LinearSystem::Row row(unknowns_.size() + 1);
    row[0] = sum.constant;
    for (const Term& term : sum) row[column_of(term.atom) + 1] = term.coefficient;
    return row;
  }

  bool search(LinearSystem system, std::vector<const Formula*> open) {
    std::vector<const Formula*> choices;
    for (size_t at = 0; at < open.size(); ++at) {
      const Formula& formula = *open[at];
      switch (formula.kind) {
        case Formula::Kind::all:
          for (const Formula& part : formula.parts) open.push_back(&part);
          break;
        case Formula::Kind::any:
          choices.push_back(&formula);
          break;
        case Formula::Kind::zero:
          system.zero.push_back(row_of(formula.sum));
          break;
        case Formula::Kind::nonnegative:
          system.nonnegative.push_back(row_of(formula.sum));
          break;
      }
    }
    if (!may_have_solution(system, steps_)) return false;
    if (choices.empty() || steps_ < 0) return true;
    const Formula& choice = *choices.front();
    for (const Formula& part : choice.parts) {
      choices.front() = &part;
      if (search(system, choices)) return true;
    }
    return false;
  }

  Algebra& algebra_;
  bool is_index_;
  std::vector<AtomId> unknowns_;
  std::vector<Formula> required_;
  int64_t steps_ = 30000;
};

}  // namespace

bool may_all_hold(Algebra& algebra, const ir::Exprs& conditions, bool is_index) {
  return Solver(algebra, is_index).run(conditions);
}

}  // namespace stratir::arith
