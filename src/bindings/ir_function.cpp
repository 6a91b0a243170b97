#include <algorithm>

#include "bindings/convert.h"
#include "ir/printer.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using ir::Function;
using ir::Module;

constexpr std::string_view symbol_key = "global_symbol";

/// None removes the attribute.
Function with_attr(Function function, nb::handle name, nb::handle value) {
  std::string key = to_text(name);
  if (key.starts_with("tir.")) key.insert(3, "x");
  if (key == symbol_key) {
    function.is_private = value.is_none();
    if (!value.is_none()) function.name = to_text(value);
  } else if (value.is_none()) {
    function.attrs.erase(key);
  } else {
    function.attrs.set(key, to_value(value));
  }
  return function;
}

Function with_attrs(Function function, nb::handle key, nb::handle value) {
  if (!PyDict_Check(key.ptr())) return with_attr(std::move(function), key, value);
  for (const auto [name, item] : nb::borrow<nb::dict>(key)) function = with_attr(std::move(function), name, item);
  return function;
}

nb::object attrs_of(const Function& function) {
  Dict attrs = function.attrs;
  if (!function.is_private) attrs.set(symbol_key, function.name);
  return to_python(attrs);
}

nb::object params_of(const Function& function) {
  nb::list params;
  for (const ir::Param& param : function.params) params.append(to_python(param.var));
  return params;
}

nb::object buffer_map_of(const Function& function) {
  nb::dict buffers;
  for (const ir::Param& param : function.params) {
    if (param.buffer) buffers[to_python(param.var)] = to_python(param.buffer);
  }
  return buffers;
}

template <class Program>
nb::object script_of(const Program& program) {
  return to_str(ir::to_script(program));
}

/// TVM's options for the look of the text are taken and ignored.
template <class Program>
void bind_printing(nb::class_<Program>& type) {
  type.def("script", [](const Program& self, const nb::kwargs&) { return script_of(self); })
      .def("show", [](const Program& self, const nb::args&, const nb::kwargs&) { nb::print(script_of(self)); })
      .def("__repr__", script_of<Program>);
}

void set_function(Module& module, nb::handle name, nb::handle function) {
  const std::string key = to_text(name);
  if (!nb::isinstance<Function>(function)) {
    throw Error(caller_span(), cat("'", key, "' must be a PrimFunc, and is ", describe(function)));
  }
  auto entry = std::ranges::find(module.functions, key, &Module::Entry::key);
  if (entry == module.functions.end()) entry = module.functions.insert(entry, Module::Entry{key, {}});
  entry->function = nb::cast<Function>(function);
}

nb::list keys_of(const Module& module) {
  nb::list keys;
  for (const Module::Entry& entry : module.functions) keys.append(to_str(entry.key));
  return keys;
}

Function function_named(const Module& module, nb::handle name) {
  const std::string key = to_text(name);
  if (const Function* function = module.find(key)) return *function;
  throw Error(caller_span(), cat("the module has no function '", key, "'"))
      .help(cat("it has ", to_text(nb::repr(keys_of(module)))));
}

Module make_module(nb::handle functions, nb::handle attrs) {
  Module module{.attrs = to_dict(attrs)};
  if (functions.is_none()) return module;
  if (!PyDict_Check(functions.ptr())) {
    throw Error(caller_span(),
                cat("a module is made from a dict of functions by name, not from ", describe(functions)));
  }
  for (const auto [name, function] : nb::borrow<nb::dict>(functions)) set_function(module, name, function);
  return module;
}

}  // namespace

void bind_ir_functions(nb::module_& module) {
  nb::class_<Function> function(module, "PrimFunc", "A function over tensors. It never changes.");
  bind_printing(function);
  function.def_prop_ro("params", params_of)
      .def_prop_ro("buffer_map", buffer_map_of)
      .def_prop_ro("attrs", attrs_of)
      .def_prop_ro("body", [](const Function& self) { return to_python(self.body); })
      .def("with_attr", with_attrs, nb::arg("key"), nb::arg("value").none() = nb::none());

  nb::class_<Module> program(module, "IRModule", "Functions by name, which may call each other.");
  bind_printing(program);
  program
      .def(
          "__init__",
          [](Module* self, nb::handle functions, nb::handle attrs) {
            new (self) Module(make_module(functions, attrs));
          },
          nb::arg("functions").none() = nb::none(), nb::arg("attrs").none() = nb::none())
      .def_prop_ro("attrs", [](const Module& self) -> nb::object { return to_python(self.attrs); })
      .def("__getitem__", function_named)
      .def("__setitem__", set_function)
      .def("__contains__", [](const Module& self, nb::handle name) { return self.find(to_text(name)) != nullptr; })
      .def("__iter__", [](const Module& self) -> nb::object { return nb::iter(keys_of(self)); });
}

}  // namespace stratir::bindings
