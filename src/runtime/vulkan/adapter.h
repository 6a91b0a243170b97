#pragma once
#include <string>
#include <vector>

#include "runtime/vulkan/api.h"

namespace stratir::runtime::vulkan {

/// A physical device that can compute, and what it has.
struct Adapter {
  const Api* api;
  Handle handle;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  uint32_t subgroup_size = 1;  ///< 1 where there are no shuffles.
  bool has_int8 = false;       ///< Arithmetic and storage alike, and so for the next two.
  bool has_int16 = false;
  bool has_float16 = false;
  bool has_int64 = false;
  bool has_float64 = false;

  /// Makes a device with one queue, and with every optional feature that a kernel might use.
  [[nodiscard]] VkResult create_device(Handle& device) const;
};

/// Opens the loader, and lists what it finds: discrete GPUs first, and CPUs last.
[[nodiscard]] std::vector<Adapter> find_adapters();

/// What validation layers have said since this was last called.
[[nodiscard]] std::string take_validation_messages();

}  // namespace stratir::runtime::vulkan
