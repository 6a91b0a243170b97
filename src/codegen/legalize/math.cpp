#include <cmath>
#include <numbers>

#include "codegen/legalize/approximations.h"
#include "codegen/legalize/passes.h"
#include "ir/build.h"
#include "support/error.h"

namespace stratir::codegen {

using namespace ir;

namespace {

Expr unary(Intrinsic intrinsic, const Expr& x) { return call(intrinsic, {x}); }
Expr quotient(const Expr& a, const Expr& b) { return apply(BinaryOp::div, a, b); }
Expr shift_right(const Expr& a, int distance) { return apply(BinaryOp::shift_right, a, distance); }

int64_t sign_bit(DType dtype) { return static_cast<int64_t>(uint64_t{1} << (dtype.bits - 1)); }
/// Of a float32 or a float64.
int fraction_bits(DType dtype) { return dtype.bits == 32 ? 23 : 52; }

int64_t infinity_bits(DType dtype) {
  if (dtype.bits == 16) return dtype.code == DType::Code::bfloat ? 0x7f80 : 0x7c00;
  return dtype.bits == 32 ? 0x7f800000 : 0x7ff0000000000000;
}
/// The bits of |x|. Shader compilers may assume that floats are never NaN, but cannot assume anything of integers.
Expr size_bits(const Expr& x) { return bit_and(bits_of(x), constant(unsigned_like(x.dtype()), ~sign_bit(x.dtype()))); }
Expr has_nan_bits(const Expr& x) { return gt(size_bits(x), infinity_bits(x.dtype())); }

bool is_number(const Expr& value) {
  const auto* literal = unbroadcast(value).as<FloatLiteral>();
  return literal && !std::isnan(literal->value);
}

/// The exponent of a `pow` that is a few products, or else 0.
int small_exponent(const Call& function) {
  const auto* power = function.intrinsic == Intrinsic::pow ? unbroadcast(function.args[1]).as<FloatLiteral>() : nullptr;
  const bool is_small = power && (power->value == 1 || power->value == 2 || power->value == 3 || power->value == 4);
  return is_small ? static_cast<int>(power->value) : 0;
}

class MathExpander final : public Binder {
 public:
  MathExpander(const Target& target, const Abilities& abilities) : target_(target), abilities_(abilities) {}

  [[nodiscard]] bool is_missing(const Expr& expr) const {
    if (const auto* function = expr.as<Call>()) {
      if (!is_lanewise(function->intrinsic) || function->intrinsic == Intrinsic::reinterpret) return false;
      if (small_exponent(*function) != 0) return true;
      const DType operand = function->args[0].dtype();
      const bool is_narrow = operand.bits < 32 && function->intrinsic != Intrinsic::bit_not;
      return is_narrow || function->intrinsic == Intrinsic::round || !abilities_.has_call(*function, target_);
    }
    const auto* operation = expr.as<Binary>();
    if (!operation || !expr.dtype().is_float()) return false;
    return (operation->op == BinaryOp::min || operation->op == BinaryOp::max) && !abilities_.min_and_max_pass_nan;
  }

 private:
  Expr lower(const Expr& expr) override {
    Expr result = children(expr);
    if (!is_missing(result)) return result;
    // An expansion may use other functions that are missing, also in the values that it names.
    Stmts named =
        collect([&] { result = result.as<Call>() ? expand_call(result) : expand_extreme(result.get<Binary>()); });
    for (const Stmt& stmt : named) precede(rewrite(stmt));
    return cast(expr.dtype(), rewrite(result));
  }

  Expr expand_extreme(const Binary& operation) {
    Expr a = share(operation.a);
    Expr b = share(operation.b);

    if (is_number(b)) std::swap(a, b);
    const Expr wins = operation.op == BinaryOp::min ? lt(a, b) : gt(a, b);
    return select(is_number(a) ? wins : logical_or(wins, unary(Intrinsic::isnan, a)), a, b);
  }

  Expr expand_call(const Expr& expr) {
    const auto& function = expr.get<Call>();
    const Intrinsic intrinsic = function.intrinsic;
    if (const int power = small_exponent(function)) {
      const Expr base = share(function.args[0], "base");
      if (power <= 2) return power == 1 ? base : base * base;
      const Expr square = share(base * base, "square");
      return square * (power == 3 ? base : square);
    }
    Exprs args;
    for (const Expr& arg : function.args) args.push_back(share(arg));
    const Expr& x = args[0];
    if (Expr result = x.dtype().is_float() ? expand_float(intrinsic, x, args) : expand_integer(intrinsic, x))
      return result;
    throw Error(expr.span(), cat(target_.name, " has no ", info_of(intrinsic).name, " of ", x.dtype().scalar()))
        .help("cast the operand to float32 first");
  }

