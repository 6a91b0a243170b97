#pragma once
#include "ir/stmt.h"

/// Python code can use one expression twice in each of many steps. It is then small in memory, and huge to any walk.
namespace stratir::ir {

/// Written out in full, no expression may have more nodes.
inline constexpr uint64_t max_expression_size = uint64_t{1} << 22;

/// Raises an `Error` past `max_expression_size`. Takes time in proportion to the distinct nodes.
void check_expression_size(const Expr& expr);

/// Whether it is too large to be written in the place of its name. A chain of bindings can double with each link.
[[nodiscard]] bool is_too_large_to_inline(const Expr& expr);

/// Puts bindings for the repeated parts before a store, a binding or a return that is much larger written out than it
/// is in memory. Gives any other statement back.
///
///     A[0] = (x * x + 1) * (x * x + 1) + ...    ->    part = x * x + 1; A[0] = part * part + ...
[[nodiscard]] Stmt name_repeated_parts(const Stmt& stmt);

}  // namespace stratir::ir
