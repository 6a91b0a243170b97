#include "autoschedule/gpu/stage_forms.h"

#include <algorithm>

#include "autoschedule/gpu/fusion.h"
#include "autoschedule/inlining.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

using namespace ir;

/// In the time that an element takes to be stored and loaded again, a GPU runs about this many instructions.
constexpr double gpu_round_trip = 96;
/// The cost of `exp`.
constexpr int64_t costly = 16;
/// What a block that is bound by memory can compute for each element without slowing down.
constexpr int64_t spare_cost = 32;

bool is_reduction(const Site* block) { return kind_of(*block) == StageKind::reduction; }

bool fit_with_consumers(const Scheduler& sch, const Site& producer, const Sites& consumers) {
  return std::ranges::all_of(consumers,
                             [&](const Site* consumer) { return fits_one_kernel(sch, Sites{&producer, consumer}); });
}

/// A cast or a reshape of weights is broadcast, and would be a launch of its own.
bool is_cheap_side_input(const Site& producer, const Sites& consumers) {
  const Buffer& result = producer.writes()[0].buffer;
  const auto loads_it_once = [&](const Site* consumer) {
    const auto is_of_result = [&](const Expr& load) { return load.get<Load>().buffer == result; };
    return kind_of(*consumer) == StageKind::elementwise &&
           std::ranges::count_if(loads_in(consumer->block()->body), is_of_result) == 1;
  };
  const Sites sources = schedule::producers_of(producer);
  return cost_of(producer.block()->body) <= spare_cost && std::ranges::all_of(consumers, loads_it_once) &&
         std::ranges::none_of(sources, &is_reduction);
}

const Binary* as_division(const Expr& expr) {
  const auto* pair = expr.as<Binary>();
  return pair && (pair->op == BinaryOp::floor_div || pair->op == BinaryOp::floor_mod) ? pair : nullptr;
}

const Expr& without_cast(const Expr& expr) { return expr.as<Cast>() ? expr.get<Cast>().value : expr; }

void simplify_reshapes(Scheduler& sch) {
  for (const Handle& block : untouched_blocks(sch)) {
    bool has_digits = false;
    for_each_access(sch.block(block).body, [&](const Access& access) {
      for (const Expr& index : access.indices) {
        const Binary* plain = as_division(index);
        if (plain && plain->a.as_var() && as_integer(plain->b)) continue;
        has_digits = has_digits || index.as<Cast>() ||
                     any_expr(index, [](const Expr& part) { return as_division(part) != nullptr; });
      }
    });
    if (has_digits) sch.attempt([&] { sch.apply("simplify_indices", {block}); });
  }
}

/// The `n` for which the block reads a result of a reduction at `axis // n`, or 1.
int64_t group_of(const Site& block, const BlockAxis& axis) {
  for (const Region& read : block.reads()) {
    if (std::ranges::none_of(schedule::writers_of(block.scope(), read.buffer), &is_reduction)) continue;
    for (const Range& range : read.ranges) {
      const Binary* digit = as_division(range.min);
      if (!digit || digit->op != BinaryOp::floor_div || !without_cast(digit->a).same_as(axis.var)) continue;
      const int64_t group = as_integer(digit->b).value_or(1);
      if (group > 1 && as_integer(axis.domain.extent).value_or(1) % group == 0) return group;
    }
  }
  return 1;
}

}  // namespace

Handles untouched_blocks(Scheduler& sch) {
  Sites leaves = sch.root()->leaves();
  std::erase_if(leaves, [](const Site* leaf) { return kind_of(*leaf) == StageKind::other || !is_untouched(*leaf); });
  return sch.handles(leaves);
}

void inline_for_kernels(Scheduler& sch, bool into_contractions) {
  simplify_reshapes(sch);
  const auto is_worth_it = [&](const Site& producer, const Sites& consumers) {
    // A row that is held in registers is computed once and costs no traffic.
    const bool is_held = consumers.size() > 1 && cost_of(producer.block()->body) > costly &&
                         std::ranges::any_of(consumers, &is_reduction);
    return !is_held && fit_with_consumers(sch, producer, consumers);
  };
  inline_stages(sch, {.round_trip = gpu_round_trip, .into_contractions = into_contractions, .allows = is_worth_it});
  const auto is_side_input = [&](const Site& producer, const Sites& consumers) {
    return is_cheap_side_input(producer, consumers) && fit_with_consumers(sch, producer, consumers);
  };
  if (into_contractions) inline_stages(sch, {.round_trip = 1e300, .allows = is_side_input});
}

void align_with_reductions(Scheduler& sch) {
  simplify_reshapes(sch);
  for (const Handle& block : untouched_blocks(sch)) {
    if (kind_of(sch.site(block)) != StageKind::elementwise) continue;
    std::vector<Var> params;
    Arguments layout;
    for (const BlockAxis& axis : sch.block(block).axes) {
      const Var& index = params.emplace_back(cat("i", params.size()), axis.var.dtype());
      const int64_t group = group_of(sch.site(block), axis);
      if (group > 1) layout.emplace_back(floordiv(index, group));
      layout.emplace_back(group > 1 ? floormod(index, group) : Expr(index));
    }
    if (layout.size() == params.size()) continue;
    sch.attempt([&] {
      sch.apply("transform_block_layout", {block, Argument(params, layout)});
      sch.apply("simplify_indices", {block});
    });
  }
}

}  // namespace stratir::autoschedule::gpu
