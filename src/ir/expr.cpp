#include "ir/expr.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace stratir::ir {
namespace {

/// Fills in a new node from its fields, and checks that they fit together.
class Summary {
 public:
  explicit Summary(ExprNode& node) : node_(node) { mix(static_cast<uint64_t>(node.kind)); }

  DType of(const IntLiteral& literal) {
    STRATIR_ASSERT(!literal.dtype.is_vector() && (literal.dtype.is_integer() || literal.dtype.is_bool()));
    mix(literal.value);
    return literal.dtype;
  }
  DType of(const FloatLiteral& literal) {
    STRATIR_ASSERT(!literal.dtype.is_vector() && literal.dtype.is_float());
    mix(std::bit_cast<uint64_t>(literal.value));
    return literal.dtype;
  }
  DType of(const StringLiteral& literal) {
    mix(std::hash<std::string>()(literal.value));
    return dtypes::handle;
  }
  DType of(const Variable& variable) {
    mix(reinterpret_cast<uintptr_t>(&node_));
    return variable.dtype;
  }
  DType of(const Cast& cast) {
    STRATIR_ASSERT(add(cast.value).lanes == cast.dtype.lanes);
    mix(cast.dtype.bits);
    return cast.dtype;
  }
  DType of(const Not& negation) {
    STRATIR_ASSERT(add(negation.value).is_bool());
    return negation.value.dtype();
  }
  DType of(const Binary& binary) {
    mix(static_cast<uint64_t>(binary.op));
    const DType dtype = add(binary.a);
    STRATIR_ASSERT(add(binary.b) == dtype);
    return is_comparison(binary.op) ? dtypes::boolean.with_lanes(dtype.lanes) : dtype;
  }
  DType of(const Select& select) {
    const DType condition = add(select.condition);
    const DType dtype = add(select.if_true);
    STRATIR_ASSERT(add(select.if_false) == dtype);
    STRATIR_ASSERT(condition.is_bool() && (condition.lanes == 1 || condition.lanes == dtype.lanes));
    return dtype;
  }
  DType of(const Load& load) {
    add(load.buffer, load.indices);
    if (load.predicate) add(load.predicate);
    node_.reads_memory = true;
    const DType element = load.buffer->dtype;
    return load.indices.empty() ? element : element.with_lanes(element.lanes * load.indices.back().dtype().lanes);
  }
  DType of(const Address& address) {
    add(address.buffer, address.indices);
    return dtypes::handle;
  }
  DType of(const Ramp& ramp) {
    const DType dtype = add(ramp.base);
    STRATIR_ASSERT(add(ramp.stride) == dtype && !dtype.is_vector() && ramp.lanes > 1);
    return dtype.with_lanes(ramp.lanes);
  }
  DType of(const Broadcast& broadcast) {
    STRATIR_ASSERT(!add(broadcast.value).is_vector() && broadcast.lanes > 1);
    return broadcast.value.dtype().with_lanes(broadcast.lanes);
  }
  DType of(const Shuffle& shuffle) {
    STRATIR_ASSERT(!shuffle.vectors.empty() && !shuffle.indices.empty());
    for (const Expr& vector : shuffle.vectors) add(vector);
    for (const int index : shuffle.indices) mix(index);
    return shuffle.vectors.front().dtype().with_lanes(static_cast<int>(shuffle.indices.size()));
  }
  DType of(const Call& call) {
    mix(static_cast<uint64_t>(call.intrinsic));
    bool takes_pointer = false;
    for (const Expr& arg : call.args) takes_pointer |= add(arg).is_handle();
    const bool has_effect = info_of(call.intrinsic).has_effect;
    node_.has_effect |= has_effect;
    node_.reads_memory |= has_effect || (takes_pointer && call.intrinsic == Intrinsic::call_pure_extern);
    return call.dtype;
  }

 private:
  void mix(uint64_t value) { node_.hash = (std::rotl(node_.hash, 23) ^ value) * 0x9e3779b97f4a7c15; }

  DType add(const Expr& child) {
    STRATIR_ASSERT(child);
    mix(child.hash());
    node_.reads_memory |= child.reads_memory();
    node_.has_effect |= child.has_effect();
    node_.depth = std::max(node_.depth, child.node()->depth + 1);
    return child.dtype();
  }

  void add(const Buffer& buffer, const Exprs& indices) {
    STRATIR_ASSERT(buffer);
    mix(reinterpret_cast<uintptr_t>(buffer.node()));
    for (const Expr& index : indices) add(index);
  }

  ExprNode& node_;
};

}  // namespace

template <ExprFields Fields>
Expr::Expr(Fields fields, Span span) {
  auto* node = new ExprNodeOf<Fields>(std::move(fields));
  node_ = Ref<ExprNode>(node);
  node->kind = Fields::kind;
  node->span = std::move(span);
  node->dtype = Summary(*node).of(node->fields);
  if (node->depth > max_expression_depth) {
    throw Error(node->span, cat("this expression is nested more than ", max_expression_depth, " levels deep"))
        .help("give names to some of its parts, or use a loop");
  }
}

