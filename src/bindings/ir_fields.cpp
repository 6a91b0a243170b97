#include "bindings/convert.h"

/// Gives the fields of any node as a dict, under the names that they have in C++. "kind" names the struct.
namespace stratir::bindings {
namespace {

class Fields {
 public:
  explicit Fields(const char* kind) { fields_["kind"] = kind; }

  template <class Field>
  Fields& operator()(const char* name, const Field& field) {
    fields_[name] = convert(field);
    return *this;
  }
  operator nb::object() const { return fields_; }

 private:
  template <class Node>
  static auto convert(const Node& node) -> decltype(nb::object(to_python(node))) {
    return to_python(node);
  }
  template <class Item>
  static nb::object convert(const std::vector<Item>& items) {
    nb::list list;
    for (const Item& item : items) list.append(convert(item));
    return list;
  }
  static nb::object convert(std::string_view text) { return to_str(text); }
  static nb::object convert(const std::string& text) { return to_str(text); }
  static nb::object convert(DType dtype) { return to_str(dtype.name()); }
  static nb::object convert(const ir::Range& range) {
    return nb::make_tuple(convert(range.min), convert(range.extent));
  }
  static nb::object convert(const ir::Region& region) {
    return nb::make_tuple(convert(region.buffer), convert(region.ranges));
  }
  static nb::object convert(const ir::Match& match) {
    return nb::make_tuple(convert(match.buffer), convert(match.source));
  }
  static nb::object convert(const ir::BlockAxis& axis) {
    return nb::make_tuple(convert(axis.var), static_cast<int>(axis.axis_kind), convert(axis.domain),
                          convert(axis.value));
  }

