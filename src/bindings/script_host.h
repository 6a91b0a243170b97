#pragma once
#include <unordered_map>

#include "bindings/areas.h"
#include "script/interpreter.h"

/// Python as the host of the script parser.
namespace stratir::bindings {

/// A file that holds scripts.
struct ScriptFile {
  Ref<Source> source;
  std::unordered_map<int, script::Object> modules{};  ///< An `OpenModule` for each class that was read, by its line.
};

/// Plain Python functions that a script calls may use `T` in turn, and nothing hands them the parser. So each thread
/// knows the one that is running on it.
class RunningParser {
 public:
  RunningParser();
  RunningParser(const RunningParser&) = delete;
  ~RunningParser();

  /// Null outside a script.
  [[nodiscard]] static script::Interpreter* current();

  script::Interpreter interpreter;

 private:
  script::Interpreter* outer_;
};

/// `scope` is a `stratir.script._scope.Scope`.
[[nodiscard]] Ref<script::Host> make_host(nb::handle scope);
[[nodiscard]] script::Object to_object(nb::handle value);
/// What has no counterpart in Python becomes a `_core.ScriptObject`.
[[nodiscard]] nb::object from_object(const script::Object& object);

}  // namespace stratir::bindings
