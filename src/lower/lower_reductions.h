#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Turns each block with a reduce axis on a thread loop into a serial reduction in each thread, an `Allreduce`, and a
/// store of the result, in which the initial value counts once. Moves the init of any other reduction in front of its
/// reduce loops, where that is the same. Level: blocks.
///
///     for t in threads: for k: init: B[0] = b; B[0] += A[k, t]
///  -> for t in threads: p = 0; (for k: p += A[k, t]); allreduce(p) to r; if t == 0: B[0] = b + r
[[nodiscard]] ir::Function lower_reductions(const ir::Function& function);

}  // namespace stratir::lower
