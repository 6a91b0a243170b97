#include <algorithm>
#include <numeric>

#include "arith/algebra.h"
#include "support/numbers.h"

namespace stratir::arith {
namespace {

using Kind = Atom::Kind;

DType type_of(const Atom& atom) { return atom.is_wide ? dtypes::i64 : dtypes::i32; }

/// The k for which all the values lie from k * period up to (k + 1) * period, if there is one.
std::optional<int64_t> single_period(Interval values, int64_t period) {
  const Interval periods = divide_down(values, period);
  return periods.is_point() ? std::optional(periods.min) : std::nullopt;
}

}  // namespace

std::vector<AtomId> Algebra::factors_of(AtomId id) const {
  return atoms_[id].kind == Kind::product ? atoms_[id].factors : std::vector<AtomId>{id};
}

Sum Algebra::monomial(std::vector<AtomId> factors, int64_t coefficient) {
  if (factors.empty()) return coefficient;
  if (factors.size() == 1) return Sum::of(factors[0], coefficient);
  std::sort(factors.begin(), factors.end());
  return Sum::of(intern({.kind = Kind::product, .factors = std::move(factors)}), coefficient);
}

Sum Algebra::multiply(const Sum& a, const Sum& b) {
  if (a.is_constant()) return scaled(b, a.constant);
  if (b.is_constant()) return scaled(a, b.constant);
  Sum result = combine(a, b.constant, b - b.constant, a.constant);
  for (const Term& x : a) {
    for (const Term& y : b) {
      std::vector<AtomId> factors = factors_of(x.atom);
      for (const AtomId factor : factors_of(y.atom)) factors.push_back(factor);
      result = result + monomial(std::move(factors), checked_mul(x.coefficient, y.coefficient));
    }
  }
  return result;
}

Parts Algebra::split_by_constant(const Sum& sum, int64_t divisor) {
  Parts parts = split_multiples(sum, divisor);
  int64_t moved = floor_div(sum.constant, divisor);
  // What is left of `63 - t` should stay above zero, where division is cheap.
  if (std::any_of(parts.rest.begin(), parts.rest.end(), [](const Term& term) { return term.coefficient < 0; })) {
    if (const Interval rest = bounds(parts.rest); rest.has_min() && rest.min >= 0)
      moved = std::min(moved, rest.min / divisor);
  }
  parts.quotient.constant = moved;
  parts.rest.constant = checked_add(sum.constant, -checked_mul(moved, divisor));
  return parts;
}

Parts Algebra::split_by_sum(const Sum& sum, const Sum& divisor) {
  const Term lead = *(divisor.end() - 1);
  const std::vector<AtomId> wanted = factors_of(lead.atom);
  Parts parts{0, sum};
  for (const Term& term : sum) {
    const std::vector<AtomId> factors = factors_of(term.atom);
    if (term.coefficient % lead.coefficient != 0 ||
        !std::includes(factors.begin(), factors.end(), wanted.begin(), wanted.end())) {
      continue;
    }
    std::vector<AtomId> others;
    std::set_difference(factors.begin(), factors.end(), wanted.begin(), wanted.end(), std::back_inserter(others));
    const Sum times = monomial(std::move(others), term.coefficient / lead.coefficient);
    if (Sum rest = parts.rest - multiply(times, divisor); rest.size() < parts.rest.size()) {
      parts = {parts.quotient + times, std::move(rest)};
    }
  }
  return parts;
}

/// The factor divides `divisor`. Any factor will do for a divisor of zero.
std::optional<Algebra::Digits> Algebra::find_digits(const Sum& sum, int64_t divisor) {
  std::vector<int64_t> sizes;
  for (const Term& term : sum) sizes.push_back(std::abs(term.coefficient));
  std::sort(sizes.rbegin(), sizes.rend());
  int64_t factor = divisor;
  for (const int64_t size : sizes) {
    const int64_t common = std::gcd(factor, size);
    if (common == 1) break;
    if (common == factor) continue;
    factor = common;
    const Parts parts = split_multiples(sum, factor);
    if (const auto carry = single_period(bounds(parts.rest), factor)) {
      return Digits{factor, parts.quotient + *carry, parts.rest - checked_mul(*carry, factor)};
    }
  }
  return std::nullopt;
}

Sum Algebra::divide_by_constant(const Sum& a, int64_t divisor, DType dtype) {
  if (divisor == 1) return a;
  if (const auto period = single_period(bounds(a), divisor)) return *period;
  const auto [quotient, rest] = split_by_constant(a, divisor);
  if (const auto period = single_period(bounds(rest), divisor)) return quotient + *period;
  if (const auto digits = find_digits(rest, divisor)) {
    return quotient + divide_by_constant(digits->high, divisor / digits->factor, dtype);
  }
  if (const Atom* inner = as_atom(rest, Kind::mod);
      inner && inner->b.is_constant() && inner->b.constant % divisor == 0) {
    const DType wider = inner->is_wide ? dtypes::i64 : dtype;
    return quotient +
           modulo_by_constant(divide_by_constant(inner->a, divisor, wider), inner->b.constant / divisor, wider);
  }
  for (const Term& term : rest) {
    // (x // k + y) // d is (x + k * y) // (k * d).
    const Atom& inner = atoms_[term.atom];
    if (inner.kind != Kind::div || !inner.b.is_constant() || term.coefficient != 1) continue;
    const DType wider = inner.is_wide ? dtypes::i64 : dtype;
    const Sum whole = inner.a + scaled(rest - Sum::of(term.atom), inner.b.constant);
    const int64_t both = checked_mul(divisor, inner.b.constant);
    const Interval values = bounds(whole);
    if (both <= INT32_MAX && (fits(values, wider) || (!has_data(whole) && !values.is_bounded()))) {
      return quotient + divide_by_constant(whole, both, wider);
    }
  }
  return quotient + operation(Kind::div, rest, divisor, dtype);
}

Sum Algebra::modulo_by_constant(const Sum& a, int64_t divisor, DType dtype) {
  if (divisor == 1) return 0;
  if (const auto period = single_period(bounds(a), divisor)) return a - checked_mul(*period, divisor);
  const Sum rest = split_by_constant(a, divisor).rest;
  if (const auto period = single_period(bounds(rest), divisor)) return rest - checked_mul(*period, divisor);
  if (const auto digits = find_digits(rest, divisor)) {
    return combine(modulo_by_constant(digits->high, divisor / digits->factor, dtype), digits->factor, digits->low, 1);
  }
  for (const Term& term : rest) {
    const Atom& inner = atoms_[term.atom];
    if (inner.kind != Kind::mod || !inner.b.is_constant() || inner.b.constant % divisor != 0) continue;
    if (!rest.is_atom() && has_data(rest)) continue;
    const Sum unwrapped = rest + scaled(inner.a - Sum::of(term.atom), term.coefficient);
    return modulo_by_constant(unwrapped, divisor, inner.is_wide ? dtypes::i64 : dtype);
  }
  return operation(Kind::mod, rest, divisor, dtype);
}

// A quotient by zero is unspecified, so these two take a divisor that is not negative for a positive one.
Sum Algebra::divide(const Sum& a, const Sum& b, DType dtype, const Span& span) {
  if (b.is_constant()) return divide_by_constant(a, b.constant, dtype);
  const auto [quotient, rest] = split_by_sum(a, b);
  if (rest == 0 || (prove_nonnegative(rest) && prove_nonnegative(b - 1 - rest))) return quotient;
  return quotient + operation(Kind::div, rest, b, dtype, span);
}

Sum Algebra::modulo(const Sum& a, const Sum& b, DType dtype, const Span& span) {
  if (b.is_constant()) return modulo_by_constant(a, b.constant, dtype);
  Sum rest = split_by_sum(a, b).rest;
  if (rest == 0 || (prove_nonnegative(rest) && prove_nonnegative(b - 1 - rest))) return rest;
  if (const Atom* inner = as_atom(rest, Kind::mod); inner && inner->b == b) return rest;
  return operation(Kind::mod, rest, b, dtype, span);
}

Sum Algebra::minimum(const Sum& a, const Sum& b, DType dtype) {
  if (prove_nonnegative(b - a)) return a;
  if (prove_nonnegative(a - b)) return b;
  return a.is_constant() ? operation(Kind::min, b, a, dtype) : operation(Kind::min, a, b, dtype);
}

Sum Algebra::maximum(const Sum& a, const Sum& b, DType dtype) {
  if (prove_nonnegative(a - b)) return a;
  if (prove_nonnegative(b - a)) return b;
  return a.is_constant() ? operation(Kind::max, b, a, dtype) : operation(Kind::max, a, b, dtype);
}

/// Writes x % d as x - x // d * d, where the quotient then cancels.
std::optional<Sum> Algebra::join_quotient(const Sum& sum, const Term& term) {
  const std::vector<AtomId> factors = factors_of(term.atom);
  for (size_t at = 0; at < factors.size(); ++at) {
    const Atom& remainder = atoms_[factors[at]];
    if (remainder.kind != Kind::mod) continue;
    std::vector<AtomId> others = factors;
    others.erase(others.begin() + static_cast<ptrdiff_t>(at));
    const Sum multiple = multiply(divide(remainder.a, remainder.b, type_of(remainder)), remainder.b);
    const Sum zero = remainder.a - multiple - Sum::of(factors[at]);
    Sum joined = sum + multiply(zero, monomial(std::move(others), term.coefficient));
    if (weight(joined) + weight(remainder.a) < weight(sum)) return joined;
  }
  return std::nullopt;
}

/// x // c % d * c + x % c is x % (c * d).
std::optional<Sum> Algebra::join_remainders(const Sum& sum, const Term& term) {
  const Atom& low = atoms_[term.atom];
  if (low.kind != Kind::mod || !low.b.is_constant()) return std::nullopt;
  for (const Term& other : sum) {
    const Atom& high = atoms_[other.atom];
    if (high.kind != Kind::mod || !high.b.is_constant() ||
        other.coefficient != checked_mul(term.coefficient, low.b.constant)) {
      continue;
    }
    const Sum extra = high.a - divide(low.a, low.b, type_of(low));
    const int64_t both = checked_mul(low.b.constant, high.b.constant);
    if (weight(extra) >= weight(high.a) || both > INT32_MAX || (has_data(high.a) && !(extra == 0))) continue;
    const Sum whole = modulo(combine(extra, low.b.constant, low.a, 1), both, high.is_wide ? dtypes::i64 : type_of(low));
    Sum joined = sum - Sum::of(term.atom, term.coefficient) - Sum::of(other.atom, other.coefficient) +
                 scaled(whole, term.coefficient);
    if (weight(joined) < weight(sum)) return joined;
  }
  return std::nullopt;
}

Sum Algebra::recombine(Sum sum) {
  const auto is_composite = [&](const Term& term) { return atoms_[term.atom].kind >= Kind::div; };
  // Each step lowers the weight, so this ends.
  while (std::count_if(sum.begin(), sum.end(), is_composite) >= 2) {
    std::optional<Sum> joined;
    for (const Term& term : sum) {
      if (!is_composite(term)) continue;
      joined = join_quotient(sum, term);
      if (!joined) joined = join_remainders(sum, term);
      if (joined) break;
    }
    if (!joined) break;
    sum = std::move(*joined);
  }
  return sum;
}

Sum Algebra::reduce_for_sign(Sum sum) {
  while (true) {
    if (auto digits = find_digits(sum, 0)) {
      sum = std::move(digits->high);
      continue;
    }
    if (sum.size() != 1) return sum;
    const Atom& quotient = atoms_[sum.begin()->atom];
    if (quotient.kind != Kind::div || !quotient.b.is_constant()) return sum;
    const Sum bound = scaled(quotient.b, sum.constant);
    sum = sum.begin()->coefficient > 0 ? quotient.a + bound : bound + quotient.b - 1 - quotient.a;
  }
}

}  // namespace stratir::arith
