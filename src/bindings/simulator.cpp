#include <nanobind/stl/string.h>

#include <optional>

#include "bindings/arguments.h"
#include "bindings/convert.h"
#include "bindings/devices.h"
#include "driver/check.h"
#include "driver/devices.h"
#include "lower/pipeline.h"
#include "target/target.h"

namespace stratir::bindings {
namespace {

constexpr auto poll = [] { check_signals(); };

/// What the functions below are given: a function of a module, with a target and arguments or without.
struct Request {
  Request(const ir::Module& module, const std::string& key, nb::handle given_target, nb::handle given_arguments)
      : function(module.find(key)) {
    if (!function) throw Error(cat("the module has no function '", key, "'"));
    if (!given_target.is_none()) target = driver::fit_to_device(to_target(given_target), nullptr);
    if (given_arguments.is_none()) return;
    std::vector<PyObject*> objects;
    for (const nb::handle object : given_arguments) objects.push_back(object.ptr());
    arguments = driver::bind_for_simulator(*function, held.emplace(objects).span());
  }

  [[nodiscard]] driver::CheckOptions check_options(int64_t step_budget = 0) {
    if (arguments) sample.emplace(*arguments);
    return {target ? &*target : nullptr, sample ? &*sample : nullptr, step_budget, poll};
  }

  const ir::Function* function;
  std::optional<Target> target;
  std::optional<CallArguments> held;
  std::optional<std::vector<sim::Argument>> arguments;
  std::optional<sim::Sample> sample;
};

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
    outcome = sim::Program(lower::with_tensor_cores_lowered(module), key).run(request.arguments.value(), options);
  }
  outcome.raise_findings();
  const DType type = request.function->return_type;
  const sim::Argument& value = outcome.returned;
  return to_python(type, type.is_float() ? runtime::Number{.real = value.real} : runtime::Number{value.integer});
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

void verify_stages(const ir::Module& module, const std::string& key, nb::handle target, nb::handle arguments,
                   const nb::list& given) {
  Request request(module, key, target, arguments);
  driver::Verifier verifier(module, key, request.check_options());
  for (const nb::handle stage : given) verifier.after(to_text(stage[0]), nb::cast<ir::Function>(stage[1]));
}

}  // namespace

void bind_simulator(nb::module_& module) {
  const auto program = nb::arg("module");
  const auto key = nb::arg("key");
  const auto target = nb::arg("target").none();
  const auto arguments = nb::arg("arguments").none();
  module.def("simulate", simulate, program, key, target, nb::arg("arguments"));
  module.def("check", check, program, key, target, arguments, nb::arg("step_budget"));
  module.def("verify_stages", verify_stages, program, key, target, arguments, nb::arg("stages"));
}

}  // namespace stratir::bindings
