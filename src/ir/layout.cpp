#include "ir/layout.h"

#include "ir/build.h"

namespace stratir::ir {

Exprs strides_of(const Buffer& buffer) {
  if (!buffer->strides.empty()) return buffer->strides;
  Exprs strides(buffer->shape.size(), integer(1));
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = product({strides[axis], buffer->shape[axis]});
  return strides;
}

Expr flat_size(const Buffer& buffer) {
  if (buffer->strides.empty()) return product(buffer->shape);
  Expr size = constant(dtypes::i64, 1);
  for (size_t axis = 0; axis < buffer->shape.size(); ++axis) {
    if (is_integer(buffer->shape[axis], 0)) return integer(0);
    size = size + product({buffer->shape[axis] - 1, buffer->strides[axis]});
  }
  const auto known = as_integer(size);
  return known ? integer(*known) : size;
}

Expr flat_index(const Buffer& buffer, const Exprs& indices) {
  const Expr size = flat_size(buffer);
  DType dtype = size.as<IntLiteral>() ? size.dtype() : dtypes::i32;
  for (const Expr& index : indices) {
    if (index.dtype().bits == 64) dtype = dtypes::i64;
  }
  const Exprs strides = strides_of(buffer);
  Expr flat = constant(dtype, 0);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Expr& stride = strides[axis];
    const Expr index = cast(dtype.with_lanes(indices[axis].dtype().lanes), indices[axis]);
    flat = flat + (is_integer(stride, 1) ? index : index * (stride.dtype().is_signed() ? stride : cast(dtype, stride)));
  }
  return flat;
}

Buffer scalar_buffer(std::string name, DType dtype, Span span) {
  return Buffer(
      {.name = std::move(name), .dtype = dtype, .shape = {integer(1)}, .scope = Scope::local, .span = std::move(span)});
}

Buffer with_outer_axes(const Buffer& buffer, const Exprs& extents) {
  BufferFields fields = *buffer;
  fields.data = {};
  fields.shape.insert(fields.shape.begin(), extents.begin(), extents.end());
  if (!fields.strides.empty()) {
    Expr stride = max(flat_size(buffer), product({buffer->shape.front(), buffer->strides.front()}));
    for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
      fields.strides.insert(fields.strides.begin(), stride);
      stride = product({stride, *extent});
    }
  }
  return Buffer(std::move(fields));
}

}  // namespace stratir::ir
