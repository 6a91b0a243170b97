#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// For a target with threads: refuses a statement that touches a tensor outside all thread loops, makes parallel loops
/// serial, and reads each mutable scalar of the host before the launch that uses it. Level: loops.
[[nodiscard]] ir::Function prepare_host_code(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
