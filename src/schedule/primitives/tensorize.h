#pragma once
#include "schedule/analysis/description.h"
#include "schedule/program.h"
#include "schedule/tensor_intrinsic.h"

namespace stratir::schedule {

/// Puts the intrinsic's implementation in the place of the body of a block, or of the block that a loop is made into.
void tensorize(Program& program, const Site& site, const TensorIntrinsic& intrinsic, bool keep_units);
/// The second half of that, for a block that is known to match.
void replace_by_intrinsic(Program& program, const Site& site, const TensorIntrinsic& intrinsic,
                          const DescriptionMatch& found);

}  // namespace stratir::schedule
