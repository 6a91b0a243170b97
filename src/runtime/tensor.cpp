#include "runtime/tensor.h"

#include <algorithm>

#include "support/error.h"

namespace stratir::runtime {
namespace {

int64_t count_bytes(const std::vector<int64_t>& shape, DType dtype) {
  if (dtype.is_void() || dtype.is_handle()) throw Error(cat("a tensor cannot have the dtype ", dtype));
  int64_t bytes = dtype.bytes();
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      throw Error(cat("a tensor cannot have the shape ", shape_text(shape)));
    }
  }
  return bytes;
}

Device& device_of(const TensorView& view) {
  if (view.device) return *view.device;
  if (view.is_on_host()) return open_device("cpu", 0);
  if (view.foreign_kind == "cuda") return open_device("cuda", view.foreign_index);
  throw Error(cat("another library's memory on the device ", view.foreign_kind, " cannot be shared"))
      .help("copy it to the host");
}

void require_dense(const TensorView& view) {
  if (!view.is_dense())
    throw Error("a tensor must be contiguous, in row-major order, and this array has other strides");
}

}  // namespace

Tensor::Tensor(std::vector<int64_t> shape, DType dtype, Device& device)
    : shape_(std::move(shape)), dtype_(dtype.scalar()), device_(&device), bytes_(count_bytes(shape_, dtype)) {
  if (dtype.is_vector()) shape_.push_back(dtype.lanes);
  const auto refuse = [&](std::string_view reason) {
    throw Error(
        cat("a tensor of shape ", shape_text(shape_), " takes ", bytes_, " bytes, and ", device.label(), reason));
  };
  const int64_t limit = device.facts().limits.buffer_bytes;
  if (bytes_ > limit) refuse(cat(" has a limit of ", limit, " for the memory of one buffer"));
  Memory memory;
  {
    const Device::Turn turn(device);
    memory = device.allocate(bytes_);
  }
  if (!memory.handle) refuse(" is out of memory");
  data_ = memory.handle;
  owner_.reset(data_, [&device, memory](void*) { clean_up(device, [&] { device.release(memory); }); });
}

Tensor::Tensor(const TensorView& view, std::shared_ptr<void> owner)
    : shape_(view.shape.begin(), view.shape.end()),
      dtype_(view.dtype),
      device_(&device_of(view)),
      bytes_(count_bytes(shape_, dtype_)),
      data_(view.data),
      is_read_only_(view.is_read_only),
      is_foreign_(!view.device),
      owner_(std::move(owner)) {
  require_dense(view);
}

TensorView Tensor::view() const {
  TensorView view{.data = data_, .dtype = dtype_, .is_read_only = is_read_only_, .shape = shape_};
  if (device_->facts().is_host) return view;
  if (is_foreign_) {
    view.foreign_kind = device_->facts().kind;
    view.foreign_index = device_->facts().index;
  } else {
    view.device = device_;
  }
  return view;
}

void Tensor::copy_from(const TensorView& source) const {
  if (source.dtype != dtype_ || !std::equal(shape_.begin(), shape_.end(), source.shape.begin(), source.shape.end())) {
    throw Error(cat("cannot copy an array of shape ", shape_text(source.shape), " and dtype ", source.dtype,
                    " into a tensor of shape ", shape_text(shape_), " and dtype ", dtype_));
  }
  if (is_read_only_) throw Error("cannot copy into a read-only tensor");
  require_dense(source);
  if (bytes_ == 0) return;
  if (!source.is_on_host() && (&device_of(source) != device_ || !device_->facts().has_addresses)) {
    const Tensor host(shape_, dtype_, open_device("cpu", 0));
    Tensor(source, nullptr).copy_to_host(host.data_);
    return copy_from(host.view());
  }
  const Device::Turn turn(*device_);
  if (source.is_on_host()) {
    device_->upload(data_, source.data, bytes_);
  } else {
    device_->copy(data_, source.data, bytes_);
  }
  device_->wait();
}

void Tensor::copy_to_host(void* destination) const {
  if (bytes_ == 0) return;
  const Device::Turn turn(*device_);
  device_->download(destination, data_, bytes_);
  device_->wait();
}

}  // namespace stratir::runtime
