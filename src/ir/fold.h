#pragma once
#include <cstdint>
#include <optional>

#include "ir/operators.h"
#include "support/dtype.h"

namespace stratir::ir {

/// The bits of `a op b`, before they are wrapped to `dtype`. None where the value is unspecified, so that the simulator
/// still sees the operation.
[[nodiscard]] std::optional<uint64_t> fold_integers(BinaryOp op, DType dtype, int64_t a, int64_t b);

}  // namespace stratir::ir
