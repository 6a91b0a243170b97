#include "autoschedule/gpu/elementwise.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "autoschedule/gpu/threads.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::autoschedule::gpu {
namespace {

/// Whether it has an element for each run of the block.
bool is_large(const Nest& nest, const Stream& stream, const std::vector<int>& axes) {
  return stream.pack == 1 && std::ranges::all_of(axes, [&](int axis) { return stream.uses(nest.axes[axis].var); });
}

/// The widest vector that the store allows, and that leaves the large loads whole.
int64_t elementwise_lanes(const Target& target, const Nest& nest, const std::vector<int>& axes) {
  const Stream& store = nest.store();
  if (!nest.is_simple || axes.empty()) return 1;
  int64_t lanes = target.vector_bytes;
  for (const Stream& stream : nest.streams) {
    if (is_large(nest, stream, axes))
      lanes = std::min<int64_t>(lanes, target.vector_bytes / stream.buffer->dtype.bytes());
    if (stream.buffer->dtype.is_vector()) return 1;
  }
  lanes = nest.aligned_lanes(store, axes, std::max<int64_t>(lanes, 1));
  const int64_t within_rows = axes.size() == 1 ? lanes : dividing_lanes(nest.axes[axes.back()].extent, lanes);
  if (within_rows == lanes) return lanes;
  for (const Stream& stream : nest.streams) {
    if (is_large(nest, stream, axes)) lanes = nest.aligned_lanes(stream, axes, lanes);
  }
  return std::max(lanes, within_rows);
}

/// Whether one buffer is read at two places along the axis that lie less than `reach` apart.
bool has_neighbours_along(const Nest& nest, int axis, int64_t reach) {
  arith::Analyzer analyzer;
  for (const Stream& a : nest.streams) {
    const int dimension = a.is_alone ? -1 : a.dimension_of(nest.axes[axis].var);
    const auto is_neighbour = [&](const Stream& b) {
      if (b.buffer != a.buffer) return false;
      const int64_t distance = analyzer.constant(a.indices[dimension] - b.indices[dimension]).value_or(0);
      return distance > 0 && distance < reach;
    };
    if (dimension >= 0 && std::ranges::any_of(nest.streams, is_neighbour)) return true;
  }
  return false;
}

/// The innermost axis but the last along which a stencil has neighbours, or -1.
int stencil_axis(const Nest& nest, const std::vector<int>& axes) {
  for (size_t i = std::max<size_t>(axes.size(), 1) - 1; i-- > 0;) {
    if (has_neighbours_along(nest, axes[i], 4)) return axes[i];
  }
  return -1;
}

struct ElementPlan {
  int64_t threads;
  int64_t steps;
  int64_t lanes;
  int step_axis;  ///< Along which a thread's steps lie side by side, or -1 if they lie a block apart.
};

void bind_elements(Scheduler& sch, const Nest& nest, const std::vector<int>& axes, const ElementPlan& plan) {
  Handles grid = nest.units;
  Handle step, lane;
  for (const int axis : axes) {
    grid.push_back(nest.axes[axis].loop);
    if (axis == plan.step_axis) std::tie(grid.back(), step) = sch.split(grid.back(), plan.steps);
  }
  if (grid.empty()) grid.push_back(sch.add_unit_loop(nest.block));
  // Where rows hold whole vectors, the lanes stay out of the divisions that find the row.
  if (plan.lanes > 1 && dividing_lanes(nest.axes[axes.back()].extent, plan.lanes) == plan.lanes)
    std::tie(grid.back(), lane) = sch.split(grid.back(), plan.lanes);
  const auto put_in_order = [&](Handles order) {
    if (step) order.push_back(step);
    if (lane) order.push_back(lane);
    sch.reorder(order);
  };
  put_in_order(grid);
  const bool needs_step = plan.steps > 1 && !step, needs_lane = plan.lanes > 1 && !lane;
  Arguments factors{Argument(), plan.threads};
  if (needs_step) factors.insert(factors.begin() + 1, plan.steps);
  if (needs_lane) factors.emplace_back(plan.lanes);
  const Handles parts = sch.split_into(sch.fuse(grid), std::move(factors));
  const Handle& thread = parts[needs_step ? 2 : 1];
  if (needs_step) step = parts[1];
  if (needs_lane) lane = parts.back();
  put_in_order({parts[0], thread});
  sch.bind(parts[0], "blockIdx.x");
  sch.bind(thread, "threadIdx.x");
  if (step) sch.unroll(step);
  if (lane) sch.vectorize(lane);
}

/// The large streams whose type is so narrow that they could move more than `lanes` elements at a time.
std::vector<Stream> narrow_streams(const Target& target, const Nest& nest, const std::vector<int>& axes,
                                   int64_t lanes) {
  std::vector<Stream> narrow;
  for (const Stream& stream : nest.streams) {
    const int64_t own = widest_lanes(target, stream.buffer);
    if (own > lanes && stream.is_alone && !(stream.is_load && stream.is_store) && is_large(nest, stream, axes) &&
        std::ranges::none_of(stream.indices, &ir::Expr::reads_memory) && nest.aligned_lanes(stream, axes, own) == own)
      narrow.push_back(stream);
  }
  return narrow;
}

/// A thread that took a whole vector of a narrow type would take several of a wide one, and each access of its warp
/// would use only a part of each sector. So the narrow streams pass through shared memory, where they change hands.
void bind_through_shared(Scheduler& sch, const Nest& nest, const std::vector<int>& axes,
                         const std::vector<Stream>& narrow, int64_t threads, int64_t lanes) {
  std::vector<int> all;
  for (int axis = 0; axis < std::ssize(nest.axes); ++axis) {
    if (nest.axes[axis].is_unit()) all.push_back(axis);
  }
  all.insert(all.end(), axes.begin(), axes.end());
  fuse_axes(sch, nest, {all});
  Handles copies;
  int64_t most_lanes = lanes, bytes = 0;
  for (const Stream& stream : narrow) {
    const ir::Var position("i", sch.block(nest.block).axes[0].var.dtype());
    copies.push_back(sch.apply(stream.is_store ? "reindex_cache_write" : "reindex_cache_read",
                               {nest.block, Value(stream.buffer->name), "shared",
                                Argument(std::vector{position}, Arguments{ir::Expr(position)})})[0]);
    most_lanes = std::max(most_lanes, widest_lanes(sch.target(), stream.buffer));
    bytes += stream.buffer->dtype.bytes();
  }
  if (threads * most_lanes * bytes > sch.target().max_static_shared_bytes)
    Scheduler::decline("its tiles are too large");
  const auto [grid, tile] = sch.split(sch.fuse(sch.loops(nest.block)), threads * most_lanes);
  for (size_t i = 0; i < narrow.size(); ++i)
    narrow[i].is_store ? sch.reverse_compute_at(copies[i], grid) : sch.compute_at(copies[i], grid);
  sch.bind(grid, "blockIdx.x");
  share_among_threads(sch, {tile}, {threads}, lanes);
  for (size_t i = 0; i < narrow.size(); ++i)
    share_among_threads(sch, loops_below(sch, copies[i], grid), {threads},
                        widest_lanes(sch.target(), narrow[i].buffer));
}

}  // namespace

