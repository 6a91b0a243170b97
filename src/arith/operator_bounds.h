#pragma once
#include "arith/interval.h"
#include "ir/operators.h"

namespace stratir::arith {

/// Bounds on the exact result of an operator on integers of `bits` bits, before any wrapping.
[[nodiscard]] Interval binary_bounds(ir::BinaryOp op, Interval a, Interval b, int bits);

}  // namespace stratir::arith
