#include "arith/relax.h"

#include <algorithm>

#include "ir/visit.h"

namespace stratir::arith {
namespace {

using Kind = Atom::Kind;
using Bound = std::optional<Sum>;

class Relaxer {
 public:
  Relaxer(Algebra& algebra, DType dtype, FunctionRef<bool(const ir::Var&)> varies)
      : algebra_(algebra), dtype_(dtype), varies_(varies) {}

  Bound extreme(const Sum& sum, bool greatest) {
    Sum fixed(sum.constant), moving;
    for (const Term& term : sum) (moves(term.atom) ? moving : fixed).append(term);
    if (moving.is_constant()) return sum;
    const Bound termwise = termwise_extreme(moving, greatest);
    if (termwise && !termwise->is_constant()) return fixed + *termwise;
    // Conditions on the sum as a whole may hold it tighter than its terms are.
    const Bound whole = end_of(algebra_.bounds(moving, 2), greatest);
    if (!whole || !termwise) return whole || termwise ? Bound(fixed + (whole ? *whole : *termwise)) : std::nullopt;
    return fixed +
           (greatest ? std::min(whole->constant, termwise->constant) : std::max(whole->constant, termwise->constant));
  }

 private:
  /// The bound of a whole type is no use to anyone who sizes a buffer.
  static Bound end_of(Interval values, bool greatest) {
    const int64_t end = greatest ? values.max : values.min;
    const bool is_useless = end == INT32_MAX || end == INT32_MIN || end == UINT32_MAX || std::abs(end) > INT64_MAX / 4;
    return is_useless ? std::nullopt : Bound(end);
  }

  bool moves(const Sum& sum) {
    return std::any_of(sum.begin(), sum.end(), [&](const Term& term) { return moves(term.atom); });
  }

  bool moves(AtomId id) {
    const Atom& atom = algebra_[id];
    if (atom.is_vector || atom.reads_memory) return true;
    if (!atom.expr) {
      return moves(atom.a) || moves(atom.b) ||
             std::any_of(atom.factors.begin(), atom.factors.end(), [&](AtomId factor) { return moves(factor); });
    }
    return ir::any_expr(atom.expr, [&](const ir::Expr& part) { return part.as_var() && varies_(part.as_var()); });
  }

  /// A range may depend on other variables that move, so the latest goes first, and what it leaves may cancel.
  Bound termwise_extreme(const Sum& moving, bool greatest) {
    const Term& term = *std::max_element(moving.begin(), moving.end(), [&](const Term& a, const Term& b) {
      return algebra_[a.atom].rank < algebra_[b.atom].rank;
    });
    const bool wants_greatest = greatest == (term.coefficient > 0);
    Bound own = --steps_ > 0 ? atom_extreme(term.atom, wants_greatest) : std::nullopt;
    if (!own) own = end_of(algebra_.bounds(term.atom), wants_greatest);
    if (!own) return std::nullopt;
    const Sum next = moving + scaled(*own - Sum::of(term.atom), term.coefficient);
    Sum fixed(next.constant), rest;
    for (const Term& other : next) (moves(other.atom) ? rest : fixed).append(other);
    if (rest.is_constant()) return fixed;
    const Bound others = termwise_extreme(rest, greatest);
    return others ? Bound(fixed + *others) : std::nullopt;
  }

  Bound atom_extreme(AtomId id, bool greatest) {
    const Atom& atom = algebra_[id];
    switch (atom.kind) {
      case Kind::variable: {
        const Bound& end = greatest ? atom.known.last : atom.known.first;
        return end && !end->is_constant() ? end : std::nullopt;
      }
      case Kind::div: {
        const Bound dividend = has_fixed_divisor(atom) ? extreme(atom.a, greatest) : std::nullopt;
        return dividend ? Bound(algebra_.divide(*dividend, atom.b, dtype_)) : std::nullopt;
      }
      case Kind::mod:
        return has_fixed_divisor(atom) ? remainder_extreme(atom, greatest) : std::nullopt;
      case Kind::min:
      case Kind::max: {
        const Bound a = extreme(atom.a, greatest), b = extreme(atom.b, greatest);
        if (a && b) return atom.kind == Kind::min ? algebra_.minimum(*a, *b, dtype_) : algebra_.maximum(*a, *b, dtype_);
        return greatest == (atom.kind == Kind::min) ? (a ? a : b) : std::nullopt;
      }
      case Kind::product:
        return product_extreme(atom, greatest);
      case Kind::lane:
      case Kind::opaque:
        return std::nullopt;
    }
    return std::nullopt;
  }

  bool has_fixed_divisor(const Atom& atom) { return !moves(atom.b) && algebra_.bounds(atom.b).min >= 0; }

  Bound remainder_extreme(const Atom& atom, bool greatest) {
    const Bound low = extreme(atom.a, false), high = extreme(atom.a, true);
    if (low && high && algebra_.divide(*low, atom.b, dtype_) == algebra_.divide(*high, atom.b, dtype_)) {
      return algebra_.modulo(greatest ? *high : *low, atom.b, dtype_);
    }
    return greatest ? atom.b - 1 : Sum(0);
  }

  Bound product_extreme(const Atom& atom, bool greatest) {
    Sum total = 1;
    for (const AtomId factor : atom.factors) {
      const Bound own = algebra_.bounds(factor).min >= 0 ? extreme(Sum::of(factor), greatest) : std::nullopt;
      if (!own || (!greatest && !algebra_.prove_nonnegative(*own))) return std::nullopt;
      total = algebra_.multiply(total, *own);
    }
    return total;
  }

  Algebra& algebra_;
  DType dtype_;
  FunctionRef<bool(const ir::Var&)> varies_;
  int steps_ = 4000;
};

}  // namespace

std::optional<Sum> extreme_of(Algebra& algebra, const Sum& sum, bool greatest, DType dtype,
                              FunctionRef<bool(const ir::Var&)> varies) {
  return Relaxer(algebra, dtype, varies).extreme(sum, greatest);
}

}  // namespace stratir::arith
