#pragma once
#include "autoschedule/gpu/nest.h"

namespace stratir::autoschedule::gpu {

/// For a block of spatial axes that reads along one axis and writes along another: tiles pass through shared memory.
/// It gives false for any other.
bool schedule_transpose(Scheduler& sch, const Nest& nest);

}  // namespace stratir::autoschedule::gpu
