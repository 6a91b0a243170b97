#pragma once
#include "ir/expr.h"

namespace stratir::ir {

/// The scalar that a broadcast repeats, or else the expression itself.
[[nodiscard]] inline const Expr& unbroadcast(const Expr& value) {
  const auto* repeated = value.as<Broadcast>();
  return repeated ? repeated->value : value;
}

}  // namespace stratir::ir
