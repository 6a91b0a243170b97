#include "arith/sum.h"

#include <algorithm>
#include <numeric>

namespace stratir::arith {
namespace {

/// Leaves room to negate a result, and keeps it apart from the infinities of an interval.
int64_t moderate(int64_t value, bool overflowed) {
  constexpr int64_t limit = int64_t{1} << 62;
  if (overflowed || value > limit || value < -limit) throw Overflow{};
  return value;
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflowed = __builtin_add_overflow(a, b, &result);
  return moderate(result, overflowed);
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &result);
  return moderate(result, overflowed);
}

Sum Sum::of(AtomId atom, int64_t coefficient) {
  Sum sum;
  sum.append({atom, coefficient});
  return sum;
}

void Sum::append(Term term) {
  if (term.coefficient == 0) return;
  if (held_count_ < held_.size()) {
    held_[held_count_++] = term;
    return;
  }
  if (spilled_.empty()) spilled_.assign(held_.begin(), held_.end());
  spilled_.push_back(term);
}

int64_t Sum::coefficient_of(AtomId atom) const {
  for (const Term& term : *this) {
    if (term.atom == atom) return term.coefficient;
  }
  return 0;
}

int64_t Sum::content() const {
  int64_t common = 0;
  for (const Term& term : *this) common = std::gcd(common, term.coefficient);
  return common;
}

uint64_t Sum::hash() const {
  auto hash = static_cast<uint64_t>(constant);
  for (const Term& term : *this) hash = (hash * 31 + term.atom) * 0x9e3779b97f4a7c15 + term.coefficient;
  return hash;
}

bool Sum::operator==(const Sum& other) const {
  return constant == other.constant && std::equal(begin(), end(), other.begin(), other.end());
}

Sum combine(const Sum& a, int64_t x, const Sum& b, int64_t y) {
  Sum result(checked_add(checked_mul(a.constant, x), checked_mul(b.constant, y)));
  const Term *left = a.begin(), *right = b.begin();
  while (left != a.end() || right != b.end()) {
    const AtomId atom = left == a.end()    ? right->atom
                        : right == b.end() ? left->atom
                                           : std::min(left->atom, right->atom);
    int64_t coefficient = 0;
    if (left != a.end() && left->atom == atom) coefficient = checked_mul(left++->coefficient, x);
    if (right != b.end() && right->atom == atom)
      coefficient = checked_add(coefficient, checked_mul(right++->coefficient, y));
    result.append({atom, coefficient});
  }
  return result;
}

Parts split_multiples(const Sum& sum, int64_t divisor) {
  Parts parts{0, sum.constant};
  for (const Term& term : sum) {
    if (term.coefficient % divisor == 0) {
      parts.quotient.append({term.atom, term.coefficient / divisor});
    } else {
      parts.rest.append(term);
    }
  }
  return parts;
}

}  // namespace stratir::arith
