#pragma once
#include "script/host.h"

/// The names that `T` and `I` hold, the methods of buffers and expressions, and the few of Python's that need no host.
namespace stratir::script {

class Call;
class Interpreter;

struct Builtin {
  std::string name;  ///< "T.axis.remap", "Buffer.vload" or "range".
  /// The parameters, with spaces between them. "name?" may be left out, and "*" takes all further positional arguments.
  std::string_view signature;
  Object (*run)(Call& call);
  int detail = 0;  ///< Tells apart the builtins that share a function.
};

[[nodiscard]] const Builtin* find_builtin(std::string_view name);
/// One of Python's own names.
[[nodiscard]] std::optional<Object> find_global(std::string_view name);
/// `host` may be null in these two.
[[nodiscard]] Object member_of(const Package& package, std::string_view name, const Host* host);
[[nodiscard]] Object import_package(std::string_view path, const Host* host);
[[nodiscard]] std::vector<std::string> member_names(const Package& package);

Object call_builtin(Interpreter& interpreter, const Native& native, Arguments arguments, const Span& span);
/// An argument of a call in the program, where a buffer stands for its pointer and a type for its name.
[[nodiscard]] ir::Expr to_operand(const Object& object, const Span& span);

}  // namespace stratir::script
