#pragma once
#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

/// Brings a contraction into the form of a batch of matrix products, for register tiles and for tensor cores.
namespace stratir::autoschedule::gpu {

/// How many blocks a large device runs side by side, where each has a multiprocessor.
inline constexpr int64_t parallel_blocks = 128;

/// With a guess for each symbolic extent.
[[nodiscard]] int64_t side_of(const Contraction& contraction, Contraction::Role role);
/// Whether it is too near to a matrix times a vector for tiles.
[[nodiscard]] bool is_thin(Scheduler& sch, const Contraction& contraction);

/// The rows and columns, each among `sides`, of the tile that should take least time. `count_blocks` gives 0 for one
/// that does not fit, and `fetch_cost` is how many products fetching one value is worth. It declines if none fits.
[[nodiscard]] std::pair<int64_t, int64_t> fastest_tile(const std::vector<int64_t>& sides, int64_t fetch_cost,
                                                       FunctionRef<int64_t(int64_t, int64_t)> count_blocks);
/// A knob of the block, over those of `options` that are possible.
int64_t choose_possible(Scheduler& sch, const Handle& block, const char* name, std::vector<int64_t> options,
                        int64_t best, FunctionRef<bool(int64_t)> is_possible);

/// Gives the block the axes (batch, sum, row, column), and says whether there is a batch.
bool fuse_roles(Scheduler& sch, const Handle& block, const Contraction& contraction);
/// Fills the tiles at the edges with zeros, so that the products need no conditions. `left` and `right` compute the
/// operands, and become the blocks that pad them too. `result` is the block that reads the sums.
void pad_tiles(Scheduler& sch, const Handle& block, Arguments multiples, Handle& left, Handle& right,
               const Handle& result);
/// Cuts a long sum into parts that count as a batch, and has `tile` schedule those, where the `blocks` of the result
/// alone would leave most of the device idle.
bool split_long_sum(Scheduler& sch, const Handle& block, const Contraction& contraction, int64_t blocks,
                    FunctionRef<void(const Handle&, const Contraction&)> tile);

}  // namespace stratir::autoschedule::gpu
