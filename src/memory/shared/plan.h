#pragma once
#include "ir/fwd.h"

/// These take the loops level, without virtual threads or allreduces. Shaped buffers and rolled loops give the best
/// plans. The thread loops need not be unified.
namespace stratir::memory {

/// Packs each kernel's shared buffers into the fewest bytes, and among such plans takes one with the fewest barriers.
/// It inserts those barriers where every thread reaches them, and sets `explicit_barriers`. It also chooses swizzles,
/// which `apply_swizzles` carries out.
///
/// Two or more buffers become views of one arena of bytes, which is allocated first in the kernel's body. The arena is
/// dynamic if any of them is, or if it is too large to be static. With typed storage each element type has an arena.
[[nodiscard]] ir::Function plan_shared_memory(const ir::Function& function, const Target& target);

/// The packing of `plan_shared_memory` alone. The threads still advance together.
[[nodiscard]] ir::Function pack_shared_memory(const ir::Function& function, const Target& target);

/// The fewest barriers for the storage as it stands. Sets `explicit_barriers`.
[[nodiscard]] ir::Function insert_barriers(const ir::Function& function);

}  // namespace stratir::memory
