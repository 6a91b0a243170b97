#pragma once
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// Whether the function touches a tensor outside all thread loops.
[[nodiscard]] bool has_host_work(const ir::Function& function);

/// Puts plain statements into blocks, and makes global the temporaries that would pass from kernel to kernel.
void prepare_for_kernels(Scheduler& sch);

/// Makes kernels of all that is outside thread loops. Independent loops become the grid, a loop whose trips depend on
/// each other stays on the host if there are such loops inside it, and the rest runs in one thread.
void bind_remaining_loops(Scheduler& sch);

}  // namespace stratir::autoschedule::gpu
