#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// A vector of 58 lanes would become pieces of 16, 8 and 2, and the narrow ones cost as much as the rest. Where it
/// works on a local tile, it becomes four pieces of 16 instead, the last of which repeats some lanes of the one before.
/// The tile gets room for the repeats. Level: loops.
///
///     for v in vector(26): T[v] += A[v]
///  -> for v in vector(16): T[v] += A[v];  for v in vector(16): T[16 + v] += A[10 + v]
[[nodiscard]] ir::Function overlap_vector_tails(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
