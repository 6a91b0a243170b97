#include "sim/assembler.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "support/numbers.h"

namespace stratir::sim {

using ir::BinaryOp;

void Assembler::emit(Code code) {
  for (Instruction& instruction : code) emit(std::move(instruction));
}

Code Assembler::capture(FunctionRef<void()> write) {
  Code captured;
  Code* const outer = std::exchange(code_, &captured);
  write();
  code_ = outer;
  return captured;
}

int Assembler::site(Site site, const void* subject) {
  const auto [entry, is_new] = sites_.try_emplace({site.span.source.get(), site.span.begin, subject, site.text},
                                                  static_cast<int>(program_.sites.size()));
  if (is_new) program_.sites.push_back(std::move(site));
  return entry->second;
}

Reg Assembler::make(bool varying, Axes axes) {
  program_.registers = std::max(program_.registers, next_ + 1);
  return {.index = next_++, .axes = axes, .varying = varying};
}

Reg Assembler::constant(int64_t value) {
  if (value == 0) return {};
  const auto [entry, is_new] = constants_.try_emplace(value, -1 - static_cast<int32_t>(program_.constants.size()));
  if (is_new) program_.constants.push_back(static_cast<Word>(value));
  return {.index = entry->second};
}

std::optional<int64_t> Assembler::constant_in(Reg reg) const {
  if (reg.index > 0) return std::nullopt;
  return reg.index == 0 ? 0 : static_cast<int64_t>(program_.constants[-1 - reg.index]);
}

Reg Assembler::splat(Reg value) {
  if (value.varying) return value;
  const Reg out = make(true);
  emit({.op = Op::splat, .out = out, .a = value});
  return out;
}

Reg Assembler::emit_operation(Op op, Operation operation, DType dtype, std::initializer_list<Reg> operands) {
  Reg in[3];
  std::copy(operands.begin(), operands.end(), in);
  if (in[0].index <= 0 && in[1].index <= 0 && in[2].index <= 0) {
    const auto word = [&](int i) { return static_cast<Word>(*constant_in(in[i])); };
    return constant(static_cast<int64_t>(apply(operation, dtype, word(0), word(1), word(2))));
  }
  Reg out = make(in[0].varying || in[1].varying || in[2].varying, in[0].axes | in[1].axes | in[2].axes);
  out.is_data = in[0].is_data || in[1].is_data || in[2].is_data;
  const auto arity = static_cast<int32_t>(operands.size());
  for (int i = 0; out.varying && i < arity; ++i) {
    if (arity != 2 || i == 0) in[i] = splat(in[i]);
  }
  emit({op, out, in[0], in[1], in[2], arity, 0, dtype, operation});
  return out;
}

Reg Assembler::compute(Operation operation, DType dtype, std::initializer_list<Reg> operands) {
  return emit_operation(Op::compute, operation, dtype, operands);
}

Reg Assembler::select(Reg condition, Reg if_true, Reg if_false) {
  if (const auto known = constant_in(condition)) return *known != 0 ? if_true : if_false;
  return emit_operation(Op::select, operations::select, dtypes::i64, {condition, if_true, if_false});
}

Reg Assembler::spoil(Reg value, Reg condition, Finding::Kind kind, Reg culprit, DType dtype, const Site& where) {
  if (constant_in(condition) == 0) return value;
  Reg out = value;
  if (value.index <= 0) {
    out = make(false);
    emit({.op = Op::assign, .out = out, .a = value});
  }
  emit({Op::spoil, out, condition, culprit, {}, static_cast<int32_t>(kind), site(where), dtype});
  return out;
}

Reg Assembler::integer_binary(BinaryOp op, DType dtype, Reg a, Reg b, const Site& culprit) {
  const bool commutes = op == BinaryOp::add || op == BinaryOp::mul;
  if (commutes && (a.index <= 0 || (b.varying && !a.varying))) std::swap(a, b);
  const std::optional<int64_t> right = constant_in(b);
  if (commutes && dtype.bits == 64 && right == (op == BinaryOp::mul ? 1 : 0)) return a;
  if (right && is_power_of_two(*right)) {
    const int shift = std::countr_zero(static_cast<Word>(*right));
    if (op == BinaryOp::floor_div) return binary(BinaryOp::shift_right, dtype, a, constant(shift));
    if (op == BinaryOp::floor_mod) return binary(BinaryOp::bit_and, dtype, a, constant(*right - 1));
  }
  const Reg result = compute(integer_operation(op, dtype.is_signed()), dtype, {a, b});
  if (is_division(op)) {
    return spoil(result, binary(BinaryOp::eq, dtype, b, {}), Finding::Kind::division_by_zero, b, dtype, culprit);
  }
  if (op == BinaryOp::shift_left || op == BinaryOp::shift_right) {
    const Reg oversized = binary(BinaryOp::ge, dtypes::u64, b, constant(dtype.bits));
    return spoil(result, oversized, Finding::Kind::oversized_shift, b, dtype, culprit);
  }
  return result;
}

Reg Assembler::binary(BinaryOp op, DType dtype, Reg a, Reg b, const Site& culprit) {
  if (!dtype.is_float()) {
    const Reg result = integer_binary(op, dtype, a, b, culprit);
    return dtype.is_bool() && op <= BinaryOp::sub ? convert(dtypes::u8, dtype, result) : result;
  }
  if (const Operation direct = dtype == dtypes::f32 ? float32_operation(op) : nullptr) {
    return compute(direct, dtype, {a, b});
  }
  const Operation operation = float64_operation(op);
  if (!operation) throw Error(culprit.span, cat("'", symbol_of(op), "' cannot be applied to ", dtype));
  const Reg result = compute(operation, dtype, {convert(dtype, dtypes::f64, a), convert(dtype, dtypes::f64, b)});
  return ir::is_comparison(op) ? result : convert(dtypes::f64, dtype, result);
}

Reg Assembler::convert(DType from, DType to, Reg value, const Span& span) {
  if (from == to) return value;
  if (!from.is_float()) {
    if (to.is_bool()) return binary(BinaryOp::ne, dtypes::u64, value, {});
    if (to == dtypes::f32) return compute(operations::integer_to_float32, from, {value});
    if (!to.is_float()) return to.bits == 64 ? value : compute(operations::wrap, to, {value});
  }
  const Reg wide = from == dtypes::f64 ? value : compute(to_float64(from), from, {value});
  if (to == dtypes::f64) return wide;
  const Reg result = compute(from_float64(to), to, {wide});
  if (!to.is_integer()) return result;
  const Reg outside = compute(operations::outside_integers, to, {wide});
  return spoil(result, outside, Finding::Kind::cast_out_of_range, wide, to, {span});
}

void Assembler::require(Reg value, const Span& span) {
  if (value.index > 0) emit({.op = Op::require, .a = value, .site = site({span})});
}

}  // namespace stratir::sim
