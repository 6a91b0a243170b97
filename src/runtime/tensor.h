#pragma once
#include <memory>
#include <vector>

#include "runtime/arguments.h"
#include "runtime/device.h"

namespace stratir::runtime {

/// A dense array on a device. Copies of it share its memory.
class Tensor {
 public:
  /// New memory, of no set value. The lanes of a vector dtype become one more axis.
  Tensor(std::vector<int64_t> shape, DType dtype, Device& device);
  /// Over the memory of `view`, which `owner` keeps alive.
  Tensor(const TensorView& view, std::shared_ptr<void> owner);

  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] TensorView view() const;

  /// These take a dense array of the same shape and dtype, and return once the copy is done.
  void copy_from(const TensorView& source) const;
  void copy_to_host(void* destination) const;

 private:
  std::vector<int64_t> shape_;
  DType dtype_;
  Device* device_;
  int64_t bytes_;
  void* data_ = nullptr;
  bool is_read_only_ = false;
  bool is_foreign_ = false;
  std::shared_ptr<void> owner_;
};

}  // namespace stratir::runtime
