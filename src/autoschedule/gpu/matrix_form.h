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
