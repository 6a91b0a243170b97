#pragma once
#include <optional>

#include "ir/stmt.h"

namespace stratir::arith {

/// A block read as `outputs = reducer(outputs, values)`. Each list has one entry for each output, and is written over
/// the block's axes.
struct Reduction {
  ir::Exprs outputs;  ///< A `Load` of each place that the block updates.
  ir::Exprs values;   ///< What one step brings in. They read no output.
  ir::Exprs initial;  ///< What the init stores, which need not be the identity. Empty without an init.
  /// Its `identity` is a true one, such as minus infinity for `max`. It is empty where none is known, as for argmax.
  /// The reducer is then idempotent, so that the initial value can stand in for it.
  ir::Reducer reducer;
  bool is_idempotent = false;  ///< Combining a value with itself changes nothing.
  bool is_commutative = true;  ///< False for an argmax that keeps the first of equal elements by its order alone.
};

/// None unless the init and the body hold only bindings and one store for each output, perhaps under one
/// condition, and the update is associative.
[[nodiscard]] std::optional<Reduction> match_reduction(const ir::Block& block);

/// `reducer`'s results for these operands.
[[nodiscard]] ir::Exprs combine(const ir::Reducer& reducer, const ir::Exprs& lhs, const ir::Exprs& rhs);

}  // namespace stratir::arith
