#include "codegen/legalize/approximations.h"

#include <cmath>
#include <initializer_list>
#include <numbers>

#include "ir/build.h"

// Each polynomial is a minimax fit of the function named beside it, weighted by the error in the final result.
// Its coefficients were rounded to float32 one by one, from the lowest, and the others fitted again after each.
namespace stratir::codegen {

using namespace ir;

namespace {

constexpr int mantissa_bits = 23;
constexpr int exponent_bias = 127;
/// ln 2 in two parts. The first has 16 bits, so its product with an exponent is exact.
constexpr double ln2_high = 45426.0 / 65536;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;
/// Adding this rounds a small float to an integer, which is then the low bits of the sum.
constexpr double rounder = 3 << 22;
constexpr int rounder_bits = 0x4b400000;

Expr signed_bits(const Expr& x) { return reinterpret(dtypes::i32.with_lanes(x.dtype().lanes), x); }
Expr from_bits(const Expr& bits) { return reinterpret(dtypes::f32.with_lanes(bits.dtype().lanes), bits); }
Expr with_sign_of(const Expr& x, const Expr& size) {
  return from_bits(bit_or(bits_of(size), bit_and(bits_of(x), int64_t{1} << 31)));
}
Expr clamp(const Expr& x, double low, double high) { return min(max(x, like(x, low)), like(x, high)); }

/// The constant term comes first.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Expr sum = like(x, *coefficient);
  while (++coefficient != std::rend(coefficients)) sum = sum * x + like(x, *coefficient);
  return sum;
}

Expr scale_in_one_step(const Expr& value, const Expr& n) {
  return Expr(Call{value.dtype(), Intrinsic::call_pure_extern, {value, n}, std::string(scale_function)});
}

/// `value` times 2^n, where `biased` is n + `rounder`. Two factors reach denormals and overflow with one rounding.
Expr scale(Binder& binder, const Expr& value, const Expr& biased, bool has_scaling) {
  if (has_scaling) return scale_in_one_step(value, biased - like(value, rounder));
  const Expr both = binder.share(bits_of(biased) - (rounder_bits - 2 * exponent_bias), "exponents");
  const Expr first = binder.share(apply(BinaryOp::shift_right, both, 1), "exponent");
  const auto power = [](const Expr& exponent) {
    return from_bits(apply(BinaryOp::shift_left, exponent, mantissa_bits));
  };
  return value * power(first) * power(both - first);
}

/// A power as `mantissa` times 2^n, where `biased` is n + `rounder`.
struct Power {
  Expr mantissa;
  Expr biased;

  /// For a power that is known to be a normal number. A NaN gives any value.
  [[nodiscard]] Expr normal() const {
    return from_bits(bits_of(mantissa) + apply(BinaryOp::shift_left, bits_of(biased), mantissa_bits));
  }
};

Power power_of_e(Binder& binder, const Expr& x) {
  const Expr biased = binder.share(x * like(x, std::numbers::log2e) + like(x, rounder), "biased");
  const Expr n = binder.share(biased - like(x, rounder), "power");
  const Expr r = binder.share(x - n * like(x, ln2_high) - n * like(x, ln2_low), "reduced");
  // e^r for |r| <= ln(2) / 2
  return {polynomial(r, {1, 1, 0.49999994, 0.16666521, 0.041668266, 0.008368676, 0.0013820743}), biased};
}

Power power_of_two(Binder& binder, const Expr& x) {
  const Expr biased = binder.share(x + like(x, rounder), "biased");
  const Expr r = binder.share(x - (biased - like(x, rounder)), "reduced");
  // 2^r for |r| <= 1/2
  return {polynomial(r, {1, 0.6931472, 0.24022648, 0.055503596, 0.009618499, 0.001339097, 0.0001532931}), biased};
}

}  // namespace

Expr approximate_exp(Binder& binder, const Expr& x, bool has_scaling) {
  // At the lower bound a factor of `scale` is zero. A product that underflows would take a hundred cycles.
  const Power power = power_of_e(binder, binder.share(clamp(x, -176, 89), "bounded"));
  return scale(binder, power.mantissa, power.biased, has_scaling);
}

Expr approximate_exp2(Binder& binder, const Expr& x, bool has_scaling) {
  const Power power = power_of_two(binder, binder.share(clamp(x, -254, 129), "bounded"));
  return scale(binder, power.mantissa, power.biased, has_scaling);
}

