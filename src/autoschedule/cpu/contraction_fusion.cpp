#include "autoschedule/cpu/contraction_fusion.h"

#include <algorithm>

#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "schedule/analysis/dataflow.h"
#include "support/text.h"

namespace stratir::autoschedule::cpu {
namespace {

bool has_irregular_step(const Contraction::Operand& operand) {
  return !std::ranges::all_of(operand.steps, &Contraction::Step::is_regular);
}

/// Whether packing computes each value of the operand once, as it does for the one with more values.
bool is_larger_operand(const Contraction& contraction, bool is_left) {
  const int64_t rows = contraction.size_of(Contraction::Role::row, assumed_size / 4);
  const int64_t columns = contraction.size_of(Contraction::Role::column, assumed_size / 4);
  return is_left ? rows > 4 * columns : columns >= rows;
}

const Site* producer_to_inline(const Site& block, const Contraction& contraction, bool is_left) {
  const Contraction::Operand& operand = is_left ? contraction.left : contraction.right;
  const Site* producer = find_own_producer(block, operand);
  const auto* store = producer ? producer->block()->body.as<ir::Store>() : nullptr;
  // A window would compute each value several times, and a condition would stand in the innermost loop.
  if (!store || (contraction.is_convolution() && !operand.is_direct) ||
      ir::any_expr(store->value, [](const ir::Expr& part) { return part.as<ir::Select>() != nullptr; }))
    return nullptr;
  return store->value.as<ir::Load>() || is_larger_operand(contraction, is_left) ? producer : nullptr;
}

void split_grouped_axis(Scheduler& sch, const Handle& block, const Contraction& contraction) {
  std::vector<ir::Var> params;
  Arguments results;
  for (const Contraction::Axis& axis : contraction.axes) {
    const ir::Var& param = params.emplace_back(cat("i", params.size()), axis.var.dtype());
    if (axis.group > 1) results.emplace_back(ir::floordiv(param, axis.group));
    results.emplace_back(axis.group > 1 ? ir::floormod(param, axis.group) : ir::Expr(param));
  }
  sch.apply("transform_block_layout", {block, Argument(std::move(params), std::move(results))});
}

}  // namespace

Contraction rematch(Scheduler& sch, const Handle& block) {
  std::optional<Contraction> found = match_contraction(sch.block(block));
  if (!found) Scheduler::decline("the block is no longer a contraction");
  return *std::move(found);
}

const Site* find_own_producer(const Site& block, const Contraction::Operand& operand) {
  const Sites writers = schedule::writers_of(block.scope(), operand.buffer);
  const bool is_own = writers.size() == 1 && kind_of(*writers[0]) == StageKind::elementwise &&
                      is_untouched(*writers[0]) && !schedule::is_output(*writers[0]) &&
                      schedule::consumers_of(*writers[0]).size() == 1;
  return is_own ? writers[0] : nullptr;
}

Contraction prepare_contraction(Scheduler& sch, const Handle& block, Contraction contraction) {
  if (std::ranges::any_of(contraction.axes, [](const Contraction::Axis& axis) { return axis.group > 1; })) {
    sch.attempt([&] {
      split_grouped_axis(sch, block, contraction);
      contraction = rematch(sch, block);
    });
  }
  for (const bool is_left : {false, true}) {
    const Site* producer = producer_to_inline(sch.site(block), contraction, is_left);
    if (!producer) continue;
    sch.attempt([&] {
      sch.compute_inline(sch.handle(*producer));
      Contraction fused = rematch(sch, block);
      const Contraction::Operand& operand = is_left ? fused.left : fused.right;
      if (operand.contiguous < 0 || (operand.is_plain && has_irregular_step(operand)))
        Scheduler::decline("the operand would be gathered");
      contraction = std::move(fused);
    });
  }
  return contraction;
}

Handle find_own_consumer(Scheduler& sch, const Handle& block) {
  const Sites consumers = schedule::consumers_of(sch.site(block));
  if (consumers.size() != 1 || schedule::is_output(sch.site(block)) ||
      kind_of(*consumers[0]) != StageKind::elementwise || !is_untouched(*consumers[0]))
    return {};
  return sch.handle(*consumers[0]);
}

bool is_epilogue(const ir::Block& consumer, const Contraction& contraction, int axis) {
  const auto* store = consumer.body.as<ir::Store>();
  const int dimension = contraction.output.steps[axis].dimension;
  if (!store || store->indices.empty() || dimension < 0) return false;
  bool keeps_order = true;
  ir::for_each_access(store->value, [&](const ir::Access& access) {
    if (access.buffer != contraction.output.buffer) return;
    keeps_order = keeps_order && ir::equal(access.indices[dimension], store->indices.back()) &&
                  std::ranges::all_of(access.indices, [](const ir::Expr& index) { return bool(index.as_var()); });
  });
  return keeps_order;
}

}  // namespace stratir::autoschedule::cpu
