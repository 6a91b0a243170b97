#pragma once
#include <unordered_map>

#include "ir/function.h"

/// The elements that the pointers in TVM's calls for tensor cores stand for.
namespace stratir::lower {

[[nodiscard]] bool is_fragment_call(const ir::Expr& expr);
/// Whether a `ptx_ldmatrix` transposes bytes. No instruction does, so TVM gathers them, and takes a stride for an
/// offset.
[[nodiscard]] bool gathers_bytes(const ir::Expr& transposed, const ir::Expr& destination);

struct ElementPlace {
  ir::Buffer buffer;
  ir::Exprs indices;

  [[nodiscard]] static ElementPlace first_of(const ir::Buffer& buffer);
  /// `count` elements further on in memory. The buffer must be dense.
  [[nodiscard]] ElementPlace advanced(const ir::Expr& count) const;
  /// `count` further along one axis, which is counted from the last.
  [[nodiscard]] ElementPlace along(size_t axis_from_last, const ir::Expr& count) const;

  /// These move `lanes` elements of the last axis. Those of a warp buffer go one by one, as its planner needs them.
  [[nodiscard]] ir::Expr load(int lanes, const Span& span) const;
  [[nodiscard]] ir::Stmt store(const ir::Expr& value, const Span& span) const;
};

/// A matrix whose columns are neighbours in memory.
struct MatrixInMemory {
  ElementPlace corner;
  size_t row_axis;      ///< Counted from the last.
  ir::Expr row_stride;  ///< Null if a row is one step along that axis.

  [[nodiscard]] ElementPlace at(const ir::Expr& row, const ir::Expr& column) const;
};

/// Follows pointers to the buffers of a function without blocks.
class PointerTable {
 public:
  explicit PointerTable(const ir::Function& function);

  /// The place `offset` elements after `pointer`, from which runs of `lanes` elements stay in the last axis.
  /// Where the buffer's own shape cannot promise that, the place is in a flat view, which `take_views` gives.
  [[nodiscard]] ElementPlace element(const ir::Expr& pointer, const ir::Expr& offset, int lanes);
  [[nodiscard]] MatrixInMemory matrix(const ir::Expr& pointer, const ir::Expr& stride);
  /// The declarations of the views that were made since the last call.
  [[nodiscard]] ir::Stmts take_views() { return std::move(views_); }

 private:
  ElementPlace follow(const ir::Expr& pointer);
  ElementPlace flattened(const ElementPlace& place, DType dtype);
  ElementPlace advance(const ElementPlace& place, const ir::Expr& count);

  std::unordered_map<ir::Var, ir::Buffer> roots_;
  std::unordered_map<ir::Var, ir::Expr> bindings_;
  ir::Stmts views_;
};

}  // namespace stratir::lower
