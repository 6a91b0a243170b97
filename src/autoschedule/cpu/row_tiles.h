#pragma once
#include "autoschedule/row_groups.h"

namespace stratir::autoschedule::cpu {

/// Cuts the group's rows into tiles that stay in the cache, runs all its members on one tile before the next, and
/// shares the tiles among threads. Those of `halos` that only the group reads are computed for each tile, with the
/// margin that it needs, if that repeats little. They are untouched blocks, in program order.
void schedule_rows(Scheduler& sch, const RowGroup& group, const Handles& halos);

/// The blocks of rows of a larger nest. For each member of a group, `axes` are those that run outside a block, and the
/// last of them is cut into `rows` values.
struct RowBlocks {
  std::vector<std::vector<int>> axes;
  int64_t rows;
};
/// The same inside such blocks, with no threads.
void schedule_rows_in_blocks(Scheduler& sch, const RowGroup& group, const RowBlocks& blocks);

/// The same for a block by itself, whose loops can then be fused, cut for a transpose, or factored for threads.
void schedule_alone(Scheduler& sch, const Handle& block, const Handles& halos);

}  // namespace stratir::autoschedule::cpu
