#pragma once
#include "autoschedule/gpu/nest.h"
#include "autoschedule/row_groups.h"

namespace stratir::autoschedule::gpu {

/// A block of a row group. Its columns are all its other axes: those that it reduces, or else spatial ones.
struct RowStage {
  Nest nest;
  std::vector<int> rows;     ///< In the group's order.
  std::vector<int> columns;  ///< In the order of memory.

  [[nodiscard]] bool reduces() const;
};
using RowStages = std::vector<RowStage>;

[[nodiscard]] RowStage row_stage_of(Scheduler& sch, const RowGroup::Member& member);

/// A buffer that all stages index alike, by their row and column axes, so that a thread reads back what it wrote.
struct HeldBuffer {
  ir::Buffer buffer;
  Handle writer;                       ///< The first stage, if that stores to it.
  Handles readers;                     ///< The other stages.
  std::vector<int> row_dimensions;     ///< For each row axis, the dimension that it indexes.
  std::vector<int> column_dimensions;  ///< Empty for one value a row.
  bool is_updated = false;             ///< A stage stores over what it or an earlier one has read or stored.
};
/// The results of the stages that other stages read, and the inputs that several of them read.
[[nodiscard]] std::vector<HeldBuffer> find_held_buffers(const RowStages& stages);

}  // namespace stratir::autoschedule::gpu
