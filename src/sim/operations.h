#pragma once
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ir/operators.h"
#include "support/dtype.h"

/// Arithmetic on all lanes at once. None of it traps.
namespace stratir::sim {

/// A scalar of any type: an integer extended by its sign or by zeros, or the bits of a float.
using Word = uint64_t;

struct Operands {
  Word* out;
  const Word* a;
  const Word* b;
  const Word* c;
  size_t count;
  DType dtype;     ///< What an integer result wraps to, and what a conversion goes to or comes from.
  bool uniform_b;  ///< `b` is one value for all lanes. Only operations of two operands allow that.
};

using Operation = void (*)(const Operands&);

/// For integers and bools.
[[nodiscard]] Operation integer_operation(ir::BinaryOp op, bool is_signed);
/// Null for all but + - * /, min, max and comparisons. The rest goes through float64, and so do the 16-bit types.
[[nodiscard]] Operation float32_operation(ir::BinaryOp op);
/// Null for what floats do not have.
[[nodiscard]] Operation float64_operation(ir::BinaryOp op);

/// Between float64 and `dtype`, which is any type of numbers. An integer saturates.
[[nodiscard]] Operation to_float64(DType dtype);
[[nodiscard]] Operation from_float64(DType dtype);

struct MathFunction {
  std::string_view name;
  size_t arity;
  Operation operation;  ///< On float64. A test gives a bool.
};
/// By C's name for the double version. There are "rsqrt" and "sigmoid" as well.
[[nodiscard]] const MathFunction* find_math(std::string_view name);

namespace operations {
void copy(const Operands& operands);
/// `a ? b : c`.
void select(const Operands& operands);
/// Cuts an integer down to `dtype`. For a float type it keeps that many bits.
void wrap(const Operands& operands);
/// Rounds once, which a 64-bit integer would not through float64. `dtype` is the integer's.
void integer_to_float32(const Operands& operands);
/// Whether a float64 lies outside the integer `dtype`.
void outside_integers(const Operands& operands);
void leading_zeros(const Operands& operands);
void count_ones(const Operands& operands);
/// `a` and `b` are floats of `dtype`.
void next_after(const Operands& operands);
}  // namespace operations

[[nodiscard]] Word apply(Operation operation, DType dtype, Word a, Word b = 0, Word c = 0);
/// `op` on two scalars of any type.
[[nodiscard]] Word apply(ir::BinaryOp op, DType dtype, Word a, Word b);
[[nodiscard]] Word word_of(DType dtype, double value);
[[nodiscard]] double real_of(DType dtype, Word word);

/// Turns the low bits of a word into the word of an integer or a float.
struct Wrap {
  explicit Wrap(DType dtype) : mask(~Word{0} >> (64 - dtype.bits)), sign(dtype.is_signed() ? mask / 2 + 1 : 0) {}
  Word operator()(Word bits) const { return ((bits & mask) ^ sign) - sign; }

  Word mask;
  Word sign;
};

}  // namespace stratir::sim
