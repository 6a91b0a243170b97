#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

[[nodiscard]] bool is_vector_loop(const ir::Stmt& stmt);
/// How many 32-bit values fill a vector register.
[[nodiscard]] int register_lanes_of(const Target& target);

/// Gives each vector loop a constant extent that a compiler can take. One whose extent has a small bound gets that
/// bound and a condition. On a CPU a long or symbolic one becomes a loop over vectors, and on a GPU it becomes serial.
/// Level: loops.
[[nodiscard]] ir::Function size_vector_loops(const ir::Function& function, const Target& target);

/// Turns vector loops into vector statements. A condition on the lane becomes a predicate, or a test of the whole
/// vector with a fast path. A loop whose lanes depend on each other, or that holds what has no vector form, runs in
/// order. Level: flat buffers, after `size_vector_loops`.
///
///     for v in vector(4): B[i * 4 + v] = A[v] + x    ->    B[ramp(i * 4, 1, 4)] = A[ramp(0, 1, 4)] + broadcast(x, 4)
[[nodiscard]] ir::Function vectorize_loops(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
