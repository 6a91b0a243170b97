#include <algorithm>

#include "arith/reduction.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// A term of a sum as a product of factors of one type, of which `common` has those that all terms share.
class TermFactors {
 public:
  TermFactors(const Expr& term, DType dtype, Iterators summed) : dtype_(dtype), summed_(std::move(summed)) {
    add(term);
    if (!varying) varying = constant(dtype, 1);
  }

  Expr varying;
  Expr common;
  Exprs divisors;

 private:
  void add(const Expr& factor) {
    // A narrow product of integers wraps, so only floats look through a cast.
    const auto* converted = factor.as<Cast>();
    const DType inner = converted ? converted->value.dtype() : DType();
    if (converted && dtype_.is_float() && inner.is_float() && inner.bits <= dtype_.bits && splits(converted->value))
      return add(converted->value);
    if (!splits(factor)) {
      Expr& product = uses_any(factor, summed_) ? varying : common;
      product = product ? product * cast(dtype_, factor) : cast(dtype_, factor);
      return;
    }
    const auto& [op, a, b] = factor.get<Binary>();
    add(a);
    op == BinaryOp::mul ? add(b) : divisors.push_back(cast(dtype_, b));
  }

  /// Factors with the same axes stay together, as the two halves of a dequantised weight do.
  [[nodiscard]] bool splits(const Expr& value) const {
    const auto* pair = value.as<Binary>();
    if (!pair || !uses_any(value, summed_)) return false;
    if (pair->op == BinaryOp::div) return dtype_.is_float() && !uses_any(pair->b, summed_);
    if (pair->op != BinaryOp::mul) return false;
    const auto has_more_than = [](const Expr& a, const Expr& b) {
      return std::ranges::any_of(variables_of(a), [&](const Var& var) { return !uses(b, var); });
    };
    return value.dtype() == dtype_ || (has_more_than(pair->a, pair->b) && has_more_than(pair->b, pair->a)) ||
           splits(pair->a) || splits(pair->b);
  }

  DType dtype_;
  Iterators summed_;
};

/// `if_then_else(c, x * w, 0)` as `if_then_else(c, x, 0) * w`, where `w` can be read whether `c` holds or not.
Expr narrow_condition(const Expr& term, Facts& facts) {
  const auto* choice = term.as<Select>();
  const auto* product = choice ? choice->if_true.as<Binary>() : nullptr;
  if (!product || product->op != BinaryOp::mul || !equal(choice->if_false, constant(term.dtype(), 0))) return term;
  const auto is_always_read = [&](Expr factor) {
    while (const auto* converted = factor.as<Cast>()) factor = Expr(converted->value);
    const auto* read = factor.as<Load>();
    for (size_t i = 0; read && i < read->indices.size(); ++i) {
      const Expr& index = read->indices[i];
      if (index.reads_memory() || facts.unless_proven_within(index, from_zero(read->buffer->shape[i]))) return false;
    }
    return read != nullptr;
  };
  // Where both can be read, the condition may be all that hides a NaN in one of them.
  const bool keeps_b = is_always_read(product->b);
  if (keeps_b == is_always_read(product->a)) return term;
  const Expr padded = if_then_else(choice->condition, keeps_b ? product->a : product->b, choice->if_false);
  return padded * (keeps_b ? product->b : product->a);
}

arith::Reduction require_plain_sum(const Tree& tree, const Site& block) {
  const Block& fields = *block.block();
  require_self_contained(block);
  const auto reduction = arith::match_reduction(fields);
  const auto* step = reduction ? reduction->reducer.results[0].as<Binary>() : nullptr;
  if (!step || step->op != BinaryOp::add || !step->a.as_var() || !step->b.as_var() || !fields.body.as<Store>() ||
      step->a.dtype().is_vector() || !fields.matches.empty() || !fields.buffers.empty() ||
      !has_axis(fields, AxisKind::reduce) || !is_accumulation(block))
    refuse(block, cat(block, " is not a sum with a single store"));
  if (block.below(block.scope()).leaves().size() > 1) refuse(block, cat(block, " shares its loops"));
  require_all_instances(tree, block);
  const auto& result = reduction->outputs[0].get<Load>();
  Facts facts(tree, block);
  const auto map = IterMap::detect(result.indices, iterators_of(fields, AxisKind::spatial), {}, facts);
  if (!map || !map->is_injective())
    refuse(block, cat("several sums of ", block, " may go to one element of '", result.buffer->name, "'"));
  Facts outside(tree, block.scope());
  require_affine(block, outside);
  const auto bindings = map_bindings(fields, iterators_of(block.loops()), outside);
  for (const Site* loop : block.loops()) {
    if (!bindings->determines(loop->loop()->var)) refuse(*loop, cat(*loop, " repeats ", block));
  }
  for (const BlockAxis& axis : fields.axes) {
    if (!is_integer(axis.domain.min, 0))
      refuse(block, cat("the axis '", axis.var->name, "' of ", block, " does not start at 0"));
  }
  return *reduction;
}

}  // namespace

Place isolate_sum(Program& program, const Site& block) {
  const arith::Reduction reduction = require_plain_sum(program.tree(), block);
  const Block& old = *block.block();
  const Iterators kept = iterators_of(old, AxisKind::spatial), summed = iterators_of(old, AxisKind::reduce);
  const Expr& element = reduction.outputs[0];
  const auto& result = element.get<Load>();
  const DType dtype = element.dtype().is_float() && element.dtype().bits < 32 ? dtypes::f32 : element.dtype();
  Facts inside(program.tree(), block);
  const TermFactors factors(narrow_condition(reduction.values[0], inside), dtype, summed);

  Exprs shape;
  for (const Iterator& axis : kept) shape.push_back(axis.range.extent);
  const Span& span = block.stmt.span();
  const Buffer sums({.name = result.buffer->name + "_sum", .dtype = dtype, .shape = shape, .span = span});
  const Expr sum = load(sums, vars_of(kept), span);
  Block changed = old;
  changed.init = store(sums, vars_of(kept), constant(dtype, 0), span);
  changed.body = store(sums, vars_of(kept), sum + factors.varying, old.body.span());

  Expr total = factors.common ? sum * factors.common : sum;
  for (const Expr& divisor : factors.divisors) total = binary(BinaryOp::div, total, divisor);
  const Expr start = old.init ? substitute(reduction.initial[0], at_start(summed)) : element;
  if (!equal(start, constant(start.dtype(), 0))) total = cast(dtype, start) + total;
  total = cast(element.dtype(), total);
  Facts facts(program.tree(), block.scope());
  for (const Iterator& axis : old.init ? Iterators() : summed) {
    if (const Expr has_terms = facts.unless_proven(gt(axis.range.extent, 0)))
      total = if_then_else(has_terms, total, element);
  }
  Stage stage{old.name + "_result", make_iterators("ax", shape), make_iterators("v", shape), {}, {}, {}};
  Substitution values;
  for (size_t i = 0; i < kept.size(); ++i) values[kept[i].var] = stage.axes[i].var;
  stage.body = substitute(store(result.buffer, result.indices, total, span), values);

  const Site& scope = block.scope();
  program.replace(block, Stmt(program.tree().with_inferred_regions(std::move(changed)), span));
  program.allocate(scope, sums);
  const auto [stmt, place] = make_stage(program, std::move(stage), span);
  insert_after(program, block.below(scope), stmt);
  return place;
}

}  // namespace stratir::schedule
