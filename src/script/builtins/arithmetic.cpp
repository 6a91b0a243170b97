#include <cmath>

#include "ir/script_format.h"
#include "script/builtins/call.h"
#include "script/operators.h"

/// Operators by name, and the math functions.
namespace stratir::script {
namespace {

using ir::BinaryOp;
using ir::Intrinsic;

constexpr std::pair<const char*, BinaryOp> operations[] = {
    {"add", BinaryOp::add},
    {"subtract", BinaryOp::sub},
    {"multiply", BinaryOp::mul},
    {"div", BinaryOp::div},
    {"truncdiv", BinaryOp::div},
    {"truncmod", BinaryOp::mod},
    {"floordiv", BinaryOp::floor_div},
    {"floormod", BinaryOp::floor_mod},
    {"indexdiv", BinaryOp::floor_div},
    {"indexmod", BinaryOp::floor_mod},
    {"min", BinaryOp::min},
    {"max", BinaryOp::max},
    {"bitwise_and", BinaryOp::bit_and},
    {"bitwise_or", BinaryOp::bit_or},
    {"bitwise_xor", BinaryOp::bit_xor},
    {"shift_left", BinaryOp::shift_left},
    {"shift_right", BinaryOp::shift_right},
};

Object operation(Call& call) {
  if (call["dtype"].is_number() || call["dtype"].expr()) throw Error(cat(call.name(), " takes exactly two operands"));
  const auto op = call.detail<BinaryOp>();
  if (op == BinaryOp::mod && call.expr("a").dtype().is_float()) {
    return ir::call(Intrinsic::fmod, {call.expr("a"), call.expr("b")}, call.span);
  }
  return combine(op, call["a"], call["b"], call.span);
}

/// The node as it is written, with nothing folded.
Object binary_node(Call& call) {
  const auto op = call.detail<BinaryOp>();
  ir::Expr a = call.expr("a");
  ir::Expr b = call.expr("b");
  ir::promote(a, b, call.span);
  if (op == BinaryOp::mod && a.dtype().is_float()) return operation(call);
  const ir::Var stand_in("", a.dtype());
  (void)ir::binary(op, stand_in, stand_in, call.span);  // Refuses a type that the operator does not take.
  return ir::Expr(ir::Binary{op, std::move(a), std::move(b)}, call.span);
}

Object not_node(Call& call) {
  const ir::Expr value = call.expr("a");
  return value.dtype().is_bool() ? ir::Expr(ir::Not{value}, call.span) : ir::logical_not(value, call.span);
}

Object all_or_any(Call& call) {
  const auto op = call.detail<BinaryOp>();
  ir::Expr result = ir::boolean(op == BinaryOp::logical_and, call.span);
  for (const Object& condition : call.rest) result = ir::binary(op, result, to_expr(condition, call.span), call.span);
  return result;
}

Object intrinsic(Call& call) {
  ir::Exprs operands;
  for (const Object& operand : call.rest) operands.push_back(to_expr(operand, call.span));
  return ir::call(call.detail<Intrinsic>(), std::move(operands), call.span);
}

Object select(Call& call) {
  const ir::Expr if_true = call.expr("true_value");
  const ir::Expr if_false = call.expr("false_value");
  if (if_true.dtype() != if_false.dtype()) {
    throw Error(
        cat("both values of T.Select must have one type, and they have ", if_true.dtype(), " and ", if_false.dtype()))
        .help("cast one of them, or use T.if_then_else");
  }
  return ir::select(call.expr("condition"), if_true, if_false, call.span);
}

Object if_then_else(Call& call) {
  return ir::if_then_else(to_flags(call["cond"], call.span), call.expr("t"), call.expr("f"), call.span);
}

Object cast_node(Call& call) {
  const DType dtype = to_dtype(call["dtype"]);
  const ir::Expr value = call.expr("value");
  if (dtype.is_handle() != value.dtype().is_handle() && (dtype.is_integer() || value.dtype().is_integer())) {
    return ir::reinterpret(dtype, dtype.is_handle() ? ir::cast(dtypes::u64, value) : value, call.span);
  }
  const ir::Expr converted = ir::cast(dtype, value, call.span);
  return dtype.lanes != value.dtype().lanes || dtype.is_handle() || dtype.is_void()
             ? converted
             : ir::Expr(ir::Cast{dtype, value}, call.span);
}

Object cast(Call& call) {
  // TVM has had both orders.
  const bool is_swapped = call["value"].as<std::string>() && !call["dtype"].as<std::string>();
  return ir::cast(to_dtype(call[is_swapped ? "value" : "dtype"]), call.expr(is_swapped ? "dtype" : "value"), call.span);
}

Object reinterpret(Call& call) {
  const DType dtype = call.take_dtype();
  if (call.rest.size() != 1) throw Error("T.reinterpret takes a dtype and a value");
  return ir::reinterpret(dtype, to_expr(call.rest[0], call.span), call.span);
}

/// `x * y`, shifted left by `left` and right by `right + q`, and rounded, in 64 bits.
ir::Expr fixed_point_product(const Call& call, const ir::Expr& left, const ir::Expr& right) {
  const ir::Expr x = call.expr("x");
  const auto wide = [&](const ir::Expr& value) {
    if (!value.dtype().is_integer()) refuse("an integer", value);
    return ir::cast(dtypes::i64.with_lanes(value.dtype().lanes), value);
  };
  const ir::Expr shift = wide(right) + wide(call.expr("q"));
  const ir::Expr product = ir::apply(BinaryOp::shift_left, wide(x), wide(left)) * wide(call.expr("y"));
  const ir::Expr rounded =
      ir::apply(BinaryOp::shift_right, product + ir::apply(BinaryOp::shift_left, 1, shift - 1), shift);
  return ir::cast(dtypes::i32.with_lanes(rounded.dtype().lanes), rounded, call.span);
}

Object q_multiply_shift(Call& call) {
  const ir::Expr shift = call.expr("s");
  return fixed_point_product(call, ir::max(shift, 0), ir::max(0 - shift, 0));
}

Object q_multiply_shift_per_axis(Call& call) {
  return fixed_point_product(call, truthy(call["is_lshift_required"]) ? call.expr("ls") : ir::integer(0),
                             call.expr("rs"));
}

Object logaddexp(Call& call) {
  const ir::Expr a = call.expr("a");
  const ir::Expr b = call.expr("b");
  const ir::Expr rest =
      ir::call(Intrinsic::log1p, {ir::call(Intrinsic::exp, {ir::min(a, b) - ir::max(a, b)})}, call.span);
  // Equal infinities would otherwise give a NaN.
  return ir::if_then_else(ir::eq(a, b), a + ir::float_constant(rest.dtype(), std::log(2.0)), ir::max(a, b) + rest,
                          call.span);
}

Object dot_of_four(Call& call) {
  const ir::Expr a = call.expr("vec1");
  const ir::Expr b = call.expr("vec2");
  if (a.dtype().lanes != 4 || b.dtype().lanes != 4) throw Error("T.dp4a takes two vectors of four lanes");
  ir::Expr sum = call.has("acc") ? call.expr("acc") : ir::integer(0);
  for (int lane = 0; lane < 4; ++lane) {
    sum = sum + ir::cast(dtypes::i32, ir::lane_of(a, lane)) * ir::cast(dtypes::i32, ir::lane_of(b, lane));
  }
  return sum;
}

}  // namespace

void add_arithmetic(Table& table) {
  for (const auto& [name, op] : operations) table.add(cat("T.", name), "a b dtype?", operation, op);
  for (int op = 0; op <= static_cast<int>(BinaryOp::logical_or); ++op) {
    table.add(cat("T.", ir::node_name_of(static_cast<BinaryOp>(op))), "a b", binary_node, op);
  }
  for (int at = 0; at <= static_cast<int>(Intrinsic::warp_load_matrix); ++at) {
    const ir::IntrinsicInfo& info = ir::info_of(static_cast<Intrinsic>(at));
    if (info.intrinsic != Intrinsic::reinterpret && info.intrinsic != Intrinsic::undef) {
      table.add(cat("T.", info.name), "* dtype?", intrinsic, at);
    }
  }
  table.add("T.fabs", "* dtype?", intrinsic, Intrinsic::abs);
  table.add("T.power", "* dtype?", intrinsic, Intrinsic::pow);
  table.add("T.BitwiseNot", "*", intrinsic, Intrinsic::bit_not);
  table.add("T.Not", "a", not_node);
  table.add("T.all", "*", all_or_any, BinaryOp::logical_and);
  table.add("T.any", "*", all_or_any, BinaryOp::logical_or);
  table.add("T.ceildiv", "lhs rhs",
            [](Call& call) -> Object { return ir::ceildiv(call.expr("lhs"), call.expr("rhs"), call.span); });
  table.add("T.Select", "condition true_value false_value", select);
  table.add("T.if_then_else", "cond t f dtype?", if_then_else);
  table.add("T.Cast", "dtype value", cast_node);
  table.add("T.cast", "value dtype", cast);
  table.add("Expr.astype", "dtype",
            [](Call& call) -> Object { return ir::cast(to_dtype(call["dtype"]), call.native.self.expr(), call.span); });
  table.add("T.reinterpret", "* dtype?", reinterpret);
  table.add("T.q_multiply_shift", "x y q s dtype?", q_multiply_shift);
  table.add("T.q_multiply_shift_per_axis", "x y ls rs q is_lshift_required is_rshift_required dtype?",
            q_multiply_shift_per_axis);
  table.add("T.logaddexp", "a b dtype?", logaddexp);
  table.add("T.dp4a", "vec1 vec2 acc? dtype?", dot_of_four);
  table.add("T.ignore_loop_partition", "predicate", [](Call& call) { return call["predicate"]; });
}

}  // namespace stratir::script
