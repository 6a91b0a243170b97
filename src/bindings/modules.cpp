#include "bindings/arguments.h"
#include "bindings/convert.h"
#include "bindings/devices.h"
#include "bindings/explain.h"
#include "bindings/signatures.h"
#include "driver/build.h"
#include "driver/saving.h"
#include "ir/build.h"
#include "memory/shared/report.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using Built = std::shared_ptr<const driver::BuiltModule>;

struct ModuleHandle {
  Built built;
  std::optional<size_t> entry;
};

struct FunctionHandle {
  Built built;
  size_t index;
};

nb::list names_of(const ModuleHandle& self) {
  nb::list names;
  for (const runtime::Plan& plan : self.built->module.data().plans) names.append(to_str(plan.name));
  return names;
}

size_t function_of(const FunctionHandle& self) { return self.index; }

size_t function_of(const ModuleHandle& self) {
  if (self.entry) return *self.entry;
  throw Error(cat("the module has no function 'main' to call, but ", to_text(nb::repr(names_of(self)))))
      .help("choose one, as in module[\"name\"](...)");
}

nb::object call_built(const runtime::Module& module, size_t function, std::span<PyObject* const> objects) {
  const CallArguments arguments(objects);
  runtime::Call call(module, function, arguments.span());
  runtime::Number result{};
  {
    const nb::gil_scoped_release released;
    result = call.run([] { check_signals(); });
  }
  return to_python(module.data().plans[function].return_type, result);
}

/// Has nanobind turn the exception that is being handled into Python's.
void set_python_error() noexcept {
  try {
    nb::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); })();
  } catch (nb::python_error& error) {
    error.restore();
  }
}

/// Goes straight into the type's slot, since a bound `__call__` alone would cost more than all the rest.
template <class Handle>
PyObject* call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
  try {
    if (!nb::inst_ready(self)) throw Error("this module was never initialised");
    if (keywords && PyDict_GET_SIZE(keywords) != 0)
      throw Error("a built function takes its arguments by position, not by name");
    const Handle& handle = *nb::inst_ptr<Handle>(self);
    const std::span<PyObject* const> objects(PySequence_Fast_ITEMS(arguments), PyTuple_GET_SIZE(arguments));
    return call_built(handle.built->module, function_of(handle), objects).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

template <class Handle>
PyType_Slot callable[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot<Handle>)}, {0, nullptr}};

FunctionHandle built_function(const ModuleHandle& self, nb::handle key) {
  const std::string name = to_text(key);
  if (const std::optional<size_t> index = self.built->module.data().find(name)) return {self.built, *index};
  throw Error(cat("the module has no function '", name, "'")).help(cat("it has ", to_text(nb::repr(names_of(self)))));
}

nb::object signature_of(const ModuleHandle& self, nb::handle name) {
  return describe_signature(
      self.built->module.data().plans[name.is_none() ? function_of(self) : built_function(self, name).index]);
}

/// An int, or an expression where it is known only at launch.
nb::object size_to_python(const ir::Expr& size) {
  const std::optional<int64_t> number = ir::as_integer(size);
  return number ? nb::int_(*number) : to_python(size);
}

nb::object line_of(const Span& span) { return span ? nb::object(nb::int_(span.line())) : nb::none(); }

