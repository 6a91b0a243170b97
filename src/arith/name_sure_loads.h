#pragma once
#include "ir/stmt.h"

namespace stratir::arith {

/// Takes out of the right sides of `and` and `or` the loads that need no guard, because the same list of statements
/// touches their places in any case. Vector lanes could otherwise only evaluate such a condition one by one.
///
///     k = V[i] > x or (V[i] == x and I[i] < j); I[i] = ...
///     ->    v = V[i]; n = I[i]; k = v > x or (v == x and n < j); I[i] = ...
[[nodiscard]] ir::Stmt name_sure_loads(const ir::Stmt& body);

}  // namespace stratir::arith
