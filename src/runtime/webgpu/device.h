#pragma once
#include "runtime/driver_device.h"
#include "runtime/webgpu/api.h"

namespace stratir::runtime::webgpu {

/// Records copies and launches into one encoder, which `wait` submits.
class WebGpuDevice final : public DriverDevice {
 public:
  WebGpuDevice(const Api& api, Handle adapter, int index);

  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, void* from, int64_t bytes) override;
  void wait() override;
  std::unique_ptr<LoadedProgram> load(const Program& program) override;

  /// Raises what wgpu has reported since the last check. It ends the process if it is handed what failed.
  void check();
  /// A uniform buffer that holds `words` for one more launch. It lasts until the next `wait`.
  [[nodiscard]] Handle uniforms(const std::vector<uint32_t>& words);
  [[nodiscard]] Handle encoder();

  [[nodiscard]] const Api& api() const { return api_; }
  [[nodiscard]] Handle handle() const { return device_; }
  [[nodiscard]] uint32_t most_groups() const { return limits_.maxComputeWorkgroupsPerDimension; }

 private:
  struct Download {
    void* to;
    Handle from;
    int64_t bytes;
    bool is_mapped = false;
  };
  struct Problem {
    std::string message;
    bool is_out_of_memory = false;
    bool is_loss = false;
  };

  void open() override;
  void* create_memory(int64_t bytes, Role role) override;
  void destroy_memory(void* handle) noexcept override;
  void submit_encoder();

  const Api& api_;
  const Handle adapter_;
  WGPULimits limits_{};
  int64_t subgroup_size_ = 1;
  std::vector<uint32_t> features_;
  Handle device_ = nullptr;
  Handle queue_ = nullptr;
  Handle encoder_ = nullptr;
  int launches_ = 0;
  bool has_work_ = false;
  std::vector<Download> downloads_;
  Problem problem_;
};

[[nodiscard]] inline WGPUStringView view_of(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace stratir::runtime::webgpu
