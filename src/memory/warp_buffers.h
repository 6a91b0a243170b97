#pragma once
#include "ir/fwd.h"

namespace stratir::memory {

/// Spreads each warp buffer over the registers of its row of `threadIdx.x`, and reads other lanes' values by shuffles
/// that the whole row takes part in. A buffer that shuffles cannot serve becomes shared memory, one copy for each row.
/// Level: loops in, loops out, without virtual threads. Runs before packing, which must count these bytes.
///
///     held: float32[32] in warp    ->    held: float32[1] in local
///     held[lane] = x               ->    held[0] = x
///     y = held[31 - lane]          ->    y = shuffle(held[0], 31 - lane)
[[nodiscard]] ir::Function lower_warp_buffers(const ir::Function& function, const Target& target);

}  // namespace stratir::memory
