#pragma once
#include <cstdint>

#include "ir/fwd.h"

namespace stratir::memory {

/// The most bytes that a compiler might keep in one thread's registers.
inline constexpr int64_t register_file_bytes = 2048;

/// Lets global and local buffers whose lifetimes are disjoint, or of which one is computed in place from the other,
/// become views of one allocation. A buffer that could live in registers keeps its own if it has at most `keep_bytes`.
/// Level: loops in, loops out, on any target. Runs before `plan_shared_memory`.
[[nodiscard]] ir::Function reuse_storage(const ir::Function& function, const Target& target,
                                         int64_t keep_bytes = register_file_bytes);

}  // namespace stratir::memory
