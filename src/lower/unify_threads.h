#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Gives each kernel the unified form of `ir/kernel.h`, but leaves the loops of virtual threads where they are. What is
/// stored to shared or global memory outside an axis's loop is left to the first thread of that axis. Each `Allreduce`
/// gets local destinations. Refuses extents that disagree. Level: loops.
///
///     for b: (for t: S[t] = A[b, t]); B[b] = S[0]    ->    for b: for t: S[t] = A[b, t]; if t == 0: B[b] = S[0]
[[nodiscard]] ir::Function unify_threads(const ir::Function& function);

}  // namespace stratir::lower
