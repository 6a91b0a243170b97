#include "codegen/shader/held_values.h"

#include "codegen/shader/shader.h"
#include "ir/build.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

Expr low_bits(const Expr& word, int count) { return apply(BinaryOp::bit_and, word, (int64_t{1} << count) - 1); }

/// Rounds to nearest even in integers. Shader languages leave the rounding and the overflow of their own conversion
/// open.
Expr half_bits_of_single(Binder& binder, const Expr& value) {
  const auto right = [](const Expr& word, int distance) { return apply(BinaryOp::shift_right, word, distance); };
  const auto word = [](int64_t bits) { return constant(dtypes::u32, bits); };
  const Expr bits = binder.share(bits_of(value), "bits");
  const Expr size = binder.share(low_bits(bits, 31), "size");
  // Adding a half leaves a subnormal's digits, rounded, at the end of the sum.
  const Expr subnormal = bits_of(reinterpret(dtypes::f32, size) + real(0.5)) - 0x3f000000;
  const Expr normal = right(size - (0x38000000 - 0xfff) + low_bits(right(size, 13), 1), 13);
  const Expr beyond = select(gt(size, 0x7f800000), word(0x7e00), word(0x7c00));
  const Expr rounded = select(ge(size, 0x47800000), beyond, select(lt(size, 0x38800000), subnormal, normal));
  return apply(BinaryOp::bit_or, rounded, apply(BinaryOp::bit_and, right(bits, 16), 0x8000));
}

}  // namespace

Expr call_builtin(DType dtype, std::string_view name, Exprs args) {
  const bool has_effect = name == builtin::atomic_and || name == builtin::atomic_or || name == builtin::uniform;
  return Expr(Call{dtype, has_effect ? Intrinsic::call_extern : Intrinsic::call_pure_extern, std::move(args),
                   std::string(name)});
}

DType HeldValues::type_of(DType dtype) const {
  if (dtype.bits >= 32 || dtype.is_bool() || dtype.is_void()) return dtype;
  if (dtype.is_float()) return dtype == dtypes::f16 && target_.has_float16 ? dtype : type_of(dtypes::u16);
  return (dtype.bits == 8 ? target_.has_int8 : target_.has_int16) ? dtype : dtype.with_bits(32);
}

Expr HeldValues::literal(const Expr& literal) const {
  const DType dtype = literal.dtype(), held = type_of(dtype);
  if (held == dtype) return literal;
  if (const auto value = as_integer(literal)) return constant(held, *value);
  const double value = literal.get<FloatLiteral>().value;
  return constant(held, dtype == dtypes::f16 ? float16_bits(value) : bfloat16_bits(value));
}

Expr HeldValues::to_bits(const Expr& value, DType dtype) const {
  if (dtype.bits >= 32) return dtype.is_float() ? bits_of(value) : cast(unsigned_like(dtype), value);
  if (value.dtype().is_float()) return call_builtin(dtypes::u32, builtin::half_bits, {value});
  return dtype.is_signed() ? low_bits(cast(dtypes::u32, value), dtype.bits) : cast(dtypes::u32, value);
}

Expr HeldValues::from_bits(const Expr& bits, DType dtype) const {
  const DType held = type_of(dtype);
  if (dtype.bits >= 32) return dtype.is_float() ? reinterpret(dtype, bits) : cast(dtype, bits);
  if (dtype.is_bool()) return ne(low_bits(bits, 8), 0);
  if (held.is_float()) return call_builtin(held, builtin::half_from_bits, {bits});
  if (held.bits < 32) return cast(held, bits);
  if (held.is_unsigned()) return low_bits(bits, dtype.bits);
  const int spare = 32 - dtype.bits;
  return apply(BinaryOp::shift_right, cast(held, apply(BinaryOp::shift_left, bits, spare)), spare);
}

Expr HeldValues::convert(Binder& binder, const Expr& value, DType from, DType to) const {
  if (to == dtypes::f16) return from_bits(half_bits_of_single(binder, value), to);
  if (from == dtypes::f16 && type_of(from) != from) {
    return call_builtin(dtypes::f32, builtin::unpack_half, {to_bits(value, from)});
  }
  return type_of(to) == to ? cast(to, value) : from_bits(cast(dtypes::u32, value), to);
}

}  // namespace stratir::codegen
