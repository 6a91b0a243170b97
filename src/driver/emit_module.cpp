#include "driver/emit_module.h"

#include "driver/planner.h"
#include "target/target.h"

namespace stratir::driver {
namespace {

runtime::ModuleData describe_target(const Target& target) {
  runtime::ModuleData data{.kind = std::string(name_of(target.kind)), .target_name = target.name};
  data.limits.buffer_bytes = target.max_buffer_bytes;
  data.can_alias = !target.typed_storage;
  if (!target.has_threads) return data;
  data.limits.threads_per_block = target.max_threads_per_block;
  data.limits.block = target.max_block_extent;
  data.limits.grid = target.max_grid_extent;
  data.limits.shared_bytes = target.max_shared_bytes;
  data.limits.buffers = target.max_buffers_per_kernel;
  return data;
}

}  // namespace

runtime::ModuleData emit_module(std::span<const lower::SplitFunction> functions, const Target& target) {
  std::vector<ir::Function> kernels;
  for (const lower::SplitFunction& split : functions) {
    for (const lower::DeviceKernel& kernel : split.kernels) kernels.push_back(kernel.function);
  }
  codegen::EmittedModule emitted = codegen::emit(kernels, target);
  runtime::ModuleData data = describe_target(target);
  data.programs.push_back({{}, std::move(emitted.source), std::move(emitted.compiler_options), target.warp_size, {}});
  for (const lower::SplitFunction& split : functions) {
    const size_t first = data.programs.front().kernels.size();
    add_function(data, split, std::span(emitted.kernels).subspan(first, split.kernels.size()), target);
  }
  return data;
}

}  // namespace stratir::driver
