#include "bindings/convert.h"
#include "bindings/devices.h"
#include "driver/build.h"
#include "lower/split_kernels.h"
#include "memory/placement/lift_allocations.h"

/// The steps of lowering that `stratir.compat` offers under TVM's names, beyond those of `stratir.passes`.
namespace stratir::bindings {
namespace {

/// `observer` is None, or is called with the name of each pass and its result.
ir::Module run_pipeline(const ir::Module& program, nb::handle given_target, nb::handle disabled, nb::handle observer) {
  const std::optional<Target> target = to_optional_target(given_target);
  lower::Options options;
  for (const nb::handle name : disabled) options.disabled.push_back(to_text(name));
  const auto observe = [&](std::string_view pass, const ir::Function& result) {
    if (!observer.is_none()) observer(to_str(pass), ir::Function(result));
  };
  options.observer = observe;
  return driver::lower_module(program, target ? &*target : nullptr, options);
}

ir::Function run_pass(nb::handle pass, const ir::Function& function, const ir::Module& program,
                      nb::handle given_target) {
  const Target target = to_target(given_target);
  return lower::run_pass(to_text(pass), function, program, &target);
}

/// How far a function has been lowered is no part of it in TVM.
ir::Function without_level(ir::Function function) {
  function.level = ir::Level::blocks;
  function.explicit_barriers = false;
  return function;
}

nb::list split_kernels(const ir::Function& function, nb::handle target) {
  lower::SplitFunction split = lower::split_kernels(function, to_target(target));
  nb::list functions;
  functions.append(std::move(split.host));
  for (lower::DeviceKernel& kernel : split.kernels) functions.append(std::move(kernel.function));
  return functions;
}

}  // namespace

void bind_compat_passes(nb::module_& module) {
  module.def("_run_pipeline", run_pipeline, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("_run_pass", run_pass);
  module.def("_lift_allocations", memory::lift_allocations);
  module.def("_without_level", without_level);
  module.def("_split_kernels", split_kernels);
  module.def("_default_target", driver::default_target);
}

}  // namespace stratir::bindings
