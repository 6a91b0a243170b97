#include "runtime/device.h"

#include "runtime/backends.h"
#include "runtime/system/once.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

/// A driver is looked for once, because every build for its kind asks for the device's limits.
struct Search {
  std::vector<Device*> devices;
  std::string failure;
};

struct Backend {
  std::string_view kind;
  std::vector<Device*> (*open)();
  Once<Search> search{};
};

Backend backends[] = {
    {"cpu", open_cpu_devices},       {"cuda", open_cuda_devices},     {"vulkan", open_vulkan_devices},
    {"webgpu", open_webgpu_devices}, {"opencl", open_opencl_devices},
};

Search search(const Backend& backend) {
  try {
    std::vector<Device*> devices = backend.open();
    return {std::move(devices), "its driver lists none"};
  } catch (const Error& error) {
    return {{}, error.cause()};
  }
}

}  // namespace

std::string Device::label() const { return cat(facts_.kind, ":", facts_.index); }

void Device::copy(void* /*to*/, void* /*from*/, int64_t /*bytes*/) { STRATIR_UNREACHABLE(); }

void clean_up(Device& device, FunctionRef<void()> action) noexcept {
  try {
    const Device::Turn turn(device);
    action();
  } catch (const std::exception&) {
    return;
  }
}

const std::vector<Device*>& devices_of(std::string_view kind) {
  for (Backend& backend : backends) {
    if (backend.kind != kind) continue;
    const Search& found = backend.search.get([&] { return search(backend); });
    if (!found.devices.empty()) return found.devices;
    throw Error(cat("there is no ", kind, " device: ", found.failure))
        .help(
            cat("to run without one, in the simulator, set STRATIR_SIMULATE=", kind, " or build with device=\"sim\""));
  }
  throw Error(cat(quote(kind), " is no kind of device"))
      .help("the kinds are cpu, cuda, vulkan, webgpu, opencl and sim");
}

Device& open_device(std::string_view kind, int index) {
  const std::vector<Device*>& devices = devices_of(kind);
  if (index >= 0 && index < std::ssize(devices)) return *devices[index];
  throw Error(cat("there is no device ", kind, ":", index, "; the last one is ", devices.back()->label()));
}

}  // namespace stratir::runtime
