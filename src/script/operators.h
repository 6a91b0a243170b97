#pragma once
#include "script/object.h"

/// Python's operators. On Python values alone they have Python's meaning, and otherwise they make an expression.
namespace stratir::script {

/// Gives nothing for operands that only the host can combine. `and` and `or` are taken as operations on expressions.
[[nodiscard]] std::optional<Object> apply_binary(Operator op, const Object& a, const Object& b, const Span& span);
[[nodiscard]] std::optional<Object> apply_unary(Operator op, const Object& value, const Span& span);
/// As `ir::binary`, but a Python integer takes the other side's type in an operation on bits.
[[nodiscard]] ir::Expr combine(ir::BinaryOp op, const Object& a, const Object& b, const Span& span);
[[nodiscard]] Object read_number(std::string_view text);

}  // namespace stratir::script