  Expr expand_float(Intrinsic intrinsic, const Expr& x, const Exprs& args) {
    const Expr one = like(x, 1);
    switch (intrinsic) {
      case Intrinsic::round:
        return unary(Intrinsic::nearbyint, x);
      case Intrinsic::nearbyint:
        return round_to_even(x);
      case Intrinsic::rsqrt:
        return quotient(one, unary(Intrinsic::sqrt, x));
      case Intrinsic::sigmoid:
        return quotient(one, one + unary(Intrinsic::exp, negate(x)));
      case Intrinsic::exp10:
        return call(Intrinsic::pow, {like(x, 10), x});
      case Intrinsic::log10:
        return unary(Intrinsic::log2, x) * like(x, std::numbers::ln2 / std::numbers::ln10);
      case Intrinsic::log1p:
        return log1p(x);
      case Intrinsic::fma:
        return x * args[1] + args[2];
      case Intrinsic::fmod:
        return fmod(x, args[1]);
      case Intrinsic::ldexp:
        return ldexp(x, cast(dtypes::i32.with_lanes(x.dtype().lanes), args[1]));
      case Intrinsic::atan2:
        return atan2(x, args[1]);
      case Intrinsic::hypot:
        return hypot(x, args[1]);
      case Intrinsic::nextafter:
        return nextafter(x, args[1]);
      case Intrinsic::copysign:
        return reinterpret(x.dtype(), bit_or(size_bits(x), bit_and(bits_of(args[1]), sign_bit(x.dtype()))));
      case Intrinsic::isnan:
        return has_nan_bits(x);
      case Intrinsic::isinf:
        return eq(size_bits(x), infinity_bits(x.dtype()));
      case Intrinsic::isfinite:
        return lt(size_bits(x), infinity_bits(x.dtype()));
      default:
        // A shader's compiler may regroup its steps, which would leave no digit right.
        if (x.dtype().bits == 64 && intrinsic == Intrinsic::exp && !target_.has_threads) {
          return approximate_exp64(*this, x, has_scaling(x));
        }
        return x.dtype().bits == 32 ? approximate(intrinsic, x) : Expr();
    }
  }

  [[nodiscard]] bool has_exp(const Expr& x) const { return !is_missing(unary(Intrinsic::exp, x)); }

  [[nodiscard]] bool has_scaling(const Expr& x) const {
    return abilities_.has_scaling && target_.vector_bytes == 64 && x.dtype().bytes() >= 16;
  }

  Expr approximate(Intrinsic intrinsic, const Expr& x) {
    switch (intrinsic) {
      case Intrinsic::exp:
        return approximate_exp(*this, x, has_scaling(x));
      case Intrinsic::exp2:
        return approximate_exp2(*this, x, has_scaling(x));
      case Intrinsic::log:
        return approximate_log(*this, x);
      case Intrinsic::tanh:
        return approximate_tanh(*this, x, has_exp(x));
      case Intrinsic::sinh:
        return sinh(x);
      case Intrinsic::asinh:
        return asinh(x);
      case Intrinsic::acosh:
        return acosh(x);
      case Intrinsic::atanh:
        return atanh(x);
      case Intrinsic::erf:
        return approximate_erf(*this, x, has_exp(x));
      default:
        return {};
    }
  }

  Expr round_to_even(const Expr& x) {
    const Expr size = share(unary(Intrinsic::abs, x), "size");
    const Expr below = share(unary(Intrinsic::floor, size), "below");
    const Expr middle = share(below + like(x, 0.5), "middle");
    const Expr is_odd = ne(unary(Intrinsic::floor, below * like(x, 0.5)), below * like(x, 0.5));
    const Expr goes_up = logical_and(gt(size, below), select(is_odd, ge(size, middle), gt(size, middle)));
    return call(Intrinsic::copysign, {select(goes_up, below + like(x, 1), below), x});
  }

