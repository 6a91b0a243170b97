#include <cstring>

#include "runtime/shader_launch.h"
#include "runtime/vulkan/device.h"
#include "support/error.h"

namespace stratir::runtime::vulkan {
namespace {

/// What every device allows. Beyond it, the same bytes go in a storage buffer that is bound after the others.
constexpr uint32_t most_pushed_bytes = 128;
constexpr uint32_t grid_bytes = 16;

/// A driver need not notice a capability that it lacks, and may then do anything.
void require_capabilities(const VulkanDevice& device, const Program& program, const Kernel& kernel) {
  constexpr size_t header_words = 5;
  constexpr uint32_t declaration = 2 << 16 | 17;
  constexpr uint32_t shuffle_capability = 65;
  const Adapter& adapter = device.adapter();
  const struct {
    uint32_t capability;
    DType dtype;
    bool is_present;
  } types[] = {{9, dtypes::f16, adapter.has_float16},
               {10, dtypes::f64, adapter.has_float64},
               {11, dtypes::i64, adapter.has_int64},
               {22, dtypes::i16, adapter.has_int16},
               {39, dtypes::i8, adapter.has_int8}};
  for (size_t at = header_words; at + 1 < kernel.words.size() && kernel.words[at] == declaration; at += 2) {
    if (kernel.words[at + 1] == shuffle_capability) require_subgroups(device, program, adapter.subgroup_size);
    for (const auto& type : types) {
      if (type.capability != kernel.words[at + 1] || type.is_present) continue;
      throw Error(kernel.span,
                  cat("kernel '", kernel.name, "' is built with ", type.dtype, ", which ", device.label(), " lacks"))
          .help(cat("leave supports_", type.dtype, " out of the target, so that the device's own answer is used"));
    }
  }
}

/// Buffers are storage bindings in parameter order, and scalars are push constants of 8 bytes each.
class Shader {
 public:
  Shader(VulkanDevice& device, const Kernel& kernel) : device_(device), api_(*device.adapter().api), kernel_(kernel) {
    for (const Kernel::Parameter& parameter : kernel.parameters) {
      if (parameter.dtype.is_handle()) {
        ++bindings_;
      } else {
        scalar_bytes_ += sizeof(Slot);
      }
    }
    if (!pushes()) ++bindings_;
  }
  Shader(const Shader&) = delete;
  Shader& operator=(const Shader&) = delete;
  ~Shader() {
    const Handle device = device_.handle();
    pipelines_.clear([&](Handle pipeline) { api_.vkDestroyPipeline(device, pipeline, nullptr); });
    api_.vkDestroyPipelineLayout(device, layout_, nullptr);
    api_.vkDestroyDescriptorSetLayout(device, set_layout_, nullptr);
    api_.vkDestroyShaderModule(device, module_, nullptr);
  }

  void create() {
    const Handle device = device_.handle();
    const VkShaderModuleCreateInfo code{.codeSize = kernel_.words.size() * sizeof(uint32_t),
                                        .pCode = kernel_.words.data()};
    device_.check(api_.vkCreateShaderModule(device, &code, nullptr, &module_), "vkCreateShaderModule");
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    for (uint32_t i = 0; i < bindings_; ++i)
      bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
    const VkDescriptorSetLayoutCreateInfo set{.bindingCount = bindings_, .pBindings = bindings.data()};
    device_.check(api_.vkCreateDescriptorSetLayout(device, &set, nullptr, &set_layout_), "vkCreateDescriptorSetLayout");
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, scalar_bytes_};
    const VkPipelineLayoutCreateInfo layout{.setLayoutCount = 1,
                                            .pSetLayouts = &set_layout_,
                                            .pushConstantRangeCount = pushes(),
                                            .pPushConstantRanges = &range};
    device_.check(api_.vkCreatePipelineLayout(device, &layout, nullptr, &layout_), "vkCreatePipelineLayout");
  }

