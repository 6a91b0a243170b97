#pragma once
#include "arith/algebra.h"
#include "support/function_ref.h"

namespace stratir::arith {

/// The greatest or the least value of `sum` while the chosen variables run over their ranges, over the others.
[[nodiscard]] std::optional<Sum> extreme_of(Algebra& algebra, const Sum& sum, bool greatest, DType dtype,
                                            FunctionRef<bool(const ir::Var&)> varies);

}  // namespace stratir::arith
