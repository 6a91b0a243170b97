#include "runtime/host_device.h"

#include <cstdlib>
#include <cstring>

#include "runtime/cpu/workspace.h"

namespace stratir::runtime {

Memory HostDevice::allocate(int64_t bytes) { return {allocate_aligned(bytes), bytes}; }

void HostDevice::release(Memory memory) noexcept { std::free(memory.handle); }

Memory HostDevice::allocate_temporary(int64_t bytes) { return {allocate_workspace(bytes), bytes}; }

void HostDevice::release_temporary(Memory memory) noexcept {
  release_workspace(memory.handle);
  trim_workspace();
}

void HostDevice::upload(void* to, const void* from, int64_t bytes) { std::memmove(to, from, bytes); }

}  // namespace stratir::runtime
