#include "ir/matrix.h"

#include <algorithm>

#include "ir/build.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

Expr flag_of(const Expr& given, std::string_view what, const Span& span) {
  const std::optional<int64_t> value = as_integer(given);
  if (!value) throw Error(span, cat(what, " must be True or False"));
  return boolean(*value != 0);
}

Expr checked_mma(Exprs args, Span span) {
  const DType a = args[0].dtype(), b = args[1].dtype(), c = args[2].dtype();
  if (!find_mma_shape(a, b, c)) {
    throw Error(span, cat("tensor cores cannot multiply ", a, " by ", b, " and add ", c))
        .help("m16n8k16 takes float16x8, float16x4 and float32x4, and m16n8k32 takes int8x16, int8x8 and int32x4");
  }
  args[3] = flag_of(args[3], "the last operand of T.warp_mma", span);
  if (c.is_float()) args[3] = boolean(false);
  return Expr(Call{c, Intrinsic::warp_mma, std::move(args)}, std::move(span));
}

Expr checked_matrix_load(Exprs args, Span span) {
  const DType row = args[0].dtype();
  if (!args[0].as<Load>() || args[0].get<Load>().predicate || row.bytes() != matrix_row_bytes || row.bits > 32) {
    throw Error(span, "T.warp_load_matrix takes 16 bytes of a buffer of elements of up to 32 bits")
        .help("write it like S[row, T.ramp(column, 1, 8)]");
  }
  const int64_t count = as_integer(args[1]).value_or(0);
  if (count != 1 && count != 2 && count != 4) throw Error(span, "a warp loads 1, 2 or 4 matrices at a time");
  args[2] = flag_of(args[2], "the last operand of T.warp_load_matrix", span);
  const DType dtype = row.with_lanes(row.lanes * static_cast<int>(count) / 4);
  return Expr(Call{dtype, Intrinsic::warp_load_matrix, std::move(args)}, std::move(span));
}

}  // namespace

std::string MmaShape::name() const { return cat('m', m, 'n', n, 'k', k); }

std::vector<MmaShape> mma_shapes(DType a, DType b, DType c) {
  if (a.is_integer() && b.is_integer() && a.bits == 8 && b.bits == 8 && c == dtypes::i32) {
    return {{16, 8, 32}, {16, 8, 16}, {8, 8, 16}};
  }
  if (a != b) return {};
  if (a.is_float() && a.bits == 16 && (c == dtypes::f32 || (c == a && c == dtypes::f16))) {
    return {{16, 8, 16}, {16, 8, 8}};
  }
  if (a == dtypes::f32 && c == a) return {{16, 8, 8}, {16, 8, 4}};
  if (a == dtypes::f64 && c == a) return {{8, 8, 4}};
  return {};
}

std::optional<MmaShape> find_mma_shape(DType a, DType b, DType c) {
  for (const MmaShape& shape : mma_shapes(a.scalar(), b.scalar(), c.scalar())) {
    if (shape.lanes(MatrixOperand::a) == a.lanes && shape.lanes(MatrixOperand::b) == b.lanes &&
        shape.lanes(MatrixOperand::c) == c.lanes) {
      return shape;
    }
  }
  return std::nullopt;
}

MatrixPlace place_in(MmaShape shape, MatrixOperand operand, DType dtype, int thread, int lane) {
  // A register of all the threads holds 8 rows, and four neighbouring threads share each of them.
  const int per_register = operand == MatrixOperand::c ? 2 : std::max(1, 32 / dtype.bits);
  const int held = lane / per_register;
  const int stacked = operand == MatrixOperand::b ? 1 : shape.m / 8;
  const int across = thread / 4 + held % stacked * 8;
  const int along = (held / stacked * 4 + thread % 4) * per_register + lane % per_register;
  return operand == MatrixOperand::b ? MatrixPlace{along, across} : MatrixPlace{across, along};
}

Expr matrix_call(Intrinsic intrinsic, Exprs args, Span span) {
  return (intrinsic == Intrinsic::warp_mma ? checked_mma : checked_matrix_load)(std::move(args), std::move(span));
}

}  // namespace stratir::ir
