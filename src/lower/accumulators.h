#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Gives a tile of vectors that a serial loop updates in place a local copy for the length of that loop. It runs while
/// the tile's loops still show that its cells differ, which the emitter's `hold_accumulators` cannot prove where the
/// rows are a symbolic distance apart, or the vectors are masked. Level: loops.
///
///     for k: for v in vector: C[i, v] += ...
///  -> T[v] = C[i, v];  for k: for v in vector: T[v] += ...;  C[i, v] = T[v]
[[nodiscard]] ir::Function localize_accumulators(const ir::Function& function, const Target& target);

/// Takes out of such a loop the conditions that end its tile at a symbolic place, so that the tile at an edge runs as
/// fast as the others. The cells beyond the edge are computed in a local copy, and dropped. Level: loops.
///
///     for k: for r in unroll(6): if r < n: C[r] += A[r, k]
///  -> ...;  for k: for r in unroll(6): T[r] += A[min(r, n - 1), k];  ...
[[nodiscard]] ir::Function pad_edge_tiles(const ir::Function& function, const Target& target);

/// Whether it is a serial loop around nothing but the update of a tile whose loops are unrolled or vectorized.
[[nodiscard]] bool updates_a_tile(const ir::Stmt& stmt);

}  // namespace stratir::lower
