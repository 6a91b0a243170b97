#include "arith/analyzer.h"
#include "bindings/convert.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using ir::BinaryOp;
using ir::Buffer;
using ir::Expr;

struct Operator {
  const char* method;
  const char* reflected;
  BinaryOp op;
};

constexpr Operator operators[] = {
    {"__add__", "__radd__", BinaryOp::add},
    {"__sub__", "__rsub__", BinaryOp::sub},
    {"__mul__", "__rmul__", BinaryOp::mul},
    {"__truediv__", "__rtruediv__", BinaryOp::div},
    {"__floordiv__", "__rfloordiv__", BinaryOp::floor_div},
    {"__mod__", "__rmod__", BinaryOp::floor_mod},
    {"__and__", "__rand__", BinaryOp::bit_and},
    {"__or__", "__ror__", BinaryOp::bit_or},
    {"__xor__", "__rxor__", BinaryOp::bit_xor},
    {"__lshift__", "__rlshift__", BinaryOp::shift_left},
    {"__rshift__", "__rrshift__", BinaryOp::shift_right},
    {"__eq__", nullptr, BinaryOp::eq},
    {"__ne__", nullptr, BinaryOp::ne},
    {"__lt__", nullptr, BinaryOp::lt},
    {"__le__", nullptr, BinaryOp::le},
    {"__gt__", nullptr, BinaryOp::gt},
    {"__ge__", nullptr, BinaryOp::ge},
};

bool is_number(const Expr& expr) {
  return expr.kind() != ir::ExprKind::string_literal && !expr.dtype().is_handle() && !expr.dtype().is_void();
}

nb::object apply_operator(BinaryOp op, nb::handle left, nb::handle right) {
  const Span span = caller_span();
  const Expr a = try_expr(left, span);
  const Expr b = try_expr(right, span);
  if (!a || !b) return nb::not_implemented();
  // A search of a list compares anything with anything.
  const bool comparable = is_number(a) && is_number(b) &&
                          (a.dtype().lanes == b.dtype().lanes || !a.dtype().is_vector() || !b.dtype().is_vector());
  if (!comparable && (op == BinaryOp::eq || op == BinaryOp::ne)) {
    return nb::bool_(ir::equal(a, b) == (op == BinaryOp::eq));
  }
  if (op == BinaryOp::div && !a.dtype().is_float() && !b.dtype().is_float()) {
    throw Error(span, "'/' on integers is ambiguous").help("use '//' to round down, or cast one side to a float");
  }
  return to_python(ir::binary(op, a, b, span));
}

/// `==` and `!=` ask whether the two sides are the same expression, so that dicts and `in` work.
bool truth_of(const Expr& expr) {
  if (const auto value = ir::as_integer(expr)) return *value != 0;
  if (const auto* real = expr.as<ir::FloatLiteral>()) return real->value != 0;
  const auto* test = expr.as<ir::Binary>();
  if (test != nullptr && (test->op == BinaryOp::eq || test->op == BinaryOp::ne)) {
    return ir::equal(test->a, test->b) == (test->op == BinaryOp::eq);
  }
  throw Error(caller_span(),
              cat("Python cannot tell whether ", expr, " is true: it is known only when the program runs"))
      .help("in place of and, or, not and if, use te.all, te.any, ~ and te.if_then_else");
}

nb::object number_of(const Expr& expr) {
  if (const auto* real = expr.as<ir::FloatLiteral>()) return nb::float_(real->value);
  const auto value = ir::as_integer(expr);
  if (!value) throw nb::type_error(cat(expr, " is not a constant").c_str());
  return expr.dtype() == dtypes::u64 ? nb::int_(static_cast<uint64_t>(*value)) : nb::int_(*value);
}

template <class Node>
bool is_same_node(const Node& node, nb::handle other) {
  return nb::isinstance<Node>(other) && nb::cast<const Node&>(other).node() == node.node();
}

template <class Node>
intptr_t address_hash(const Node& node) {
  return reinterpret_cast<intptr_t>(node.node()) / 16;
}

