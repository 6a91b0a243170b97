#include "bindings/convert.h"

#include <optional>

#include "ir/build.h"
#include "ir/printer.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

constexpr int max_nesting = 100;

ir::Expr integer_literal(nb::handle object, const Span& span) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return ir::integer(value, span);
  const uint64_t bits = PyLong_AsUnsignedLongLong(object.ptr());
  if (PyErr_Occurred() == nullptr) return ir::constant(dtypes::u64, static_cast<int64_t>(bits), span);
  PyErr_Clear();
  throw Error(span, "an integer does not fit in 64 bits");
}

ir::Expr numpy_literal(nb::handle object, const Span& span) {
  const std::optional<DType> dtype = DType::find(nb::str(nb::handle(nb::getattr(object, "dtype"))).c_str());
  const ir::Expr plain = try_expr(object.attr("item")(), span);
  if (!dtype || !plain) return plain;
  if (const auto* real = plain.as<ir::FloatLiteral>()) return ir::float_constant(*dtype, real->value, span);
  return ir::cast(*dtype, plain, span);
}

Value literal_value(const ir::Expr& expr) {
  if (const auto* number = expr.as<ir::IntLiteral>()) {
    return number->dtype.is_bool() ? Value(number->value != 0) : Value(number->value);
  }
  if (const auto* real = expr.as<ir::FloatLiteral>()) return real->value;
  if (const auto* text = expr.as<ir::StringLiteral>()) return text->value;
  throw Error(expr.span(), cat("a constant is needed here, and ", expr, " is not one"));
}

Value nested_value(nb::handle object, int depth) {
  if (depth > max_nesting) throw Error(caller_span(), "a value is nested too deeply, or holds itself");
  if (object.is_none()) return {};
  if (is_sequence(object)) {
    std::vector<Value> items;
    for (const nb::handle item : object) items.push_back(nested_value(item, depth + 1));
    return items;
  }
  if (PyDict_Check(object.ptr())) {
    Dict entries;
    for (const auto [key, item] : nb::borrow<nb::dict>(object)) {
      entries.set(to_text(key), nested_value(item, depth + 1));
    }
    return entries;
  }
  if (const ir::Expr expr = try_expr(object)) return literal_value(expr);
  if (nb::hasattr(object, "_as_value")) return nested_value(object.attr("_as_value")(), depth + 1);
  throw Error(caller_span(), cat("expected a number, a string, a list or a dict, and got ", describe(object)));
}

[[noreturn]] void refuse(const char* wanted, nb::handle object, const Span& span = {}) {
  throw Error(span ? span : caller_span(), cat("expected ", wanted, ", and got ", describe(object)));
}

}  // namespace

bool is_numpy_scalar(nb::handle object) {
  if (!std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("numpy.") &&
      !std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("ml_dtypes.")) {
    return false;
  }
  return nb::hasattr(object, "item") && nb::getattr(object, "ndim", nb::none()).equal(nb::int_(0));
}

