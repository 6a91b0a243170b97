#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Replaces each block by its body. The axes become their bindings, the predicate and the init become branches, and an
/// access through `T.match_buffer` goes to the source. The block's buffers become allocations that `place_buffers` may
/// move. Level: blocks in, and no blocks out.
///
///     block(vi = i * 4 + j, vk = k): init: B[vi] = 0; ...    ->    if k == 0: B[i * 4 + j] = 0; ...
[[nodiscard]] ir::Function remove_blocks(const ir::Function& function);

}  // namespace stratir::lower
