#include "driver/count.h"

#include "codegen/emit.h"
#include "target/target.h"

namespace stratir::driver {

CountedCall count(const ir::Function& planned, const CheckOptions& given, int64_t budget) {
  const lower::SplitFunction split = lower::split_kernels(planned, *given.target);
  ir::Module module{{{planned.name, split.host}}};
  for (const lower::DeviceKernel& kernel : split.kernels) {
    module.functions.push_back({kernel.function.name, codegen::legal_form(kernel.function, *given.target)});
  }
  const sim::Program program(module, planned.name, true);
  sim::Options options = sim::options_for(*given.target);
  options.max_findings = INT32_MAX;
  options.count_budget = budget;
  options.poll = given.poll;
  const auto run_on = [&](sim::Sample sample) {
    std::vector<sim::KernelCounts> kernels = program.run(sample.arguments(), options).kernels;
    return CountedCall{std::move(sample), std::move(kernels)};
  };
  if (given.sample) return run_on(*given.sample);
  // Round sizes show a kernel's main path. Many large ones may not fit, or an assertion may want small ones.
  for (const int64_t size : {256, 64}) {
    try {
      return run_on(sim::Sample::make_up(planned, {size}));
    } catch (const Error&) {
      // The run below raises it again, unless a smaller size will do.
    }
  }
  return run_on(sim::Sample::make_up(planned, {8}));
}

}  // namespace stratir::driver