nb::object report_kernel(const runtime::Kernel& kernel, const ir::Function& function, const Target& target) {
  const nb::module_ types = nb::module_::import_("stratir._reports");
  const ir::Expr zero = ir::integer(0);
  const memory::KernelMemory plan =
      target.has_threads ? memory::describe_memory(function.body, target) : memory::KernelMemory{zero, zero};
  nb::list buffers;
  for (const memory::KernelMemory::Buffer& buffer : plan.buffers) {
    buffers.append(types.attr("SharedBuffer")(
        to_str(buffer.name), to_str(buffer.dtype.name()), to_str(ir::name_of(buffer.scope)),
        size_to_python(buffer.offset), size_to_python(buffer.bytes),
        nb::make_tuple(buffer.first_step, buffer.last_step), line_of(buffer.declared), to_str(buffer.layout)));
  }
  nb::list barriers;
  for (const memory::KernelMemory::Barrier& barrier : plan.barriers) {
    barriers.append(types.attr("Barrier")(to_str(barrier.reason), barrier.step, line_of(barrier.span),
                                          line_of(barrier.earlier), line_of(barrier.later)));
  }
  const nb::bytes spirv(kernel.words.data(), kernel.words.size() * sizeof(uint32_t));
  return types.attr("Kernel")(to_str(kernel.name), to_str(kernel.source), spirv, size_to_python(plan.shared_bytes),
                              size_to_python(plan.lower_bound), nb::tuple(buffers), nb::tuple(barriers));
}

nb::list kernels_of(const ModuleHandle& self) {
  const driver::BuiltModule& built = *self.built;
  nb::list kernels;
  for (size_t i = 0; i < built.kernels.size(); ++i) {
    kernels.append(report_kernel(built.module.data().programs.front().kernels[i], built.kernels[i], built.target));
  }
  return kernels;
}

ir::Module to_module(nb::handle program) {
  if (nb::isinstance<ir::Module>(program)) return nb::cast<ir::Module>(program);
  if (nb::isinstance<ir::Function>(program)) return driver::module_of(nb::cast<const ir::Function&>(program));
  throw Error(cat("a program is a PrimFunc or an IRModule, not ", describe(program)))
      .help("decorate the function with @T.prim_func");
}

ModuleHandle handle_of(const Built& built) { return {built, built->module.data().entry()}; }

runtime::Device* device_or_null(nb::handle device) { return device.is_none() ? nullptr : &to_device(device); }

/// Lets a Python function change what each pass gives.
struct Tamper {
  nb::handle change;

  ir::Function operator()(std::string_view pass, const ir::Function& result) const {
    if (change.is_none()) return result;
    const nb::gil_scoped_acquire held;
    return nb::cast<ir::Function>(change(to_str(pass), ir::Function(result)));
  }
};

ModuleHandle build(nb::handle given_program, nb::handle given_target, nb::handle device, bool verify, nb::handle change,
                   bool may_exceed_shared_limit) {
  const ir::Module program = to_module(given_program);
  const Target target = given_target.is_none() ? driver::default_target(program) : to_target(given_target);
  const auto poll = [] { check_signals(); };
  const Tamper tamper{change};
  const driver::BuildOptions options{.device = device_or_null(device),
                                     .lowering = {.tamper = tamper},
                                     .verify = verify,
                                     .poll = poll,
                                     .may_exceed_shared_limit = may_exceed_shared_limit};
  const nb::gil_scoped_release released;
  return handle_of(driver::build(program, target, options));
}

std::string to_path(nb::handle path) {
  if (!nb::isinstance<nb::str>(path) && !nb::isinstance<nb::bytes>(path) && !nb::hasattr(path, "__fspath__")) {
    throw Error(cat("a path is a string or a pathlib.Path, not ", describe(path)));
  }
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
  return {bytes.c_str(), bytes.size()};
}

void save_module(const ModuleHandle& self, nb::handle given_path) {
  const std::string path = to_path(given_path);
  const nb::gil_scoped_release released;
  driver::save(*self.built, path);
}

ModuleHandle load_module(nb::handle given_path, nb::handle given_device) {
  const std::string path = to_path(given_path);
  runtime::Device* device = device_or_null(given_device);
  const nb::gil_scoped_release released;
  return handle_of(driver::restore(runtime::read_module(path), device));
}

/// The saved bytes, and the name of the device if the module is tied to one.
nb::tuple pickle_state(const ModuleHandle& self) {
  const std::string bytes = driver::pack(*self.built);
  const runtime::Module& module = self.built->module;
  return nb::make_tuple(nb::bytes(bytes.data(), bytes.size()),
                        module.is_pinned() ? nb::object(to_str(module.default_device().label())) : nb::none());
}