  void launch(const LaunchArguments& arguments) {
    const Handle pipeline = pipeline_for(pipeline_constants(arguments));
    const std::vector<uint32_t> scalars = scalar_words(kernel_, arguments, 2);
    device_.reserve_descriptors(bindings_);
    const std::vector<VkDescriptorBufferInfo> buffers = buffers_of(arguments, scalars);

    const Handle commands = device_.next_command();
    const Handle set = device_.descriptor_set(set_layout_);
    std::vector<VkWriteDescriptorSet> writes;
    for (uint32_t i = 0; i < bindings_; ++i) {
      writes.push_back({.dstSet = set,
                        .dstBinding = i,
                        .descriptorCount = 1,
                        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                        .pBufferInfo = &buffers[i]});
    }
    api_.vkUpdateDescriptorSets(device_.handle(), bindings_, writes.data(), 0, nullptr);
    api_.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    api_.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &set, 0, nullptr);
    if (pushes())
      api_.vkCmdPushConstants(commands, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, scalar_bytes_, scalars.data());
    const Groups groups =
        fold_grid(arguments.grid, std::to_array(device_.adapter().properties.limits.maxComputeWorkGroupCount));
    api_.vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
  }

 private:
  [[nodiscard]] bool pushes() const { return scalar_bytes_ <= most_pushed_bytes; }

  std::vector<VkDescriptorBufferInfo> buffers_of(const LaunchArguments& arguments,
                                                 const std::vector<uint32_t>& scalars) {
    std::vector<VkDescriptorBufferInfo> buffers;
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      if (kernel_.parameters[i].dtype.is_handle())
        buffers.push_back({reinterpret_cast<Buffer*>(arguments.slots[i])->buffer, 0, VK_WHOLE_SIZE});
    }
    if (pushes()) return buffers;
    const Buffer& spill = device_.staging(scalar_bytes_);
    std::memcpy(spill.mapped, scalars.data(), scalar_bytes_);
    buffers.push_back({spill.buffer, 0, VK_WHOLE_SIZE});
    return buffers;
  }

  Handle pipeline_for(const std::vector<uint32_t>& constants) {
    return pipelines_.find(
        constants, [&] { return create_pipeline(constants); },
        [&](Handle pipeline) {
          device_.wait();
          api_.vkDestroyPipeline(device_.handle(), pipeline, nullptr);
        });
  }

  Handle create_pipeline(const std::vector<uint32_t>& constants) {
    constexpr uint32_t word = sizeof(uint32_t);
    const auto count = static_cast<uint32_t>(constants.size());
    std::vector<VkSpecializationMapEntry> entries;
    for (uint32_t i = 0; i < count; ++i) entries.push_back({i, i * word, word});
    const VkSpecializationInfo values{count, entries.data(), constants.size() * word, constants.data()};
    const VkComputePipelineCreateInfo info{.stage = {.stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                     .module = module_,
                                                     .pName = kernel_.entry.c_str(),
                                                     .pSpecializationInfo = &values},
                                           .layout = layout_};
    Handle pipeline = nullptr;
    device_.check(api_.vkCreateComputePipelines(device_.handle(), nullptr, 1, &info, nullptr, &pipeline),
                  "vkCreateComputePipelines");
    return pipeline;
  }

  VulkanDevice& device_;
  const Api& api_;
  const Kernel& kernel_;
  uint32_t bindings_ = 0;
  uint32_t scalar_bytes_ = grid_bytes;
  Handle module_ = nullptr;
  Handle set_layout_ = nullptr;
  Handle layout_ = nullptr;
  Pipelines pipelines_;
};

}  // namespace

std::unique_ptr<LoadedProgram> VulkanDevice::load(const Program& program) {
  for (const Kernel& kernel : program.kernels) require_capabilities(*this, program, kernel);
  return load_shaders<Shader>(*this, program);
}

}  // namespace stratir::runtime::vulkan
