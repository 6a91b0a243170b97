#pragma once
#include <optional>

#include "ir/rewrite.h"

namespace stratir::arith {

/// Small values, none negative, for all the variables of `conditions`, with which each of them is true. The values are
/// put in and checked, so they prove what `Analyzer::may_hold` only fails to refute. None is a safe answer.
[[nodiscard]] std::optional<ir::Substitution> find_witness(const ir::Exprs& conditions);

}  // namespace stratir::arith
