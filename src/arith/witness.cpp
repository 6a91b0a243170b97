#include "arith/witness.h"

#include "arith/analyzer.h"
#include "ir/build.h"

namespace stratir::arith {
namespace {

constexpr int64_t largest_witness = 1 << 24;

/// The least value of `var` that the solver cannot rule out.
std::optional<int64_t> least_possible(Analyzer& analyzer, ir::Exprs conditions, const ir::Var& var) {
  conditions.emplace_back();
  const auto may_be_at_most = [&](int64_t most) {
    conditions.back() = ir::le(var, most);
    return analyzer.may_hold(conditions);
  };
  int64_t low = 0, high = 0;
  for (; !may_be_at_most(high); high = 2 * high + 1) {
    if (high >= std::min(largest_witness, range_of(var.dtype()).max)) return std::nullopt;
    low = high + 1;
  }
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (may_be_at_most(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

}  // namespace

std::optional<ir::Substitution> find_witness(const ir::Exprs& conditions) {
  ir::Expr all = ir::all_of(conditions);
  if (all.reads_memory()) return std::nullopt;
  const std::vector<ir::Var> variables = ir::variables_of(all);
  ir::Exprs open = conditions;
  for (const ir::Var& var : variables) {
    if (!var.dtype().is_integer() || var.dtype().is_vector()) return std::nullopt;
    open.push_back(ir::ge(var, 0));
  }
  Analyzer analyzer;
  if (!analyzer.may_hold(open)) return std::nullopt;
  ir::Substitution witness;
  for (const ir::Var& var : variables) {
    const std::optional<int64_t> value = least_possible(analyzer, open, var);
    if (!value) return std::nullopt;
    witness[var] = ir::constant(var.dtype(), *value);
    for (ir::Expr& condition : open) condition = ir::substitute(condition, witness);
  }
  if (!analyzer.prove_quickly(ir::substitute(all, witness))) return std::nullopt;
  return witness;
}

}  // namespace stratir::arith
