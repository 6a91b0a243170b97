#include <bit>

#include "codegen/spirv/generator.h"
#include "ir/build.h"
#include "support/error.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::codegen::spirv {

using namespace ir;

namespace {

Constant by_type(DType dtype, Constant if_signed, Constant if_unsigned, Constant if_float) {
  return dtype.is_float() ? if_float : dtype.is_signed() ? if_signed : if_unsigned;
}

Constant opcode_of(BinaryOp op, DType dtype) {
  switch (op) {
    case BinaryOp::add:
      return dtype.is_float() ? OpFAdd : OpIAdd;
    case BinaryOp::sub:
      return dtype.is_float() ? OpFSub : OpISub;
    case BinaryOp::mul:
      return dtype.is_float() ? OpFMul : OpIMul;
    case BinaryOp::div:
      return by_type(dtype, OpSDiv, OpUDiv, OpFDiv);
    case BinaryOp::mod:
      return OpUMod;
    case BinaryOp::bit_and:
      return OpBitwiseAnd;
    case BinaryOp::bit_or:
      return OpBitwiseOr;
    case BinaryOp::bit_xor:
      return OpBitwiseXor;
    case BinaryOp::shift_left:
      return OpShiftLeftLogical;
    case BinaryOp::shift_right:
      return dtype.is_signed() ? OpShiftRightArithmetic : OpShiftRightLogical;
    case BinaryOp::eq:
      return dtype.is_float() ? OpFOrdEqual : OpIEqual;
    case BinaryOp::ne:
      return dtype.is_float() ? OpFUnordNotEqual : OpINotEqual;
    case BinaryOp::lt:
      return by_type(dtype, OpSLessThan, OpULessThan, OpFOrdLessThan);
    case BinaryOp::le:
      return by_type(dtype, OpSLessThanEqual, OpULessThanEqual, OpFOrdLessThanEqual);
    case BinaryOp::gt:
      return by_type(dtype, OpSGreaterThan, OpUGreaterThan, OpFOrdGreaterThan);
    case BinaryOp::ge:
      return by_type(dtype, OpSGreaterThanEqual, OpUGreaterThanEqual, OpFOrdGreaterThanEqual);
    case BinaryOp::logical_and:
      return OpLogicalAnd;
    case BinaryOp::logical_or:
      return OpLogicalOr;
    case BinaryOp::min:
    case BinaryOp::max:
    case BinaryOp::floor_div:
    case BinaryOp::floor_mod:
      break;
  }
  STRATIR_UNREACHABLE();
}

constexpr std::pair<Intrinsic, Constant> math_functions[] = {
    {Intrinsic::exp, GLSLstd450Exp},
    {Intrinsic::exp2, GLSLstd450Exp2},
    {Intrinsic::log, GLSLstd450Log},
    {Intrinsic::log2, GLSLstd450Log2},
    {Intrinsic::sqrt, GLSLstd450Sqrt},
    {Intrinsic::rsqrt, GLSLstd450InverseSqrt},
    {Intrinsic::sin, GLSLstd450Sin},
    {Intrinsic::cos, GLSLstd450Cos},
    {Intrinsic::tan, GLSLstd450Tan},
    {Intrinsic::asin, GLSLstd450Asin},
    {Intrinsic::acos, GLSLstd450Acos},
    {Intrinsic::atan, GLSLstd450Atan},
    {Intrinsic::cosh, GLSLstd450Cosh},

    {Intrinsic::pow, GLSLstd450Pow},
    {Intrinsic::floor, GLSLstd450Floor},
    {Intrinsic::ceil, GLSLstd450Ceil},
    {Intrinsic::trunc, GLSLstd450Trunc},
    {Intrinsic::nearbyint, GLSLstd450RoundEven},
    {Intrinsic::fma, GLSLstd450Fma},
    {Intrinsic::abs, GLSLstd450FAbs},
};

}  // namespace

Id Generator::extended(Constant function, DType dtype, Words operands) {
  operands.insert(operands.begin(), {glsl_, function});
  return compute(OpExtInst, dtype, operands);
}

Id Generator::place(const Buffer& buffer, const Exprs& indices) {
  const Variable& variable = variables_.at(buffer);
  Words chain{variable.id};
  if (variable.storage == StorageClassStorageBuffer) chain.push_back(out_.word(0));
  for (const Expr& index : indices) {
    if (!index.dtype().is_vector()) chain.push_back(value(index));
  }
  const Id pointee = out_.type(buffer->dtype.with_lanes(indices.back().dtype().lanes));
  return out_.define(Writer::code, OpAccessChain, out_.pointer(variable.storage, pointee), chain);
}

