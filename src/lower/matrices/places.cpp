#include "lower/matrices/places.h"

#include <numeric>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/matrix.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::lower {

using namespace ir;

bool is_fragment_call(const Expr& expr) { return expr.as<Call>() && ir::is_fragment_call(expr.get<Call>().intrinsic); }

bool gathers_bytes(const Expr& transposed, const Expr& destination) {
  const auto* element = destination.as<Address>();
  const DType dtype = element ? element->buffer->dtype : destination.as_var() ? destination.as_var()->pointee : DType();
  return !is_integer(transposed, 0) && dtype.bits == 8;
}

ElementPlace ElementPlace::first_of(const Buffer& buffer) { return {buffer, Exprs(buffer->shape.size(), integer(0))}; }

ElementPlace ElementPlace::advanced(const Expr& count) const {
  ElementPlace result = *this;
  Expr carry = count;
  for (size_t axis = indices.size(); axis-- > 0 && !is_integer(carry, 0);) {
    const Expr sum = indices[axis] + carry;
    result.indices[axis] = axis == 0 ? sum : floormod(sum, buffer->shape[axis]);
    if (axis > 0) carry = floordiv(sum, buffer->shape[axis]);
  }
  return result;
}

ElementPlace ElementPlace::along(size_t axis_from_last, const Expr& count) const {
  ElementPlace result = *this;
  Expr& index = result.indices[indices.size() - 1 - axis_from_last];
  index = index + count;
  return result;
}

Expr ElementPlace::load(int lanes, const Span& span) const {
  Exprs whole = indices;
  if (lanes > 1 && buffer->scope == Scope::warp) {
    Shuffle all{{}, std::vector<int>(lanes)};
    for (int lane = 0; lane < lanes; ++lane) all.vectors.push_back(along(0, integer(lane)).load(1, span));
    std::iota(all.indices.begin(), all.indices.end(), 0);
    return Expr(std::move(all), span);
  }
  if (lanes > 1) whole.back() = ramp(whole.back(), integer(1), lanes);
  return ir::load(buffer, std::move(whole), span);
}

Stmt ElementPlace::store(const Expr& value, const Span& span) const {
  const int lanes = value.dtype().lanes;
  if (lanes == 1 || buffer->scope != Scope::warp) {
    return ir::store(buffer, load(lanes, span).get<Load>().indices, value, span);
  }
  const Var held(buffer->name + "_lanes", value.dtype(), span);
  Stmts steps{Stmt(Let{held, value}, span)};
  for (int lane = 0; lane < lanes; ++lane) steps.push_back(along(0, integer(lane)).store(lane_of(held, lane), span));
  return sequence(std::move(steps));
}

ElementPlace MatrixInMemory::at(const Expr& row, const Expr& column) const {
  return corner.along(row_axis, row_stride ? row * row_stride : row).along(0, column);
}

PointerTable::PointerTable(const Function& function) {
  for (const Param& param : function.params) {
    if (param.buffer) roots_[param.buffer->data] = param.buffer;
  }
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>()) roots_[allocate->buffer->data] = allocate->buffer;
    if (const auto* let = stmt.as<Let>(); let && let->var.dtype().is_handle()) bindings_[let->var] = let->value;
  });
}

ElementPlace PointerTable::flattened(const ElementPlace& place, DType dtype) {
  const Buffer& buffer = place.buffer;
  const auto convert = [&](const Expr& count) { return floordiv(count * buffer->dtype.bytes(), dtype.bytes()); };
  const auto root = roots_.find(buffer->data);
  const Buffer& whole = root == roots_.end() ? buffer : root->second;
  const Expr size = floordiv((whole->elem_offset + flat_size(whole)) * whole->dtype.bytes(), dtype.bytes());
  const Buffer flat({.name = buffer->name,
                     .dtype = dtype,
                     .shape = {size},
                     .scope = buffer->scope,
                     .data = buffer->data,
                     .span = buffer->span});
  views_.emplace_back(View{flat}, buffer->span);
  return {flat, {convert(buffer->elem_offset + flat_index(buffer, place.indices))}};
}

ElementPlace PointerTable::advance(const ElementPlace& place, const Expr& count) {
  if (!count.dtype().is_integer() || count.dtype().is_vector())
    throw Error(count.span(), cat("an offset must be an integer, and this one is ", count.dtype()));
  const Buffer& buffer = place.buffer;
  const bool is_regular =
      !buffer->shape.empty() && !buffer->dtype.is_vector() &&
      (buffer->strides.empty() || (is_integer(count, 0) && as_integer(buffer->strides.back()).value_or(1) == 1));
  return is_regular ? place.advanced(count)
                    : flattened(place, buffer->dtype.scalar()).advanced(count * buffer->dtype.lanes);
}

ElementPlace PointerTable::follow(const Expr& pointer) {
  if (const auto* address = pointer.as<Address>()) return {address->buffer, address->indices};
  if (const auto bound = bindings_.find(pointer.as_var()); bound != bindings_.end()) return follow(bound->second);
  if (const auto root = roots_.find(pointer.as_var()); root != roots_.end()) {
    ElementPlace first = ElementPlace::first_of(root->second);
    if (is_integer(root->second->elem_offset, 0)) return first;
    return {flattened(first, root->second->dtype.scalar()).buffer, {integer(0)}};
  }
  const auto* call = pointer.as<Call>();
  if (!call || call->intrinsic != Intrinsic::access_ptr || call->args[0].dtype().bytes() == 0) {
    throw Error(pointer.span(), "tensor cores need a pointer into a buffer here")
        .help("write it like A.data, A.access_ptr(\"r\") or T.address_of(A[i, j])");
  }
  const DType dtype = call->args[0].dtype();
  const ElementPlace start = follow(call->args[1]);
  if (dtype == start.buffer->dtype) return advance(start, call->args[2]);
  return advance(flattened(start, dtype.scalar()), call->args[2] * dtype.lanes);
}

ElementPlace PointerTable::element(const Expr& pointer, const Expr& offset, int lanes) {
  ElementPlace place = advance(follow(pointer), offset);
  const bool runs_fit = place.indices.size() == 1 || as_integer(place.buffer->shape.back()).value_or(0) % lanes == 0;
  return runs_fit ? place : flattened(place, place.buffer->dtype);
}

MatrixInMemory PointerTable::matrix(const Expr& pointer, const Expr& stride) {
  if (!stride.dtype().is_integer() || stride.dtype().is_vector())
    throw Error(stride.span(), cat("a stride must be an integer, and this one is ", stride.dtype()));
  const ElementPlace corner = element(pointer, integer(0), 1);
  const Exprs strides = strides_of(corner.buffer);
  arith::Analyzer analyzer;
  // An axis of extent 1 has the stride of the next one out, and cannot hold the rows.
  for (size_t back = 1; back < strides.size(); ++back) {
    const size_t axis = strides.size() - 1 - back;
    if (!is_integer(corner.buffer->shape[axis], 1) && analyzer.prove_equal(strides[axis], stride))
      return {corner, back, {}};
  }
  const bool is_flat = strides.size() == 1 && corner.buffer->strides.empty();
  return {is_flat ? corner : flattened(corner, corner.buffer->dtype), 0, stride};
}

}  // namespace stratir::lower
