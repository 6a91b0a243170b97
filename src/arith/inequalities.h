#pragma once
#include <optional>

#include "arith/analyzer.h"
#include "ir/stmt.h"

/// Reads the conditions that bound loops.
namespace stratir::arith {

/// A sum that is negative exactly where `condition` holds. None unless it compares integers that do not wrap.
/// The analyzer must know the loops around the condition.
[[nodiscard]] std::optional<Linear> as_inequality(const ir::Expr& condition, Analyzer& analyzer);

/// The coefficient of `var`, if no other term of `sum` holds it. Zero otherwise.
[[nodiscard]] int64_t slope_of(const Linear& sum, const ir::Var& var);

/// How many of the first trips of `loop` keep `sum` negative, or a negative number for none. The slope of the sum in
/// the loop's variable must be positive.
[[nodiscard]] ir::Expr trips_below_zero(const Linear& sum, const ir::For& loop);

}  // namespace stratir::arith
