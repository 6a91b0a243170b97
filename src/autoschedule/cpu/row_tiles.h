#pragma once
#include "autoschedule/row_groups.h"

namespace stratir::autoschedule::cpu {

/// Cuts the group's rows into tiles that stay in the cache, runs all its members on one tile before the next, and
/// shares the tiles among threads. Those of `halos` that only the group reads are computed for each tile, with the
/// margin that it needs, if that repeats little. They are untouched blocks, in program order.
void schedule_rows(Scheduler& sch, const RowGroup& group, const Handles& halos);

/// The same for a block by itself, whose loops can then be fused, cut for a transpose, or factored for threads.
void schedule_alone(Scheduler& sch, const Handle& block, const Handles& halos);

}  // namespace stratir::autoschedule::cpu
