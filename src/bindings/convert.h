#pragma once
#include <span>
#include <string>
#include <string_view>

#include "bindings/areas.h"
#include "ir/function.h"
#include "support/function_ref.h"

/// Between Python objects and the compiler's types. A `to_` function raises an `Error` for an object that does not fit.
namespace stratir::bindings {

/// Takes an `Expr`, a bool, an int, a float, a str, a NumPy scalar (which keeps its dtype), or an object with a method
/// `_as_expr()`, such as an axis. Anything else gives null. A literal gets `span`.
[[nodiscard]] ir::Expr try_expr(nb::handle object, const Span& span = {});
[[nodiscard]] ir::Expr to_expr(nb::handle object, const Span& span = {});
/// A list or a tuple of expressions, or one alone.
[[nodiscard]] ir::Exprs to_exprs(nb::handle object, const Span& span = {});
/// What stands between the brackets of `buffer[...]`. A slice becomes a ramp.
[[nodiscard]] ir::Exprs to_indices(const ir::Buffer& buffer, nb::handle key, const Span& span);
[[nodiscard]] ir::Var to_var(nb::handle object);
/// Takes a `Buffer`, or an object with a method `_as_buffer()`.
[[nodiscard]] ir::Buffer to_buffer(nb::handle object);
/// An expression becomes a statement that evaluates it, and a list becomes a sequence.
[[nodiscard]] ir::Stmt to_stmt(nb::handle object);
/// Takes a name, a NumPy dtype or scalar type, or an object with a str attribute `_dtype`. None is void.
[[nodiscard]] DType to_dtype(nb::handle object);
/// Takes what JSON holds, tuples, NumPy scalars, literal expressions, and objects with a method `_as_value()`.
[[nodiscard]] Value to_value(nb::handle object);
/// None is empty.
[[nodiscard]] Dict to_dict(nb::handle object);
[[nodiscard]] std::string to_text(nb::handle object);
[[nodiscard]] int64_t to_integer(nb::handle object);

/// Null nodes give None, and a variable gives a `Var`.
[[nodiscard]] nb::object to_python(const ir::Expr& expr);
[[nodiscard]] nb::object to_python(const ir::Stmt& stmt);
[[nodiscard]] nb::object to_python(const ir::Buffer& buffer);
[[nodiscard]] nb::object to_python(const Value& value);
[[nodiscard]] nb::dict to_python(const Dict& entries);
[[nodiscard]] nb::list to_python(const ir::Exprs& exprs);
[[nodiscard]] nb::tuple to_tuple(std::span<const int64_t> numbers);
/// Bytes that are not UTF-8 are replaced.
[[nodiscard]] nb::str to_str(std::string_view text);

/// Or an array with no axes.
[[nodiscard]] bool is_numpy_scalar(nb::handle object);
[[nodiscard]] bool is_sequence(nb::handle object);
/// "a value of type 'list'", for messages.
[[nodiscard]] std::string describe(nb::handle object);

/// The piece of the user's Python code that is running, outside this package. Empty if its text cannot be had.
[[nodiscard]] Span caller_span();
/// Runs `action`, and gives the caller's line to an error that has none.
nb::object located(FunctionRef<nb::object()> action);

}  // namespace stratir::bindings
