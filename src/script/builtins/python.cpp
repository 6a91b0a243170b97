#include <cmath>

#include "script/builtins/call.h"
#include "script/operators.h"

/// The few of Python's functions that a script can use with no Python present.
namespace stratir::script {
namespace {

const Object& number(const Call& call, const Object& given) {
  if (given.is_number()) return given;
  throw Error(cat("Python's ", call.name(), " takes numbers that are known while parsing, and got ", describe(given)))
      .help(call.name() == "int" || call.name() == "float" ? "use T.Cast" : cat("use T.", call.name()));
}

Object extreme(Call& call) {
  const Objects items = call.rest.size() == 1 ? iterate(call.rest[0]) : call.rest;
  if (items.empty()) throw Error(cat(call.name(), " needs at least one value"));
  Object best = number(call, items[0]);
  for (const Object& item : items) {
    if (truthy(*apply_binary(call.detail<Operator>(), number(call, item), best, call.span))) best = item;
  }
  return best;
}

Object absolute(Call& call) {
  return *apply_unary(number(call, call["x"]).real() < 0 ? Operator::minus : Operator::plus, call["x"], call.span);
}

Object whole(Call& call) {
  if (const auto literal = ir::as_integer(call["x"].expr())) return Object::integer(*literal);
  const Object& value = number(call, call["x"]);
  if (!value.is_integer() && !(std::fabs(value.real()) < 0x1p64)) throw Error("this float does not fit in an integer");
  return Object::integer(value.is_integer() ? value.integer() : static_cast<Integer>(value.real()));
}

Object real(Call& call) {
  return call["x"].as<std::string>() ? named_real(call["x"]) : Object::real(number(call, call["x"]).real());
}

}  // namespace

void add_python(Table& table) {
  table.add("len", "items", [](Call& call) { return Object::integer(iterate(call["items"]).size()); });
  table.add("tuple", "items", [](Call& call) { return make_list(iterate(call["items"])); });
  table.add("list", "items", [](Call& call) { return make_list(iterate(call["items"]), List::Kind::list); });
  table.add("min", "*", extreme, Operator::lt);
  table.add("max", "*", extreme, Operator::gt);
  table.add("abs", "x", absolute);
  table.add("int", "x", whole);
  table.add("float", "x", real);
  table.add("typing.TypeVar", "name bound?",
            [](Call& call) -> Object { return ir::Var(to_text(call["name"]), dtypes::i64, call.span); });
}

}  // namespace stratir::script
