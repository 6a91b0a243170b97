#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Writes out the loops that `mark_pipelines` has marked. A buffer that each trip declares gets a copy for each trip
/// that is under way. Level: no blocks, with buffers placed and shrunk. Adds no barriers.
///
///     for k in n:                 S: float32[2, 64]
///       S: float32[64]            S[0, t] = async_copy(A[0, t]); commit
///       S[t] = A[k, t]       ->   for k in n:
///       use(S)                      wait(0)
///                                   if k + 1 < n: S[(k + 1) % 2, t] = async_copy(A[k + 1, t])
///                                   commit; use(S[k % 2])
[[nodiscard]] ir::Function write_pipelines(const ir::Function& function);

/// Makes a plain store of each asynchronous copy that the target cannot start, and removes the commits and the waits of
/// kernels that are left without any. Level: loops.
[[nodiscard]] ir::Function settle_async_copies(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