void unpickle(ModuleHandle* self, const nb::tuple& state) {
  const auto bytes = nb::cast<nb::bytes>(state[0]);
  runtime::SavedModule saved = runtime::unpack_module({bytes.c_str(), bytes.size()}, "the pickled module");
  new (self) ModuleHandle(handle_of(driver::restore(std::move(saved), device_or_null(state[1]))));
}

nb::object lower_program(nb::handle program, nb::handle given_target, nb::handle after, nb::handle observer,
                         nb::handle change) {
  const std::optional<Target> target = to_optional_target(given_target);
  const auto observe = [&](std::string_view pass, const ir::Function& result) {
    if (!observer.is_none()) observer(to_str(pass), ir::Function(result));
  };
  const Tamper tamper{change};
  const lower::Options options{
      .stop_after = after.is_none() ? "" : to_text(after), .observer = observe, .tamper = tamper};
  ir::Module lowered = driver::lower_module(to_module(program), target ? &*target : nullptr, options);
  if (nb::isinstance<ir::Function>(program)) return nb::cast(std::move(lowered.functions.front().function));
  return nb::cast(std::move(lowered));
}

}  // namespace

void bind_modules(nb::module_& module) {
  nb::class_<FunctionHandle>(module, "Function", "One function of a built module.",
                             nb::type_slots(callable<FunctionHandle>))
      .def("__repr__", [](const FunctionHandle& self) {
        return to_str(cat("<Function '", self.built->module.data().plans[self.index].name, "' for ",
                          self.built->target.name, ">"));
      });
  nb::class_<ModuleHandle>(module, "Module",
                           "Built functions. Call it for 'main' or its only one, or index it by name.",
                           nb::type_slots(callable<ModuleHandle>))
      .def(nb::init<const ModuleHandle&>())
      .def("__getitem__", built_function)
      .def("__contains__", [](const ModuleHandle& self,
                              nb::handle name) { return self.built->module.data().find(to_text(name)).has_value(); })
      .def_prop_ro("names", names_of)
      .def("_signature", signature_of, nb::arg().none())
      .def_prop_ro("kernels", kernels_of)
      .def_prop_ro("source",
                   [](const ModuleHandle& self) { return to_str(self.built->module.data().programs.front().source); })
      .def_prop_ro("target", [](const ModuleHandle& self) { return self.built->target; })
      .def(
          "compile", [](const ModuleHandle& self) { self.built->compile(); }, nb::call_guard<nb::gil_scoped_release>(),
          "Compile the device code now, and not at the first call. For CUDA it needs no device.")
      .def(
          "_explain",
          [](const ModuleHandle& self, nb::handle name, nb::handle arguments, int64_t budget, bool asks_compiler) {
            const size_t plan = name.is_none() ? function_of(self) : built_function(self, name).index;
            return explain_function(*self.built, plan, arguments, budget, asks_compiler);
          },
          nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("_stages", [](const ModuleHandle& self,
                         nb::handle name) { return stages_of(*self.built, built_function(self, name).index); })
      .def("save", save_module, nb::arg("path").none(),
           "Write the module to a file, which `stratir.load` and the C runtime open with no compiler present.")
      .def("__copy__", [](nb::handle self) { return nb::borrow(self); })
      .def("__deepcopy__", [](nb::handle self, nb::handle /*memo*/) { return nb::borrow(self); })
      .def("__getstate__", pickle_state)
      .def("__setstate__", unpickle)
      .def("__repr__", [](const ModuleHandle& self) {
        return to_str(cat("<Module ", to_text(nb::repr(names_of(self))), " for ", self.built->target.name, ">"));
      });
  const auto tamper = nb::arg("tamper") = nb::none();
  module.def("build", build, nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg(), tamper,
             nb::arg("may_exceed_shared_limit") = false);
  module.def("load", load_module, nb::arg().none(), nb::arg().none());
  module.def("lower", lower_program, nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(), tamper);
}

}  // namespace stratir::bindings
