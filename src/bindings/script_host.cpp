#include "bindings/script_host.h"

#include <cmath>

#include "bindings/convert.h"
#include "ir/build.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/limits.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using script::List;
using script::Object;
using script::Objects;

thread_local script::Interpreter* running = nullptr;

/// Turns a Python exception into an `Error`, which the parser then gives its line.
template <class Run>
auto guarded(const Run& run) {
  try {
    return run();
  } catch (nb::python_error& raised) {
    if (!raised.matches(PyExc_Exception)) throw;
    throw Error(to_text(nb::module_::import_("stratir.script._scope").attr("explain")(raised.value())));
  }
}

/// As `guarded`, for a conversion whose error would show the line of the decorator.
template <class Run>
auto converted(const Run& run) {
  try {
    return guarded(run);
  } catch (const Error& error) {
    throw Error(error.cause());
  }
}

Objects items_of(nb::handle iterable) {
  Objects items;
  for (const nb::handle item : iterable) {
    items.push_back(to_object(item));
    script::check_item_count(items.size());
  }
  return items;
}

class PythonObject final : public script::Foreign {
 public:
  explicit PythonObject(nb::handle given) : value_(nb::borrow(given)) {}
  [[nodiscard]] const nb::object& get() const { return value_; }

  std::string description() const override { return describe(value_); }
  Object attribute(std::string_view name) const override {
    return guarded([&] { return to_object(nb::getattr(value_, to_str(name))); });
  }
  Object subscript(const Object& index) const override {
    return guarded([&] { return to_object(nb::object(value_[from_object(index)])); });
  }
  Object call(const script::Arguments& arguments) const override {
    return guarded([&] {
      nb::list positional;
      nb::dict named;
      for (const Object& argument : arguments.positional) positional.append(from_object(argument));
      for (const auto& [name, argument] : arguments.named) named[to_str(name)] = from_object(argument);
      return to_object(value_(*positional, **named));
    });
  }
  bool truthy() const override {
    return guarded([&] { return static_cast<bool>(nb::bool_(nb::handle(value_))); });
  }
  Objects items() const override {
    return guarded([&] { return items_of(value_); });
  }
  std::optional<Object> unwrapped() const override {
    return guarded([&]() -> std::optional<Object> {
      if (PyDict_Check(value_.ptr())) {
        Objects entries;
        for (const nb::handle pair : value_.attr("items")()) entries.push_back(script::make_list(items_of(pair)));
        return script::make_list(std::move(entries), List::Kind::dict);
      }
      if (is_sequence(value_) || PyRange_Check(value_.ptr())) return script::make_list(items_of(value_));
      if (nb::hasattr(value_.type(), "_as_buffer")) return Object::of(to_buffer(value_));
      const ir::Expr expr = try_expr(value_);
      return expr ? Object(expr) : std::optional<Object>();
    });
  }
  DType dtype() const override {
    return converted([&] { return to_dtype(value_); });
  }
  Value value() const override {
    return converted([&] { return to_value(value_); });
  }

 private:
  nb::object value_;
};

class PythonHost final : public script::Host {
 public:
  explicit PythonHost(nb::handle scope)
      : scope_(nb::borrow(scope)),
        for_body_(scope.attr("for_body")),
        for_signature_(scope.attr("for_signature")),
        class_name_(to_text(scope.attr("class_name"))) {}

  std::optional<Object> lookup(std::string_view name, bool in_signature) const override {
    return guarded([&]() -> std::optional<Object> {
      if (name == class_name_) return open_module();
      const nb::str key = to_str(name);
      for (const nb::handle names : in_signature ? for_signature_ : for_body_) {
        if (PyObject* found = PyDict_GetItem(names.ptr(), key.ptr())) return to_object(found);
      }
      return optional(scope_.attr("look_further")(key));
    });
  }
  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    for (const nb::handle names : for_body_) {
      for (const nb::handle name : names) all.push_back(to_text(nb::str(name)));
    }
    return all;
  }
  std::optional<Object> annotation(std::string_view parameter) const override {
    return guarded([&] { return optional(scope_.attr("annotation")(to_str(parameter))); });
  }
  Object evaluate(std::string_view expression, script::NameLookup names) const override {
    return guarded([&] {
      const nb::object code = scope_.attr("compile")(to_str(expression));
      nb::dict known;
      for (const nb::handle name : scope_.attr("names_in")(code)) {
        const std::optional<Object> value = names(to_text(name));
        if (value && !value->as<script::Native>()) known[name] = from_object(*value);
      }
      return to_object(nb::builtins()["eval"](code, known));
    });
  }
  Object import(std::string_view module, std::string_view member) const override {
    return guarded([&] { return to_object(scope_.attr("imported")(to_str(module), to_str(member))); });
  }

 private:
  /// A tuple of one value, or of none.
  static std::optional<Object> optional(const nb::object& found) {
    return nb::len(found) == 0 ? std::optional<Object>() : to_object(nb::object(found[0]));
  }

  Object open_module() const {
    auto& file = nb::cast<ScriptFile&>(scope_.attr("file"));
    const int line = nb::cast<int>(scope_.attr("class_line"));
    Object& module = file.modules[line];
    if (!module.is_none()) return module;
    const Ref<script::Tree> tree = script::read_statement(file.source, line);
    if (tree->root.kind != script::Node::Kind::class_def) {
      throw Error(cat("line ", line, " of '", file.source->name(), "' does not hold the class '", class_name_, "'"));
    }
    return module = Object::of(script::OpenModule(tree, tree->root));
  }

  nb::object scope_;
  nb::object for_body_;
  nb::object for_signature_;
  std::string class_name_;
};

