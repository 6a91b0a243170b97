#include <utility>

#include "sim/compiler.h"

namespace stratir::sim {
namespace {

using ir::BinaryOp;

/// What the author calls an expression: its source, or else its buffer or its variable.
std::string wording_of(const ir::Expr& expr) {
  if (const auto* variable = expr.as<ir::Variable>()) return variable->name;
  if (const auto* cast = expr.as<ir::Cast>()) return wording_of(cast->value);
  if (const auto* broadcast = expr.as<ir::Broadcast>()) return wording_of(broadcast->value);
  if (expr.span() && expr.span().text().find('\n') == std::string_view::npos) return std::string(expr.span().text());
  const auto* load = expr.as<ir::Load>();
  return load ? cat(load->buffer->name, "[...]") : "";
}

}  // namespace

Reg Compiler::scalar(const ir::Expr& expr, int lane) {
  if (!expr.dtype().is_vector()) lane = 0;
  if (expr.node()->depth == 1 && !expr.has_effect()) return evaluate(expr, lane);
  const std::pair<const void*, int> key{expr.node(), lane * 2 + (context_.is_index && !expr.has_effect() ? 1 : 0)};
  if (const auto found = frame_->known.find(key); found != frame_->known.end()) return found->second;
  const Reg result = evaluate(expr, lane);
  frame_->known[key] = result;
  frame_->known_order.push_back(key);
  return result;
}

void Compiler::forget_since(size_t count) {
  for (; frame_->known_order.size() > count; frame_->known_order.pop_back()) {
    frame_->known.erase(frame_->known_order.back());
  }
}

Compiler::Regs Compiler::all_lanes(const ir::Expr& expr) {
  Regs lanes;
  for (int lane = 0; lane < expr.dtype().lanes; ++lane) lanes.push_back(scalar(expr, lane));
  return lanes;
}

Reg Compiler::index(const ir::Expr& expr, int lane) {
  const bool outer = std::exchange(context_.is_index, frame_->function->level < ir::Level::legal);
  const Reg result = scalar(expr, lane);
  context_.is_index = outer;
  return result;
}

const Compiler::Binding& Compiler::binding_of(const ir::Var& var, const Span& span) {
  const auto found = frame_->bindings.find(var);
  if (found == frame_->bindings.end()) throw Error(span, cat("'", var->name, "' is used where it has no value"));
  return found->second;
}

void Compiler::bind(const ir::Var& var, const ir::Expr& value, Frame& frame) {
  Binding binding{.in_kernel = context_.in_kernel};
  if (var.dtype().is_handle()) {
    binding.pointer = pointer(value);
  } else {
    binding.lanes = all_lanes(value);
    for (Reg& lane : binding.lanes)
      lane = as_.convert(value.dtype().scalar(), var.dtype().scalar(), lane, value.span());
  }
  frame.bindings[var] = std::move(binding);
}

Reg Compiler::guarded(Reg condition, bool holds, FunctionRef<Reg()> value) {
  const size_t known = frame_->known_order.size();
  Reg result;
  Instruction branch{.op = Op::branch, .a = condition};
  (holds ? branch.body : branch.other) = as_.capture([&] { result = value(); });
  as_.emit(std::move(branch));
  forget_since(known);
  return result;
}

Reg Compiler::lazy(Reg condition, bool holds, const ir::Expr& expr, int lane) {
  // Arithmetic never traps, and an unspecified value that is not chosen does no harm.
  if (!expr.reads_memory()) return scalar(expr, lane);
  return guarded(condition, holds, [&] { return scalar(expr, lane); });
}

Reg Compiler::binary(const ir::Expr& expr, int lane) {
  const auto& [op, left, right] = expr.get<ir::Binary>();
  const Reg a = scalar(left, lane);
  if (op == BinaryOp::logical_and) return as_.select(a, lazy(a, true, right, lane), {});
  if (op == BinaryOp::logical_or) return as_.select(a, as_.constant(1), lazy(a, false, right, lane));
  const Reg b = scalar(right, lane);
  DType dtype = left.dtype().scalar();
  if (context_.is_index && dtype == dtypes::i32 && op <= BinaryOp::max && !a.is_data && !b.is_data) dtype = dtypes::i64;
  const bool can_fail = op >= BinaryOp::div && op <= BinaryOp::shift_right;
  return as_.binary(op, dtype, a, b, {expr.span(), can_fail ? wording_of(right) : ""});
}

Reg Compiler::pick_lane(const ir::Shuffle& shuffle, int lane) {
  int wanted = shuffle.indices[lane];
  for (const ir::Expr& vector : shuffle.vectors) {
    if (wanted < vector.dtype().lanes) return scalar(vector, wanted);
    wanted -= vector.dtype().lanes;
  }
  STRATIR_UNREACHABLE();
}

Reg Compiler::evaluate(const ir::Expr& expr, int lane) {
  const DType dtype = expr.dtype().scalar();
  switch (dtype.is_handle() ? ir::ExprKind::address : expr.kind()) {
    case ir::ExprKind::int_literal:
      return as_.constant(expr.get<ir::IntLiteral>().value);
    case ir::ExprKind::float_literal:
      return as_.constant(static_cast<int64_t>(word_of(dtype, expr.get<ir::FloatLiteral>().value)));
    case ir::ExprKind::variable:
      return binding_of(expr.as_var(), expr.span()).lanes[lane];
    case ir::ExprKind::cast: {
      const ir::Expr& value = expr.get<ir::Cast>().value;
      return as_.convert(value.dtype().scalar(), dtype, scalar(value, lane), expr.span());
    }
    case ir::ExprKind::logical_not:
      return as_.binary(BinaryOp::eq, dtype, scalar(expr.get<ir::Not>().value, lane), {});
    case ir::ExprKind::binary:
      return binary(expr, lane);
    case ir::ExprKind::select: {
      const auto& select = expr.get<ir::Select>();
      const Reg condition = scalar(select.condition, lane);
      const Reg if_true = select.lazy ? lazy(condition, true, select.if_true, lane) : scalar(select.if_true, lane);
      const Reg if_false = select.lazy ? lazy(condition, false, select.if_false, lane) : scalar(select.if_false, lane);
      return as_.select(condition, if_true, if_false);
    }
    case ir::ExprKind::load:
      return load(expr, lane);
    case ir::ExprKind::ramp: {
      const auto& ramp = expr.get<ir::Ramp>();
      const Reg base = scalar(ramp.base);
      if (lane == 0) return base;
      const DType type = context_.is_index && dtype == dtypes::i32 ? dtypes::i64 : dtype;
      const Reg count = as_.convert(dtypes::i64, type, as_.constant(lane));
      return as_.binary(BinaryOp::add, type, base, as_.binary(BinaryOp::mul, type, scalar(ramp.stride), count));
    }
    case ir::ExprKind::broadcast:
      return scalar(expr.get<ir::Broadcast>().value);
    case ir::ExprKind::shuffle:
      return pick_lane(expr.get<ir::Shuffle>(), lane);
    case ir::ExprKind::call:
      return call(expr, lane);
    case ir::ExprKind::string_literal:
    case ir::ExprKind::address:
      break;
  }
  throw Error(expr.span(), "the simulator cannot compute with a pointer or a text as if it were a number");
}

}  // namespace stratir::sim
