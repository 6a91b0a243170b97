#include "autoschedule/gpu/matrix_form.h"

#include <algorithm>

#include "autoschedule/gpu/nest.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "support/numbers.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

using Role = Contraction::Role;

/// With no more rows than this, a thread keeps them all and streams the other operand.
constexpr int64_t thin_side = 8;
/// A symbolic side is mostly a batch or a sequence.
constexpr int64_t assumed_side = 256;

}  // namespace

int64_t side_of(const Contraction& contraction, Role role) {
  return std::clamp<int64_t>(contraction.size_of(role, role == Role::batch ? 8 : assumed_side), 1, 1 << 20);
}

bool is_thin(Scheduler& sch, const Contraction& contraction) {
  int64_t rows = contraction.size_of(Role::row, assumed_side),
          columns = contraction.size_of(Role::column, assumed_side);
  for (size_t i = 0; i < contraction.axes.size(); ++i)
    (contraction.left.steps[i].is_regular ? rows : columns) *= contraction.axes[i].group;
  if (std::min(rows, columns) <= thin_side || contraction.size_of(Role::sum, assumed_side) < 4) return true;
  // A symbolic batch may be known to be small, as in decoding.
  const bool may_be_thin =
      std::min(contraction.size_of(Role::row, 1), contraction.size_of(Role::column, 1)) <= thin_side;
  return may_be_thin && sch.knobs().choose("low_batch", {0, 1}, 0) == 1;
}

std::pair<int64_t, int64_t> fastest_tile(const std::vector<int64_t>& sides, int64_t fetch_cost,
                                         FunctionRef<int64_t(int64_t, int64_t)> count_blocks) {
  std::pair<int64_t, int64_t> best;
  double least = 0;
  for (const int64_t rows : sides) {
    for (const int64_t columns : sides) {
      // The device runs the blocks in waves.
      const double time = static_cast<double>(ceil_div(count_blocks(rows, columns), parallel_blocks)) *
                          static_cast<double>(rows * columns + fetch_cost * (rows + columns));
      if (time > 0 && (least == 0 || time < least)) std::tie(best, least) = std::pair(std::pair(rows, columns), time);
    }
  }
  if (least == 0) Scheduler::decline("no tile fits the device");
  return best;
}

int64_t choose_possible(Scheduler& sch, const Handle& block, const char* name, std::vector<int64_t> options,
                        int64_t best, FunctionRef<bool(int64_t)> is_possible) {
  std::erase_if(options, [&](int64_t option) { return !is_possible(option); });
  return sch.choose(block, name, options, std::clamp(best, options.front(), options.back()));
}

bool fuse_roles(Scheduler& sch, const Handle& block, const Contraction& contraction) {
  const Nest nest = nest_of(sch, block);
  std::vector<ir::Var> params;
  for (const Nest::Axis& axis : nest.axes) params.emplace_back(cat("i", params.size()), axis.var.dtype());
  std::vector<int> order(nest.axes.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = static_cast<int>(i);
  const bool left_is_larger = side_of(contraction, Role::row) > side_of(contraction, Role::column);
  std::ranges::stable_sort(order, {}, [&](int axis) {
    const Contraction::Operand& summed =
        left_is_larger && !contraction.is_convolution() ? contraction.left : contraction.right;
    return (nest.axes[axis].reduces ? summed : contraction.output).steps[axis].dimension;
  });
  ir::Expr fused[4];
  const auto append = [&](Role role, const ir::Expr& index, const ir::Expr& extent) {
    ir::Expr& all = fused[static_cast<int>(role)];
    all = all ? all * extent + index : index;
  };
  for (const int i : order) {
    const Contraction::Axis& axis = contraction.axes[i];
    if (axis.group > 1) {
      // The channels of a group share the operand that has only the group's number.
      append(Role::batch, floordiv(params[i], axis.group), floordiv(axis.extent, axis.group));
      append(contraction.left.steps[i].is_regular ? Role::row : Role::column, floormod(params[i], axis.group),
             ir::integer(axis.group));
    } else if (axis.size != 1) {
      append(axis.role, params[i], axis.extent);
    }
  }
  Arguments layout;
  for (const Role role : {Role::batch, Role::sum, Role::row, Role::column}) {
    const ir::Expr& index = fused[static_cast<int>(role)];
    if (!index && role != Role::batch) Scheduler::decline("one side of the product is empty");
    if (index) layout.emplace_back(index);
  }
  const bool has_batch = layout.size() == 4;
  sch.apply("transform_block_layout", {block, Argument(params, std::move(layout))});
  return has_batch;
}

void pad_tiles(Scheduler& sch, const Handle& block, Arguments multiples, Handle& left, Handle& right,
               const Handle& result) {
  const Handles before = sch.producers(block);
  sch.apply("pad_einsum", {block, std::move(multiples)});
  for (Handle* operand : {&left, &right}) {
    const Handle next = sch.consumers(*operand)[0];
    if (next == block) continue;
    sch.compute_inline(std::exchange(*operand, next));
  }
  for (const Handle& other : sch.producers(block)) {
    if (other != left && other != right && std::ranges::count(before, other) == 0) sch.compute_inline(other);
  }
  if (const Handle next = sch.consumers(block)[0]; next != result) sch.compute_inline(next);
}

bool split_long_sum(Scheduler& sch, const Handle& block, const Contraction& contraction, int64_t blocks,
                    FunctionRef<void(const Handle&, const Contraction&)> tile) {
  const std::vector<int> sums = contraction.axes_of(Role::sum);
  const int64_t length = sums.size() == 1 ? contraction.axes[sums[0]].size.value_or(0) : 0;
  const int64_t most = dividing_lanes(ir::integer(length), std::min<int64_t>(power_of_two_below(length / 256), 64));
  const int64_t idle = parallel_blocks / blocks;
  if (idle < 2 || most < 2) return false;
  const int64_t parts = sch.choose(block, "parts", powers_of_two(1, most),
                                   idle >= 4 && length >= 2048 ? std::min(most, power_of_two_below(idle)) : 1);
  return parts > 1 && sch.attempt([&] {
    const Handle partial = sch.rfactor(sch.split(loops_of_axes(sch, block)[sums[0]], length / parts).first, 0);
    const Handles loops = loops_of_axes(sch, partial);
    sch.reorder(loops);
    const std::optional<Contraction> batched = match_contraction(sch.block(partial));
    if (!batched) Scheduler::decline("the parts are no contraction");
    tile(partial, *batched);
  });
}

}  // namespace stratir::autoschedule::gpu
