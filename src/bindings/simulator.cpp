#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <optional>

#include "bindings/convert.h"
#include "driver/check.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/visit.h"
#include "target/target.h"

namespace stratir::bindings {
namespace {

/// TEMP_BEGIN
std::vector<sim::Argument> to_arguments(const ir::Function& function, const nb::tuple& given) {
  if (given.size() != function.params.size()) {
    throw Error(cat("'", function.name, "' takes ", function.params.size(), " arguments, and is given ", given.size()));
  }
  std::vector<ir::Var> inputs;
  for (const ir::Param& param : function.params) inputs.push_back(param.var);
  for (const ir::Var& size : ir::symbolic_sizes(function)) inputs.push_back(size);
  std::vector<sim::Argument> arguments(inputs.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& [var, buffer] = function.params[i];
    const nb::object object = given[i];
    if (var.dtype().is_float()) {
      arguments[i].real = PyFloat_AsDouble(object.ptr());
    } else if (!var.dtype().is_handle()) {
      arguments[i].integer = static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(nb::int_(object).ptr()));
    } else {
      Py_buffer view;
      if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
      arguments[i] = {view.buf, view.len == 0 ? 0 : view.itemsize};
      for (int axis = 0; axis < view.ndim; ++axis) {
        if (view.len > 0) arguments[i].bytes += (view.shape[axis] - 1) * view.strides[axis];
        for (size_t j = given.size(); buffer && std::cmp_less(axis, buffer->shape.size()) && j < inputs.size(); ++j) {
          if (buffer->shape[axis].same_as(inputs[j])) arguments[j].integer = view.shape[axis];
          if (!buffer->strides.empty() && buffer->strides[axis].same_as(inputs[j])) {
            arguments[j].integer = view.strides[axis] / view.itemsize;
          }
        }
      }
      PyBuffer_Release(&view);
      if (buffer && to_dtype(object.attr("dtype")) != buffer->dtype.scalar()) {
        throw Error(cat("'", buffer->name, "' must be of ", buffer->dtype));
      }
    }
  }
  return arguments;
}
/// TEMP_END

void poll_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}
constexpr auto poll = [] { poll_signals(); };

/// What the functions below are given: a function of a module, with a target and arguments or without.
struct Request {
  Request(const ir::Module& module, const std::string& key, nb::handle given_target, nb::handle given_arguments)
      : function(module.find(key)) {
    if (!function) throw Error(cat("the module has no function '", key, "'"));
    if (!given_target.is_none()) {
      const Value value = to_value(given_target);
      target = value.kind() == Value::Kind::text ? parse_target(value.text()) : make_target(value.dict());
    }
    if (!given_arguments.is_none()) arguments = to_arguments(*function, nb::cast<nb::tuple>(given_arguments));
  }

  [[nodiscard]] driver::CheckOptions check_options(int64_t step_budget = 0) {
    if (arguments) sample.emplace(*arguments);
    return {target ? &*target : nullptr, sample ? &*sample : nullptr, step_budget, poll};
  }

  const ir::Function* function;
  std::optional<Target> target;
  std::optional<std::vector<sim::Argument>> arguments;
  std::optional<sim::Sample> sample;
};

template <class Numbers>
nb::tuple to_tuple(const Numbers& numbers) {
  nb::list items;
  for (const int64_t number : numbers) items.append(number);
  return nb::tuple(items);
}

nb::dict to_fields(const sim::Finding& finding) {
  nb::list lines;
  nb::list threads;
  nb::list blocks;
  for (const sim::Actor* actor : {&finding.actor, finding.other ? &*finding.other : nullptr}) {
    if (!actor) continue;
    lines.append(actor->span.line());
    if (!actor->in_kernel) continue;
    threads.append(to_tuple(actor->thread));
    blocks.append(to_tuple(actor->block));
  }
  nb::dict fields;
  fields["kind"] = to_str(name_of(finding.kind));
  fields["message"] = to_str(to_error(finding).what());
  fields["buffer"] = to_str(finding.buffer);
  fields["index"] = to_tuple(finding.index);
  fields["lines"] = nb::tuple(lines);
  fields["threads"] = nb::tuple(threads);
  fields["blocks"] = nb::tuple(blocks);
  return fields;
}

nb::object simulate(const ir::Module& module, const std::string& key, nb::handle target, nb::handle arguments) {
  const Request request(module, key, target, arguments);
  sim::Options options = request.target ? sim::options_for(*request.target) : sim::Options{};
  options.poll = poll;
  sim::Outcome outcome;
  {
    const nb::gil_scoped_release unlocked;
    outcome = sim::Program(module, key).run(request.arguments.value(), options);
  }
  outcome.raise_findings();
  const DType type = request.function->return_type;
  if (type.is_void()) return nb::none();
  if (type.is_float()) return nb::float_(outcome.returned.real);
  if (type.is_unsigned()) return nb::int_(static_cast<uint64_t>(outcome.returned.integer));
  return nb::int_(outcome.returned.integer);
}

nb::list check(const ir::Module& module, const std::string& key, nb::handle target, nb::handle arguments,
               int64_t step_budget) {
  Request request(module, key, target, arguments);
  std::vector<sim::Finding> findings;
  {
    const nb::gil_scoped_release unlocked;
    findings = driver::check(module, key, request.check_options(step_budget));
  }
  nb::list result;
  for (const sim::Finding& finding : findings) result.append(to_fields(finding));
  return result;
}

nb::list stages_of(const ir::Module& module, const std::string& key, nb::handle target) {
  Request request(module, key, target, nb::none());
  nb::list result;
  for (const auto& [pass, function] : driver::stages_of(module, key, request.check_options().target)) {
    result.append(nb::make_tuple(pass, function));
  }
  return result;
}

void verify_stages(const ir::Module& module, const std::string& key, nb::handle target, nb::handle arguments,
                   const nb::list& given) {
  Request request(module, key, target, arguments);
  std::vector<driver::Stage> stages;
  for (const nb::handle stage : given) stages.push_back({to_text(stage[0]), nb::cast<ir::Function>(stage[1])});
  const nb::gil_scoped_release unlocked;
  driver::verify_stages(module, key, stages, request.check_options());
}

}  // namespace

void bind_simulator(nb::module_& module) {
  const auto program = nb::arg("module");
  const auto key = nb::arg("key");
  const auto target = nb::arg("target").none();
  const auto arguments = nb::arg("arguments").none();
  module.def("simulate", simulate, program, key, target, nb::arg("arguments"));
  module.def("check", check, program, key, target, arguments, nb::arg("step_budget"));
  module.def("stages_of", stages_of, program, key, target);
  module.def("verify_stages", verify_stages, program, key, target, arguments, nb::arg("stages"));
}

}  // namespace stratir::bindings
