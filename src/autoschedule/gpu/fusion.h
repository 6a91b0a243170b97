#pragma once
#include "autoschedule/scheduler.h"

/// What may share a kernel.
namespace stratir::autoschedule::gpu {

/// Whether `buffer` is a temporary that only these blocks touch.
[[nodiscard]] bool is_private(const Scheduler& sch, const ir::Buffer& buffer, const Handles& blocks);

/// Whether the target can bind all the buffers of these blocks at once, but for those that only pass between them.
[[nodiscard]] bool fits_one_kernel(const Scheduler& sch, const Sites& blocks);
[[nodiscard]] bool fits_one_kernel(const Scheduler& sch, const Handles& blocks);

/// Inlines into `copy` the cheap elementwise blocks that it alone reads. `kernel` has the other blocks of its kernel.
/// With `only`, it is just the one that writes that buffer.
void fuse_producers(Scheduler& sch, const Handle& copy, Handles kernel, const ir::Buffer& only = {});
/// Folds into `copy` the chain of elementwise blocks that alone read its result.
void fuse_epilogue(Scheduler& sch, const Handle& copy, Handles kernel);

}  // namespace stratir::autoschedule::gpu
