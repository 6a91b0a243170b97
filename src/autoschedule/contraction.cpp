#include "autoschedule/contraction.h"

#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "arith/reduction.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/visit.h"

namespace stratir::autoschedule {
namespace {

/// Bit `i` stands for the block's axis `i`.
using AxisSet = uint64_t;

AxisSet axis_set_of(const ir::Expr& expr, const ir::Block& block) {
  AxisSet used = 0;
  for (size_t i = 0; i < block.axes.size(); ++i)
    if (ir::uses(expr, block.axes[i].var)) used |= AxisSet{1} << i;
  return used;
}

const ir::Expr& without_casts(const ir::Expr& value) {
  const auto* cast = value.as<ir::Cast>();
  return cast ? without_casts(cast->value) : value;
}

void collect_factors(const ir::Expr& value, ir::Exprs& factors) {
  const auto* product = without_casts(value).as<ir::Binary>();
  if (!product || product->op != ir::BinaryOp::mul) return factors.push_back(value);
  collect_factors(product->a, factors);
  collect_factors(product->b, factors);
}

ir::Expr times_factor(const ir::Expr& product, const ir::Expr& factor) { return product ? product * factor : factor; }

struct Factors {
  ir::Expr first;
  ir::Expr second;
  ir::Expr scale;
};

/// Sorts a product's factors into two operands. Each joins the first one that already has all its axes.
std::optional<Factors> sort_factors(const ir::Expr& product, const ir::Block& block, AxisSet sums) {
  ir::Exprs factors;
  collect_factors(product, factors);
  std::stable_sort(factors.begin(), factors.end(), [&](const ir::Expr& a, const ir::Expr& b) {
    return std::popcount(axis_set_of(a, block)) > std::popcount(axis_set_of(b, block));
  });
  Factors sorted;
  const auto fits = [&](AxisSet used, const ir::Expr& operand) {
    return !operand || (used & ~axis_set_of(operand, block)) == 0;
  };
  ir::Exprs summed;
  for (const ir::Expr& factor : factors) {
    if (axis_set_of(factor, block) & sums) {
      summed.push_back(factor);
    } else {
      sorted.scale = times_factor(sorted.scale, factor);
    }
  }
  for (size_t i = 0; i < summed.size(); ++i) {
    const AxisSet used = axis_set_of(summed[i], block);
    const bool must_be_second = !sorted.second && i > 0 && i + 1 == summed.size();
    if (!must_be_second && fits(used, sorted.first)) {
      sorted.first = times_factor(sorted.first, summed[i]);
    } else if (fits(used, sorted.second)) {
      sorted.second = times_factor(sorted.second, summed[i]);
    } else {
      return std::nullopt;
    }
  }
  if (!sorted.second) return std::nullopt;
  return sorted;
}

ir::Expr widest_load(const ir::Expr& value, const ir::Block& block) {
  ir::Expr widest;
  int most = 0;
  ir::for_each_expr(value, [&](const ir::Expr& part) {
    const int count = part.as<ir::Load>() ? std::popcount(axis_set_of(part, block)) : 0;
    if (count <= most) return;
    most = count;
    widest = part;
  });
  return widest;
}

int64_t panel_along(const ir::Load& load, const ir::Var& axis) {
  const auto* last = load.indices.back().as<ir::Binary>();
  if (!last || last->op != ir::BinaryOp::floor_mod || !last->a.same_as(axis) || !load.buffer->strides.empty()) return 0;
  const bool is_whole = std::all_of(load.indices.begin(), load.indices.end() - 1, [&](const ir::Expr& index) {
    return !ir::uses(index, axis) || ir::equal(index, ir::floordiv(axis, last->b));
  });
  return is_whole ? std::max<int64_t>(ir::as_integer(last->b).value_or(0), 0) : 0;
}

Contraction::Step step_along(const ir::Load& load, const ir::Var& axis, arith::Analyzer& analyzer) {
  Contraction::Step step{.elements = 0};
  const ir::Exprs strides = ir::strides_of(load.buffer);
  for (size_t d = 0; d < load.indices.size(); ++d) {
    if (!ir::uses(load.indices[d], axis)) continue;
    step.moves = true;
    step.dimension = static_cast<int>(d);
    const arith::Linear index = analyzer.linear(load.indices[d]);
    for (const arith::Linear::Term& term : index.terms)
      if (!term.atom.same_as(axis) && ir::uses(term.atom, axis)) step.is_regular = false;
    const std::optional<int64_t> stride = analyzer.constant(strides[d]);
    int64_t distance = 0;
    if (!step.is_regular || !stride || !step.elements ||
        __builtin_mul_overflow(*stride, index.coefficient_of(axis), &distance) ||
        __builtin_add_overflow(*step.elements, distance, &*step.elements))
      step.elements.reset();
  }
  if (!step.is_regular) step.panel = panel_along(load, axis);
  return step;
}

std::optional<Contraction::Operand> describe_operand(const ir::Expr& value, const ir::Block& block) {
  const ir::Expr main = widest_load(value, block);
  if (!main || main.dtype().lanes != 1) return std::nullopt;
  const auto& load = main.get<ir::Load>();
  Contraction::Operand operand{.value = value, .buffer = load.buffer, .indices = load.indices, .steps = {}};
  arith::Analyzer analyzer;
  for (const ir::BlockAxis& axis : block.axes) {
    Contraction::Step step = step_along(load, axis.var, analyzer);
    if (!step.moves && ir::uses(value, axis.var)) step = {.moves = true, .is_regular = false};
    // Of a window and the position that it slides over, the position is the longer run.
    if (step.elements == 1 && !ir::is_integer(axis.domain.extent, 1) &&
        (operand.contiguous < 0 || axis.axis_kind == ir::AxisKind::spatial))
      operand.contiguous = static_cast<int>(operand.steps.size());
    operand.steps.push_back(step);
  }
  operand.is_plain = without_casts(value).same_as(main);
  AxisSet seen = 0;
  for (const ir::Expr& index : load.indices) {
    const AxisSet used = axis_set_of(index, block);
    if ((used != 0 && !without_casts(index).as_var()) || (used & seen) != 0) operand.is_direct = false;
    seen |= used;
  }
  return operand;
}

/// The `n` for which the value has the axis only as `axis // n`, or 1.
int64_t group_along(const ir::Expr& value, const ir::Var& axis) {
  int uses = 0;
  int divided = 0;
  int64_t group = 0;
  ir::for_each_expr(value, [&](const ir::Expr& part) {
    uses += part.same_as(axis) ? 1 : 0;
    const auto* division = part.as<ir::Binary>();
    if (!division || division->op != ir::BinaryOp::floor_div || !division->a.same_as(axis)) return;
    const int64_t divisor = ir::as_integer(division->b).value_or(1);
    if (group == 0) group = divisor;
    divided += divisor == group ? 1 : 0;
  });
  return divided == uses && group > 1 ? group : 1;
}

bool shares_an_index(const Contraction::Operand& operand, size_t axis, const ir::Block& block, AxisSet sums) {
  return std::ranges::any_of(operand.indices, [&](const ir::Expr& index) {
    AxisSet used = axis_set_of(index, block);
    for (size_t i = 0; i < block.axes.size(); ++i)
      if (ir::is_integer(block.axes[i].domain.extent, 1)) used &= ~(AxisSet{1} << i);
    return (used >> axis & 1) != 0 && (used & sums) != 0 && (used & ~sums) != 0;
  });
}

bool adds_its_operands(const ir::Reducer& reducer) {
  const auto* sum = reducer.results[0].as<ir::Binary>();
  return sum && sum->op == ir::BinaryOp::add && sum->a.as_var() && sum->b.as_var();
}

bool is_literal_zero(const ir::Expr& value) {
  const auto* real = without_casts(value).as<ir::FloatLiteral>();
  return real ? real->value == 0 : ir::is_integer(without_casts(value), 0);
}

/// Puts on the right the operand that has the last of the output's axes that only one of them has.
void orient_operands(Contraction& found, const ir::Block& block) {
  int last = -1;
  bool swaps = false;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    const int dimension = found.output.steps[i].dimension;
    if (dimension < 0 || dimension < last || ir::is_integer(block.axes[i].domain.extent, 1)) continue;
    const bool left = found.left.steps[i].moves && group_along(found.left.value, block.axes[i].var) == 1;
    const bool right = found.right.steps[i].moves && group_along(found.right.value, block.axes[i].var) == 1;
    if (left == right) continue;
    last = dimension;
    swaps = left;
  }
  if (swaps) std::swap(found.left, found.right);
}

}  // namespace

