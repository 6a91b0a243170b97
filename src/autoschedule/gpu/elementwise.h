#pragma once
#include "autoschedule/gpu/nest.h"

namespace stratir::autoschedule::gpu {

/// For a block of spatial axes: each thread stores one vector, or a few elements, and neighbours store side by side.
void schedule_elementwise(Scheduler& sch, const Nest& nest);

}  // namespace stratir::autoschedule::gpu
