#pragma once
#include "autoschedule/gpu/row_stages.h"

namespace stratir::autoschedule::gpu {

/// How a kernel's threads lie over rows and columns.
struct RowPlan {
  enum class Home : uint8_t { registers, shared, head_in_shared, memory };

  std::vector<int> order;      ///< Of the row axes in the grid, outermost first.
  std::vector<int64_t> tiles;  ///< For each row axis, how many rows a thread takes.
  bool rows_are_fast = false;  ///< Neighbours in memory are in neighbouring rows, so vectors and `threadIdx.x` are too.
  bool keeps_order = false;    ///< Each thread takes one run of the columns.
  ir::Buffer window{};         ///< What a thread copies to registers, since its rows have windows that overlap.
  int64_t row_threads = 1;
  int64_t column_threads = 1;
  int64_t column_lanes = 1;  ///< How many neighbouring columns a thread takes at a time.
  int64_t steps = 1;         ///< How many such turns are unrolled.
  int64_t parts = 1;         ///< How many blocks should share a row.
  Home home = Home::memory;  ///< Where whole rows wait between the stages.
  int64_t head = 0;          ///< For `head_in_shared`, how many columns of a symbolic row are held.
  int64_t head_lanes = 1;    ///< The lanes of stages that store such rows, whenever their length turns out a multiple.
  ir::Expr row_length{};

  [[nodiscard]] bool is_in_shared() const { return home == Home::shared || home == Home::head_in_shared; }
};

/// A reduction that is cut into parts has two kernels, and neither is cut again.
enum class RowPhase : uint8_t { whole, parts, combine };

[[nodiscard]] RowPlan plan_rows(Scheduler& sch, const RowStages& stages, const std::vector<HeldBuffer>& held,
                                RowPhase phase);

}  // namespace stratir::autoschedule::gpu
