#include "runtime/webgpu/device.h"

#include <algorithm>
#include <cstring>

#include "runtime/backends.h"
#include "runtime/shader_launch.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime::webgpu {
namespace {

constexpr const char* remedy = "install it with: pip install 'stratir[webgpu]'";
/// Each launch holds a buffer until it has run, so a call with more than this takes several submissions.
constexpr int most_launches = 128;
/// Every copy is of whole words. A buffer has room for that, since its size is rounded up further.
constexpr int64_t word_bytes = 4;

std::string text_of(WGPUStringView text) {
  if (!text.data) return {};
  return text.length == SIZE_MAX ? text.data : std::string(text.data, text.length);
}

struct Identity {
  std::string name;
  uint32_t type;  ///< Discrete GPUs have the least, then integrated ones, then CPUs.
  uint32_t subgroup_size;
};

Identity identify(const Api& api, Handle adapter) {
  WGPUAdapterInfo info{};
  api.wgpuAdapterGetInfo(adapter, &info);
  Identity identity{text_of(info.device), info.adapterType, info.subgroupMinSize};
  api.wgpuAdapterInfoFreeMembers(info);
  return identity;
}

Library open_library() {
  std::vector<std::string> candidates = find_in_packages("wgpu/resources/libwgpu_native-release.so");
  candidates.emplace_back("libwgpu_native.so");
  Library library = Library::open("STRATIR_WGPU", candidates, remedy);
  const uint32_t major = reinterpret_cast<uint32_t (*)()>(library.find("wgpuGetVersion"))() >> 24;
  if (major == known_major_version) return library;
  throw Error(cat("wgpu-native is of version ", major, ", and version ", known_major_version, " is needed; ", remedy));
}

std::vector<Handle> find_adapters(const Api& api) {
  // This leaves out OpenGL, whose drivers are slow to start and complain on a machine with no display.
  WGPUInstanceExtras extras{{nullptr, WGPUSType_InstanceExtras}, WGPUInstanceBackend_Primary};
  const WGPUInstanceDescriptor descriptor{&extras};
  const Handle instance = api.wgpuCreateInstance(&descriptor);
  std::vector<Handle> adapters(instance ? api.wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr) : 0);
  if (adapters.empty()) {
    throw Error(
        "wgpu finds no adapter; install your GPU's Vulkan driver, or for the CPU 'apt-get install "
        "mesa-vulkan-drivers'");
  }
  api.wgpuInstanceEnumerateAdapters(instance, nullptr, adapters.data());
  std::stable_sort(adapters.begin(), adapters.end(),
                   [&](Handle a, Handle b) { return identify(api, a).type < identify(api, b).type; });
  return adapters;
}

}  // namespace

WebGpuDevice::WebGpuDevice(const Api& api, Handle adapter, int index) : api_(api), adapter_(adapter) {
  const Identity identity = identify(api, adapter);
  facts_ = {.kind = "webgpu", .index = index, .name = identity.name};
  api.wgpuAdapterGetLimits(adapter, &limits_);
  limits_.maxImmediateSize = 0;
  Limits& limits = facts_.limits;
  limits.threads_per_block = limits_.maxComputeInvocationsPerWorkgroup;
  limits.block = {limits_.maxComputeWorkgroupSizeX, limits_.maxComputeWorkgroupSizeY, limits_.maxComputeWorkgroupSizeZ};
  limits.shared_bytes = limits_.maxComputeWorkgroupStorageSize;
  limits.buffer_bytes = static_cast<int64_t>(std::min(limits_.maxStorageBufferBindingSize, limits_.maxBufferSize)) /
                        word_bytes * word_bytes;
  limits.buffers = limits_.maxStorageBuffersPerShaderStage;
  allow_folded_grids(limits);
  publish_limits();
  if (identity.type == WGPUAdapterType_CPU) facts_.properties.set("shared_memory_banks", 0);

  const auto enable = [&](uint32_t feature) {
    if (api.wgpuAdapterHasFeature(adapter, feature)) features_.push_back(feature);
    return api.wgpuAdapterHasFeature(adapter, feature) != 0;
  };
  facts_.properties.set("supports_float16", enable(WGPUFeatureName_ShaderF16));
  // Only a target that asks gets shuffles, because wgpu and browsers disagree on how a shader turns them on.
  if (enable(WGPUNativeFeature_Subgroup)) subgroup_size_ = identity.subgroup_size;
}

void WebGpuDevice::open() {
  const auto on_loss = [](const Handle*, uint32_t, WGPUStringView message, void* problem, void*) {
    *static_cast<Problem*>(problem) = {.message = cat("wgpu says ", quote(text_of(message))), .is_loss = true};
  };
  const auto on_error = [](const Handle*, uint32_t type, WGPUStringView message, void* given, void*) {
    auto& problem = *static_cast<Problem*>(given);
    const std::string text = text_of(message);
    // A buffer that finds no memory is reported as invalid.
    const bool is_full = type == WGPUErrorType_OutOfMemory || text.find("Not enough memory") != std::string::npos;
    if (problem.message.empty()) problem = {cat("wgpu says: ", text), is_full};
  };
  // wgpu answers before the request returns.
  const auto on_answer = [](uint32_t, Handle device, WGPUStringView message, void* given, void*) {
    auto& self = *static_cast<WebGpuDevice*>(given);
    self.device_ = device;
    if (!device) self.problem_.message = text_of(message);
  };
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features_.size(),
      .requiredFeatures = features_.data(),
      .requiredLimits = &limits_,
      .deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, on_loss, &problem_},
      .uncapturedErrorCallbackInfo = {nullptr, on_error, &problem_}};
  api_.wgpuAdapterRequestDevice(adapter_, &descriptor, {nullptr, WGPUCallbackMode_AllowSpontaneous, on_answer, this});
  if (!device_) fail(cat("it cannot be opened: ", std::exchange(problem_, {}).message));
  queue_ = api_.wgpuDeviceGetQueue(device_);
}

