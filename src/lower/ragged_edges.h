#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Gives the full tiles of a ragged loop nest a body without conditions, beside one for the tiles at the edge. With
/// constant sizes the edge's conditions are then on the tile's own loops alone. A tile is made of vector, unrolled or
/// short loops. The code grows by a bounded amount. Level: loops.
///
///     for i in 63: for v in vector(4): if i * 4 + v < 250: ...
///  -> for i in 62: for v in vector(4): ...;   for v in vector(4): if v < 2: ...
[[nodiscard]] ir::Function split_ragged_edges(const ir::Function& function);

}  // namespace stratir::lower
