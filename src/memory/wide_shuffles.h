#pragma once
#include "ir/fwd.h"

namespace stratir::memory {

/// Turns each of the author's shuffles that is wider than the target's warps into an exchange through shared memory.
/// Level: loops in, loops out. Adds no barriers.
///
///     y = shuffle_xor(x, 16)    ->    exchange[thread] = x; y = exchange[thread ^ 16]
[[nodiscard]] ir::Function exchange_wide_shuffles(const ir::Function& function, const Target& target);

}  // namespace stratir::memory
