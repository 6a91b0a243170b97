#pragma once
#include "runtime/driver_device.h"
#include "runtime/vulkan/adapter.h"

namespace stratir::runtime::vulkan {

/// What the handle of a Vulkan device's memory points to.
struct Buffer {
  Handle buffer = nullptr;
  Handle memory = nullptr;
  void* mapped = nullptr;  ///< For staging.
};

/// Records copies and launches into one command buffer, which `wait` submits.
class VulkanDevice final : public DriverDevice {
 public:
  VulkanDevice(const Adapter& adapter, int index);

  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, void* from, int64_t bytes) override;
  void wait() override;
  std::unique_ptr<LoadedProgram> load(const Program& program) override;

  /// Raises an error for a result that is one, and for anything that the validation layers have said.
  void check(VkResult result, const char* call);
  /// The command buffer, with a barrier after all that it holds so far.
  [[nodiscard]] Handle next_command();
  /// Sees that the command buffer has room for one more launch, by submitting it if need be.
  void reserve_descriptors(uint32_t count);
  /// Lasts until the next `wait`.
  [[nodiscard]] Handle descriptor_set(Handle layout);
  /// Memory that both the host and kernels reach. It lasts until the next `wait`.
  [[nodiscard]] Buffer& staging(int64_t bytes);

  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  [[nodiscard]] Handle handle() const { return device_; }

 private:
  struct Download {
    void* to;
    const void* from;
    int64_t bytes;
  };

  void open() override;
  void* create_memory(int64_t bytes, Role role) override;
  void destroy_memory(void* handle) noexcept override;
  [[nodiscard]] VkResult back_with_memory(Buffer& buffer, Role role) const;
  void copy_buffer(const Buffer& to, const Buffer& from, int64_t bytes);
  void add_barrier(uint32_t stages, uint32_t accesses) const;

  const Adapter adapter_;
  const Api& api_;
  Handle device_ = nullptr;
  Handle queue_ = nullptr;
  Handle command_pool_ = nullptr;
  Handle commands_ = nullptr;
  Handle descriptor_pool_ = nullptr;
  bool is_recording_ = false;
  uint32_t sets_ = 0;
  uint32_t descriptors_ = 0;
  std::vector<Download> downloads_;
};

}  // namespace stratir::runtime::vulkan
