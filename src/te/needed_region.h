#pragma once
#include "te/stage_plan.h"

namespace stratir::te {

/// A box that holds all that the readers of `producer` take from it while the loops around it stand still. The box has
/// one size wherever it is, so it may reach past the tensor's edges. `producer` holds the enclosing loops alone.
///
///     for io in range(4): for ii in range(8): ... A[io * 8 + ii + 1] ...    at io    ->    A[io * 8 + 1 : io * 8 + 9]
[[nodiscard]] std::vector<ir::Range> needed_region(const StagePlan& producer, arith::Analyzer& analyzer);

[[nodiscard]] std::vector<ir::Range> whole_tensor(const Definition& definition);

}  // namespace stratir::te