void WebGpuDevice::check() {
  if (problem_.message.empty()) return;
  const Problem problem = std::exchange(problem_, {});
  if (encoder_) api_.wgpuCommandEncoderRelease(std::exchange(encoder_, nullptr));
  downloads_.clear();
  if (problem.is_loss) lose(problem.message);
  fail(cat(problem.is_out_of_memory ? "it is out of memory; " : "", problem.message));
}

void* WebGpuDevice::create_memory(int64_t bytes, Role role) {
  const uint64_t usage = role == Role::storage   ? WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc
                         : role == Role::staging ? WGPUBufferUsage_MapRead
                                                 : WGPUBufferUsage_Uniform;
  const WGPUBufferDescriptor descriptor{.usage = usage | WGPUBufferUsage_CopyDst, .size = static_cast<uint64_t>(bytes)};
  const Handle buffer = api_.wgpuDeviceCreateBuffer(device_, &descriptor);
  if (problem_.message.empty()) return buffer;
  if (buffer) api_.wgpuBufferRelease(buffer);
  if (!problem_.is_out_of_memory) check();
  problem_ = {};
  return nullptr;
}

void WebGpuDevice::destroy_memory(void* handle) noexcept { api_.wgpuBufferRelease(handle); }

Handle WebGpuDevice::encoder() {
  has_work_ = true;
  if (!encoder_) encoder_ = api_.wgpuDeviceCreateCommandEncoder(device_, nullptr);
  return encoder_;
}

Handle WebGpuDevice::uniforms(const std::vector<uint32_t>& words) {
  if (launches_ == most_launches) wait();
  const auto bytes = static_cast<int64_t>(words.size()) * word_bytes;
  const Handle buffer = borrow(bytes, Role::uniform);
  ++launches_;
  api_.wgpuQueueWriteBuffer(queue_, buffer, 0, words.data(), bytes);
  return buffer;
}

void WebGpuDevice::upload(void* to, const void* from, int64_t bytes) {
  // A write goes ahead of whatever is not yet submitted, which may still use this memory.
  if (encoder_) submit_encoder();
  has_work_ = true;
  const int64_t whole = bytes / word_bytes * word_bytes;
  if (whole > 0) api_.wgpuQueueWriteBuffer(queue_, to, 0, from, whole);
  if (whole < bytes) {
    uint32_t last = 0;
    std::memcpy(&last, static_cast<const char*>(from) + whole, bytes - whole);
    api_.wgpuQueueWriteBuffer(queue_, to, whole, &last, word_bytes);
  }
  check();
}

void WebGpuDevice::download(void* to, void* from, int64_t bytes) {
  const Handle stage = borrow(bytes, Role::staging);
  api_.wgpuCommandEncoderCopyBufferToBuffer(encoder(), from, 0, stage, 0, round_up(bytes, word_bytes));
  downloads_.push_back({to, stage, bytes});
}

void WebGpuDevice::submit_encoder() {
  const Handle commands = api_.wgpuCommandEncoderFinish(encoder(), nullptr);
  api_.wgpuCommandEncoderRelease(std::exchange(encoder_, nullptr));
  if (problem_.message.empty()) api_.wgpuQueueSubmit(queue_, 1, &commands);
  api_.wgpuCommandBufferRelease(commands);
  check();
}

void WebGpuDevice::wait() {
  // Whatever fails below, the next call starts afresh.
  std::vector<Download> downloads = std::exchange(downloads_, {});
  return_borrowed();
  launches_ = 0;
  if (!has_work_) return;
  submit_encoder();
  has_work_ = false;

  const auto on_mapped = [](uint32_t status, WGPUStringView, void* download, void*) {
    static_cast<Download*>(download)->is_mapped = status == WGPUMapAsyncStatus_Success;
  };
  for (Download& download : downloads) {
    api_.wgpuBufferMapAsync(download.from, WGPUMapMode_Read, 0, round_up(download.bytes, word_bytes),
                            {nullptr, WGPUCallbackMode_AllowSpontaneous, on_mapped, &download});
  }
  api_.wgpuDevicePoll(device_, 1, nullptr);
  for (const Download& download : downloads) {
    if (!download.is_mapped) lose("a result cannot be read back");
    std::memcpy(download.to, api_.wgpuBufferGetConstMappedRange(download.from, 0, round_up(download.bytes, word_bytes)),
                download.bytes);
    api_.wgpuBufferUnmap(download.from);
  }
  check();
}

}  // namespace stratir::runtime::webgpu

std::vector<stratir::runtime::Device*> stratir::runtime::open_webgpu_devices() {
  static const webgpu::Api api{webgpu::open_library()};
  std::vector<Device*> devices;
  for (const webgpu::Handle adapter : webgpu::find_adapters(api)) {
    devices.push_back(new webgpu::WebGpuDevice(api, adapter, static_cast<int>(devices.size())));
  }
  return devices;
}
