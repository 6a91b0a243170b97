#include "codegen/legalize/binder.h"
#include "codegen/legalize/passes.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;

namespace {

bool is_half(DType dtype) { return dtype.is_float() && dtype.bits == 16; }
DType single_like(DType dtype) { return dtypes::f32.with_lanes(dtype.lanes); }

class HalfWidener final : public Binder {
 public:
  HalfWidener(const Target& target, const Abilities& abilities) : target_(target), abilities_(abilities) {}

 private:
  Expr lower(const Expr& expr) override {
    Expr result = children(expr);
    if (const auto* converted = result.as<Cast>()) {
      if (!is_half(converted->dtype) && !is_half(converted->value.dtype())) return result;
      return convert(converted->dtype, widen(converted->value));
    }
    if (const auto* operation = result.as<Binary>(); operation && needs_widening(*operation)) {
      const Expr a = widen(operation->a);
      return convert(result.dtype(), Expr(Binary{operation->op, a, widen(operation->b)}, result.span()));
    }
    const auto* function = result.as<Call>();
    if (!function || !computes_on_halves(*function)) return result;
    Exprs args;
    for (const Expr& arg : function->args) args.push_back(widen(arg));
    const DType dtype = is_half(result.dtype()) ? single_like(result.dtype()) : result.dtype();
    return convert(result.dtype(), Expr(Call{dtype, function->intrinsic, std::move(args)}, result.span()));
  }

  [[nodiscard]] bool needs_widening(const Binary& operation) const {
    if (!is_half(operation.a.dtype())) return false;
    // The CPU has no float16 vectors to compute on, and a GPU's float16 division is not rounded exactly.
    const bool is_native = operation.op <= BinaryOp::mul || is_comparison(operation.op);
    return !(is_native && operation.a.dtype() == dtypes::f16 && target_.has_float16 && target_.has_threads);
  }

  static bool computes_on_halves(const Call& function) {
    const bool works_on_bits =
        function.intrinsic == Intrinsic::reinterpret || function.intrinsic == Intrinsic::nextafter;
    return is_lanewise(function.intrinsic) && !works_on_bits && is_half(function.args[0].dtype());
  }

  [[nodiscard]] bool converts_by_bits(DType dtype) const {
    return dtype.scalar() == dtypes::bf16 && !abilities_.has_bfloat16_casts;
  }

  Expr widen(const Expr& value) const {
    const DType dtype = value.dtype();
    if (!is_half(dtype)) return value;
    if (const auto* lanes = value.as<Broadcast>()) return broadcast(widen(lanes->value), lanes->lanes);
    if (const auto* literal = value.as<FloatLiteral>())
      return float_constant(dtypes::f32, round_to(dtype, literal->value));
    if (!converts_by_bits(dtype)) return Expr(Cast{single_like(dtype), value}, value.span());
    const auto fresh = rounded_.find(value);
    const Expr bits =
        fresh == rounded_.end() ? cast(dtypes::u32.with_lanes(dtype.lanes), bits_of(value)) : fresh->second;
    return reinterpret(single_like(dtype), apply(BinaryOp::shift_left, bits, 16));
  }

  /// `value` is no half.
  Expr convert(DType dtype, const Expr& value) {
    if (!is_half(dtype)) return cast(dtype, value, value.span());
    const Expr single = value.dtype().scalar() == dtypes::f64 ? round_to_odd(value) : cast(single_like(dtype), value);
    if (!converts_by_bits(dtype)) return Expr(Cast{dtype, single}, value.span());
    const Expr exact = share(single, "exact");
    const Expr upper = apply(BinaryOp::shift_right, bits_of(exact), 16);
    const Expr nearest = apply(BinaryOp::shift_right, bits_of(exact) + 0x7fff + bit_and(upper, 1), 16);
    const Expr bits = select(call(Intrinsic::isnan, {exact}), constant(upper.dtype(), 0x7fc0), nearest);
    Expr result = reinterpret(dtype, cast(unsigned_like(dtype), bits));
    rounded_.emplace(result, bits);
    return result;
  }

  /// The float32 that rounds to the same half as the double does: cut off, with its last bit set if anything was lost.
  Expr round_to_odd(const Expr& value) {
    const Expr exact = share(value, "exact");
    const Expr nearest = share(cast(single_like(exact.dtype()), exact), "nearest");
    const Expr size = call(Intrinsic::abs, {exact});
    const Expr rounded_size = call(Intrinsic::abs, {cast(exact.dtype(), nearest)});
    const DType word = unsigned_like(nearest.dtype());
    const Expr cut = bits_of(nearest) - cast(word, gt(rounded_size, size));
    return reinterpret(nearest.dtype(), bit_or(cut, cast(word, ne(rounded_size, size))));
  }

  const Target& target_;
  const Abilities& abilities_;
  /// For a bfloat16 that was just rounded, its bits in a uint32, so that a chain of steps never narrows them.
  std::unordered_map<Expr, Expr, ExprHash, ExprEqual> rounded_;
};

}  // namespace

Function widen_halves(const Function& kernel, const Target& target, const Abilities& abilities) {
  if (!any_expr(kernel.body, [](const Expr& expr) { return is_half(expr.dtype()); })) return kernel;
  return HalfWidener(target, abilities).rewrite(kernel);
}

}  // namespace stratir::codegen
