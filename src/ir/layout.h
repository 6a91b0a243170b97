#pragma once
#include <string>

#include "ir/expr.h"

/// Where the elements of a shaped buffer lie. All counts are in elements of the buffer's type.
namespace stratir::ir {

/// The buffer's own strides, or those of dense rows.
[[nodiscard]] Exprs strides_of(const Buffer& buffer);
/// How far an element lies from the buffer's first. It leaves out `elem_offset`.
[[nodiscard]] Expr flat_index(const Buffer& buffer, const Exprs& indices);
/// From the first element to the end of the last, with any gaps that the strides leave.
[[nodiscard]] Expr flat_size(const Buffer& buffer);

/// A local buffer of one element, which is what a mutable scalar is.
[[nodiscard]] Buffer scalar_buffer(std::string name, DType dtype, Span span = {});
/// A buffer with memory of its own that holds an array of these `extents` of copies of `buffer`.
[[nodiscard]] Buffer with_outer_axes(const Buffer& buffer, const Exprs& extents);

}  // namespace stratir::ir
