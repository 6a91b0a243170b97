#include "script/parse.h"

#include <algorithm>

#include "script/interpreter.h"
#include "script/syntax/lexer.h"
#include "support/error.h"

namespace stratir::script {
namespace {

/// Names may hold any character beyond ASCII, so a pasted look-alike shows only as some other error on its line.
Interpreter::Definitions read_definitions(Interpreter& interpreter, const Ref<Source>& source, const Ref<Host>& host,
                                          bool checked) {
  try {
    return interpreter.read_file(source, host, checked);
  } catch (Error& error) {
    std::string remark = error.span() ? remark_on_look_alike(error.span().line_text()) : "";
    if (remark.empty()) throw;
    throw std::move(error).help(std::move(remark));
  }
}

}  // namespace

Object read_program(Interpreter& interpreter, const Ref<Source>& source, const Ref<Host>& host, bool checked) {
  const Interpreter::Definitions definitions = read_definitions(interpreter, source, host, checked);
  if (definitions.empty()) {
    throw Error(cat("'", source->name(), "' defines no function")).help("put @T.prim_func above a `def`");
  }
  if (definitions.size() == 1) return definitions[0].second;
  for (auto last = definitions.rbegin(); last != definitions.rend(); ++last) {
    if (last->second.as<ir::Module>()) return last->second;
  }
  ir::Module module;
  std::unordered_map<std::string_view, size_t> places;
  for (const auto& [name, function] : definitions) {
    const size_t place = places.try_emplace(name, places.size()).first->second;
    module.functions.resize(places.size());
    module.functions[place] = {name, *function.as<ir::Function>()};
  }
  return Object::of(std::move(module));
}

ir::Module parse_module(std::string text, std::string file_name) {
  Interpreter interpreter;
  const Object program = read_program(interpreter, make_source(std::move(file_name), std::move(text)), {}, true);
  if (const auto* function = program.as<ir::Function>()) return {{{function->name, *function}}};
  return *program.as<ir::Module>();
}

ir::Function parse_function(std::string text, std::string file_name) {
  const ir::Module module = parse_module(std::move(text), file_name);
  if (module.functions.size() != 1) {
    throw Error(cat("'", file_name, "' defines ", module.functions.size(), " functions, and one is expected"));
  }
  return module.functions[0].function;
}

}  // namespace stratir::script
