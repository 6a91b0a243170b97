#include <algorithm>
#include <bit>
#include <numeric>

#include "arith/algebra.h"
#include "arith/operator_bounds.h"
#include "support/numbers.h"

namespace stratir::arith {
namespace {

using Kind = Atom::Kind;
using ir::BinaryOp;

Interval lesser(Interval a, Interval b) { return {std::min(a.min, b.min), std::min(a.max, b.max)}; }
Interval greater(Interval a, Interval b) { return {std::max(a.min, b.min), std::max(a.max, b.max)}; }

/// For a divisor that is not negative. A quotient by zero is unspecified, so zero does not count.
Interval quotient_bounds(Interval a, Interval b) {
  const Interval by_least = divide_down(a, std::max<int64_t>(b.min, 1));
  if (!b.has_max()) return hull(by_least, {a.min < 0 ? -1 : 0, a.max < 0 ? -1 : 0});
  return hull(by_least, divide_down(a, std::max<int64_t>(b.max, 1)));
}

Interval remainder_bounds(Interval a, Interval b) {
  return {0, std::min(b.has_max() ? std::max<int64_t>(b.max, 1) - 1 : b.max, a.min >= 0 ? a.max : Interval::no_max)};
}

Interval bitwise_bounds(BinaryOp op, Interval a, Interval b) {
  if (op == BinaryOp::bit_and && (a.min >= 0 || b.min >= 0)) {
    return {0, std::min(a.min >= 0 ? a.max : Interval::no_max, b.min >= 0 ? b.max : Interval::no_max)};
  }
  if (a.min < 0 || b.min < 0) return {};
  return {0, static_cast<int64_t>(
                 (uint64_t{1} << std::bit_width(static_cast<uint64_t>(std::max({a.max, b.max, int64_t{0}})))) - 1)};
}

/// The type of a size sets it no bound, since arithmetic on it is exact.
bool is_size(const Atom& atom) { return !atom.known.is_data && is_index_type(atom.expr.dtype()); }

/// A sum takes only every so many values, so a bound between two of them can move up.
int64_t round_up_to_value(int64_t bound, const Sum& sum) {
  const int64_t step = sum.content();
  if (step <= 1 || std::abs(bound) > INT64_MAX / 4) return bound;
  return bound + floor_mod(sum.constant - bound, step);
}

}  // namespace

Interval binary_bounds(BinaryOp op, Interval a, Interval b, int bits) {
  const bool shifts_within = b.min <= b.max && b.within(0, std::min(bits, 63) - 1);
  const Interval power = shifts_within ? Interval{int64_t{1} << b.min, int64_t{1} << b.max} : Interval{};
  switch (op) {
    case BinaryOp::add:
      return a + b;
    case BinaryOp::sub:
      return a + -b;
    case BinaryOp::mul:
      return a * b;
    case BinaryOp::div:
    case BinaryOp::floor_div:
      return b.min > 0 && (a.min >= 0 || op == BinaryOp::floor_div) ? quotient_bounds(a, b) : Interval{};
    case BinaryOp::mod:
    case BinaryOp::floor_mod:
      return b.min > 0 && (a.min >= 0 || op == BinaryOp::floor_mod) ? remainder_bounds(a, b) : Interval{};
    case BinaryOp::min:
      return lesser(a, b);
    case BinaryOp::max:
      return greater(a, b);
    case BinaryOp::bit_and:
    case BinaryOp::bit_or:
    case BinaryOp::bit_xor:
      return bitwise_bounds(op, a, b);
    case BinaryOp::shift_left:
      return a * power;
    case BinaryOp::shift_right:
      return shifts_within ? quotient_bounds(a, power) : Interval{};
    default:
      return {};
  }
}

Interval Algebra::opaque_bounds(const Atom& atom) {
  const DType dtype = atom.expr.dtype();
  Interval exact;
  if (const auto* binary = atom.expr.as<ir::Binary>(); binary && dtype.is_integer()) {
    exact = binary_bounds(binary->op, bounds(atom.a), bounds(atom.b), dtype.bits);
  } else if (atom.expr.as<ir::Select>() && dtype.is_integer()) {
    exact = hull(bounds(atom.a), bounds(atom.b));
  } else if (const auto* cast = atom.expr.as<ir::Cast>(); cast && dtype.is_integer()) {
    if (cast->value.dtype().is_integer()) exact = bounds(atom.a);
    if (cast->value.dtype().is_bool()) exact = {0, 1};
  } else if (const auto* call = atom.expr.as<ir::Call>()) {
    if (call->intrinsic == ir::Intrinsic::clz || call->intrinsic == ir::Intrinsic::popcount) exact = {0, 64};
  }
  if (fits(exact, dtype)) return exact;
  const auto* binary = atom.expr.as<ir::Binary>();
  const bool may_wrap =
      atom.expr.as<ir::Cast>() || (binary && (binary->op <= BinaryOp::mul || binary->op == BinaryOp::shift_left));
  if (may_wrap) return range_of(dtype);
  return is_size(atom) ? exact : intersect(exact, range_of(dtype));
}

/// A loop that was fused from k and n, divided by n, ends at k - 1.
std::optional<Sum> Algebra::last_quotient(const Atom& quotient) {
  const Atom* fused = quotient.b.is_constant() ? nullptr : as_atom(quotient.a, Kind::variable);
  if (!fused || !fused->known.last) return std::nullopt;
  const Parts parts = split_by_sum(*fused->known.last + 1, quotient.b);
  return parts.rest == 0 ? std::optional(parts.quotient - 1) : std::nullopt;
}

Interval Algebra::derive_bounds(const Atom& atom) {
  switch (atom.kind) {
    case Kind::variable: {
      const DType dtype = atom.expr.dtype();
      const Interval defined = atom.known.value ? bounds(*atom.known.value) : Interval{};
      return is_size(atom) || dtype.is_float() || dtype.is_handle() ? defined : intersect(defined, range_of(dtype));
    }
    case Kind::lane:
      return {0, atom.a.constant - 1};
    case Kind::opaque:
      return opaque_bounds(atom);
    case Kind::div: {
      const Interval divisor = bounds(atom.b);
      if (divisor.min < 0) return {};
      const Interval result = quotient_bounds(bounds(atom.a), divisor);
      const std::optional<Sum> last = last_quotient(atom);
      return last ? intersect(result, {Interval::no_min, bounds(*last).max}) : result;
    }
    case Kind::mod:
      return bounds(atom.b).min < 0 ? Interval{} : remainder_bounds(bounds(atom.a), bounds(atom.b));
    case Kind::min:
      return lesser(bounds(atom.a), bounds(atom.b));
    case Kind::max:
      return greater(bounds(atom.a), bounds(atom.b));
    case Kind::product: {
      Interval result{1, 1};
      for (const AtomId factor : atom.factors) result = result * bounds(factor);
      return result;
    }
  }
  return {};
}

Interval Algebra::bounds(AtomId id) {
  Atom& atom = atoms_[id];
  if (atom.cached_version != version_) {
    // A fact may lead back to this atom, which then finds what was told of it and no more.
    atom.cached_version = version_;
    atom.cached_bounds = atom.known.bounds;
    atom.cached_bounds = intersect(atom.known.bounds, derive_bounds(atom));
  }
  return atom.cached_bounds;
}

Interval Algebra::termwise_bounds(const Sum& sum) {
  Interval total{sum.constant, sum.constant};
  for (const Term& term : sum) {
    const Interval values = bounds(term.atom);
    total = total + (term.coefficient == 1 ? values : values * Interval{term.coefficient, term.coefficient});
  }
  return total;
}

std::vector<Sum> Algebra::own_facts(AtomId id) {
  const Atom& atom = atoms_[id];
  const Sum self = Sum::of(id);
  switch (atom.kind) {
    case Kind::variable:
      if (atom.known.value) return {self - *atom.known.value, *atom.known.value - self};
      return {};
    case Kind::div: {
      if (bounds(atom.b).min < 0) return {};
      if (const std::optional<Sum> last = last_quotient(atom)) return {*last - self};
      if (!atom.b.is_constant()) return {};
      const Sum remainder = atom.a - scaled(self, atom.b.constant);
      return {remainder, atom.b - 1 - remainder};
    }
    case Kind::mod:
      if (atom.b.is_constant() || bounds(atom.b).min < 0) return {};
      return {atom.b - 1 - self};
    case Kind::min:
      return {atom.a - self, atom.b - self};
    case Kind::max:
      return {self - atom.a, self - atom.b};
    case Kind::product: {
      // A fact about one factor still holds when it is multiplied by the others, if they are not negative.
      std::vector<Sum> facts;
      for (size_t at = 0; at < atom.factors.size(); ++at) {
        std::vector<AtomId> rest = atom.factors;
        rest.erase(rest.begin() + static_cast<ptrdiff_t>(at));
        const Sum others = monomial(std::move(rest), 1);
        if (termwise_bounds(others).min < 0) continue;
        const Sum factor = Sum::of(atom.factors[at]);
        std::vector<Sum> known = own_facts(atom.factors[at]);
        for (const Sum& fact : atoms_[atom.factors[at]].known.facts) known.push_back(fact);
        if (const Interval values = bounds(atom.factors[at]); values.has_max())
          known.push_back(Sum(values.max) - factor);
        if (const Interval values = bounds(atom.factors[at]); values.has_min()) known.push_back(factor - values.min);
        for (const Sum& fact : known) facts.push_back(multiply(fact, others));
      }
      return facts;
    }
    case Kind::lane:
    case Kind::opaque:
      return {};
  }
  return {};
}

/// Takes a multiple of one fact after another from the sum, each chosen so that an atom cancels.
int64_t Algebra::lower_bound(const Sum& sum, int effort, int64_t goal, int& steps) {
  int64_t best = termwise_bounds(sum).min;
  const auto try_fact = [&](const Term& term, const Sum& fact) {
    const int64_t own = fact.coefficient_of(term.atom);
    if (best >= goal || own == 0 || (own > 0) != (term.coefficient > 0) || --steps < 0) return;
    const int64_t common = std::gcd(own, term.coefficient), scale = std::abs(own) / common;
    const Sum rest = combine(sum, scale, fact, -std::abs(term.coefficient) / common);
    const int64_t found =
        lower_bound(rest, effort - 1, goal == Interval::no_max ? goal : checked_mul(goal - 1, scale) + 1, steps);
    if (found != Interval::no_min) best = std::max(best, round_up_to_value(ceil_div(found, scale), sum));
  };
  for (const Term* term = sum.end(); effort > 0 && best < goal && steps > 0 && term != sum.begin();) {
    --term;
    const std::vector<Sum>& facts = atoms_[term->atom].known.facts;
    for (size_t at = facts.size(); at-- > 0 && steps > 0;) try_fact(*term, facts[at]);
    // Alone, an atom's own facts say no more than its bounds do.
    if (sum.size() == 1 && effort == 1) continue;
    if (atoms_[term->atom].kind < Kind::div && !atoms_[term->atom].known.value) continue;
    for (const Sum& fact : own_facts(term->atom)) try_fact(*term, fact);
  }
  return best;
}

Interval Algebra::bounds(const Sum& sum, int effort) {
  const auto is_plain = [&](const Term& term) {
    const Atom& atom = atoms_[term.atom];
    return atom.known.facts.empty() && (effort == 1 || atom.kind < Kind::div);
  };
  if (std::all_of(sum.begin(), sum.end(), is_plain)) return termwise_bounds(sum);
  const auto search = [&](const Sum& signed_sum) {
    int steps = 12 * effort * effort;
    return lower_bound(signed_sum, effort, Interval::no_max, steps);
  };
  return {search(sum), -search(scaled(sum, -1))};
}

bool Algebra::prove_nonnegative(const Sum& sum) {
  const Interval rough = termwise_bounds(sum);
  if (rough.min >= 0 || rough.max < 0) return rough.min >= 0;
  // Short chains first, since most proofs are short and the search is deep first.
  for (const int effort : {1, 3}) {
    int steps = 16 * effort;
    if (lower_bound(sum, effort, 0, steps) >= 0) return true;
    if (steps == 16 * effort) break;
  }
  return false;
}

Stride Algebra::stride(AtomId id) {
  const Atom& atom = atoms_[id];
  if (const Interval values = bounds(id); values.is_point()) return {0, values.min};
  const auto either = [](Stride a, Stride b) {
    const int64_t modulus = std::gcd(std::gcd(a.modulus, b.modulus), checked_add(a.remainder, -b.remainder));
    return Stride{modulus, modulus == 0 ? a.remainder : floor_mod(a.remainder, modulus)};
  };
  if (atom.kind == Kind::variable) return atom.known.value ? stride(*atom.known.value) : atom.known.stride;
  if (atom.kind == Kind::min || atom.kind == Kind::max ||
      (atom.expr.as<ir::Select>() && atom.expr.dtype().is_integer())) {
    return either(stride(atom.a), stride(atom.b));
  }
  int64_t multiple = 1;
  for (const AtomId factor : atom.factors) {
    const Stride own = stride(factor);
    multiple = checked_mul(multiple, std::gcd(own.modulus, own.remainder));
  }
  return {multiple, 0};
}

Stride Algebra::stride(const Sum& sum) {
  Stride total{0, sum.constant};
  for (const Term& term : sum) {
    const Stride own = stride(term.atom);
    total.modulus = std::gcd(total.modulus, checked_mul(own.modulus, term.coefficient));
    total.remainder = checked_add(total.remainder, checked_mul(own.remainder, term.coefficient));
  }
  if (total.modulus != 0) total.remainder = floor_mod(total.remainder, total.modulus);
  return total;
}

}  // namespace stratir::arith