bool is_sequence(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

std::string describe(nb::handle object) {
  return object.is_none() ? "None" : cat("a value of type '", to_text(object.type().attr("__name__")), "'");
}

ir::Expr try_expr(nb::handle object, const Span& span) {
  if (nb::isinstance<ir::Expr>(object)) return nb::cast<const ir::Expr&>(object);
  if (PyBool_Check(object.ptr())) return ir::boolean(object.is(Py_True), span);
  if (PyLong_Check(object.ptr())) return integer_literal(object, span);
  if (is_numpy_scalar(object)) return numpy_literal(object, span);
  if (PyFloat_Check(object.ptr())) return ir::real(PyFloat_AsDouble(object.ptr()), span);
  if (PyUnicode_Check(object.ptr())) return ir::Expr(ir::StringLiteral{to_text(object)}, span);
  if (!nb::hasattr(object.type(), "_as_expr")) return {};
  const nb::object converted = object.attr("_as_expr")();
  return nb::isinstance<ir::Expr>(converted) ? nb::cast<ir::Expr>(converted) : ir::Expr();
}

ir::Expr to_expr(nb::handle object, const Span& span) {
  ir::Expr expr = try_expr(object, span);
  if (!expr) refuse("an expression or a number", object, span);
  return expr;
}

ir::Exprs to_exprs(nb::handle object, const Span& span) {
  if (!is_sequence(object)) return {to_expr(object, span)};
  ir::Exprs exprs;
  for (const nb::handle item : object) exprs.push_back(to_expr(item, span));
  return exprs;
}

ir::Var to_var(nb::handle object) {
  const ir::Expr expr = try_expr(object);
  if (!expr || !expr.as_var()) refuse("a variable", object);
  return expr.as_var();
}

ir::Buffer to_buffer(nb::handle object) {
  const nb::object plain = nb::hasattr(object.type(), "_as_buffer") ? object.attr("_as_buffer")() : nb::borrow(object);
  if (!nb::isinstance<ir::Buffer>(plain)) refuse("a buffer", object);
  return nb::cast<ir::Buffer>(plain);
}

ir::Stmt to_stmt(nb::handle object) {
  if (nb::isinstance<ir::Stmt>(object)) return nb::cast<ir::Stmt>(object);
  if (is_sequence(object)) {
    ir::Stmts items;
    for (const nb::handle item : object) {
      if (is_sequence(item)) refuse("a statement", item);
      items.push_back(to_stmt(item));
    }
    return ir::sequence(std::move(items));
  }
  const ir::Expr value = try_expr(object);
  if (!value) refuse("a statement", object);
  return ir::as_integer(value) ? ir::nothing() : ir::Stmt(ir::Evaluate{value}, value.span());
}

DType to_dtype(nb::handle object) {
  if (object.is_none()) return dtypes::none;
  nb::object name = nb::borrow(object);
  if (!PyUnicode_Check(object.ptr())) {
    name = nb::getattr(object, "_dtype", nb::none());
    if (name.is_none()) name = nb::getattr(object, PyType_Check(object.ptr()) ? "__name__" : "name", nb::none());
    if (!PyUnicode_Check(name.ptr())) refuse("a dtype such as \"float32\"", object);
  }
  try {
    return DType::parse(to_text(name));
  } catch (Error& error) {
    error.locate(caller_span());
    throw;
  }
}

Value to_value(nb::handle object) { return nested_value(object, 0); }

Dict to_dict(nb::handle object) {
  if (object.is_none()) return {};
  const Value value = to_value(object);
  if (value.kind() != Value::Kind::dict) refuse("a dict", object);
  return value.dict();
}

std::string to_text(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) {
    const ir::Expr expr = try_expr(object);
    if (const auto* text = expr.as<ir::StringLiteral>()) return text->value;
    refuse("a string", object);
  }
  const nb::bytes bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "replace"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

int64_t to_integer(nb::handle object) {
  const std::optional<int64_t> value = ir::as_integer(try_expr(object));
  if (!value) refuse("a constant integer", object);
  return *value;
}

nb::object to_python(const ir::Expr& expr) {
  if (!expr) return nb::none();
  if (ir::Var var = expr.as_var()) return nb::cast(std::move(var));
  return nb::cast(ir::Expr(expr));
}

nb::object to_python(const ir::Stmt& stmt) { return stmt ? nb::cast(ir::Stmt(stmt)) : nb::none(); }
nb::object to_python(const ir::Buffer& buffer) { return buffer ? nb::cast(ir::Buffer(buffer)) : nb::none(); }

nb::object to_python(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none:
      return nb::none();
    case Value::Kind::boolean:
      return nb::bool_(value.truthy());
    case Value::Kind::integer:
      return nb::int_(value.integer());
    case Value::Kind::real:
      return nb::float_(value.real());
    case Value::Kind::text:
      return to_str(value.text());
    case Value::Kind::dict:
      return to_python(value.dict());
    case Value::Kind::list:
      break;
  }
  nb::list items;
  for (const Value& item : value.list()) items.append(to_python(item));
  return items;
}

nb::dict to_python(const Dict& entries) {
  nb::dict result;
  for (const Dict::Entry& entry : entries) result[to_str(entry.key)] = to_python(entry.value);
  return result;
}

nb::list to_python(const ir::Exprs& exprs) {
  nb::list items;
  for (const ir::Expr& expr : exprs) items.append(to_python(expr));
  return items;
}

nb::tuple to_tuple(std::span<const int64_t> numbers) {
  nb::list items;
  for (const int64_t number : numbers) items.append(number);
  return nb::tuple(items);
}

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

}  // namespace stratir::bindings
