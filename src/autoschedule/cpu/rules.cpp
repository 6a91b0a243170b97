#include "autoschedule/cpu/rules.h"

#include <algorithm>

#include "autoschedule/cpu/chains.h"
#include "autoschedule/cpu/contractions.h"
#include "autoschedule/cpu/row_tiles.h"
#include "autoschedule/cpu/sharing.h"
#include "autoschedule/inlining.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule::cpu {
namespace {

using namespace ir;

/// Whether a consumer reads the block's result through a window, as a stencil or a pooling does.
bool is_read_with_margins(const Site& block) {
  if (schedule::is_output(block) || block.writes().size() != 1) return false;
  const auto slides = [](const Range& range) {
    const auto* sum = range.min.as<Binary>();
    return !is_integer(range.extent, 1) || (sum && (sum->op == BinaryOp::add || sum->op == BinaryOp::sub));
  };
  for (const Site* consumer : schedule::consumers_of(block)) {
    for (const Region& read : consumer->reads()) {
      if (read.buffer != block.writes()[0].buffer || !is_untouched(*consumer)) continue;
      if (std::any_of(read.ranges.begin(), read.ranges.end(), slides)) return true;
    }
  }
  return false;
}

bool is_left_to_do(const Scheduler& sch, const Handle& block) {
  if (!sch.exists(block) || !is_untouched(sch.site(block))) return false;
  const auto is_loop = [](const Stmt& stmt) { return stmt.as<For>() || stmt.as<While>(); };
  return !any_stmt(sch.block(block).body, is_loop) && has_free_order(sch.block(block)) &&
         kind_of(sch.site(block)) != StageKind::other;
}

/// A factor, a divisor or a condition on each term of a sum of products would cost as much again as the products.
void move_scales_out_of_sums(Scheduler& sch) {
  const auto hides_product = [](const Expr& expr) {
    return expr.as<Select>() || (expr.as<Binary>() && expr.get<Binary>().op == BinaryOp::div);
  };
  for (const Handle& block : sch.blocks()) {
    const Block& sum = sch.block(block);
    // A sum of no terms must leave its result as it is.
    const auto has_terms = [](const BlockAxis& axis) {
      return axis.axis_kind != AxisKind::reduce || as_integer(axis.domain.extent) > 0;
    };
    if (!schedule::has_axis(sum, AxisKind::reduce) || !is_left_to_do(sch, block) ||
        (schedule::is_output(sch.site(block)) && !std::ranges::all_of(sum.axes, has_terms)))
      continue;
    const auto before = match_contraction(sum);
    if (before ? !before->scale : !any_expr(sum.body, hides_product)) continue;
    sch.attempt([&] {
      sch.apply("isolate_sum", {block});
      if (!match_contraction(sch.block(block))) Scheduler::decline("the bare sum is no contraction");
    });
  }
}

void schedule_stages(Scheduler& sch) {
  Handles stages, halos, others;
  for (const Handle& block : sch.blocks()) {
    if (!is_left_to_do(sch, block)) others.push_back(block);
  }
  for (const Handle& block : sch.blocks()) {
    const auto contraction = is_left_to_do(sch, block) ? match_contraction(sch.block(block)) : std::nullopt;
    if (contraction && !schedule_chain(sch, block)) schedule_contraction(sch, block, *contraction);
  }
  for (const Handle& block : sch.blocks()) {
    if (is_left_to_do(sch, block)) (is_read_with_margins(sch.site(block)) ? halos : stages).push_back(block);
  }
  const auto by_itself = [&](const Handle& block) {
    if (!sch.attempt([&] { schedule_alone(sch, block, halos); })) others.push_back(block);
  };
  for (const RowGroup& group : find_row_groups(sch, stages)) {
    if (group.members.size() > 1 && sch.attempt([&] { schedule_rows(sch, group, halos); })) continue;
    for (const RowGroup::Member& member : group.members) by_itself(member.block);
  }
  for (auto halo = halos.rbegin(); halo != halos.rend(); ++halo) {
    if (is_left_to_do(sch, *halo)) by_itself(*halo);
  }
  share_remaining_loops(sch, others);
}

}  // namespace

void schedule_function(Scheduler& sch) {
  const auto is_unready = [](const Site& site) {
    if (!site.block()) return !site.loop();
    return site.block()->init ? site.block()->body.as<If>() && is_untouched(site)
                              : kind_of(site) == StageKind::contraction && !is_untouched(site);
  };
  const auto& sites = sch.tree().sites();
  if (!sch.root() || std::any_of(sites.begin(), sites.end(), is_unready))
    sch.attempt([&] { sch.apply("infer_blocks", {}); });
  const std::vector<schedule::Place> authors = find_parallel_loops(sch);
  move_scales_out_of_sums(sch);
  inline_stages(sch);
  schedule_stages(sch);
  decide_threads_at_run_time(sch, authors);
}

}  // namespace stratir::autoschedule::cpu
