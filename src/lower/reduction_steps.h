#pragma once
#include "ir/stmt.h"

/// The statements that reductions are made of. A place is a `Load` or an `Address` of an element.
namespace stratir::lower {

/// Allocates a scalar for each of `like`, with its type, in `declarations`. Gives their places.
[[nodiscard]] ir::Exprs declare_scalars(std::string_view name, const ir::Exprs& like, ir::Stmts& declarations,
                                        const Span& span);
/// Binds each value to a name in `bindings`, and gives the names.
[[nodiscard]] ir::Exprs bind_values(std::string_view name, const ir::Exprs& values, ir::Stmts& bindings,
                                    const Span& span);
[[nodiscard]] ir::Exprs addresses_of(const ir::Exprs& places);
/// Stores each value in its place, in order.
[[nodiscard]] ir::Stmt assign(const ir::Exprs& places, const ir::Exprs& values, const Span& span);
/// `places = reducer(lhs, rhs)`, with all the operands read before any place is written.
[[nodiscard]] ir::Stmt assign_combined(const ir::Exprs& places, const ir::Reducer& reducer, const ir::Exprs& lhs,
                                       const ir::Exprs& rhs, const Span& span);
/// Whether each result is one operator on its own pair of operands, whose order then does not matter.
[[nodiscard]] bool is_plain(const ir::Reducer& reducer);

}  // namespace stratir::lower
