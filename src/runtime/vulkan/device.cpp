#include "runtime/vulkan/device.h"

#include <algorithm>
#include <cstring>

#include "runtime/backends.h"
#include "runtime/shader_launch.h"
#include "support/error.h"

namespace stratir::runtime::vulkan {
namespace {

/// What one submission may hold. A call with more launches than this takes several.
constexpr uint32_t most_sets = 512;
constexpr uint32_t most_descriptors = 8192;

constexpr uint32_t working_stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

bool is_out_of_memory(VkResult result) {
  return result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
         result == VK_ERROR_TOO_MANY_OBJECTS;
}

/// The first of the `allowed` types with all of `needed` and `preferred`, or else with all of `needed`.
uint32_t memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed, uint32_t needed,
                     uint32_t preferred) {
  for (const uint32_t wanted : {needed | preferred, needed}) {
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
      if ((allowed >> i & 1) && (memory.memoryTypes[i].propertyFlags & wanted) == wanted) return i;
    }
  }
  throw Error("the Vulkan device has no memory of a type that every device must have");
}

}  // namespace

VulkanDevice::VulkanDevice(const Adapter& adapter, int index) : adapter_(adapter), api_(*adapter.api) {
  facts_ = {.kind = "vulkan", .index = index, .name = adapter.properties.deviceName};
  const VkPhysicalDeviceLimits& own = adapter.properties.limits;
  Limits& limits = facts_.limits;
  limits.threads_per_block = own.maxComputeWorkGroupInvocations;
  std::copy_n(own.maxComputeWorkGroupSize, 3, limits.block.begin());
  limits.shared_bytes = own.maxComputeSharedMemorySize;
  limits.buffer_bytes = own.maxStorageBufferRange / 4 * 4;
  limits.buffers = std::min(own.maxPerStageDescriptorStorageBuffers, most_descriptors - 1);
  allow_folded_grids(limits);
  publish_limits();
  Dict& properties = facts_.properties;
  properties.set("thread_warp_size", int64_t{adapter.subgroup_size});
  if (adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) properties.set("shared_memory_banks", 0);
  properties.set("supports_int8", adapter.has_int8);
  properties.set("supports_int16", adapter.has_int16);
  properties.set("supports_int64", adapter.has_int64);
  properties.set("supports_float16", adapter.has_float16);
  properties.set("supports_float64", adapter.has_float64);
}

void VulkanDevice::check(VkResult result, const char* call) {
  const std::string messages = take_validation_messages();
  if (result == VK_SUCCESS && messages.empty()) return;
  // What is recorded may be what is wrong, so it is never submitted.
  is_recording_ = false;
  downloads_.clear();
  if (result == VK_ERROR_DEVICE_LOST) lose(cat(call, " gave VK_ERROR_DEVICE_LOST"));
  if (!messages.empty()) fail(cat("the validation layers say:", messages));
  fail(is_out_of_memory(result) ? cat("it is out of memory in ", call) : cat(call, " gave the error ", result));
}

void VulkanDevice::open() {
  if (!device_) check(adapter_.create_device(device_), "vkCreateDevice");
  api_.vkGetDeviceQueue(device_, adapter_.queue_family, 0, &queue_);
  const VkCommandPoolCreateInfo pool{.queueFamilyIndex = adapter_.queue_family};
  if (!command_pool_) check(api_.vkCreateCommandPool(device_, &pool, nullptr, &command_pool_), "vkCreateCommandPool");
  const VkCommandBufferAllocateInfo commands{.commandPool = command_pool_, .commandBufferCount = 1};
  if (!commands_) check(api_.vkAllocateCommandBuffers(device_, &commands, &commands_), "vkAllocateCommandBuffers");
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, most_descriptors};
  const VkDescriptorPoolCreateInfo descriptors{.maxSets = most_sets, .poolSizeCount = 1, .pPoolSizes = &size};
  check(api_.vkCreateDescriptorPool(device_, &descriptors, nullptr, &descriptor_pool_), "vkCreateDescriptorPool");
}

