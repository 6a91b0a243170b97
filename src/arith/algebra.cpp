#include "arith/algebra.h"

#include <algorithm>

#include "support/numbers.h"

namespace stratir::arith {

bool fits(Interval values, DType dtype) { return values.within(lowest_integer(dtype), highest_integer(dtype)); }

const Atom* Algebra::as_atom(const Sum& sum, Atom::Kind kind) const {
  return sum.is_atom() && atoms_[sum.begin()->atom].kind == kind ? &atoms_[sum.begin()->atom] : nullptr;
}

bool Algebra::has_data(const Sum& sum) const {
  return std::any_of(sum.begin(), sum.end(), [&](const Term& term) { return atoms_[term.atom].known.is_data; });
}

bool Algebra::has_vector(const Sum& sum) const {
  return std::any_of(sum.begin(), sum.end(), [&](const Term& term) { return atoms_[term.atom].is_vector; });
}

bool Algebra::reads_memory(const Sum& sum) const {
  return std::any_of(sum.begin(), sum.end(), [&](const Term& term) { return atoms_[term.atom].reads_memory; });
}

uint32_t Algebra::weight(const Sum& sum) const {
  uint64_t total = 0;
  for (const Term& term : sum) total += atoms_[term.atom].weight;
  return static_cast<uint32_t>(std::min<uint64_t>(total, 1 << 20));
}

void Algebra::summarize(Atom& atom) const {
  Sum factors;
  for (const AtomId factor : atom.factors) factors = factors + Sum::of(factor);
  atom.weight = 1;
  for (const Sum* operand : {&atom.a, &atom.b, &factors}) {
    atom.known.is_data |= has_data(*operand);
    atom.is_vector |= has_vector(*operand);
    atom.reads_memory |= reads_memory(*operand);
    atom.weight += weight(*operand);
    for (const Term& term : *operand) atom.rank = std::max(atom.rank, atoms_[term.atom].rank);
  }
}

AtomId Algebra::add(Atom atom) {
  const auto id = static_cast<AtomId>(atoms_.size());
  if (atom.expr) {
    atom.rank = id;
    atom.is_vector = atom.expr.dtype().is_vector();
    atom.reads_memory = atom.expr.reads_memory();
  }
  if (atom.kind != Atom::Kind::variable) summarize(atom);
  atoms_.push_back(std::move(atom));
  return id;
}

AtomId Algebra::intern(Atom atom) {
  uint64_t hash = atom.expr ? atom.expr.hash() : (atom.a.hash() * 31 + atom.b.hash()) * 8 + static_cast<int>(atom.kind);
  for (const AtomId factor : atom.factors) hash = hash * 0x9e3779b97f4a7c15 + factor;
  for (auto [found, end] = interned_.equal_range(hash); found != end; ++found) {
    Atom& old = atoms_[found->second];
    if (old.kind != atom.kind) continue;
    if (atom.expr ? !ir::equal(old.expr, atom.expr)
                  : !(old.a == atom.a && old.b == atom.b && old.factors == atom.factors)) {
      continue;
    }
    // Its variables may have been introduced anew since it was made.
    if (atom.expr && !(old.a == atom.a && old.b == atom.b)) {
      old.a = atom.a;
      old.b = atom.b;
      ++version_;
    }
    old.known.is_data |= atom.known.is_data;
    old.is_wide |= atom.is_wide;
    summarize(old);
    return found->second;
  }
  const AtomId id = add(std::move(atom));
  interned_.emplace(hash, id);
  return id;
}

AtomId Algebra::variable(const ir::Var& var) {
  const auto [found, is_new] = variables_.try_emplace(var.node(), 0);
  if (is_new) found->second = add({.kind = Atom::Kind::variable, .expr = var});
  return found->second;
}

Sum Algebra::lane(int lanes) { return Sum::of(intern({.kind = Atom::Kind::lane, .a = lanes, .is_vector = true})); }

Sum Algebra::opaque(const ir::Expr& expr, bool is_data, const Sum& a, const Sum& b) {
  Atom atom{.kind = Atom::Kind::opaque, .expr = expr, .a = a, .b = b};
  atom.known.is_data = is_data || expr.reads_memory();
  // Two calls with effects that look alike are still two values.
  return Sum::of(expr.has_effect() ? add(std::move(atom)) : intern(std::move(atom)));
}

Sum Algebra::operation(Atom::Kind kind, const Sum& a, const Sum& b, DType dtype, const Span& span) {
  return Sum::of(intern({.kind = kind, .a = a, .b = b, .span = span, .is_wide = dtype.bits == 64}));
}

Atom::Knowledge& Algebra::introduce(const ir::Var& var) {
  const AtomId before = variable(var);
  // Facts about an earlier binding that is still in scope must not be read as facts about this one.
  const AtomId id = atoms_[before].known.is_introduced ? add({.kind = Atom::Kind::variable, .expr = var}) : before;
  variables_[var.node()] = id;
  shadowed_.emplace_back(before, atoms_[id].known);
  trail_.push_back({Change::Kind::introduction, id});
  ++version_;
  atoms_[id].known.is_introduced = true;
  return atoms_[id].known;
}

void Algebra::narrow(AtomId id, Interval bounds) {
  Interval& known = atoms_[id].known.bounds;
  trail_.push_back({Change::Kind::bounds, id, known});
  known = intersect(known, bounds);
  ++version_;
}

void Algebra::add_fact(const Sum& sum) {
  if (sum.is_constant() || reads_memory(sum)) return;
  Sum fact = split_multiples(sum, sum.content()).quotient;
  fact.constant = floor_div(sum.constant, sum.content());
  if (fact.size() > 1) {
    for (const Term& term : fact) {
      atoms_[term.atom].known.facts.push_back(fact);
      trail_.push_back({Change::Kind::fact, term.atom});
    }
    ++version_;
    return;
  }
  const AtomId id = fact.begin()->atom;
  const bool is_lower = fact.begin()->coefficient > 0;
  const int64_t bound = is_lower ? -fact.constant : fact.constant;
  narrow(id, is_lower ? Interval{bound, Interval::no_max} : Interval{Interval::no_min, bound});

  const Atom& atom = atoms_[id];
  if (atom.kind == Atom::Kind::div && atom.b.is_constant()) {
    const Sum start = scaled(atom.b, bound);
    add_fact(is_lower ? atom.a - start : start + atom.b - 1 - atom.a);
  } else if (atom.kind == (is_lower ? Atom::Kind::min : Atom::Kind::max)) {
    for (const Sum* operand : {&atom.a, &atom.b}) add_fact(is_lower ? *operand - bound : Sum(bound) - *operand);
  }
}

void Algebra::add_truth(const ir::Expr& condition, bool holds) {
  truths_.emplace_back(condition, holds);
  trail_.push_back({Change::Kind::truth});
}

std::optional<bool> Algebra::truth_of(const ir::Expr& condition) const {
  // The nearest conditions alone, so that a long list of assertions does not make each question slow.
  constexpr size_t window = 32;
  for (size_t back = 1; back <= std::min(window, truths_.size()); ++back) {
    const auto& [known, holds] = truths_[truths_.size() - back];
    if (ir::equal(known, condition)) return holds;
  }
  return std::nullopt;
}

void Algebra::undo(size_t mark) {
  if (trail_.size() > mark) ++version_;
  for (; trail_.size() > mark; trail_.pop_back()) {
    const Change& change = trail_.back();
    switch (change.kind) {
      case Change::Kind::bounds:
        atoms_[change.atom].known.bounds = change.bounds;
        break;
      case Change::Kind::fact:
        atoms_[change.atom].known.facts.pop_back();
        break;
      case Change::Kind::truth:
        truths_.pop_back();
        break;
      case Change::Kind::introduction:
        variables_[atoms_[change.atom].expr.node()] = shadowed_.back().first;
        atoms_[change.atom].known = std::move(shadowed_.back().second);
        shadowed_.pop_back();
        break;
    }
  }
}

}  // namespace stratir::arith
