#pragma once
#include <string>

#include "ir/fwd.h"

namespace stratir::ir {

/// TVMScript that parses back to an equal program, at every level.
[[nodiscard]] std::string to_script(const Module& module);
[[nodiscard]] std::string to_script(const Function& function);
/// A part of a program, for messages and tests.
[[nodiscard]] std::string to_script(const Stmt& stmt);
[[nodiscard]] std::string to_script(const Expr& expr);

/// Lets `cat` take an expression.
void append_text(std::string& out, const Expr& expr);

}  // namespace stratir::ir
