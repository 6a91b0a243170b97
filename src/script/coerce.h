#pragma once
#include "script/host.h"

/// Reads an object as what its place in the script asks for. A `to_` function raises an `Error` if it does not fit.
namespace stratir::script {

/// "a list", for messages.
[[nodiscard]] std::string describe(const Object& object);
[[noreturn]] void refuse(std::string_view wanted, const Object& got);

/// Whether its value is known only when the program runs.
[[nodiscard]] inline bool is_dynamic(const Object& object) { return object.expr() || object.as<Selection>(); }
[[nodiscard]] const Foreign* as_foreign(const Object& object);
/// The list, dict, expression or buffer that a host's object stands for, or else the object itself.
[[nodiscard]] Object unwrapped(const Object& object);

/// Null if it is no value. A buffer is none, and a selection is a vector.
[[nodiscard]] ir::Expr try_expr(const Object& object, const Span& span = {});
[[nodiscard]] ir::Expr to_expr(const Object& object, const Span& span = {});
/// A scalar integer.
[[nodiscard]] ir::Expr to_size(const Object& object, const Span& span = {});
/// A scalar bool. A number is compared with zero.
[[nodiscard]] ir::Expr to_condition(const Object& object, const Span& span = {});
/// As `to_condition`, or a vector of bools.
[[nodiscard]] ir::Expr to_flags(const Object& object, const Span& span);
/// A literal of `dtype` for a Python number, which must fit, and a cast for anything else.
[[nodiscard]] ir::Expr to_typed(DType dtype, const Object& object, const Span& span = {});
[[nodiscard]] ir::Var to_var(const Object& object);
[[nodiscard]] ir::Buffer try_buffer(const Object& object);
[[nodiscard]] ir::Buffer to_buffer(const Object& object);
[[nodiscard]] ir::Region to_region(const Object& object);
[[nodiscard]] int64_t to_integer(const Object& object);
[[nodiscard]] std::string to_text(const Object& object);
[[nodiscard]] DType to_dtype(const Object& object);
[[nodiscard]] ir::Scope to_scope(const Object& object);
/// An expression that is not a constant is kept as its text.
[[nodiscard]] Value to_value(const Object& object);
/// None is empty.
[[nodiscard]] Dict to_dict(const Object& object);
/// The items of a list or a tuple, or else the object alone.
[[nodiscard]] Objects to_list(const Object& object);
/// What a Python loop over it would give.
[[nodiscard]] Objects iterate(const Object& object);
[[nodiscard]] bool truthy(const Object& object);

/// `stop - start`, as short as it can be written.
[[nodiscard]] ir::Expr extent_between(const ir::Expr& start, const ir::Expr& stop);
[[nodiscard]] Selection select_from(const ir::Buffer& buffer, const Object& index, const Span& span);
/// A slice becomes a ramp.
[[nodiscard]] ir::Exprs indices_of(const Selection& selection, const Span& span);

}  // namespace stratir::script
