#include "autoschedule/gpu/rules.h"

#include "autoschedule/gpu/elementwise.h"
#include "autoschedule/gpu/fallback.h"
#include "autoschedule/gpu/fusion.h"
#include "autoschedule/gpu/matmul.h"
#include "autoschedule/gpu/row_kernel.h"
#include "autoschedule/gpu/stage_forms.h"
#include "autoschedule/gpu/tensor_core.h"
#include "autoschedule/gpu/transpose.h"
#include "autoschedule/stages.h"

namespace stratir::autoschedule::gpu {
namespace {

/// Gives the rule the block as it is, and then its bare sum: without a start, a scale or roundings between the factors.
bool tile_by(Scheduler& sch, const Handle& block, bool (*rule)(Scheduler&, const Handle&, const Contraction&)) {
  const auto takes_it = [&] {
    const auto contraction = match_contraction(sch.block(block));
    return contraction && rule(sch, block, *contraction);
  };
  return takes_it() || sch.attempt([&] {
    sch.apply("isolate_sum", {block});
    if (!takes_it()) Scheduler::decline("its bare sum is not for tiles");
  });
}

void schedule_contractions(Scheduler& sch) {
  for (const Handle& block : untouched_blocks(sch)) {
    if (!sch.exists(block) || kind_of(sch.site(block)) == StageKind::elementwise) continue;
    if ((sch.target().tensor_cores > 0 && tile_by(sch, block, schedule_on_tensor_cores)) ||
        tile_by(sch, block, schedule_matmul))
      continue;
    // Threads can share a sum only if it has a start.
    if (!sch.block(block).init) sch.attempt([&] { sch.apply("isolate_sum", {block}); });
    const auto contraction = match_contraction(sch.block(block));
    if (!contraction) continue;
    // A thread decodes or pads each value of the large operand once, for all the rows or windows that it takes.
    const auto size_of_role = [&](Contraction::Role role) { return contraction->size_of(role, 1); };
    const bool left_is_large = size_of_role(Contraction::Role::row) > size_of_role(Contraction::Role::column);
    fuse_producers(sch, block, {}, (left_is_large ? contraction->left : contraction->right).buffer);
  }
}

bool schedule_group(Scheduler& sch, const RowGroup& group) {
  const Handle& block = group.members[0].block;
  if (group.members.size() > 1 || kind_of(sch.site(block)) != StageKind::elementwise)
    return sch.attempt([&] { schedule_row_group(sch, group); });
  return sch.attempt([&] {
    const Nest nest = nest_of(sch, block);
    if (!schedule_transpose(sch, nest)) schedule_elementwise(sch, nest);
  });
}

/// A group that makes no good kernel gives up its last blocks until it does.
void schedule_groups(Scheduler& sch, const Handles& blocks) {
  for (const RowGroup& group : find_row_groups(sch, blocks)) {
    if (schedule_group(sch, group)) continue;
    Handles members;
    for (const RowGroup::Member& member : group.members) members.push_back(member.block);
    for (auto end = members.end() - 1; end != members.begin(); --end) {
      const std::vector<RowGroup> head = find_row_groups(sch, {members.begin(), end});
      if (head.size() == 1 && !schedule_group(sch, head[0]) && end != members.begin() + 1) continue;
      if (head.size() > 1) schedule_groups(sch, {members.begin(), end});
      schedule_groups(sch, {end, members.end()});
      break;
    }
  }
}

}  // namespace

void schedule_function(Scheduler& sch) {
  if (!has_host_work(sch.function())) return;
  prepare_for_kernels(sch);
  sch.attempt([&] {
    inline_for_kernels(sch, false);
    schedule_contractions(sch);
    inline_for_kernels(sch, true);
    align_with_reductions(sch);
    schedule_groups(sch, untouched_blocks(sch));
  });
  bind_remaining_loops(sch);
}

}  // namespace stratir::autoschedule::gpu
