#include "schedule/analysis/iter_map.h"

#include <algorithm>

#include "ir/build.h"

namespace stratir::schedule {
using namespace ir;

bool IterMap::is_whole(const Digit& digit) const {
  return is_integer(digit.lower, 1) && facts_->same(digit.extent, source(digit).extent);
}

bool IterMap::is_quotient(const Digit& digit) const {
  return !as_integer(digit.lower) && equal(digit.extent, facts_->tidy(ceildiv(source(digit).extent, digit.lower)));
}

/// Where `start` is given, the source's start is left in the value if it can be, and added to `start`.
Expr IterMap::to_expr(const Digit& digit, Expr* start) const {
  const Source& from = source(digit);
  Expr value = from.var;
  for (const Digit& part : from.digits) value = value ? value + to_expr(part, nullptr) : to_expr(part, nullptr);
  if (start && is_whole(digit)) {
    *start = times(from.start, digit.scale);
    return times(value, digit.scale);
  }
  if (!is_integer(from.start, 0) || from.start.dtype() != value.dtype()) value = value - from.start;
  if (is_whole(digit)) return times(value, digit.scale);
  if (is_integer(digit.extent, 1)) return constant(value.dtype(), 0);
  const Expr upper = times(digit.lower, digit.extent);
  if (!is_quotient(digit) && !facts_->at_most(from.extent, upper)) value = floormod(value, upper);
  return times(floordiv(value, digit.lower), digit.scale);
}

Expr IterMap::to_expr(const Sum& sum) const {
  if (sum.digits.empty()) return sum.base;
  Expr start = constant(sum.base.dtype(), 0);
  const Expr value = to_expr(sum.digits[0], &start);
  return value + (is_integer(start, 0) ? sum.base : facts_->tidy(sum.base - start));
}

/// A source is made after those that it is written with, so going backwards meets all uses of each before it.
bool IterMap::check_digits() {
  std::vector<const Digit*> pending, uses;
  pending.reserve(sources_.size() + sums_.size());
  std::vector<bool> all_known(sources_.size(), true);
  known_.assign(sources_.size(), false);
  for (const Sum& sum : sums_) {
    for (const Digit& digit : sum.digits) pending.push_back(&digit);
  }
  for (size_t i = sources_.size(); i-- > 0;) {
    const Source& source = sources_[i];
    uses.clear();
    std::copy_if(pending.begin(), pending.end(), std::back_inserter(uses),
                 [&](const Digit* digit) { return digit->source == i; });
    if (uses.size() == 1 && source.var && is_whole(*uses[0])) {
      known_[i] = all_known[i] || is_integer(source.extent, 1);
      continue;
    }
    if (uses.empty()) {
      known_[i] = is_integer(source.extent, 1);
      const auto narrows_it = [&](const Source& later) {
        return !later.bounded.empty() && later.digits[0].source == source.digits[0].source;
      };
      if (!source.bounded.empty() &&
          std::none_of(sources_.begin() + static_cast<ptrdiff_t>(i) + 1, sources_.end(), narrows_it)) {
        is_exact_ = false;
      }
      continue;
    }
    if (!check_source(i, uses, all_known[i])) return false;
    for (const Digit& digit : source.digits) {
      pending.push_back(&digit);
      if ((!known_[i] || source.overlaps) && !is_integer(digit.extent, 1)) all_known[digit.source] = false;
    }
  }
  return true;
}

bool IterMap::check_source(size_t source, std::vector<const Digit*> digits, bool all_known) {
  std::erase_if(digits, [](const Digit* digit) { return is_integer(digit->extent, 1); });
  const Expr& extent = sources_[source].extent;
  Expr reached = constant(extent.dtype(), 1);
  const bool has_quotient =
      std::any_of(digits.begin(), digits.end(), [&](const Digit* digit) { return is_quotient(*digit); });
  while (!digits.empty()) {
    const auto next = std::min_element(digits.begin(), digits.end(), [&](const Digit* a, const Digit* b) {
      return !facts_->same(a->lower, b->lower) && facts_->quotient(b->lower, a->lower);
    });
    const Digit& digit = **next;
    if (!facts_->quotient(digit.lower, reached)) return false;
    all_known = all_known && facts_->same(digit.lower, reached);
    reached = times(digit.lower, digit.extent);
    digits.erase(next);
  }
  const bool fits = facts_->same(reached, extent);
  is_exact_ = is_exact_ && (fits || facts_->at_most(reached, extent));
  known_[source] = all_known && (fits || has_quotient || facts_->at_most(extent, reached));
  return true;
}

bool IterMap::is_dense() const {
  return std::all_of(sums_.begin(), sums_.end(),
                     [](const Sum& sum) { return sum.digits.empty() || is_integer(sum.digits[0].scale, 1); });
}

bool IterMap::determines(const Var& var) const {
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].var == var) return known_[i];
  }
  return false;
}

bool IterMap::is_injective() const {
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].var && !known_[i]) return false;
  }
  return true;
}

Substitution IterMap::inverse(const Exprs& indices) const {
  Exprs values(sources_.size());
  const auto add = [&](const Digit& digit, const Expr& value) {
    if (is_integer(digit.extent, 1)) return;
    Expr& total = values[digit.source];
    total = total ? total + value * digit.lower : value * digit.lower;
  };
  for (size_t i = sums_.size(); i-- > 0;) {
    for (const Digit& digit : sums_[i].digits) add(digit, floordiv(indices[i] - sums_[i].base, digit.scale));
  }
  Substitution result;
  for (size_t i = sources_.size(); i-- > 0;) {
    const Source& source = sources_[i];
    const Expr value = values[i] ? values[i] + source.start : source.start;
    if (source.var && known_[i]) result[source.var] = cast(source.var.dtype(), value);
    if (!values[i]) continue;
    bool is_first = true;
    for (const Digit& digit : source.digits) {
      const Expr shifted = floordiv(value, digit.scale);
      add(digit, is_first ? shifted : floormod(shifted, digit.extent));
      is_first = is_first && is_integer(digit.extent, 1);
    }
  }
  return result;
}

bool is_affine(const Block& block, const Iterators& loops, Facts& facts) {
  const auto map = IterMap::detect(values_of(block), loops, block.predicate, facts);
  return map && map->is_dense();
}

std::optional<IterMap> map_bindings(const Block& block, const Iterators& loops, Facts& facts, bool keep_units) {
  const Exprs values = values_of(block);
  auto map = IterMap::detect(values, loops, block.predicate, facts, keep_units);
  return map || !block.predicate ? map : IterMap::detect(values, loops, {}, facts, keep_units);
}

}  // namespace stratir::schedule