  /// Near zero, 1 + x would lose the digits of x, so a series stands in.
  static Expr log1p(const Expr& x) {
    Expr series = like(x, 0);
    for (int n = 8; n > 0; --n) series = x * (like(x, 1.0 / n) - series);
    return select(lt(unary(Intrinsic::abs, x), like(x, 0.125)), series, unary(Intrinsic::log, like(x, 1) + x));
  }

  /// A series up to 1. Beyond it the exponential is taken in halves, since it overflows before the result does.
  Expr sinh(const Expr& x) {
    const Expr size = share(unary(Intrinsic::abs, x), "size"), square = share(x * x, "square");
    Expr series = like(x, 1);
    for (int n = 11; n > 1; n -= 2) series = like(x, 1) + square * like(x, 1.0 / (n * (n - 1))) * series;
    const Expr root = share(unary(Intrinsic::exp, size * like(x, 0.5)), "root");
    const Expr half = share(root * like(x, 0.5) * root, "half");
    const Expr far = call(Intrinsic::copysign, {half - quotient(like(x, 0.25), half), x});
    return select(lt(size, like(x, 1)), x * series, far);
  }

  /// log(1 + excess), where that is x + sqrt(x * x ± 1). For a large x the 1 is lost, and the square could overflow.
  static Expr area(const Expr& x, const Expr& excess) {
    return select(gt(x, like(x, 4096)), unary(Intrinsic::log, x) + like(x, std::numbers::ln2),
                  unary(Intrinsic::log1p, excess));
  }

  Expr asinh(const Expr& x) {
    const Expr size = share(unary(Intrinsic::abs, x), "size"), square = share(x * x, "square"), one = like(x, 1);
    return call(Intrinsic::copysign,
                {area(size, size + quotient(square, one + unary(Intrinsic::sqrt, one + square))), x});
  }

  Expr acosh(const Expr& x) {
    const Expr above = share(x - like(x, 1), "above");
    return area(x, above + unary(Intrinsic::sqrt, above) * unary(Intrinsic::sqrt, x + like(x, 1)));
  }

  Expr atanh(const Expr& x) {
    const Expr size = share(unary(Intrinsic::abs, x), "size");
    return call(Intrinsic::copysign,
                {like(x, 0.5) * unary(Intrinsic::log1p, quotient(size + size, like(x, 1) - size)), x});
  }

  /// Long division of the digits, as many places at a time as their word has to spare. A rounded quotient would be off
  /// by a whole divisor near its multiples. It takes scalars.
  Expr fmod(const Expr& x, const Expr& y) {
    STRATIR_ASSERT(!x.dtype().is_vector());
    const DType dtype = x.dtype();
    const int fraction = fraction_bits(dtype);
    const auto up = [](const Expr& bits, const Operand& distance) {
      return apply(BinaryOp::shift_left, bits, distance);
    };
    const Expr top = share(size_bits(x), "size"), bottom = share(size_bits(y), "size");
    const Expr high = share(max(shift_right(top, fraction), 1), "exponent");
    const Expr low = share(max(shift_right(bottom, fraction), 1), "exponent");
    const Expr divisor = share(max(bottom - up(low - 1, fraction), 1), "divisor");
    const Expr rest = declare_cell("rest", top.dtype()), places = declare_cell("places", top.dtype());
    precede(store_to(rest, apply(BinaryOp::mod, top - up(high - 1, fraction), divisor)));
    precede(store_to(places, high - min(high, low)));
    const Expr step = min(places, dtype.bits - fraction - 1);
    precede(Stmt(While{ne(places, 0), sequence({store_to(rest, apply(BinaryOp::mod, up(rest, step), divisor)),
                                                store_to(places, places - step)})}));
    const Expr size = cast(dtype, rest) * like(x, std::ldexp(1.0, -fraction)) * reinterpret(dtype, up(low, fraction));
    const Expr exact = select(lt(top, bottom), bits_of(x), bit_or(bits_of(size), bit_and(bits_of(x), sign_bit(dtype))));
    const Expr is_undefined = logical_or(ge(top, infinity_bits(dtype)), logical_or(eq(bottom, 0), has_nan_bits(y)));
    return reinterpret(dtype, select(is_undefined, constant(top.dtype(), ~sign_bit(dtype)), exact));
  }