void schedule_elementwise(Scheduler& sch, const Nest& nest) {
  const std::vector<int> axes = nest.axes_along(nest.store(), false);
  const int64_t widest = elementwise_lanes(sch.target(), nest, axes);
  // Neighbours along a row are never aligned, and single elements then lie closest together.
  const bool shifts_rows = widest > 1 && has_neighbours_along(nest, axes.back(), widest);
  const int64_t lanes = sch.choose(nest.block, "lanes", powers_of_two(1, widest), shifts_rows ? 1 : widest);
  const int64_t vectors = ceil_div(nest.size_of(axes), lanes);
  const int64_t most =
      nest.has_constant_size(axes) ? std::min(most_threads(sch.target()), vectors) : most_threads(sch.target());
  const int64_t threads = sch.choose(nest.block, "threads", powers_of_two(32, most), std::min<int64_t>(most, 256));

  const int stencil = nest.is_simple ? stencil_axis(nest, axes) : -1;
  // Other targets may lack narrow types in shared memory.
  if (sch.target().kind == TargetKind::cuda && lanes > 1 && lanes == widest && stencil < 0 && vectors >= 2 * threads) {
    const std::vector<Stream> narrow = narrow_streams(sch.target(), nest, axes, lanes);
    if (!narrow.empty() && sch.choose(nest.block, "through_shared", {0, 1}, 1) == 1 &&
        sch.attempt([&] { bind_through_shared(sch, nest, axes, narrow, threads, lanes); }))
      return;
  }
  // A thread wants 16 bytes in flight. In a stencil it takes several rows, and loads once what they have in common.
  const int64_t wanted =
      stencil >= 0 ? (lanes > 1 ? 4 : 8) : std::min<int64_t>(4, 16 / (lanes * nest.store().buffer->dtype.bytes()));
  const int64_t spare = nest.is_simple ? vectors / (threads_to_fill_device / 4) : 1;
  const int64_t steps =
      sch.choose(nest.block, "steps", powers_of_two(1, nest.is_simple ? std::min<int64_t>(8, vectors / threads) : 1),
                 power_of_two_below(std::min(wanted, spare)));
  bind_elements(sch, nest, axes, {threads, steps, lanes, steps > 1 ? stencil : -1});
}

}  // namespace stratir::autoschedule::gpu
