#pragma once
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::cpu {

/// Where a contraction makes a temporary far larger than its operands, as the scores of attention are, runs it and all
/// that read that temporary in one loop over batches and blocks of rows. The temporary then stays in the cache. If it
/// gives false it has changed nothing.
bool schedule_chain(Scheduler& sch, const Handle& contraction);

}  // namespace stratir::autoschedule::cpu
