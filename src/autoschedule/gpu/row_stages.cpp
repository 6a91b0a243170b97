#include "autoschedule/gpu/row_stages.h"

#include <algorithm>

#include "arith/reduction.h"
#include "ir/build.h"

namespace stratir::autoschedule::gpu {
namespace {

/// The dimension that each of `axes` indexes by itself and in full, or none.
std::optional<std::vector<int>> own_dimensions(const Nest& nest, const Stream& stream, const std::vector<int>& axes) {
  std::vector<int> dimensions;
  for (const int axis : axes) {
    const int dimension = stream.dimension_of(nest.axes[axis].var);
    if (dimension < 0 || !stream.indices[dimension].same_as(nest.axes[axis].var)) return std::nullopt;
    const ir::Expr &size = stream.buffer->shape[dimension], &extent = nest.axes[axis].extent;
    if (ir::as_integer(size) ? ir::as_integer(size) != ir::as_integer(extent) : !ir::equal(size, extent))
      return std::nullopt;
    dimensions.push_back(dimension);
  }
  return dimensions;
}

std::optional<HeldBuffer> as_held(const RowStages& stages, const ir::Buffer& buffer) {
  HeldBuffer held{buffer, {}, {}, {}, {}};
  const auto is_wide = [](const ir::Expr& size) { return !ir::is_integer(size, 1); };
  const auto rank = static_cast<size_t>(std::ranges::count_if(buffer->shape, is_wide));
  bool is_read_again = false;
  for (const RowStage& stage : stages) {
    const auto stream = std::ranges::find(stage.nest.streams, buffer, &Stream::buffer);
    if (stream == stage.nest.streams.end()) continue;
    const bool is_per_row = rank == stage.rows.size();
    const auto rows = own_dimensions(stage.nest, *stream, stage.rows);
    const auto columns = own_dimensions(stage.nest, *stream, is_per_row ? std::vector<int>() : stage.columns);
    if (!stream->is_alone || !stage.nest.is_simple || !rows || !columns || rows->size() + columns->size() != rank)
      return std::nullopt;
    const bool is_first = !held.writer && held.readers.empty();
    if (!is_first && (*rows != held.row_dimensions || *columns != held.column_dimensions)) return std::nullopt;
    if (stream->is_store && !is_first && columns->empty()) return std::nullopt;
    held.is_updated = held.is_updated || (stream->is_store && !columns->empty() && (!is_first || stream->is_load));
    is_read_again = is_read_again || (!is_first && stream->is_load);
    held.row_dimensions = *rows;
    held.column_dimensions = *columns;
    if (stream->is_store && is_first) {
      held.writer = stage.nest.block;
    } else {
      held.readers.push_back(stage.nest.block);
    }
  }
  return is_read_again ? std::optional(held) : std::nullopt;
}

}  // namespace

bool RowStage::reduces() const { return std::ranges::any_of(nest.axes, &Nest::Axis::reduces); }

RowStage row_stage_of(Scheduler& sch, const RowGroup::Member& member) {
  RowStage stage{nest_of(sch, member.block), member.axes, {}};
  stage.columns = stage.nest.axes_along(stage.nest.streams[0], false);
  std::erase_if(stage.columns, [&](int axis) { return std::ranges::count(stage.rows, axis) > 0; });
  if (!stage.reduces()) return stage;
  if (!stage.columns.empty()) Scheduler::decline("a reduction has several results in one row");
  const auto reduction = arith::match_reduction(sch.block(member.block));
  stage.columns = stage.nest.axes_along(stage.nest.streams[0], true);
  if (!reduction || !reduction->is_commutative) {
    std::ranges::sort(stage.columns, {}, [&](int axis) { return sch.site(stage.nest.axes[axis].loop).order; });
  }
  return stage;
}

std::vector<HeldBuffer> find_held_buffers(const RowStages& stages) {
  std::vector<HeldBuffer> found;
  std::vector<ir::Buffer> seen;
  for (const RowStage& stage : stages) {
    for (const Stream& stream : stage.nest.streams) {
      if (std::ranges::count(seen, stream.buffer) > 0) continue;
      if (auto held = as_held(stages, seen.emplace_back(stream.buffer))) found.push_back(std::move(*held));
    }
  }
  return found;
}

}  // namespace stratir::autoschedule::gpu
