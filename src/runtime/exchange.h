#pragma once
#include "runtime/dlpack.h"
#include "runtime/tensor.h"

/// Sharing arrays with other libraries through DLPack.
namespace stratir::runtime {

/// It points into `tensor`.
[[nodiscard]] TensorView view_of(const dlpack::DLTensor& tensor);
[[nodiscard]] dlpack::DLDevice dlpack_device(const Device& device);

/// These keep the tensor's memory until their deleter is called. Only the host's and CUDA's memory can be shared.
[[nodiscard]] dlpack::DLManagedTensor* export_unversioned(const Tensor& tensor);
[[nodiscard]] dlpack::DLManagedTensorVersioned* export_versioned(const Tensor& tensor);

}  // namespace stratir::runtime