Expr approximate_exp64(Binder& binder, const Expr& x, bool has_scaling) {
  constexpr double wide_rounder = 0x1.8p52;
  constexpr int64_t wide_rounder_bits = 0x4338000000000000;
  constexpr int terms = 13;
  const Expr bounded = binder.share(clamp(x, -1418, 710), "bounded");
  const Expr biased = binder.share(bounded * like(x, std::numbers::log2e) + like(x, wide_rounder), "biased");
  const Expr n = binder.share(biased - like(x, wide_rounder), "power");
  // ln 2 in two parts, of which the first has 32 bits.
  const Expr r = binder.share(bounded - n * like(x, 0x1.62e42feep-1) - n * like(x, 0x1.a39ef35793c76p-33), "reduced");
  // Taylor's series is within a tenth of the last place for |r| <= ln(2) / 2.
  double factorial = 1;
  for (int k = 2; k <= terms; ++k) factorial *= k;
  Expr sum = like(x, 1 / factorial);
  for (int k = terms; k > 0; --k) sum = sum * r + like(x, 1 / (factorial /= k));
  if (has_scaling) return scale_in_one_step(sum, n);
  const Expr both = binder.share(bits_of(biased) - (wide_rounder_bits - int64_t{2} * 1023), "exponents");
  const Expr first = binder.share(apply(BinaryOp::shift_right, both, 1), "exponent");
  const auto power = [&](const Expr& exponent) {
    return reinterpret(x.dtype(), apply(BinaryOp::shift_left, exponent, 52));
  };
  return sum * power(first) * power(both - first);
}

Expr approximate_log(Binder& binder, const Expr& x) {
  constexpr int root_half_bits = 0x3f3504f3;
  const Expr is_denormal = binder.share(lt(x, like(x, 0x1p-126)), "is_denormal");
  const Expr normal = select(is_denormal, x * like(x, 0x1p23), x);
  // x = 2^n (1 + f), where 1 + f lies between the square roots of 1/2 and of 2.
  const Expr shifted = binder.share(bits_of(normal) - root_half_bits, "shifted");
  const Expr exponent = cast(x.dtype(), apply(BinaryOp::shift_right, signed_bits(shifted), mantissa_bits));
  const Expr n = binder.share(exponent - select(is_denormal, like(x, 23), like(x, 0)), "power");
  const Expr mantissa = bit_and(shifted, (1 << mantissa_bits) - 1);
  const Expr f = binder.share(from_bits(mantissa + root_half_bits) - like(x, 1), "reduced");
  // (log(1 + f) - f) / f^2
  const Expr tail = polynomial(
      f, {-0.49999988, 0.33333325, -0.250016, 0.20002, -0.16608763, 0.14181219, -0.13244689, 0.12908499, -0.07622862});
  const Expr ordinary = (tail * (f * f) + n * like(x, ln2_low) + f) + n * like(x, ln2_high);
  const Expr not_positive = select(eq(x, like(x, 0)), like(x, -HUGE_VAL), like(x, NAN));
  return select(gt(x, like(x, 0)), select(lt(x, like(x, HUGE_VAL)), ordinary, x), not_positive);
}

Expr approximate_tanh(Binder& binder, const Expr& x, bool has_exp) {
  const Expr size = binder.share(call(Intrinsic::abs, {x}), "size");
  const Expr square = binder.share(x * x, "square");
  // tanh(x) / x - 1, over x^2
  const Expr tail = square * polynomial(square, {-0.33333284, 0.13331486, -0.053743172, 0.020649709, -0.005716203});
  // Past 10 it rounds to 1.
  const Expr bounded = binder.share(min(size + size, like(x, 20)), "bounded");
  const Expr power = has_exp ? call(Intrinsic::exp, {bounded}) : power_of_e(binder, bounded).normal();
  const Expr far = like(x, 1) - apply(BinaryOp::div, like(x, 2), power + like(x, 1));
  return with_sign_of(x, select(ge(size, like(x, 0.625)), far, size * tail + size));
}

Expr approximate_erf(Binder& binder, const Expr& x, bool has_exp) {
  const Expr size = binder.share(call(Intrinsic::abs, {x}), "size");
  const Expr square = binder.share(x * x, "square");
  // erf(x) / x - 1, over x^2
  const Expr tail =
      polynomial(square, {0.12837917, -0.3761263, 0.11283618, -0.026855126, 0.005190734, -0.00080307614, 7.920368e-05});
  // log2(1 - erf(1 + t)) for t up to 3, past which erf rounds to 1
  const Expr t = binder.share(min(size, like(x, 4)) - like(x, 1), "beyond_one");
  const Expr exponent =
      polynomial(t, {-2.6684167, -3.8072214, -1.2164007, -0.059708573, 0.0139767295, -0.0024130412, 0.00020959914});
  const Expr power =
      has_exp ? call(Intrinsic::exp2, {exponent}) : power_of_two(binder, binder.share(exponent, "exponent")).normal();
  const Expr far = like(x, 1) - power;
  return with_sign_of(x, select(ge(size, like(x, 1)), far, size * tail + size));
}

}  // namespace stratir::codegen
