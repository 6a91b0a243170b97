#pragma once
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// Schedules the function that is worked on.
void schedule_function(Scheduler& sch);

}  // namespace stratir::autoschedule::gpu