template Expr::Expr(IntLiteral, Span);
template Expr::Expr(FloatLiteral, Span);
template Expr::Expr(StringLiteral, Span);
template Expr::Expr(Variable, Span);
template Expr::Expr(Cast, Span);
template Expr::Expr(Not, Span);
template Expr::Expr(Binary, Span);
template Expr::Expr(Select, Span);
template Expr::Expr(Load, Span);
template Expr::Expr(Address, Span);
template Expr::Expr(Ramp, Span);
template Expr::Expr(Broadcast, Span);
template Expr::Expr(Shuffle, Span);
template Expr::Expr(Call, Span);

Var Expr::as_var() const {
  Var var;
  if (as<Variable>()) static_cast<Expr&>(var) = *this;
  return var;
}

Var::Var(std::string name, DType dtype, Span span) : Var(Variable{std::move(name), dtype}, std::move(span)) {}
Var::Var(Variable fields, Span span) : Expr(std::move(fields), std::move(span)) {}

Buffer::Buffer(BufferFields fields) {
  if (!fields.data) {
    fields.data = Var(Variable{fields.name, dtypes::handle, fields.dtype, fields.scope}, fields.span);
  } else if (fields.scope == Scope::global) {
    fields.scope = fields.data->scope;
  }
  if (!fields.elem_offset) {
    const bool is_wide = !fields.shape.empty() && fields.shape.front().dtype() == dtypes::i64;
    fields.elem_offset = Expr(IntLiteral{is_wide ? dtypes::i64 : dtypes::i32, 0});
  }
  node_ = Ref<Node>(new Node(std::move(fields)));
}

Buffer Buffer::with_shape(Exprs shape) const {
  BufferFields fields = **this;
  fields.shape = std::move(shape);
  fields.strides.clear();
  return Buffer(std::move(fields));
}

Buffer Buffer::with_new_data(Scope scope) const {
  BufferFields fields = **this;
  fields.scope = scope;
  fields.data = {};
  return Buffer(std::move(fields));
}

bool is_call_of(const Expr& expr, Intrinsic intrinsic) {
  const auto* call = expr.as<Call>();
  return call && call->intrinsic == intrinsic;
}

bool equal(const Exprs& a, const Exprs& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end(), ExprEqual()); }

bool equal(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return true;
  if (!a || !b || a.hash() != b.hash() || a.kind() != b.kind() || a.dtype() != b.dtype()) return false;
  switch (a.kind()) {
    case ExprKind::int_literal:
      return a.get<IntLiteral>().value == b.get<IntLiteral>().value;
    case ExprKind::float_literal:
      return std::bit_cast<uint64_t>(a.get<FloatLiteral>().value) ==
             std::bit_cast<uint64_t>(b.get<FloatLiteral>().value);
    case ExprKind::string_literal:
      return a.get<StringLiteral>().value == b.get<StringLiteral>().value;
    case ExprKind::variable:
      return false;
    case ExprKind::cast:
      return equal(a.get<Cast>().value, b.get<Cast>().value);
    case ExprKind::logical_not:
      return equal(a.get<Not>().value, b.get<Not>().value);
    case ExprKind::binary: {
      const auto &x = a.get<Binary>(), &y = b.get<Binary>();
      return x.op == y.op && equal(x.a, y.a) && equal(x.b, y.b);
    }
    case ExprKind::select: {
      const auto &x = a.get<Select>(), &y = b.get<Select>();
      return x.lazy == y.lazy && equal(x.condition, y.condition) && equal(x.if_true, y.if_true) &&
             equal(x.if_false, y.if_false);
    }
    case ExprKind::load: {
      const auto &x = a.get<Load>(), &y = b.get<Load>();
      return x.buffer == y.buffer && equal(x.indices, y.indices) && equal(x.predicate, y.predicate);
    }
    case ExprKind::address: {
      const auto &x = a.get<Address>(), &y = b.get<Address>();
      return x.buffer == y.buffer && equal(x.indices, y.indices);
    }
    case ExprKind::ramp:
      return equal(a.get<Ramp>().base, b.get<Ramp>().base) && equal(a.get<Ramp>().stride, b.get<Ramp>().stride);
    case ExprKind::broadcast:
      return equal(a.get<Broadcast>().value, b.get<Broadcast>().value);
    case ExprKind::shuffle: {
      const auto &x = a.get<Shuffle>(), &y = b.get<Shuffle>();
      return x.indices == y.indices && equal(x.vectors, y.vectors);
    }
    case ExprKind::call: {
      const auto &x = a.get<Call>(), &y = b.get<Call>();
      return x.intrinsic == y.intrinsic && x.name == y.name && equal(x.args, y.args);
    }
  }
  STRATIR_UNREACHABLE();
}

}  // namespace stratir::ir
