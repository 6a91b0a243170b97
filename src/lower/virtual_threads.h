#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Runs the virtual threads inside the real one, statement by statement, so that they need no more barriers than one
/// thread would. What is the same for all of them runs once. Each gets its own copy of the local buffers that depend on
/// it. Level: loops, with unified kernels.
///
///     for v in vthread(2): S[t] = A[t]; B[v, t] = S[0]    ->    S[t] = A[t]; for v in unroll(2): B[v, t] = S[0]
[[nodiscard]] ir::Function interleave_virtual_threads(const ir::Function& function);

/// For a target without threads. Blocks become a parallel loop, and the threads of a block are interleaved as virtual
/// ones are, so that no barrier is left. Shared buffers become local. Level: loops, with unified kernels, and without
/// virtual threads, warp buffers in kernels, or allreduces.
[[nodiscard]] ir::Function threads_to_loops(const ir::Function& function);

}  // namespace stratir::lower
