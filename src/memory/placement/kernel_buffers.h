#pragma once
#include "ir/fwd.h"

namespace stratir::memory {

/// Declares each shared, warp or local buffer of the host afresh in the kernels that use it, unless the host uses it
/// too. Refuses a kernel that reads what an earlier launch left in one. Level: no blocks.
[[nodiscard]] ir::Function confine_to_kernels(const ir::Function& function);

}  // namespace stratir::memory
