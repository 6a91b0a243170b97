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
  Handle writer;  ///< Null for an input.
  Handles readers;
  std::vector<int> row_dimensions;     ///< For each row axis, the dimension that it indexes.
  std::vector<int> column_dimensions;  ///< Empty for one value a row.
};
/// The results of the stages that other stages read, and the inputs that several of them read.
[[nodiscard]] std::vector<HeldBuffer> find_held_buffers(const RowStages& stages);

/// How a kernel's threads lie over rows and columns.
struct RowPlan {
  enum class Home : uint8_t { registers, shared, memory };

  std::vector<int> order;      ///< Of the row axes in the grid, outermost first.
  std::vector<int64_t> tiles;  ///< For each row axis, how many rows a thread takes.
  bool rows_are_fast = false;  ///< Neighbours in memory are in neighbouring rows, so vectors and `threadIdx.x` are too.
  bool keeps_order = false;    ///< Each thread takes one run of the columns.
  int64_t row_threads = 1;
  int64_t column_threads = 1;
  int64_t column_lanes = 1;  ///< How many neighbouring columns a thread takes at a time.
  int64_t steps = 1;         ///< How many such turns are unrolled.
  int64_t parts = 1;         ///< How many blocks should share a row.
  Home home = Home::memory;  ///< Where whole rows wait between the stages.
};

[[nodiscard]] RowPlan plan_rows(Scheduler& sch, const RowStages& stages, const std::vector<HeldBuffer>& held,
                                bool may_split_rows);

}  // namespace stratir::autoschedule::gpu