/// One component of a vector, or a vector of scalars.
Id Generator::shuffle_lanes(const Expr& expr) {
  const auto& lanes = expr.get<Shuffle>();
  Words operands;
  for (const Expr& part : lanes.vectors) operands.push_back(value(part));
  if (expr.dtype().is_vector()) return compute(OpCompositeConstruct, expr.dtype(), operands);
  return compute(OpCompositeExtract, expr.dtype(), {operands[0], static_cast<uint32_t>(lanes.indices[0])});
}

Id Generator::atomic_scope(const Buffer& buffer) {
  return out_.word(is_shared(buffer->scope) ? ScopeWorkgroup : ScopeDevice);
}

Id Generator::literal(const Expr& expr) {
  const DType dtype = expr.dtype();
  if (const auto number = as_integer(expr)) return out_.constant(dtype, *number);
  const double number = expr.get<FloatLiteral>().value;
  if (dtype.bits == 16) return out_.constant(dtype, float16_bits(number));
  return out_.constant(
      dtype, dtype.bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(number)) : std::bit_cast<uint64_t>(number));
}

Id Generator::convert(Id operand, DType from, DType to) {
  if (from.is_bool()) return compute(OpSelect, to, {operand, literal(constant(to, 1)), literal(constant(to, 0))});
  if (from.is_float()) return compute(by_type(to, OpConvertFToS, OpConvertFToU, OpFConvert), to, {operand});
  if (to.is_float()) return compute(from.is_signed() ? OpConvertSToF : OpConvertUToF, to, {operand});
  const DType resized = from.with_bits(to.bits);
  if (resized != from) operand = compute(from.is_signed() ? OpSConvert : OpUConvert, resized, {operand});
  return resized == to ? operand : compute(OpBitcast, to, {operand});
}

Id Generator::binary(const Expr& expr) {
  const auto& [op, a, b] = expr.get<Binary>();
  const DType dtype = a.dtype();
  const Words operands{value(a), value(b)};
  if (op == BinaryOp::min) return extended(dtype.is_signed() ? GLSLstd450SMin : GLSLstd450UMin, dtype, operands);
  if (op == BinaryOp::max) return extended(dtype.is_signed() ? GLSLstd450SMax : GLSLstd450UMax, dtype, operands);
  if (op == BinaryOp::mod && dtype.is_signed()) {
    // Vulkan leaves its own remainder undefined for a negative operand.
    const Id multiple = compute(OpIMul, dtype, {compute(OpSDiv, dtype, operands), operands[1]});
    return compute(OpISub, dtype, {operands[0], multiple});
  }
  return compute(opcode_of(op, dtype), expr.dtype(), operands);
}

Id Generator::atomic(Constant op, const Call& update) {
  const auto& address = update.args[0].get<Address>();
  Words operands{place(address.buffer, address.indices), atomic_scope(address.buffer), out_.word(0)};
  if (op == OpAtomicCompareExchange) operands.insert(operands.end(), {out_.word(0), value(update.args[2])});
  operands.push_back(value(update.args[1]));
  return compute(op, update.dtype, operands);
}

/// With CUDA's meaning: lanes count within a segment of the given width, and one that would leave it keeps its value.
Id Generator::shuffle(const Call& exchange) {
  const auto word = [&](Constant op, Id a, Id b) { return compute(op, dtypes::u32, {a, b}); };
  const Id own = value(exchange.args[1]), operand = value(exchange.args[2]);
  const Id last = out_.word(*as_integer(exchange.args[3]) - 1);
  const Id position = word(OpBitwiseAnd, lane_, last);
  const Constant step = exchange.intrinsic == Intrinsic::shuffle_up     ? OpISub
                        : exchange.intrinsic == Intrinsic::shuffle_down ? OpIAdd
                        : exchange.intrinsic == Intrinsic::shuffle_xor  ? OpBitwiseXor
                                                                        : OpBitwiseAnd;
  const Id wanted = word(step, step == OpBitwiseAnd ? last : position, operand);
  const Id is_inside = compute(OpULessThanEqual, dtypes::boolean, {wanted, last});
  const Id source =
      word(OpIAdd, word(OpISub, lane_, position), compute(OpSelect, dtypes::u32, {is_inside, wanted, position}));
  return compute(OpGroupNonUniformShuffle, exchange.dtype, {out_.word(ScopeSubgroup), own, source});
}

