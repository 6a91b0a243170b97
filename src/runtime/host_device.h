#pragma once
#include "runtime/device.h"

namespace stratir::runtime {

/// A device whose memory is the host's, and whose work is done by the time that it is queued.
class HostDevice : public Device {
 public:
  Memory allocate(int64_t bytes) override;
  void release(Memory memory) noexcept override;
  Memory allocate_temporary(int64_t bytes) override;
  void release_temporary(Memory memory) noexcept override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, void* from, int64_t bytes) override { upload(to, from, bytes); }
  void copy(void* to, void* from, int64_t bytes) override { upload(to, from, bytes); }
};

}  // namespace stratir::runtime
