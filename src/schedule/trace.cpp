#include "schedule/trace.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "ir/build.h"
#include "ir/printer.h"
#include "schedule/step.h"
#include "support/error.h"

namespace stratir::schedule {
namespace {

using namespace ir;
using Values = std::vector<Value>;

bool has_default(const Parameter& param, const Argument& argument) {
  return param.fallback && argument.kind == Argument::Kind::data && argument.data == *param.fallback;
}

Value tagged(std::string_view tag, Value value) {
  Dict entry;
  entry.set(tag, std::move(value));
  return entry;
}

/// An expression is a list of its operator and its operands. Numbers that JSON cannot hold are text.
Value encode(const Expr& expr) {
  const std::string dtype = expr.dtype().name();
  if (expr.as<Variable>()) return expr.as_var()->name;
  if (const auto number = as_integer(expr))
    return expr.dtype() == dtypes::i32 ? Value(*number) : Values{"int", dtype, *number};
  if (const auto* number = expr.as<FloatLiteral>()) return Values{"float", dtype, cat(number->value)};
  Values items;
  if (const auto* node = expr.as<Binary>()) items = {std::string(symbol_of(node->op))};
  if (const auto* node = expr.as<Select>()) items = {node->lazy ? "if_then_else" : "select"};
  if (const auto* node = expr.as<Call>(); node && node->name.empty())
    items = {"call", dtype, std::string(info_of(node->intrinsic).name)};
  if (expr.as<Cast>()) items = {"cast", dtype};
  if (expr.as<Not>()) items = {"not"};
  if (items.empty())
    throw Error(cat("a trace cannot be saved with the expression ", expr, " in it")).of_kind(Error::Kind::schedule);
  for_each_child(expr, [&](const Expr& child) { items.push_back(encode(child)); });
  return items;
}

Value encode(const Argument& argument) {
  Values items;
  for (const Argument& item : argument.items) items.push_back(encode(item));
  switch (argument.kind) {
    case Argument::Kind::data:
      if (argument.data.kind() == Value::Kind::real && !std::isfinite(argument.data.real())) {
        return tagged("expr", encode(float_constant(dtypes::f64, argument.data.real())));
      }
      return argument.data.kind() == Value::Kind::dict ? tagged("dict", argument.data) : argument.data;
    case Argument::Kind::expr:
      return tagged("expr", encode(argument.expr));
    case Argument::Kind::list:
      return items;
    case Argument::Kind::lambda: {
      Values params;
      for (const Var& param : argument.params) params.emplace_back(param->name);
      return tagged("lambda", Values{params, items});
    }
  }
  STRATIR_UNREACHABLE();
}

const Value& field(const Value& object, std::string_view key) {
  const Value* found = object.dict().find(key);
  if (!found) throw Error(cat("it has no ", quote(key)));
  return *found;
}

class Decoder {
 public:
  Instruction instruction(const Value& json) {
    const Primitive& primitive = find_primitive(field(json, "name").text());
    Instruction result{std::string(primitive.name), {}, {}};
    const Value& given = field(json, "arguments");
    for (const Dict::Entry& entry : given.dict()) {
      const auto& params = primitive.params;
      if (std::none_of(params.begin(), params.end(), [&](const Parameter& param) { return param.name == entry.key; })) {
        throw Error(cat(primitive.name, " has no parameter ", quote(entry.key)));
      }
    }
    for (const Parameter& param : primitive.params) {
      const bool is_left_out = param.fallback && !given.dict().find(param.name);
      result.arguments.push_back(is_left_out ? Argument(*param.fallback) : argument(field(given, param.name)));
    }
    for (const Value& name : field(json, "results").list()) {
      result.results.emplace_back(name.text(), name.text().starts_with('v') ? dtypes::i32 : dtypes::handle);
      names_[name.text()] = result.results.back();
    }
    return result;
  }

 private:
  Argument argument(const Value& json) {
    if (json.kind() == Value::Kind::list) {
      Arguments items;
      for (const Value& item : json.list()) items.push_back(argument(item));
      return items;
    }
    if (json.kind() != Value::Kind::dict) return json;
    if (const Value* entries = json.dict().find("dict")) return Value(entries->dict());
    if (const Value* encoded = json.dict().find("expr")) return expr(*encoded);
    const Values& parts = field(json, "lambda").list();
    Decoder inner = *this;
    std::vector<Var> params;
    for (const Value& name : at(parts, 0).list()) params.push_back(inner.names_[name.text()] = Var(name.text()));
    return {std::move(params), inner.argument(at(parts, 1)).items};
  }

  static const Value& at(const Values& items, size_t index) {
    if (index >= items.size()) throw Error(cat(Value(items), " is too short"));
    return items[index];
  }