void bind_expr(nb::module_& module) {
  nb::class_<Expr> expr(module, "Expr", "A value in a program. Python's operators on it make larger expressions.");
  for (const Operator& entry : operators) {
    const auto define = [&](const char* name, bool swapped) {
      expr.def(
          name,
          [op = entry.op, swapped](nb::handle self, nb::handle other) {
            return swapped ? apply_operator(op, other, self) : apply_operator(op, self, other);
          },
          nb::arg().none());
    };
    define(entry.method, false);
    if (entry.reflected != nullptr) define(entry.reflected, true);
  }
  // NumPy's scalars then leave the operators to this class.
  expr.attr("__array_ufunc__") = nb::none();
  expr.def("__neg__", [](const Expr& self) { return to_python(ir::negate(self, caller_span())); })
      .def("__pos__", [](const Expr& self) { return to_python(self); })
      .def("__invert__",
           [](const Expr& self) {
             const Span span = caller_span();
             return to_python(self.dtype().is_bool() ? ir::logical_not(self, span)
                                                     : ir::call(ir::Intrinsic::bit_not, {self}, span));
           })
      .def("__bool__", truth_of)
      .def("__int__", [](const Expr& self) -> nb::object { return nb::int_(number_of(self)); })
      .def("__index__", number_of)
      .def("__float__", [](const Expr& self) -> nb::object { return nb::float_(number_of(self)); })
      .def("__hash__",
           [](const Expr& self) -> intptr_t {
             const bool is_literal = self.as<ir::IntLiteral>() != nullptr || self.as<ir::FloatLiteral>() != nullptr;
             return is_literal ? nb::hash(number_of(self)) : static_cast<intptr_t>(self.hash() / 2);
           })
      .def("__repr__", [](const Expr& self) -> nb::object { return to_str(ir::to_script(self)); })
      .def_prop_ro("dtype", [](const Expr& self) -> nb::object { return to_str(self.dtype().name()); })
      .def("astype",
           [](const Expr& self, nb::handle dtype) {
             const DType wanted = to_dtype(dtype);
             const DType to = wanted.is_vector() ? wanted : wanted.with_lanes(self.dtype().lanes);
             return to_python(ir::cast(to, self, caller_span()));
           })
      .def("equal", [](nb::handle self,
                       nb::handle other) { return apply_operator(BinaryOp::eq, self, to_python(to_expr(other))); })
      .def("same_as", is_same_node<Expr>, nb::arg().none());

  nb::class_<ir::Var, Expr>(module, "Var", "A variable. Two of one name are two variables.")
      .def(
          "__init__",
          [](ir::Var* self, nb::handle name, nb::handle dtype) {
            new (self) ir::Var(to_text(name), to_dtype(dtype), caller_span());
          },
          nb::arg("name"), nb::arg("dtype") = "int32")
      .def_prop_ro("name", [](const ir::Var& self) -> nb::object { return to_str(self->name); });
}

Expr slice_as_ramp(nb::handle slice, const Expr& extent, const Span& span) {
  const auto part = [&](const char* name, const Expr& otherwise) {
    const nb::object given = slice.attr(name);
    return given.is_none() ? otherwise : to_expr(given, span);
  };
  const Expr start = part("start", ir::constant(extent.dtype(), 0));
  const Expr step = part("step", ir::constant(start.dtype(), 1));
  const auto lanes = arith::Analyzer().constant(ir::ceildiv(part("stop", extent) - start, step, span));
  if (!lanes || *lanes < 1 || *lanes > max_lanes) throw Error(span, "a slice must have a constant, positive length");
  return *lanes == 1 ? start : ir::ramp(start, step, static_cast<int>(*lanes), span);
}

void bind_buffer(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer",
                     "A shaped view of memory. Indexing it gives the expression that reads an element.")
      .def_prop_ro("name", [](const Buffer& self) -> nb::object { return to_str(self->name); })
      .def_prop_ro("dtype", [](const Buffer& self) -> nb::object { return to_str(self->dtype.name()); })
      .def_prop_ro("shape", [](const Buffer& self) -> nb::object { return to_python(self->shape); })
      .def_prop_ro("strides", [](const Buffer& self) -> nb::object { return to_python(self->strides); })
      .def_prop_ro("data", [](const Buffer& self) { return to_python(self->data); })
      .def_prop_ro("elem_offset", [](const Buffer& self) { return to_python(self->elem_offset); })
      .def("scope", [](const Buffer& self) -> nb::object { return to_str(ir::name_of(self->scope)); })
      .def("__getitem__",
           [](const Buffer& self, nb::handle key) {
             const Span span = caller_span();
             return to_python(ir::load(self, to_indices(self, key, span), span));
           })
      .def("__repr__", [](const Buffer& self) -> nb::object { return to_str(self->name); })
      .def("__hash__", address_hash<Buffer>)
      .def("__eq__", is_same_node<Buffer>, nb::arg().none())
      .def("same_as", is_same_node<Buffer>, nb::arg().none())
      // Without this, Python would iterate by indexing, and never stop.
      .attr("__iter__") = nb::none();
}

void bind_stmt(nb::module_& module) {
  nb::class_<ir::Stmt>(module, "Stmt", "A statement, or a list of them.")
      .def("__repr__", [](const ir::Stmt& self) -> nb::object { return to_str(ir::to_script(self)); })
      .def("__hash__", address_hash<ir::Stmt>)
      .def("__eq__", is_same_node<ir::Stmt>, nb::arg().none())
      .def("same_as", is_same_node<ir::Stmt>, nb::arg().none());
}

}  // namespace

ir::Exprs to_indices(const Buffer& buffer, nb::handle key, const Span& span) {
  ir::Exprs indices;
  for (const nb::handle item : is_sequence(key) ? nb::borrow(key) : nb::make_tuple(key)) {
    const bool is_slice = PySlice_Check(item.ptr()) && indices.size() < buffer->shape.size();
    indices.push_back(is_slice ? slice_as_ramp(item, buffer->shape[indices.size()], span) : to_expr(item, span));
  }
  return indices;
}

void bind_ir_nodes(nb::module_& module) {
  bind_expr(module);
  bind_buffer(module);
  bind_stmt(module);
}

}  // namespace stratir::bindings