VkResult VulkanDevice::back_with_memory(Buffer& buffer, Role role) const {
  VkMemoryRequirements needs{};
  api_.vkGetBufferMemoryRequirements(device_, buffer.buffer, &needs);
  constexpr uint32_t mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const bool is_staging = role != Role::storage;
  const VkMemoryAllocateInfo info{
      .allocationSize = needs.size,
      .memoryTypeIndex =
          is_staging ? memory_type(adapter_.memory, needs.memoryTypeBits, mappable, VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
                     : memory_type(adapter_.memory, needs.memoryTypeBits, 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)};
  Handle memory = nullptr;
  if (const VkResult result = api_.vkAllocateMemory(device_, &info, nullptr, &memory)) return result;
  buffer.memory = memory;
  if (const VkResult result = api_.vkBindBufferMemory(device_, buffer.buffer, memory, 0)) return result;
  return is_staging ? api_.vkMapMemory(device_, memory, 0, VK_WHOLE_SIZE, 0, &buffer.mapped) : VK_SUCCESS;
}

void* VulkanDevice::create_memory(int64_t bytes, Role role) {
  const VkBufferCreateInfo info{.size = static_cast<uint64_t>(bytes),
                                .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                         VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
  Buffer buffer;
  VkResult result = api_.vkCreateBuffer(device_, &info, nullptr, &buffer.buffer);
  if (result == VK_SUCCESS) {
    result = back_with_memory(buffer, role);
    if (result == VK_SUCCESS) return new Buffer(buffer);
    destroy_memory(new Buffer(buffer));
  }
  if (!is_out_of_memory(result)) check(result, "vkAllocateMemory");
  return nullptr;
}

void VulkanDevice::destroy_memory(void* handle) noexcept {
  const std::unique_ptr<Buffer> buffer(static_cast<Buffer*>(handle));
  api_.vkDestroyBuffer(device_, buffer->buffer, nullptr);
  api_.vkFreeMemory(device_, buffer->memory, nullptr);
}

Buffer& VulkanDevice::staging(int64_t bytes) { return *static_cast<Buffer*>(borrow(bytes, Role::staging)); }

void VulkanDevice::add_barrier(uint32_t stages, uint32_t accesses) const {
  const VkMemoryBarrier barrier{.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT, .dstAccessMask = accesses};
  api_.vkCmdPipelineBarrier(commands_, working_stages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

Handle VulkanDevice::next_command() {
  if (!is_recording_) {
    const VkCommandBufferBeginInfo info{.flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(api_.vkResetCommandPool(device_, command_pool_, 0), "vkResetCommandPool");
    check(api_.vkResetDescriptorPool(device_, descriptor_pool_, 0), "vkResetDescriptorPool");
    check(api_.vkBeginCommandBuffer(commands_, &info), "vkBeginCommandBuffer");
    is_recording_ = true;
  }
  add_barrier(working_stages, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
  return commands_;
}

void VulkanDevice::reserve_descriptors(uint32_t count) {
  if (sets_ == most_sets || descriptors_ + count > most_descriptors) wait();
  ++sets_;
  descriptors_ += count;
}

Handle VulkanDevice::descriptor_set(Handle layout) {
  const VkDescriptorSetAllocateInfo info{
      .descriptorPool = descriptor_pool_, .descriptorSetCount = 1, .pSetLayouts = &layout};
  Handle set = nullptr;
  check(api_.vkAllocateDescriptorSets(device_, &info, &set), "vkAllocateDescriptorSets");
  return set;
}

void VulkanDevice::copy_buffer(const Buffer& to, const Buffer& from, int64_t bytes) {
  const VkBufferCopy region{.size = static_cast<uint64_t>(bytes)};
  api_.vkCmdCopyBuffer(next_command(), from.buffer, to.buffer, 1, &region);
}

void VulkanDevice::upload(void* to, const void* from, int64_t bytes) {
  const Buffer& stage = staging(bytes);
  std::memcpy(stage.mapped, from, bytes);
  copy_buffer(*static_cast<Buffer*>(to), stage, bytes);
}

void VulkanDevice::download(void* to, void* from, int64_t bytes) {
  const Buffer& stage = staging(bytes);
  copy_buffer(stage, *static_cast<Buffer*>(from), bytes);
  downloads_.push_back({to, stage.mapped, bytes});
}

void VulkanDevice::wait() {
  // Whatever fails below, the next call starts afresh.
  const std::vector<Download> downloads = std::exchange(downloads_, {});
  return_borrowed();
  sets_ = descriptors_ = 0;
  if (!std::exchange(is_recording_, false)) return;

  add_barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  check(api_.vkEndCommandBuffer(commands_), "vkEndCommandBuffer");
  const VkSubmitInfo info{.commandBufferCount = 1, .pCommandBuffers = &commands_};
  const VkResult submitted = api_.vkQueueSubmit(queue_, 1, &info, nullptr);
  check(submitted == VK_SUCCESS ? api_.vkQueueWaitIdle(queue_) : submitted, "vkQueueSubmit");
  for (const Download& download : downloads) std::memcpy(download.to, download.from, download.bytes);
}

}  // namespace stratir::runtime::vulkan

std::vector<stratir::runtime::Device*> stratir::runtime::open_vulkan_devices() {
  std::vector<Device*> devices;
  for (const vulkan::Adapter& adapter : vulkan::find_adapters()) {
    devices.push_back(new vulkan::VulkanDevice(adapter, static_cast<int>(devices.size())));
  }
  return devices;
}
