#pragma once
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// Whether the function touches a tensor outside all thread loops.
[[nodiscard]] bool has_host_work(const ir::Function& function);

/// Whether it is a private function that is called beside accesses to tensors, and so by the threads of a kernel.
[[nodiscard]] bool runs_inside_kernels(const ir::Module& module, const ir::Module::Entry& callee);

/// Puts plain statements into blocks, drops the pragmas that would pin loops, and makes global the temporaries that
/// would pass from kernel to kernel.
void prepare_for_kernels(Scheduler& sch);

/// Makes kernels of all that is outside thread loops. Independent loops become the grid, a loop whose trips depend on
/// each other stays on the host if there are such loops inside it, and the rest runs in one thread.
void bind_remaining_loops(Scheduler& sch);

}  // namespace stratir::autoschedule::gpu
