#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Gives a tile of vectors that a serial loop updates in place a local copy for the length of that loop. The C compiler
/// cannot do so where the rows are a symbolic distance apart, or the vectors are masked. Level: loops.
///
///     for k: for v in vector: C[i, v] += ...    ->    T[v] = C[i, v]; for k: for v in vector: T[v] += ...; C[i, v] =
///     T[v]
[[nodiscard]] ir::Function localize_accumulators(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
