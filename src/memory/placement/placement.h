#pragma once
#include <string_view>

#include "ir/fwd.h"

namespace stratir::memory {

/// Annotations of an allocation, from `place_buffers` until `shrink_buffers` removes them.
/// The first says that a block declared the buffer, so that its place and its shape are the compiler's to choose.
inline constexpr std::string_view movable_key = "stratir.movable";
/// A list of [axis, factor, offset]: pad that axis until its stride is `offset` modulo `factor`.
inline constexpr std::string_view padding_key = "buffer_dim_align";

/// Moves each movable buffer into the deepest loop that holds all its uses and that its scope allows. It never enters a
/// loop that may carry its values from one trip to the next. A shared, warp or local buffer that the host declares goes
/// into each kernel that uses it, and a value that would pass through it between kernels is refused. Level: no blocks.
///
///     alloc T[64]; for i: T[i] = A[i]; B[i] = T[i]    ->    for i: alloc T[64]; T[i] = A[i]; B[i] = T[i]
[[nodiscard]] ir::Function place_buffers(const ir::Function& function);

/// Moves the global buffers that a kernel declares out to the host, with a copy for each block and thread around the
/// declaration. Runs after `shrink_buffers`, so that the copies are small.
[[nodiscard]] ir::Function hoist_global_buffers(const ir::Function& function);

}  // namespace stratir::memory
