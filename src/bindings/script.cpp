#include <algorithm>

#include "bindings/convert.h"
#include "bindings/script_host.h"
#include "ir/verify.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/syntax/lexer.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using script::Decorator;
using script::Interpreter;
using script::Object;

/// Runs `use` in the script that is being read, or else on its own. Python evaluates every annotation, and what it
/// makes of them is dropped, so those go without the cost of a span.
nb::object within_parser(const Object& subject, FunctionRef<Object(Interpreter&, const Span&)> use) {
  try {
    if (Interpreter* running = RunningParser::current()) return from_object(use(*running, Span(running->call_span())));
    const auto* native = subject.as<script::Native>();
    RunningParser parser;
    return from_object(use(parser.interpreter, native && native->builtin->name != "T.Buffer" ? caller_span() : Span()));
  } catch (Error& error) {
    error.locate(caller_span());
    throw;
  }
}

std::vector<std::pair<std::string, Object>> named_objects(const nb::kwargs& named) {
  std::vector<std::pair<std::string, Object>> objects;
  for (const auto [name, value] : named) objects.emplace_back(to_text(name), to_object(value));
  return objects;
}

nb::object call(const Object& callee, const nb::args& positional, const nb::kwargs& named) {
  const auto define = [](const char* name) {
    return nb::object(nb::module_::import_("stratir.script._define").attr(name));
  };
  if (const auto* decorator = callee.as<Decorator>(); decorator && positional.size() == 1) {
    const Object configured = Interpreter().call(callee, {{}, named_objects(named)}, {});
    return define(decorator->kind == Decorator::Kind::module ? "module" : "function")(
        positional[0], from_object(configured), configured.as<Decorator>()->checked);
  }
  if (const auto* native = callee.as<script::Native>(); native && native->builtin->name == "I.module_attrs") {
    return define("module_attrs")(*positional, **named);
  }
  return within_parser(callee, [&](Interpreter& interpreter, const Span& span) {
    script::Arguments arguments{{}, named_objects(named)};
    for (const nb::handle argument : positional) arguments.positional.push_back(to_object(argument));
    return interpreter.call(callee, std::move(arguments), span);
  });
}

nb::object attribute(const Object& object, const nb::str& key) {
  const std::string name = to_text(key);
  if (const auto* type = object.as<script::Type>(); type && name == "_dtype") return to_str(type->dtype.name());
  if (const auto* native = object.as<script::Native>(); native && name == "_parameters") {
    return to_str(native->builtin->signature);
  }
  if (name.starts_with('_')) throw nb::attribute_error(name.c_str());
  try {
    return from_object(Interpreter().attribute(object, name));
  } catch (Error& error) {
    if (!RunningParser::current()) error.locate(caller_span());
    PyErr_SetObject(nb::module_::import_("stratir.script._language").attr("UnknownName").ptr(),
                    to_str(error.what()).ptr());
    throw nb::python_error();
  }
}

/// A macro in a class is a method.
nb::object bound_to(nb::handle self, nb::handle instance, nb::handle /*owner*/) {
  if (instance.is_none() || !nb::cast<const Object&>(self).as<script::Closure>()) return nb::borrow(self);
  return nb::steal(PyMethod_New(self.ptr(), instance.ptr()));
}

nb::object read_definition(const Object& given, nb::handle scope, int line, nb::handle expected_name, bool checked) {
  const Ref<Source>& source = nb::cast<const ScriptFile&>(scope.attr("file")).source;
  const std::string name = to_text(expected_name);
  const Ref<script::Tree> tree = script::read_statement(source, line);
  // Python normalises names beyond ASCII, so those cannot be compared.
  const auto is_named = [&](std::string_view found) {
    return found == name || std::any_of(found.begin(), found.end(), [](char letter) { return (letter & 0x80) != 0; });
  };
  if (tree->root.kind != script::Node::Kind::def || !is_named(tree->text(tree->root[0]))) {
    throw Error(cat("line ", line, " of '", source->name(), "' does not hold the `def` of '", name, "'"))
        .help("if the file has changed, import it again");
  }
  Decorator decorator = *given.as<Decorator>();
  decorator.checked = checked;
  return from_object(RunningParser().interpreter.read_definition(tree, decorator, make_host(scope)));
}

nb::object read_program(nb::handle scope, bool checked) {
  const Ref<Source>& source = nb::cast<const ScriptFile&>(scope.attr("file")).source;
  RunningParser parser;
  return from_object(script::read_program(parser.interpreter, source, make_host(scope), checked));
}

}  // namespace

void bind_script(nb::module_& module) {
  nb::class_<Object>(module, "ScriptObject")
      .def("__call__", call)
      .def("__getattr__", attribute)
      .def("__get__", bound_to, nb::arg().none(), nb::arg().none() = nb::none())
      .def(
          "__getitem__",
          [](const Object& object, nb::handle index) {
            return within_parser(object, [&](Interpreter& interpreter, const Span& span) {
              return interpreter.subscript(object, to_object(index), span);
            });
          },
          nb::arg().none())
      // Python evaluates `T.Buffer | None` in the annotations of plain functions.
      .def(
          "__or__", [](nb::handle self, nb::handle) { return nb::borrow(self); }, nb::arg().none())
      .def(
          "__ror__", [](nb::handle self, nb::handle) { return nb::borrow(self); }, nb::arg().none())
      .def("__repr__",
           [](const Object& object) { return to_str(cat("<", script::describe(object), " of TVMScript>")); })
      .def("_as_expr", [](const Object& object) { return to_python(script::try_expr(object)); });
  module.attr("ScriptObject").attr("__iter__") = nb::none();
  nb::class_<ScriptFile>(module, "ScriptFile")
      .def("__init__",
           [](ScriptFile* self, nb::handle name, const nb::bytes& text) {
             new (self) ScriptFile{script::make_source(to_text(name), {text.c_str(), text.size()})};
           })
      .def("line", [](const ScriptFile& file, int line) {
        const uint32_t start = script::offset_of_line(*file.source, line);
        return to_str(Span{file.source, start, start}.line_text());
      });
  module.def("script_package", [](nb::handle path, bool is_old) {
    return Object::of(script::Package{to_text(path), is_old ? script::Dialect::tir : script::Dialect::tirx});
  });
  module.def("script_members", [](const Object& package) {
    nb::list names;
    for (const std::string& name : script::member_names(*package.as<script::Package>())) names.append(to_str(name));
    return names;
  });
  module.def("read_definition", read_definition);
  module.def("read_program", read_program);
  module.def("verify_module", [](const ir::Module& program) { ir::verify(program); });
}

}  // namespace stratir::bindings