Id Generator::builtin_call(const Expr& expr) {
  const auto& function = expr.get<Call>();
  const DType pair = dtypes::f16.with_lanes(2);
  if (function.name == builtin::atomic_and) return atomic(OpAtomicAnd, function);
  if (function.name == builtin::atomic_or) return atomic(OpAtomicOr, function);
  if (function.name == builtin::unpack_half) {
    const Id both = extended(GLSLstd450UnpackHalf2x16, dtypes::f32.with_lanes(2), {value(function.args[0])});
    return compute(OpCompositeExtract, dtypes::f32, {both, 0});
  }
  if (function.name == builtin::half_bits) {
    const Id both = compute(OpCompositeConstruct, pair, {value(function.args[0]), out_.constant(dtypes::f16, 0)});
    return compute(OpBitcast, dtypes::u32, {both});
  }
  if (function.name == builtin::half_from_bits) {
    return compute(OpCompositeExtract, dtypes::f16, {compute(OpBitcast, pair, {value(function.args[0])}), 0});
  }
  const std::string_view name = function.name.empty() ? info_of(function.intrinsic).name : function.name;
  throw Error(expr.span(), cat(target_.name, " cannot call ", quote(name), ": a shader has no external functions"))
      .help("use one of T's own functions");
}

Id Generator::call(const Expr& expr) {
  const auto& function = expr.get<Call>();
  const DType dtype = function.dtype;
  for (const auto& [intrinsic, number] : math_functions) {
    if (intrinsic != function.intrinsic) continue;
    Words operands;
    for (const Expr& arg : function.args) operands.push_back(value(arg));
    return extended(number, dtype, std::move(operands));
  }
  switch (function.intrinsic) {
    case Intrinsic::bit_not:
      return compute(OpNot, dtype, {value(function.args[0])});
    case Intrinsic::popcount:
      return compute(OpBitCount, dtype, {value(function.args[0])});
    case Intrinsic::reinterpret:
      return compute(OpBitcast, dtype, {value(function.args[0])});
    case Intrinsic::atomic_add:
      return atomic(OpAtomicIAdd, function);
    case Intrinsic::atomic_min:
      return atomic(dtype.is_signed() ? OpAtomicSMin : OpAtomicUMin, function);
    case Intrinsic::atomic_max:
      return atomic(dtype.is_signed() ? OpAtomicSMax : OpAtomicUMax, function);
    case Intrinsic::atomic_exchange:
      return atomic(OpAtomicExchange, function);
    case Intrinsic::atomic_compare_exchange:
      return atomic(OpAtomicCompareExchange, function);
    default:
      return info_of(function.intrinsic).group == IntrinsicInfo::Group::warp ? shuffle(function) : builtin_call(expr);
  }
}

Id Generator::value(const Expr& expr) {
  const DType dtype = expr.dtype();
  switch (expr.kind()) {
    case ExprKind::int_literal:
    case ExprKind::float_literal:
      return literal(expr);
    case ExprKind::variable:
      return values_.at(expr.as_var());
    case ExprKind::cast:
      return convert(value(expr.get<Cast>().value), expr.get<Cast>().value.dtype(), dtype);
    case ExprKind::logical_not:
      return compute(OpLogicalNot, dtype, {value(expr.get<Not>().value)});
    case ExprKind::binary:
      return binary(expr);
    case ExprKind::select: {
      const auto& choice = expr.get<Select>();
      return compute(OpSelect, dtype, {value(choice.condition), value(choice.if_true), value(choice.if_false)});
    }
    case ExprKind::load: {
      const auto& load = expr.get<Load>();
      const Id source = place(load.buffer, load.indices);
      if (!variables_.at(load.buffer).is_atomic) return compute(OpLoad, dtype, {source});
      return compute(OpAtomicLoad, dtype, {source, atomic_scope(load.buffer), out_.word(0)});
    }
    case ExprKind::call:
      return call(expr);
    case ExprKind::shuffle:
      return shuffle_lanes(expr);
    case ExprKind::string_literal:
    case ExprKind::address:
    case ExprKind::ramp:
    case ExprKind::broadcast:
      break;
  }
  STRATIR_UNREACHABLE();
}

}  // namespace stratir::codegen::spirv
