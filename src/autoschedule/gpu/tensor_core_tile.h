#pragma once
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// The side of a fragment of the result.
inline constexpr int64_t fragment_side = 16;

/// The sizes of a product, with a guess for each symbolic one.
struct TensorCoreProblem {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t sum;
  int operand_bytes;
  int result_bytes;
  bool copies_are_async;  ///< Otherwise the next tiles wait in registers.

  [[nodiscard]] int64_t count_blocks(int64_t tile_rows, int64_t tile_columns) const;
};

/// What a block computes in one step of its main loop, and how its warps share that.
struct TensorCoreTile {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t stages;  ///< How many steps' operands shared memory holds.
  int64_t warp_rows;
  int64_t warp_columns;

  [[nodiscard]] int64_t warps() const { return rows / warp_rows * (columns / warp_columns); }
};

/// Asks the knobs of `block`, and declines where no tile fits the target.
[[nodiscard]] TensorCoreTile choose_tensor_core_tile(Scheduler& sch, const Handle& block,
                                                     const TensorCoreProblem& problem);

}  // namespace stratir::autoschedule::gpu
