#pragma once
#include "schedule/program.h"
#include "schedule/tensor_intrinsic.h"

namespace stratir::schedule {

/// Puts the intrinsic's implementation in the place of the body of a block, or of the block that a loop is made into.
void tensorize(Program& program, const Site& site, const TensorIntrinsic& intrinsic, bool keep_units);

}  // namespace stratir::schedule
