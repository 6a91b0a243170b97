#pragma once
#include "arith/algebra.h"

namespace stratir::arith {

/// False only if the conditions cannot all hold beside what `algebra` knows.
/// With `is_index`, the two sides of each comparison are taken not to wrap.
[[nodiscard]] bool may_all_hold(Algebra& algebra, const ir::Exprs& conditions, bool is_index);

}  // namespace stratir::arith
