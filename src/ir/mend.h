#pragma once
#include "ir/fwd.h"

namespace stratir::ir {

/// Makes a function that was put together from single nodes well formed, where TVM's rules are looser than ours:
/// a variable that is defined twice is renewed, and a buffer that is used and not declared becomes a view, declared
/// right after its pointer. A function that needs neither keeps its nodes.
[[nodiscard]] Function mend(const Function& function);

}  // namespace stratir::ir