  /// A float holds only a third of the powers that can matter, so there are three factors.
  Expr ldexp(Expr x, Expr exponent) {
    const DType dtype = x.dtype();
    const int bias = dtype.bits == 32 ? 127 : 1023;
    for (int factor = 0; factor < 3; ++factor) {
      exponent = share(exponent, "exponent");
      const Expr part = share(min(max(exponent, 1 - bias), bias), "part");
      x = x * reinterpret(dtype,
                          apply(BinaryOp::shift_left, cast(unsigned_like(dtype), part + bias), fraction_bits(dtype)));
      exponent = exponent - part;
    }
    return x;
  }

  /// The angle in the first octant, mirrored into place.
  Expr atan2(const Expr& y, const Expr& x) {
    const Expr rise = share(unary(Intrinsic::abs, y), "rise");
    const Expr run = share(unary(Intrinsic::abs, x), "run");
    const Expr slope = select(eq(rise, 0), rise, quotient(min(rise, run), max(rise, run)));
    const Expr octant = share(unary(Intrinsic::atan, slope), "angle");
    const Expr quadrant = share(select(gt(rise, run), like(x, std::numbers::pi / 2) - octant, octant), "angle");
    const Expr points_left = ne(bit_and(bits_of(x), sign_bit(x.dtype())), 0);
    return call(Intrinsic::copysign, {select(points_left, like(x, std::numbers::pi) - quadrant, quadrant), y});
  }

  /// Scaled by the longer side, so that no square overflows.
  Expr hypot(const Expr& x, const Expr& y) {
    const Expr a = share(unary(Intrinsic::abs, x));
    const Expr b = share(unary(Intrinsic::abs, y));
    const Expr longer = share(max(a, b), "longer");
    const Expr ratio = share(select(eq(a, b), like(x, 1), quotient(min(a, b), longer)), "ratio");
    return longer * unary(Intrinsic::sqrt, like(x, 1) + ratio * ratio);
  }

  /// On the bits alone, so that it serves 16-bit floats too.
  Expr nextafter(const Expr& x, const Expr& towards) {
    const Expr from = share(bits_of(x), "bits");
    const Expr to = share(bits_of(towards), "bits");
    const int64_t sign = sign_bit(x.dtype());
    const Expr grows = logical_and(eq(bit_and(from, sign), bit_and(to, sign)), lt(from, to));
    const Expr from_zero = select(eq(size_bits(towards), 0), to, bit_or(bit_and(to, sign), 1));
    const Expr step = select(eq(size_bits(x), 0), from_zero, select(grows, from + 1, from - 1));
    const Expr unless_equal = select(logical_or(eq(from, to), has_nan_bits(towards)), to, step);
    return reinterpret(x.dtype(), select(has_nan_bits(x), from, unless_equal));
  }

  Expr expand_integer(Intrinsic intrinsic, const Expr& x) {
    const DType dtype = x.dtype();
    const Expr bits = cast(unsigned_like(dtype), x);
    if (intrinsic == Intrinsic::abs) return dtype.is_signed() ? select(lt(x, 0), 0 - bits, bits) : x;
    if (intrinsic != Intrinsic::clz && intrinsic != Intrinsic::popcount) return {};
    if (dtype.bits >= 32) return intrinsic == Intrinsic::clz ? leading_zeros(bits) : count_ones(bits);
    const Expr count = unary(intrinsic, cast(dtypes::u32.with_lanes(dtype.lanes), bits));
    return intrinsic == Intrinsic::clz ? count - (32 - dtype.bits) : count;
  }

  Expr leading_zeros(Expr bits) {
    for (int distance = 1; distance < bits.dtype().bits; distance *= 2) {
      bits = share(bit_or(bits, shift_right(bits, distance)), "smeared");
    }
    return unary(Intrinsic::popcount, unary(Intrinsic::bit_not, bits));
  }

  /// Adds neighbouring fields of 1, 2, 4... bits.
  Expr count_ones(Expr bits) {
    for (int width = 1; width < bits.dtype().bits; width *= 2) {
      const Expr fields = constant(bits.dtype(), static_cast<int64_t>(UINT64_MAX / ((uint64_t{1} << width) + 1)));
      bits = share(bit_and(bits, fields) + bit_and(shift_right(bits, width), fields), "counts");
    }
    return bits;
  }

  const Target& target_;
  const Abilities& abilities_;
};

}  // namespace

Function expand_math(const Function& kernel, const Target& target, const Abilities& abilities) {
  MathExpander expander(target, abilities);
  if (!any_expr(kernel.body, [&](const Expr& expr) { return expander.is_missing(expr); })) return kernel;
  return expander.rewrite(kernel);
}

}  // namespace stratir::codegen