std::vector<int> Contraction::axes_of(Role role) const {
  std::vector<int> positions;
  for (size_t i = 0; i < axes.size(); ++i)
    if (axes[i].role == role) positions.push_back(static_cast<int>(i));
  return positions;
}

int64_t Contraction::size_of(Role role, int64_t symbolic) const {
  int64_t size = 1;
  for (const Axis& axis : axes)
    if (axis.role == role && __builtin_mul_overflow(size, axis.size.value_or(symbolic), &size)) return INT64_MAX;
  return size;
}

bool Contraction::is_convolution() const {
  // A batch that shares an index with a sum, as in `Q[i, head * 64 + d]`, only cuts the rows into pieces.
  const auto slides = [](const Axis& axis) {
    return axis.slides && axis.role != Role::sum && axis.role != Role::batch;
  };
  return std::ranges::any_of(axes, slides);
}

std::optional<Contraction> match_contraction(const ir::Block& block) {
  if (block.axes.size() > 64 || !block.matches.empty()) return std::nullopt;
  AxisSet sums = 0;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    const ir::AxisKind kind = block.axes[i].axis_kind;
    if (kind != ir::AxisKind::spatial && kind != ir::AxisKind::reduce) return std::nullopt;
    if (kind == ir::AxisKind::reduce) sums |= AxisSet{1} << i;
  }
  if (sums == 0) return std::nullopt;
  const std::optional<arith::Reduction> reduction = arith::match_reduction(block);
  if (!reduction || reduction->outputs.size() != 1 || !adds_its_operands(reduction->reducer)) return std::nullopt;
  const std::optional<Factors> factors = sort_factors(reduction->values[0], block, sums);
  if (!factors) return std::nullopt;
  auto left = describe_operand(factors->first, block);
  auto right = describe_operand(factors->second, block);
  auto output = describe_operand(reduction->outputs[0], block);
  if (!left || !right || !output) return std::nullopt;

  Contraction found{.axes = {}, .left = *left, .right = *right, .output = *output, .scale = factors->scale};
  found.starts_at_zero = !reduction->initial.empty() && is_literal_zero(reduction->initial[0]);
  orient_operands(found, block);
  bool reuses_an_operand = false;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    const ir::BlockAxis& given = block.axes[i];
    const bool in_left = found.left.steps[i].moves;
    const bool in_right = found.right.steps[i].moves;
    Contraction::Axis axis{given.var, given.domain.extent, ir::as_integer(given.domain.extent), Contraction::Role::row};
    if (given.axis_kind == ir::AxisKind::reduce) {
      axis.role = Contraction::Role::sum;
    } else if (in_left && in_right) {
      axis.role = Contraction::Role::batch;
      axis.group = std::max(group_along(found.left.value, axis.var), group_along(found.right.value, axis.var));
    } else if (in_right) {
      axis.role = Contraction::Role::column;
    }
    if (axis.role != Contraction::Role::sum && in_left != in_right) reuses_an_operand = true;
    axis.slides = shares_an_index(found.left, i, block, sums) || shares_an_index(found.right, i, block, sums);
    found.axes.push_back(std::move(axis));
  }
  if (!reuses_an_operand) return std::nullopt;
  return found;
}

}  // namespace stratir::autoschedule
