#include "runtime/web/es_module.h"

#include <cmath>

#include "runtime/saved/description.h"
#include "support/text.h"
#include "web_runner.h"

namespace stratir::runtime {
namespace {

constexpr int64_t largest_exact_integer = int64_t{1} << 53;

/// A text of several lines is written line by line, so that a shader can be read. The module may be put inside a page,
/// where no text must end its script element.
void append_js_text(std::string& out, std::string_view text) {
  for (std::string_view before; before.empty() || !text.empty(); before = " +\n  ") {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
    const std::string quoted = quote(line);
    out += before;
    for (size_t i = 0; i < quoted.size(); ++i) {
      if (i > 0 && quoted[i - 1] == '<' && (quoted[i] == '/' || quoted[i] == '!')) out += '\\';
      out += quoted[i];
    }
    text.remove_prefix(line.size());
  }
}

void append_js(std::string& out, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none:
      return append(out, "null");
    case Value::Kind::boolean:
      return append(out, value.truthy() ? "true" : "false");
    case Value::Kind::integer: {
      const bool is_exact = value.integer() > -largest_exact_integer && value.integer() < largest_exact_integer;
      return append(out, value.integer(), is_exact ? "" : "n");
    }
    case Value::Kind::real:
      if (std::isfinite(value.real())) return append(out, value.real());
      return append(out, std::isnan(value.real()) ? "NaN" : value.real() < 0 ? "-Infinity" : "Infinity");
    case Value::Kind::text:
      return append_js_text(out, value.text());
    case Value::Kind::list:
      out += '[';
      for (const Value& item : value.list()) {
        append_js(out, item);
        out += item.kind() == Value::Kind::dict ? ",\n" : ",";
      }
      return append(out, ']');
    case Value::Kind::dict:
      out += '{';
      for (const Dict::Entry& entry : value.dict()) {
        append(out, entry.key, ':');
        append_js(out, entry.value);
        out += ',';
      }
      return append(out, '}');
  }
}

}  // namespace

std::string to_es_module(const ModuleData& data) {
  ModuleData trimmed = data;
  trimmed.programs.front().source.clear();
  std::string out = "// Made by Stratir. It exports `load` and `shaders`, and needs no other file.\n\nconst MODULE = ";
  append_js(out, describe_module(std::move(trimmed)));
  return cat(out, ";\n\n", web_runner);
}

}  // namespace stratir::runtime
