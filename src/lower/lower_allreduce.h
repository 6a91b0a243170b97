#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Writes out each `Allreduce`. Threads of one warp combine by shuffles, and the warps' results meet in shared memory,
/// where each thread reads them. A target without shuffles uses shared memory alone. It leaves the barriers to the
/// planner. Level: loops, with unified kernels and no virtual threads.
[[nodiscard]] ir::Function lower_allreduce(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
