#pragma once
#include "ir/fwd.h"

namespace stratir::ir {

/// Raises an `Error` unless each variable and buffer is defined once and before its uses, the types fit, the rules of
/// blocks and jumps hold, and so do the invariants of the function's level.
void verify(const Function& function);
/// Also checks the calls between its functions.
void verify(const Module& module);

}  // namespace stratir::ir
