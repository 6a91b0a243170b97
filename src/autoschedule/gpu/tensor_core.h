#pragma once
#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// Gives false, and leaves all as it was, where the target's matrix instructions do not suit the contraction.
bool schedule_on_tensor_cores(Scheduler& sch, const Handle& block, const Contraction& contraction);

}  // namespace stratir::autoschedule::gpu