  Expr expr(const Value& json) {
    if (json.kind() == Value::Kind::text) return names_.try_emplace(json.text(), json.text()).first->second;
    if (json.kind() != Value::Kind::list) return integer(json.integer());
    const Values& items = json.list();
    const std::string& tag = at(items, 0).text();
    const auto operand = [&](size_t index) { return expr(at(items, index)); };
    const auto dtype = [&] { return DType::parse(at(items, 1).text()); };
    if (tag == "int") return constant(dtype(), at(items, 2).integer());
    if (tag == "float") return float_constant(dtype(), std::strtod(at(items, 2).text().c_str(), nullptr));
    if (tag == "cast") return cast(dtype(), operand(2));
    if (tag == "not") return logical_not(operand(1));
    if (tag == "select") return select(operand(1), operand(2), operand(3));
    if (tag == "if_then_else") return if_then_else(operand(1), operand(2), operand(3));
    if (const auto intrinsic = tag == "call" ? find_intrinsic(at(items, 2).text()) : std::nullopt) {
      Exprs operands;
      for (size_t i = 3; i < items.size(); ++i) operands.push_back(operand(i));
      if (*intrinsic == Intrinsic::undef) return Expr(Call{dtype(), *intrinsic, {}});
      if (is_lanewise(*intrinsic) && *intrinsic != Intrinsic::reinterpret) return call(*intrinsic, std::move(operands));
    }
    for (int op = 0; op <= static_cast<int>(BinaryOp::logical_or); ++op) {
      if (symbol_of(static_cast<BinaryOp>(op)) == tag) return binary(static_cast<BinaryOp>(op), operand(1), operand(2));
    }
    throw Error(cat(json, " is no expression"));
  }

  std::unordered_map<std::string, Var> names_;
};

}  // namespace

Argument::Argument(Value given) {
  if (given.kind() != Value::Kind::list) {
    data = std::move(given);
    return;
  }
  kind = Kind::list;
  items.assign(given.list().begin(), given.list().end());
}

void append_text(std::string& out, const Argument& argument) {
  switch (argument.kind) {
    case Argument::Kind::data:
      return append(out, argument.data);
    case Argument::Kind::expr:
      return append(out, argument.expr);
    case Argument::Kind::list:
      return append(out, "[", join(argument.items), "]");
    case Argument::Kind::lambda:
      return append(out, "lambda ", join(argument.params), ": [", join(argument.items), "]");
  }
}

std::string to_python(const Instruction& instruction) {
  const Primitive& primitive = find_primitive(instruction.name);
  std::vector<std::string> arguments;
  for (size_t i = 0; i < primitive.params.size(); ++i) {
    const Parameter& param = primitive.params[i];
    const Argument& argument = instruction.arguments[i];
    if (has_default(param, argument) || (param.is_spread && argument.items.empty())) continue;
    arguments.push_back(param.is_spread ? join(argument.items) : cat(param.name, "=", argument));
  }
  const char* sign = instruction.results.empty()                               ? ""
                     : primitive.gives_list && instruction.results.size() == 1 ? ", = "
                                                                               : " = ";
  return cat(join(instruction.results), sign, "sch.", instruction.name, "(", join(arguments), ")");
}

Value to_json(const Trace& trace) {
  Values instructions;
  for (const Instruction& instruction : trace) {
    const Primitive& primitive = find_primitive(instruction.name);
    Dict arguments, entry;
    for (size_t i = 0; i < primitive.params.size(); ++i) {
      const Parameter& param = primitive.params[i];
      if (!has_default(param, instruction.arguments[i])) arguments.set(param.name, encode(instruction.arguments[i]));
    }
    Values results;
    for (const Handle& result : instruction.results) results.emplace_back(result->name);
    entry.set("name", instruction.name);
    entry.set("arguments", std::move(arguments));
    entry.set("results", std::move(results));
    instructions.emplace_back(std::move(entry));
  }
  Dict json;
  json.set("version", trace_format_version);
  json.set("instructions", std::move(instructions));
  return json;
}

Trace trace_from_json(const Value& json) {
  Trace trace;
  try {
    const int64_t version = field(json, "version").integer();
    if (version < 1 || version > trace_format_version) {
      throw Error(
          cat("its format has the version ", version, ", and this Stratir reads up to version ", trace_format_version));
    }
    Decoder decoder;
    for (const Value& entry : field(json, "instructions").list()) trace.push_back(decoder.instruction(entry));
  } catch (const Error& error) {
    const std::string where = trace.empty() ? "" : cat(" after instruction ", trace.size());
    throw Error(cat("the trace cannot be read", where, ": ", error.cause())).of_kind(Error::Kind::schedule);
  }
  return trace;
}

}  // namespace stratir::schedule
