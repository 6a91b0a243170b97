#pragma once
#include <optional>

#include "ir/expr.h"

/// What tensor cores compute, and which thread of a warp holds which element, as NVIDIA's PTX defines them.
namespace stratir::ir {

inline constexpr int threads_per_warp = 32;
/// What one thread points at in a `warp_load_matrix`: a row of one of the 8-row matrices.
inline constexpr int matrix_row_bytes = 16;

enum class MatrixOperand : uint8_t { a, b, c };

/// `a` is m by k, `b` is k by n, and `c` and the result are m by n.
struct MmaShape {
  int m;
  int n;
  int k;

  [[nodiscard]] int rows(MatrixOperand operand) const { return operand == MatrixOperand::b ? k : m; }
  [[nodiscard]] int columns(MatrixOperand operand) const { return operand == MatrixOperand::a ? k : n; }
  /// How many elements of the operand each thread holds.
  [[nodiscard]] int lanes(MatrixOperand operand) const { return rows(operand) * columns(operand) / threads_per_warp; }
  [[nodiscard]] std::string name() const;
  bool operator==(const MmaShape&) const = default;
};

/// The shapes of `warp_mma` for these scalar types, the largest first.
[[nodiscard]] std::vector<MmaShape> mma_shapes(DType a, DType b, DType c);
/// The shape that the vector types of a `warp_mma` stand for.
[[nodiscard]] std::optional<MmaShape> find_mma_shape(DType a, DType b, DType c);

struct MatrixPlace {
  int row;
  int column;
};

/// Which element of an operand of the scalar type `dtype` a thread holds in `lane`. It is the sum of the place of the
/// thread's lane 0 and the place of thread 0's `lane`.
[[nodiscard]] MatrixPlace place_in(MmaShape shape, MatrixOperand operand, DType dtype, int thread, int lane);

/// A checked call of `warp_mma` or `warp_load_matrix`.
[[nodiscard]] Expr matrix_call(Intrinsic intrinsic, Exprs args, Span span);

/// Whether it is one of TVM's calls for tensor cores, which take pointers.
[[nodiscard]] constexpr bool is_fragment_call(Intrinsic intrinsic) {
  return intrinsic >= Intrinsic::fill_fragment && intrinsic <= Intrinsic::mma_store;
}
[[nodiscard]] constexpr bool is_fragment(Scope scope) { return scope >= Scope::matrix_a; }

}  // namespace stratir::ir
