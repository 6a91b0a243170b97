#pragma once
#include <optional>

#include "autoschedule/cpu/nest.h"

/// What happens inside a tile. The back end vectorises a plain innermost loop by itself, with the lanes that its types
/// ask for, several accumulators and a masked tail. So these rules step in only where that is not enough.
namespace stratir::autoschedule::cpu {

/// Factors a reduction along the last loop that the back end would leave serial, such as an argmax or a sum of
/// float16, into one partial result for each lane. Gives the block that makes those, which has a copy of all the loops.
[[nodiscard]] Handle factor_into_lanes(Scheduler& sch, Nest& nest);

/// Holds a reduction across the lanes' loop in registers where it can, and marks the vectors of a padded read.
/// Gives whether the loops are still as the nest says.
bool finish_inner_loops(Scheduler& sch, const Nest& nest);

/// The loop along which a load is contiguous, if it strides along the last one.
[[nodiscard]] std::optional<size_t> find_transposed_dim(const Nest& nest);
/// Cuts those two loops into blocks for the cache, and then into squares for registers. Gives the loops over blocks.
Handles tile_transpose(Scheduler& sch, Nest nest, size_t across);

}  // namespace stratir::autoschedule::cpu
