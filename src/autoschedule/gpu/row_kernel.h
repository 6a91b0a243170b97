#pragma once
#include "autoschedule/row_groups.h"

namespace stratir::autoschedule::gpu {

/// Makes one kernel of a row group, in which threads share rows or take several each. It serves reductions along any
/// axes, matrices times vectors, windows, softmax and the norms. A reduction of few long rows becomes two kernels.
/// It declines a group that would run better in pieces.
void schedule_row_group(Scheduler& sch, const RowGroup& group);

}  // namespace stratir::autoschedule::gpu
