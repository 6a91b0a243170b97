#include "autoschedule/gpu/transpose.h"

#include <algorithm>

#include "autoschedule/gpu/threads.h"
#include "ir/build.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

/// The axes up to `last` that follow each other in both accesses, with no gap in either.
std::vector<int> common_run(const Nest& nest, const Stream& a, const Stream& b, int last) {
  std::vector<int> run{last};
  const auto axis_before = [&](const Stream& stream) {
    const Nest::Axis& axis = nest.axes[run.front()];
    const int dimension = stream.dimension_of(axis.var);
    const bool is_whole = dimension > 0 && stream.indices[dimension].same_as(axis.var) &&
                          ir::equal(stream.buffer->shape[dimension], axis.extent);
    return is_whole ? stream.indices[dimension - 1].as_var() : ir::Var();
  };
  while (axis_before(a) && axis_before(a) == axis_before(b)) {
    const auto found = std::ranges::find(nest.axes, axis_before(a), &Nest::Axis::var);
    if (found == nest.axes.end()) break;
    run.insert(run.begin(), static_cast<int>(found - nest.axes.begin()));
  }
  return run;
}

const Stream* crossing_load(const Nest& nest) {
  const Stream& store = nest.store();
  if (!nest.is_simple || store.fast < 0 || store.pack != 1) return nullptr;
  const auto found = std::ranges::find_if(nest.streams, [&](const Stream& load) {
    return !load.is_store && load.is_alone && load.fast >= 0 && load.fast != store.fast && load.pack == 1 &&
           load.uses(nest.axes[store.fast].var) && store.uses(nest.axes[load.fast].var) &&
           std::ranges::none_of(load.indices, &ir::Expr::reads_memory);
  });
  return found == nest.streams.end() ? nullptr : &*found;
}

/// Lets a tile run over several axes where the innermost alone would leave tiles half empty.
Nest with_fused_runs(Scheduler& sch, const Nest& nest, const Stream& load) {
  std::vector<std::vector<int>> groups;
  for (const int last : {load.fast, nest.store().fast}) {
    const std::vector<int> run = common_run(nest, load, nest.store(), last);
    const bool helps = run.size() > 1 && nest.has_constant_size(run) && nest.axes[last].size() % 64 != 0;
    if (helps) groups.push_back(run);
  }
  if (groups.empty()) return nest;
  for (int axis = 0; axis < std::ssize(nest.axes); ++axis) {
    const auto has_axis = [&](const std::vector<int>& group) { return std::ranges::count(group, axis) > 0; };
    if (std::ranges::none_of(groups, has_axis)) groups.push_back({axis});
  }
  return sch.attempt([&] { fuse_axes(sch, nest, groups); }) ? nest_of(sch, nest.block) : nest;
}

/// A copy of `load` in shared memory, whose last two axes are `across` and `along`.
Handle stage_in_shared(Scheduler& sch, const Nest& nest, const Stream& load, int across, int along) {
  std::vector<ir::Var> params;
  Arguments layout;
  for (int axis = 0; axis < std::ssize(nest.axes); ++axis) {
    params.emplace_back(cat("i", axis), nest.axes[axis].var.dtype());
    if (axis != across && axis != along && load.uses(nest.axes[axis].var)) layout.emplace_back(params.back());
  }
  layout.insert(layout.end(), {params[across], params[along]});
  return sch.apply("reindex_cache_read",
                   {nest.block, Value(load.buffer->name), "shared", Argument(params, std::move(layout))})[0];
}

void tile_transpose(Scheduler& sch, const Nest& nest, const Stream& load) {
  const Target& target = sch.target();
  const Stream& store = nest.store();
  const int bytes = load.buffer->dtype.bytes();
  const Nest::Axis &read_axis = nest.axes[load.fast], &write_axis = nest.axes[store.fast];
  const auto fits = [&](int64_t side) { return side * side * bytes <= target.max_shared_bytes; };
  std::vector<int64_t> sides = powers_of_two(8, 64);
  std::erase_if(sides, [&](int64_t side) { return !fits(side); });
  if (sides.empty()) Scheduler::decline("no tile fits in shared memory");
  const int64_t side = sch.choose(nest.block, "tile", sides, std::min<int64_t>(bytes < 4 ? 64 : 32, sides.back()));
  // Beside a short axis the tile grows along the other.
  const auto tile_along = [&](const Nest::Axis& axis, const Nest::Axis& other) {
    return std::min(axis.size(), side * power_of_two_below(side / other.size()));
  };
  const int64_t read_tile = tile_along(read_axis, write_axis), write_tile = tile_along(write_axis, read_axis);
  const auto lanes_of = [&](const Stream& stream, int64_t tile) {
    return nest.aligned_lanes(stream, {stream.fast},
                              dividing_lanes(ir::integer(tile), widest_lanes(target, stream.buffer)));
  };
  const int64_t read_lanes = lanes_of(load, read_tile), write_lanes = lanes_of(store, write_tile);
  const int64_t most = std::min(most_threads(target), power_of_two_above(read_tile * write_tile / read_lanes));
  const int64_t threads = sch.choose(nest.block, "threads", powers_of_two(32, std::min<int64_t>(most, 512)),
                                     std::min<int64_t>(most, read_lanes > 1 ? 128 : 256));

  const Handle copy = stage_in_shared(sch, nest, load, store.fast, load.fast);
  Handles grid = nest.units;
  for (const int axis : nest.axes_along(store, false)) {
    if (axis != load.fast && axis != store.fast) grid.push_back(nest.axes[axis].loop);
  }
  const auto [read_outer, read_inner] = sch.split(read_axis.loop, read_tile);
  const auto [write_outer, write_inner] = sch.split(write_axis.loop, write_tile);
  grid.insert(grid.end(), {read_outer, write_outer});
  Handles order = grid;
  order.insert(order.end(), {read_inner, write_inner});
  sch.reorder(order);
  sch.compute_at(copy, write_outer);
  Handles copy_loops = loops_below(sch, copy, write_outer);
  if (copy_loops.size() != 2) Scheduler::decline("the tile is no rectangle");
  if (load.fast < store.fast) std::swap(copy_loops[0], copy_loops[1]);
  sch.reorder(copy_loops);
  sch.bind(sch.fuse(grid), "blockIdx.x");
  share_among_threads(sch, copy_loops, {threads}, read_lanes);
  share_among_threads(sch, {read_inner, write_inner}, {threads}, write_lanes);
}

}  // namespace

bool schedule_transpose(Scheduler& sch, const Nest& given) {
  const Stream* crossing = crossing_load(given);
  return crossing && sch.attempt([&] {
    const Nest nest = with_fused_runs(sch, given, *crossing);
    const Stream* load = crossing_load(nest);
    if (!load) Scheduler::decline("no load crosses the store");
    tile_transpose(sch, nest, *load);
  });
}

}  // namespace stratir::autoschedule::gpu
