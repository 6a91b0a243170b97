#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Binds to a name each load of global memory that one store makes several times. Level: kernels.
///
///     Y[i] = X[i] * X[i]    ->    X_value = X[i]; Y[i] = X_value * X_value
[[nodiscard]] ir::Function name_repeated_loads(const ir::Function& function);

}  // namespace stratir::lower
