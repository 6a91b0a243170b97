#include "script/builtins/call.h"

#include <algorithm>
#include <cmath>

namespace stratir::script {

Call::Call(Interpreter& running, const Native& called, Arguments arguments, const Span& place)
    : interpreter(running), native(called), span(place) {
  auto next = arguments.positional.begin();
  const auto end = arguments.positional.end();
  for (std::string_view words = native.builtin->signature; !words.empty();) {
    std::string_view word = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(word.size() + 1, words.size()));
    if (word == "*") {
      rest.assign(std::exchange(next, end), end);
      continue;
    }
    const bool is_required = !word.ends_with('?');
    Slot& slot =
        slots_.emplace_back(Slot{word.substr(0, word.size() - (is_required ? 0 : 1)), is_required, next != end});
    if (slot.is_given) slot.value = std::move(*next++);
  }
  if (next != end) {
    throw Error(
        span, cat(name(), " takes at most ", slots_.size(), " arguments, and is given ", arguments.positional.size()));
  }
  for (auto& [keyword, value] : arguments.named) take_named(keyword, std::move(value));
  for (const Slot& slot : slots_) {
    if (slot.is_required && !slot.is_given) throw Error(span, cat(name(), " needs the argument '", slot.name, "'"));
  }
}

void Call::take_named(const std::string& keyword, Object value) {
  if (keyword == "span") return;
  const auto slot = std::find_if(slots_.begin(), slots_.end(), [&](const Slot& each) { return each.name == keyword; });
  if (slot == slots_.end()) {
    std::vector<std::string> known;
    for (const Slot& each : slots_) known.emplace_back(each.name);
    const std::string near = nearest_word(keyword, known);
    throw Error(span, cat(name(), " has no argument '", keyword, "'"))
        .help(!near.empty()   ? cat("did you mean '", near, "'?")
              : known.empty() ? "pass it by position"
                              : cat("it takes ", join(known)));
  }
  if (std::exchange(slot->is_given, true)) throw Error(span, cat(name(), " is given '", keyword, "' twice"));
  slot->value = std::move(value);
}

const Object& Call::operator[](std::string_view parameter) const {
  static const Object none;
  for (const Slot& slot : slots_) {
    if (slot.name == parameter) return slot.value;
  }
  return none;
}

DType Call::dtype(std::string_view parameter, DType fallback) const {
  return has(parameter) ? to_dtype((*this)[parameter]) : fallback;
}

ir::Exprs Call::exprs(std::string_view parameter) const {
  ir::Exprs values;
  for (const Object& item : to_list((*this)[parameter])) values.push_back(to_expr(item, span));
  return values;
}

ir::Exprs Call::operands(size_t first) const {
  ir::Exprs values;
  for (size_t at = first; at < rest.size(); ++at) values.push_back(to_operand(rest[at], span));
  return values;
}

DType Call::take_dtype() {
  if (has("dtype")) return to_dtype((*this)["dtype"]);
  if (rest.empty()) throw Error(span, cat(name(), " needs the dtype of its result first"));
  const DType dtype = to_dtype(rest[0]);
  rest.erase(rest.begin());
  return dtype;
}

FunctionBuilder& Call::builder() const { return interpreter.function_builder(name()); }

Object named_real(const Object& text) {
  const std::string name = to_text(text);
  if (name != "inf" && name != "-inf" && name != "nan") refuse("a number", text);
  return Object::real(name == "nan" ? std::nan("") : name == "inf" ? HUGE_VAL : -HUGE_VAL);
}

ir::Expr to_operand(const Object& object, const Span& span) {
  if (const ir::Buffer buffer = try_buffer(object)) return buffer->data;
  if (const auto* type = object.as<Type>()) return ir::Expr(ir::StringLiteral{type->dtype.name()}, span);
  return to_expr(object, span);
}

Object call_builtin(Interpreter& interpreter, const Native& native, Arguments arguments, const Span& span) {
  Call call(interpreter, native, std::move(arguments), span);
  return native.builtin->run(call);
}

}  // namespace stratir::script