Object integer_of(nb::handle value) {
  int overflow = 0;
  const int64_t small = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return Object::integer(small);
  const int64_t high = PyLong_AsLongLongAndOverflow((value >> nb::int_(64)).ptr(), &overflow);
  if (overflow != 0 || high >= int64_t{1} << 61 || high < -(int64_t{1} << 61))
    return Object::real(static_cast<double>(nb::float_(value)));
  return Object::integer(script::Integer{high} * (script::Integer{1} << 64) +
                         PyLong_AsUnsignedLongLongMask(value.ptr()));
}

nb::object from_list(const List& list) {
  nb::list items;
  for (const Object& item : list.items) items.append(from_object(item));
  switch (list.kind) {
    case List::Kind::tuple:
      return nb::tuple(items);
    case List::Kind::list:
      return items;
    case List::Kind::dict:
      return nb::builtins()["dict"](items);
    case List::Kind::slice:
      return nb::builtins()["slice"](*items);
  }
  STRATIR_UNREACHABLE();
}

/// Null unless the bounds are constants.
nb::object from_range(const script::Loops& range) {
  if (range.is_grid || range.loops[0].kind != ir::LoopKind::serial) return {};
  const script::Loops::Loop& loop = range.loops[0];
  const auto first = ir::as_integer(loop.min);
  const auto count = ir::as_integer(loop.extent);
  const auto step = loop.step ? ir::as_integer(loop.step) : 1;
  if (!first || !count || !step) return {};
  return nb::builtins()["range"](*first, from_object(Object::integer(*first + script::Integer{*count} * *step)), *step);
}

}  // namespace

RunningParser::RunningParser() : outer_(std::exchange(running, &interpreter)) {}
RunningParser::~RunningParser() { running = outer_; }
script::Interpreter* RunningParser::current() { return running; }

Ref<script::Host> make_host(nb::handle scope) { return Ref<script::Host>(new PythonHost(scope)); }

Object to_object(nb::handle value) {
  PyObject* raw = value.ptr();
  if (value.is_none()) return {};
  if (PyBool_Check(raw)) return Object::boolean(raw == Py_True);
  if (PyLong_CheckExact(raw)) return integer_of(value);
  if (PyFloat_Check(raw)) return Object::real(PyFloat_AsDouble(raw));
  if (PyUnicode_CheckExact(raw)) return script::make_text(to_text(value));
  if (nb::isinstance<Object>(value)) return nb::cast<const Object&>(value);
  if (nb::isinstance<ir::Expr>(value)) return nb::cast<const ir::Expr&>(value);
  if (nb::isinstance<ir::Buffer>(value)) return Object::of(nb::cast<ir::Buffer>(value));
  if (nb::isinstance<ir::Stmt>(value)) return Object::of(nb::cast<ir::Stmt>(value));
  if (nb::isinstance<ir::Function>(value)) return Object::of(nb::cast<ir::Function>(value));
  if (nb::isinstance<ir::Module>(value)) return Object::of(nb::cast<ir::Module>(value));
  if (raw == reinterpret_cast<PyObject*>(&PyRange_Type)) return *script::find_global("range");
  if (PySlice_Check(raw)) {
    return script::make_list(items_of(nb::make_tuple(value.attr("start"), value.attr("stop"), value.attr("step"))),
                             List::Kind::slice);
  }
  const std::string_view type = Py_TYPE(raw)->tp_name;
  if (running && (type == "TypeVar" || type == "typing.TypeVar"))
    return running->size(to_text(value.attr("__name__")), dtypes::i64);
  if (type.starts_with("numpy.") && type != "numpy.ndarray") {
    // NumPy's integers come from shapes, and count as Python's. Its floats keep their type.
    if (const ir::Expr scalar = try_expr(value))
      return scalar.dtype().is_float() ? scalar : to_object(value.attr("item")());
  }
  return Object::of(Ref<script::Foreign>(new PythonObject(value)));
}

nb::object from_object(const Object& object) {
  switch (object.kind()) {
    case Object::Kind::none:
      return nb::none();
    case Object::Kind::boolean:
      return nb::bool_(object.integer() != 0);
    case Object::Kind::integer: {
      const auto low = static_cast<int64_t>(object.integer());
      if (low == object.integer()) return nb::int_(low);
      return (nb::int_(static_cast<int64_t>(object.integer() >> 64)) << nb::int_(64)) +
             nb::int_(static_cast<uint64_t>(low));
    }
    case Object::Kind::real:
      return nb::float_(object.real());
    case Object::Kind::expr:
      return to_python(object.expr());
    case Object::Kind::boxed:
      break;
  }
  if (const script::Foreign* foreign = script::as_foreign(object))
    return static_cast<const PythonObject*>(foreign)->get();
  if (const auto* text = object.as<std::string>()) return to_str(*text);
  if (const auto* list = object.as<List>()) return from_list(*list);
  if (const auto* buffer = object.as<ir::Buffer>()) return to_python(*buffer);
  if (const auto* stmt = object.as<ir::Stmt>()) return to_python(*stmt);
  if (const auto* value = object.as<Value>()) return to_python(*value);
  if (const auto* function = object.as<ir::Function>()) return nb::cast(ir::Function(*function));
  if (const auto* module = object.as<ir::Module>()) return nb::cast(ir::Module(*module));
  const nb::object range = object.as<script::Loops>() ? from_range(*object.as<script::Loops>()) : nb::object();
  return range.is_valid() ? range : nb::cast(Object(object));
}

}  // namespace stratir::bindings
