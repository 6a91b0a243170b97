#include "runtime/shader_launch.h"
#include "runtime/webgpu/device.h"
#include "support/text.h"

namespace stratir::runtime::webgpu {
namespace {

/// Buffers are storage bindings in parameter order, and then comes a uniform buffer with a word for each scalar.
class Shader {
 public:
  Shader(WebGpuDevice& device, const Kernel& kernel) : device_(device), api_(device.api()), kernel_(kernel) {}
  Shader(const Shader&) = delete;
  Shader& operator=(const Shader&) = delete;
  ~Shader() {
    pipelines_.clear([&](Handle pipeline) { api_.wgpuComputePipelineRelease(pipeline); });
    if (layout_) api_.wgpuPipelineLayoutRelease(layout_);
    if (group_layout_) api_.wgpuBindGroupLayoutRelease(group_layout_);
    if (module_) api_.wgpuShaderModuleRelease(module_);
  }

  void create() {
    WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, view_of(kernel_.source)};
    const WGPUShaderModuleDescriptor code{&source, view_of(kernel_.name)};
    module_ = api_.wgpuDeviceCreateShaderModule(device_.handle(), &code);
    device_.check();

    std::vector<WGPUBindGroupLayoutEntry> entries;
    const auto add = [&](uint32_t type) {
      entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                         .visibility = WGPUShaderStage_Compute,
                         .buffer = {.type = type}});
    };
    for (const Kernel::Parameter& parameter : kernel_.parameters) {
      if (parameter.dtype.is_handle())
        add(parameter.is_written ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage);
    }
    add(WGPUBufferBindingType_Uniform);
    const WGPUBindGroupLayoutDescriptor group{.entryCount = entries.size(), .entries = entries.data()};
    group_layout_ = api_.wgpuDeviceCreateBindGroupLayout(device_.handle(), &group);
    const WGPUPipelineLayoutDescriptor layout{.bindGroupLayoutCount = 1, .bindGroupLayouts = &group_layout_};
    layout_ = api_.wgpuDeviceCreatePipelineLayout(device_.handle(), &layout);
    device_.check();
  }

  void launch(const LaunchArguments& arguments) {
    const std::vector<uint32_t> constants = pipeline_constants(arguments);
    // wgpu keeps a pipeline for as long as queued work uses it.
    const Handle pipeline = pipelines_.find(
        constants, [&] { return create_pipeline(constants); },
        [&](Handle old) { api_.wgpuComputePipelineRelease(old); });
    const Handle group = bind(arguments);
    const uint32_t most = device_.most_groups();
    const Groups groups = fold_grid(arguments.grid, {most, most, most});
    const Handle pass = api_.wgpuCommandEncoderBeginComputePass(device_.encoder(), nullptr);
    api_.wgpuComputePassEncoderSetPipeline(pass, pipeline);
    api_.wgpuComputePassEncoderSetBindGroup(pass, 0, group, 0, nullptr);
    api_.wgpuComputePassEncoderDispatchWorkgroups(pass, groups[0], groups[1], groups[2]);
    api_.wgpuComputePassEncoderEnd(pass);
    api_.wgpuComputePassEncoderRelease(pass);
    api_.wgpuBindGroupRelease(group);
    device_.check();
  }

 private:
  Handle bind(const LaunchArguments& arguments) {
    std::vector<WGPUBindGroupEntry> entries;
    const auto add = [&](Handle buffer) {
      entries.push_back({.binding = static_cast<uint32_t>(entries.size()), .buffer = buffer, .size = WGPU_WHOLE_SIZE});
    };
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      if (kernel_.parameters[i].dtype.is_handle()) add(reinterpret_cast<Handle>(arguments.slots[i]));
    }
    add(device_.uniforms(scalar_words(kernel_, arguments, 1)));
    const WGPUBindGroupDescriptor group{
        .layout = group_layout_, .entryCount = entries.size(), .entries = entries.data()};
    return api_.wgpuDeviceCreateBindGroup(device_.handle(), &group);
  }

  /// A shader has overrides only for the sizes that are symbolic.
  Handle create_pipeline(const std::vector<uint32_t>& constants) {
    std::vector<std::string> keys(constants.size());
    std::vector<WGPUConstantEntry> overrides;
    for (size_t i = 0; i < constants.size(); ++i) {
      if (!(i < 3 ? kernel_.block_is_symbolic[i] : kernel_.shared_arrays[i - 3].is_symbolic)) continue;
      keys[i] = cat(i);
      overrides.push_back({nullptr, view_of(keys[i]), static_cast<double>(constants[i])});
    }
    const WGPUComputePipelineDescriptor descriptor{
        .layout = layout_, .compute = {nullptr, module_, view_of(kernel_.entry), overrides.size(), overrides.data()}};
    const Handle pipeline = api_.wgpuDeviceCreateComputePipeline(device_.handle(), &descriptor);
    try {
      device_.check();
    } catch (...) {
      api_.wgpuComputePipelineRelease(pipeline);
      throw;
    }
    return pipeline;
  }

  WebGpuDevice& device_;
  const Api& api_;
  const Kernel& kernel_;
  Handle module_ = nullptr;
  Handle group_layout_ = nullptr;
  Handle layout_ = nullptr;
  Pipelines pipelines_;
};

}  // namespace

std::unique_ptr<LoadedProgram> WebGpuDevice::load(const Program& program) {
  for (const Kernel& kernel : program.kernels) {
    if (kernel.source.find("subgroupShuffle") != std::string::npos) require_subgroups(*this, program, subgroup_size_);
  }
  return load_shaders<Shader>(*this, program);
}

}  // namespace stratir::runtime::webgpu
