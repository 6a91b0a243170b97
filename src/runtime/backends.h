#pragma once
#include <vector>

#include "runtime/device.h"

/// Each of these opens a driver and makes its devices, the best first. Only `devices_of` calls them, once.
namespace stratir::runtime {

[[nodiscard]] std::vector<Device*> open_cpu_devices();
[[nodiscard]] std::vector<Device*> open_cuda_devices();
[[nodiscard]] std::vector<Device*> open_vulkan_devices();
[[nodiscard]] std::vector<Device*> open_webgpu_devices();
[[nodiscard]] std::vector<Device*> open_opencl_devices();

}  // namespace stratir::runtime
