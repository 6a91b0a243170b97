#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/rewrite.h"
#include "script/builtins/call.h"

/// Literals, variables and vectors.
namespace stratir::script {
namespace {

Object declare(Call& call, DType dtype, DType pointee = {}, ir::Scope scope = ir::Scope::global) {
  if (dtype.is_void()) throw Error("a variable needs a type");
  std::string name = call.has("name") ? to_text(call["name"]) : call.interpreter.target_name("v");
  return call.interpreter.declare({std::move(name), dtype, pointee, scope}, call.span);
}

ir::Expr literal(DType dtype, const Object& value, const Span& span) {
  return to_typed(dtype, dtype.is_float() && value.as<std::string>() ? named_real(value) : value, span);
}

Object number_type(Call& call) {
  const DType dtype = call.native.self.as<Type>()->dtype;
  if (dtype.is_void() && !call.has("expr")) return call.native.self;
  return call.has("expr") ? literal(dtype, call["expr"], call.span) : declare(call, dtype);
}

Object pointer(Call& call) {
  const ir::Scope scope = call.has("storage_scope") ? to_scope(call["storage_scope"]) : ir::Scope::global;
  return declare(call, dtypes::handle, call.dtype("dtype", dtypes::none), scope);
}

Object variable(Call& call) {
  const ir::Var like = call["dtype"].expr().as_var();
  return like ? declare(call, like.dtype(), like->pointee, like->scope)
              : declare(call, call.dtype("dtype", dtypes::i32));
}

Object constant(Call& call) {
  return call.has("dtype") ? literal(to_dtype(call["dtype"]), call["value"], call.span) : call.expr("value");
}

Object infinity(Call& call) {
  const DType dtype = to_dtype(call["dtype"]);
  if (!dtype.is_float()) throw Error(cat(dtype, " has no infinity")).help("use T.max_value");
  return ir::float_constant(dtype, HUGE_VAL, call.span);
}

Object undefined(Call& call) {
  return ir::Expr(ir::Call{call.dtype("dtype", dtypes::i32), ir::Intrinsic::undef, {}}, call.span);
}

Object meta_var(Call& call) {
  Object value = call["value"];
  value.is_meta = true;
  return value;
}

/// A binding within an expression has no node: its value takes the variable's place.
Object let_expression(Call& call) {
  const Object where = unwrapped(call["where"]);
  const auto* entries = where.as<List>();
  if (!entries || entries->kind != List::Kind::dict) refuse("a dict of variables and their values", where);
  ir::Substitution values;
  for (const Object& entry : entries->items) {
    values[to_var(entry.as<List>()->items[0])] = to_expr(entry.as<List>()->items[1], call.span);
  }
  return ir::substitute(call.expr("expr"), values);
}

Object let_of_2022(Call& call) {
  if (call.has("body")) return ir::substitute(call.expr("body"), {{to_var(call["v"]), call.expr("value")}});
  call.builder().bind(to_var(call["v"]), call.expr("value"), call.span);
  return {};
}

int lanes_of(const Call& call) {
  return static_cast<int>(std::clamp<int64_t>(to_integer(call["lanes"]), INT32_MIN, INT32_MAX));
}

ir::Expr shuffled(ir::Exprs vectors, const std::vector<int64_t>& indices, const Span& span) {
  if (vectors.empty() || indices.empty() || indices.size() > max_lanes) {
    throw Error(cat("a shuffle takes at least one vector, and from 1 to ", max_lanes, " indices"));
  }
  int64_t lanes = 0;
  for (const ir::Expr& vector : vectors) {
    const DType dtype = vector.dtype().scalar();
    if (dtype != vectors[0].dtype().scalar() || dtype.is_void() || dtype.is_handle())
      refuse("vectors of one type of numbers", vector);
    lanes += vector.dtype().lanes;
  }
  for (const int64_t index : indices) {
    if (index < 0 || index >= lanes) throw Error(cat("this shuffle picks lane ", index, " of only ", lanes));
  }
  return ir::Expr(ir::Shuffle{std::move(vectors), {indices.begin(), indices.end()}}, span);
}

Object shuffle(Call& call) {
  std::vector<int64_t> indices;
  for (const Object& index : to_list(call["indices"])) indices.push_back(to_integer(index));
  return shuffled(call.exprs("vectors"), indices, call.span);
}

/// The low lanes of the vectors, or for a detail of 1 the high ones.
Object vector_part(Call& call) {
  std::vector<int64_t> indices(call.take_dtype().lanes);
  std::iota(indices.begin(), indices.end(), call.detail<size_t>() * indices.size());
  return shuffled(call.operands(), indices, call.span);
}

Object active_lanes(Call& call) {
  return ir::lt(ir::ramp(call.size("base"), ir::integer(1), to_dtype(call["dtype"]).lanes, call.span),
                call.size("limit"));
}

}  // namespace

void add_values(Table& table) {
  table.add("Type.number", "expr? is_size_var?", number_type);
  table.add("Type.handle", "dtype? storage_scope? is_size_var?", pointer);
  table.add("Type.let", "v value body?", let_of_2022);
  for (const char* name : {"T.Ptr", "T.ptr", "T.buffer_var"}) table.add(name, "dtype storage_scope?", pointer);
  table.add("T.var", "dtype name?", variable);
  for (const char* name : {"T.Var", "T.SizeVar"}) table.add(name, "name dtype?", variable);
  table.add("T.const", "value dtype?", constant);
  for (const char* name : {"T.IntImm", "T.FloatImm"}) table.add(name, "dtype value", constant);
  table.add("T.StringImm", "value", constant);
  table.add("T.min_value", "dtype",
            [](Call& call) -> Object { return ir::min_value(to_dtype(call["dtype"]), call.span); });
  table.add("T.max_value", "dtype",
            [](Call& call) -> Object { return ir::max_value(to_dtype(call["dtype"]), call.span); });
  table.add("T.infinity", "dtype", infinity);
  table.add("T.undef", "dtype?", undefined);
  table.add("T.type_annotation", "dtype", undefined);
  for (const char* name : {"T.meta_var", "I.meta_var"}) table.add(name, "value", meta_var);
  table.add("T.meta_class", "value", [](Call& call) { return call["value"]; });
  table.add("T.Let", "expr where", let_expression);
  for (const char* name : {"T.Ramp", "T.ramp"}) {
    table.add(name, "base stride lanes", [](Call& call) -> Object {
      return ir::ramp(call.expr("base"), call.expr("stride"), lanes_of(call), call.span);
    });
  }
  for (const char* name : {"T.Broadcast", "T.broadcast"}) {
    table.add(name, "value lanes",
              [](Call& call) -> Object { return ir::broadcast(call.expr("value"), lanes_of(call), call.span); });
  }
  table.add("T.Shuffle", "vectors indices", shuffle);
  for (const char* name : {"T.vectorlow", "T.vectorcombine"}) table.add(name, "* dtype?", vector_part);
  table.add("T.vectorhigh", "* dtype?", vector_part, 1);
  table.add("T.get_active_lane_mask", "dtype base limit", active_lanes);
}

}  // namespace stratir::script
