#pragma once
#include "autoschedule/scheduler.h"

/// What brings a function's blocks into the forms that the rules know.
namespace stratir::autoschedule::gpu {

/// The blocks that a rule may take, in program order.
[[nodiscard]] Handles untouched_blocks(Scheduler& sch);

/// Inlines what is cheaper to repeat than to launch, store and load, and cancels the divisions that reshapes leave.
void inline_for_kernels(Scheduler& sch, bool into_contractions);

/// Splits each axis that reads a reduction's result as `mean[c // 4]`, so that both blocks have the same rows.
void align_with_reductions(Scheduler& sch);

}  // namespace stratir::autoschedule::gpu
