#include "autoschedule/gpu/tensor_core_tile.h"

#include <algorithm>

#include "autoschedule/gpu/matrix_form.h"
#include "autoschedule/gpu/threads.h"
#include "ir/matrix.h"
#include "support/numbers.h"

namespace stratir::autoschedule::gpu {
namespace {

class TensorCoreTileChooser {
 public:
  TensorCoreTileChooser(Scheduler& sch, const Handle& block, const TensorCoreProblem& problem)
      : sch_(sch), block_(block), problem_(problem), least_depth_(64 / problem.operand_bytes) {}

  TensorCoreTile run() {
    const std::vector<int64_t> sizes = powers_of_two(fragment_side, 256);
    int64_t rows = 0, columns = 0;
    std::tie(rows, columns) =
        fastest_tile(sizes, 96, [&](int64_t a, int64_t b) { return fits(a, b) ? problem_.count_blocks(a, b) : 0; });
    rows = choose_possible(sch_, block_, "mma_rows", sizes, rows,
                           [&](int64_t option) { return fits(option, fragment_side); });
    columns = choose_possible(sch_, block_, "mma_columns", sizes, columns,
                              [&](int64_t option) { return fits(rows, option); });

    // Rows of 128 bytes are whole cache lines, and halve the barriers. A second resident block is worth more.
    const bool is_alone = rows * columns > 128 * 128;
    const bool goes_deep = problem_.copies_are_async && problem_.sum >= 16 * least_depth_ &&
                           (is_alone || rows + columns < 256) && fits(rows, columns, 2 * least_depth_, 3);
    const int64_t depth = choose_possible(sch_, block_, "mma_depth", {least_depth_, 2 * least_depth_},
                                          goes_deep ? 2 * least_depth_ : least_depth_,
                                          [&](int64_t option) { return fits(rows, columns, option); });
    const int64_t usual = !problem_.copies_are_async ? 2 : depth > least_depth_ && is_alone ? 3 : 4;
    const int64_t stages =
        choose_possible(sch_, block_, "mma_stages", {2, 3, 4, 5}, std::min(usual, ceil_div(problem_.sum, depth) + 1),
                        [&](int64_t option) { return fits(rows, columns, depth, option); });
    return with_warps({rows, columns, depth, stages, rows, columns});
  }

 private:
  /// A warp takes at most 64 by 64 elements, which is 128 registers a thread, and a block has four warps if it can.
  [[nodiscard]] TensorCoreTile with_warps(TensorCoreTile tile) const {
    const int64_t most = problem_.copies_are_async ? 64 * 64 : 64 * 32;
    const auto is_too_large = [&] {
      return std::max(tile.warp_rows, tile.warp_columns) > 64 || tile.warp_rows * tile.warp_columns > most ||
             tile.warps() < 4;
    };
    while (is_too_large() && tile.warp_rows * tile.warp_columns > fragment_side * fragment_side)
      (tile.warp_rows > tile.warp_columns ? tile.warp_rows : tile.warp_columns) /= 2;
    return tile;
  }

  /// The result passes through the shared memory that the operands have left.
  [[nodiscard]] bool fits(int64_t rows, int64_t columns, int64_t depth = 0, int64_t stages = 2) const {
    depth = std::max(depth, least_depth_);
    const int64_t bytes =
        std::max((rows + columns) * depth * stages * problem_.operand_bytes, rows * columns * problem_.result_bytes);
    const int64_t threads = with_warps({rows, columns, depth, stages, rows, columns}).warps() * ir::threads_per_warp;
    return bytes <= sch_.target().max_shared_bytes && threads <= std::min<int64_t>(most_threads(sch_.target()), 256);
  }

  Scheduler& sch_;
  const Handle& block_;
  TensorCoreProblem problem_;
  int64_t least_depth_;  ///< Two fragments, so that one is loaded while the other is multiplied.
};

}  // namespace

int64_t TensorCoreProblem::count_blocks(int64_t tile_rows, int64_t tile_columns) const {
  return batch * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns);
}

TensorCoreTile choose_tensor_core_tile(Scheduler& sch, const Handle& block, const TensorCoreProblem& problem) {
  return TensorCoreTileChooser(sch, block, problem).run();
}

}  // namespace stratir::autoschedule::gpu
