#include "runtime/exchange.h"

#include "support/error.h"

namespace stratir::runtime {
namespace {

using namespace dlpack;

constexpr std::pair<uint8_t, DType::Code> type_codes[] = {
    {kDLInt, DType::Code::signed_int}, {kDLUInt, DType::Code::unsigned_int}, {kDLFloat, DType::Code::floating},
    {kDLBfloat, DType::Code::bfloat},  {kDLBool, DType::Code::boolean},
};

constexpr std::pair<int32_t, std::string_view> device_kinds[] = {
    {kDLCPU, "cpu"},       {kDLCUDAHost, "cpu"},  {kDLCUDA, "cuda"},   {kDLCUDAManaged, "cuda"}, {kDLOpenCL, "opencl"},
    {kDLVulkan, "vulkan"}, {kDLWebGPU, "webgpu"}, {kDLMetal, "metal"}, {kDLROCM, "rocm"},
};

DType dtype_of(DLDataType type) {
  for (const auto& [theirs, ours] : type_codes) {
    if (theirs != type.code || type.lanes != 1) continue;
    using namespace dtypes;
    for (const DType known : {f32, i32, i64, f16, bf16, f64, boolean, i8, i16, u8, u16, u32, u64}) {
      if (known == DType{ours, type.bits}) return known;
    }
  }
  return dtypes::none;
}

std::string_view kind_of(DLDevice device) {
  for (const auto& [type, kind] : device_kinds) {
    if (type == device.device_type) return kind;
  }
  return "unknown";
}

template <class Managed>
Managed* export_as(const Tensor& tensor) {
  struct Export {
    Tensor tensor;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides{};
    Managed managed{};
  };
  Device& device = tensor.device();
  if (!device.facts().has_addresses || device.facts().is_simulated) {
    throw Error(cat("a tensor on ", device.facts().is_simulated ? "the simulator" : device.label(),
                    " cannot be shared through DLPack"))
        .help("copy it to the host with .numpy()");
  }
  {
    // Whoever gets the memory knows nothing of our queue.
    const Device::Turn turn(device);
    device.wait();
  }
  const TensorView view = tensor.view();
  auto* held = new Export{tensor, tensor.shape()};
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    held->strides.push_back(view.byte_stride(axis) / view.dtype.bytes());
  DLDataType type{0, view.dtype.bits, 1};
  for (const auto& [theirs, ours] : type_codes) {
    if (ours == view.dtype.code) type.code = theirs;
  }
  held->managed.dl_tensor = {view.data, dlpack_device(device), static_cast<int32_t>(view.shape.size()),
                             type,      held->shape.data(),    held->strides.data(),
                             0};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* managed) { delete static_cast<Export*>(managed->manager_ctx); };
  return &held->managed;
}

}  // namespace

TensorView view_of(const DLTensor& tensor) {
  const std::string_view kind = kind_of(tensor.device);
  return {.data = static_cast<char*>(tensor.data) + tensor.byte_offset,
          .dtype = dtype_of(tensor.dtype),
          .shape = {tensor.shape, static_cast<size_t>(tensor.ndim)},
          .strides = tensor.strides,
          .foreign_kind = kind == "cpu" ? "" : kind,
          .foreign_index = tensor.device.device_id};
}

DLDevice dlpack_device(const Device& device) {
  for (const auto& [type, kind] : device_kinds) {
    if (kind == device.facts().kind && !device.facts().is_simulated) return {type, device.facts().index};
  }
  return {kDLExtDev, 0};
}

DLManagedTensor* export_unversioned(const Tensor& tensor) {
  if (tensor.view().is_read_only) throw Error("a read-only tensor can be shared only through DLPack 1.0 or later");
  return export_as<DLManagedTensor>(tensor);
}

DLManagedTensorVersioned* export_versioned(const Tensor& tensor) {
  auto* managed = export_as<DLManagedTensorVersioned>(tensor);
  managed->version = {1, 0};
  managed->flags = tensor.view().is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

}  // namespace stratir::runtime