  nb::dict fields_;
};

nb::object expr_fields(const ir::Expr& expr) {
  using Kind = ir::ExprKind;
  switch (expr.kind()) {
    case Kind::int_literal:
      return Fields("IntLiteral");
    case Kind::float_literal:
      return Fields("FloatLiteral");
    case Kind::string_literal:
      return Fields("StringLiteral")("value", expr.get<ir::StringLiteral>().value);
    case Kind::variable: {
      const auto& node = expr.get<ir::Variable>();
      return Fields("Variable")("pointee", node.pointee)("scope", ir::name_of(node.scope));
    }
    case Kind::cast:
      return Fields("Cast")("value", expr.get<ir::Cast>().value);
    case Kind::logical_not:
      return Fields("Not")("a", expr.get<ir::Not>().value);
    case Kind::binary: {
      const auto& node = expr.get<ir::Binary>();
      return Fields("Binary")("op", static_cast<int>(node.op))("a", node.a)("b", node.b);
    }
    case Kind::select: {
      const auto& node = expr.get<ir::Select>();
      return Fields("Select")("condition", node.condition)("if_true", node.if_true)("if_false", node.if_false)(
          "lazy", node.lazy);
    }
    case Kind::load: {
      const auto& node = expr.get<ir::Load>();
      return Fields("Load")("buffer", node.buffer)("indices", node.indices)("predicate", node.predicate);
    }
    case Kind::address: {
      const auto& node = expr.get<ir::Address>();
      return Fields("Address")("buffer", node.buffer)("indices", node.indices);
    }
    case Kind::ramp: {
      const auto& node = expr.get<ir::Ramp>();
      return Fields("Ramp")("base", node.base)("stride", node.stride)("lanes", node.lanes);
    }
    case Kind::broadcast: {
      const auto& node = expr.get<ir::Broadcast>();
      return Fields("Broadcast")("value", node.value)("lanes", node.lanes);
    }
    case Kind::shuffle: {
      const auto& node = expr.get<ir::Shuffle>();
      return Fields("Shuffle")("vectors", node.vectors)("indices", node.indices);
    }
    case Kind::call:
      break;
  }
  const auto& node = expr.get<ir::Call>();
  const bool calls_sibling = node.intrinsic == ir::Intrinsic::call_function || node.intrinsic == ir::Intrinsic::launch;
  return Fields("Call")("calls_sibling", calls_sibling)("intrinsic", ir::info_of(node.intrinsic).name)(
      "args", node.args)("callee", node.name);
}

nb::object block_fields(const ir::Block& node) {
  return Fields("Block")("name", node.name)("axes", node.axes)("predicate", node.predicate)("reads", node.reads)(
      "writes", node.writes)("buffers", node.buffers)("matches", node.matches)("init", node.init)("body", node.body)(
      "annotations", node.annotations);
}

nb::object stmt_fields(const ir::Stmt& stmt) {
  using Kind = ir::StmtKind;
  switch (stmt.kind()) {
    case Kind::sequence:
      return Fields("Sequence")("items", stmt.get<ir::Sequence>().items);
    case Kind::store: {
      const auto& node = stmt.get<ir::Store>();
      return Fields("Store")("buffer", node.buffer)("indices", node.indices)("value", node.value)("predicate",
                                                                                                  node.predicate);
    }
    case Kind::let:
      return Fields("Let")("var", stmt.get<ir::Let>().var)("value", stmt.get<ir::Let>().value);
    case Kind::allocate: {
      const auto& node = stmt.get<ir::Allocate>();
      return Fields("Allocate")("buffer", node.buffer)("annotations", node.annotations);
    }
    case Kind::view:
      return Fields("View")("buffer", stmt.get<ir::View>().buffer);
    case Kind::branch: {
      const auto& node = stmt.get<ir::If>();
      return Fields("If")("condition", node.condition)("then_body", node.then_body)("else_body", node.else_body);
    }
    case Kind::loop: {
      const auto& node = stmt.get<ir::For>();
      return Fields("For")("var", node.var)("min", node.min)("extent", node.extent)("body", node.body)(
          "loop_kind", static_cast<int>(node.loop_kind))("axis", ir::name_of(node.axis))("annotations",
                                                                                         node.annotations);
    }
    case Kind::while_loop:
      return Fields("While")("condition", stmt.get<ir::While>().condition)("body", stmt.get<ir::While>().body);
    case Kind::jump:
      return Fields(stmt.get<ir::Jump>().leaves_loop ? "Break" : "Continue");
    case Kind::return_value:
      return Fields("Return")("value", stmt.get<ir::Return>().value);
    case Kind::evaluate:
      return Fields("Evaluate")("value", stmt.get<ir::Evaluate>().value);
    case Kind::assertion: {
      const auto& node = stmt.get<ir::Assert>();
      return Fields("Assert")("condition", node.condition)("message", node.message);
    }
    case Kind::attribute: {
      const auto& node = stmt.get<ir::Attribute>();
      return Fields("Attribute")("key", node.key)("value", node.value)("body", node.body)("subject", node.subject)(
          "buffer", node.buffer)("constant", node.constant);
    }
    case Kind::block:
      return block_fields(stmt.get<ir::Block>());
    case Kind::barrier:
      return Fields("Barrier")("scope", ir::name_of(stmt.get<ir::Barrier>().scope));
    case Kind::allreduce:
      break;
  }
  const auto& node = stmt.get<ir::Allreduce>();
  return Fields("Allreduce")("values", node.values)("condition", node.condition)("destinations", node.destinations)(
      "threads", node.threads);
}

nb::object fields_of(nb::handle node) {
  if (nb::isinstance<ir::Stmt>(node)) return stmt_fields(to_stmt(node));
  if (nb::isinstance<ir::Buffer>(node)) {
    const ir::Buffer buffer = to_buffer(node);
    return Fields("Buffer")("alignment", buffer->alignment)("offset_factor", buffer->offset_factor);
  }
  if (nb::isinstance<ir::Function>(node)) {
    const auto& function = nb::cast<const ir::Function&>(node);
    return Fields("Function")("name", function.name)("return_type", function.return_type)("level",
                                                                                          ir::name_of(function.level));
  }
  return expr_fields(to_expr(node));
}

}  // namespace

void bind_ir_fields(nb::module_& module) { module.def("_fields", fields_of); }

}  // namespace stratir::bindings
