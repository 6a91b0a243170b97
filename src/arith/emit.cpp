#include <algorithm>
#include <tuple>

#include "arith/algebra.h"
#include "ir/build.h"
#include "support/error.h"

namespace stratir::arith {

using Kind = Atom::Kind;

ir::Expr Algebra::emit(const Sum& sum, DType dtype) {
  if (sum.is_constant()) return ir::constant(dtype, sum.constant);
  if (!dtype.is_vector()) return emit_terms(sum, dtype);
  return has_vector(sum) ? emit_vector(sum, dtype) : ir::broadcast(emit_terms(sum, dtype.scalar()), dtype.lanes);
}

/// What is linear in the lane becomes a ramp, so that a contiguous access shows as one.
ir::Expr Algebra::emit_vector(const Sum& sum, DType dtype) {
  Sum base(sum.constant), step, rest;
  for (const Term& term : sum) {
    std::vector<AtomId> scalars, vectors;
    for (const AtomId factor : factors_of(term.atom)) (atoms_[factor].is_vector ? vectors : scalars).push_back(factor);
    if (vectors.empty()) {
      base.append(term);
    } else if (vectors.size() == 1 && atoms_[vectors[0]].kind == Kind::lane) {
      step = step + monomial(std::move(scalars), term.coefficient);
    } else {
      rest.append(term);
    }
  }
  if (step == 0 && base == 0) return emit_terms(rest, dtype);
  const ir::Expr first = emit(base, dtype.scalar());
  const ir::Expr linear =
      step == 0 ? ir::broadcast(first, dtype.lanes) : ir::ramp(first, emit(step, dtype.scalar()), dtype.lanes);
  return rest == 0 ? linear : emit_terms(rest, dtype) + linear;
}

ir::Expr Algebra::emit_terms(const Sum& sum, DType dtype) {
  if (sum.is_atom()) return emit_atom(sum.begin()->atom, dtype);
  // As people write an index: what is added before what is taken away, and the large strides first.
  const auto order = [&](const Term& term) {
    const Atom& atom = atoms_[term.atom];
    return std::tuple(term.coefficient < 0, -static_cast<int>(atom.factors.size()), -std::abs(term.coefficient),
                      atom.rank, term.atom);
  };
  std::vector<Term> terms(sum.begin(), sum.end());
  std::sort(terms.begin(), terms.end(), [&](const Term& a, const Term& b) { return order(a) < order(b); });

  ir::Expr total;
  const auto number = [&](int64_t value) { return ir::constant(dtype, value); };
  const auto join = [&](bool subtracts, ir::Expr part) {
    total = total ? ir::Expr(ir::Binary{subtracts ? ir::BinaryOp::sub : ir::BinaryOp::add, total, std::move(part)})
                  : std::move(part);
  };
  const bool starts_with_constant = terms.front().coefficient < 0;
  if (starts_with_constant) total = number(sum.constant);
  for (const Term& term : terms) {
    ir::Expr part = emit_atom(term.atom, dtype);
    if (const int64_t size = std::abs(term.coefficient); size != 1) {
      part = ir::Expr(ir::Binary{ir::BinaryOp::mul, std::move(part), number(size)});
    }
    join(term.coefficient < 0, std::move(part));
  }
  if (!starts_with_constant && sum.constant != 0) join(sum.constant < 0, number(std::abs(sum.constant)));
  return total;
}

ir::Expr Algebra::emit_atom(AtomId id, DType dtype) {
  const Atom& atom = atoms_[id];
  if (atom.expr) return ir::cast(dtype, atom.expr);
  if (atom.kind == Kind::lane) return emit_vector(Sum::of(id), dtype);
  if (atom.kind == Kind::product) {
    ir::Expr total = emit(Sum::of(atom.factors.back()), dtype);
    for (size_t at = atom.factors.size() - 1; at-- > 0;) total = total * emit(Sum::of(atom.factors[at]), dtype);
    return total;
  }

  // A sum may wrap on its way to a value that fits. The operand of a division or a comparison may not.
  const auto overflows = [&](const Sum& operand) {
    const Interval values = bounds(operand);
    return !fits(values, dtype) && (atom.is_wide || values.is_bounded());
  };
  const DType own = dtype.bits < 64 && (overflows(atom.a) || overflows(atom.b)) ? dtype.with_bits(64) : dtype;
  const auto apply = [&](ir::BinaryOp op, const ir::Expr& a, const Sum& b) {
    return ir::Expr(ir::Binary{op, a, emit(b, own)}, atom.span);
  };
  switch (atom.kind) {
    case Kind::div:
      return ir::cast(dtype, apply(ir::BinaryOp::floor_div, emit(atom.a, own), atom.b));
    case Kind::mod: {
      // A digit of a fused loop is usually written x % 32 // 8.
      const Atom* inner = as_atom(atom.a, Kind::div);
      if (inner && inner->b.is_constant() && atom.b.is_constant() && !overflows(inner->a) &&
          !overflows(scaled(inner->b, atom.b.constant))) {
        const ir::Expr low = apply(ir::BinaryOp::floor_mod, emit(inner->a, own), scaled(inner->b, atom.b.constant));
        return ir::cast(dtype, apply(ir::BinaryOp::floor_div, low, inner->b));
      }
      return ir::cast(dtype, apply(ir::BinaryOp::floor_mod, emit(atom.a, own), atom.b));
    }
    case Kind::min:
      return ir::cast(dtype, apply(ir::BinaryOp::min, emit(atom.a, own), atom.b));
    case Kind::max:
      return ir::cast(dtype, apply(ir::BinaryOp::max, emit(atom.a, own), atom.b));
    default:
      STRATIR_UNREACHABLE();
  }
}

}  // namespace stratir::arith
