#include "bindings/convert.h"
#include "ir/build.h"
#include "ir/mend.h"
#include "ir/printer.h"
#include "support/error.h"

/// Makes the nodes that the script's builtins do not, from fields with the names that `_fields` gives them.
namespace stratir::bindings {
namespace {

class Maker {
 public:
  explicit Maker(const nb::kwargs& fields) : fields_(fields), span_(caller_span()) {}

  nb::object make(std::string_view kind) const {
    if (kind == "Pointer") {
      return to_python(ir::Var(ir::Variable{text("name"), dtypes::handle, to_dtype(get("pointee")), scope()}, span_));
    }
    if (kind == "Call") {
      return to_python(
          ir::Expr(ir::Call{dtypes::i32, ir::Intrinsic::unsupported, to_exprs(get("args")), text("callee")}));
    }
    if (kind == "Buffer") return to_python(buffer());
    if (kind == "Function") return nb::cast(function());
    return to_python(stmt(kind));
  }

 private:
  nb::object get(const char* name) const { return fields_.get(name, nb::none()); }
  std::string text(const char* name) const { return to_text(get(name)); }
  ir::Expr expr(const char* name) const { return to_expr(get(name), span_); }
  ir::Stmt body(const char* name) const { return to_stmt(get(name)); }
  bool has(const char* name) const { return !get(name).is_none(); }
  ir::Scope scope() const { return has("scope") ? ir::parse_scope(text("scope")) : ir::Scope::global; }

  /// Old programs write an extent as `n / block`, which Python makes a float.
  ir::Expr index(nb::handle object) const {
    const ir::Expr value = to_expr(object, span_);
    const auto* real = value.as<ir::FloatLiteral>();
    if (real != nullptr && real->value > -1e15 && real->value < 1e15) {
      const auto whole = static_cast<int64_t>(real->value);
      if (static_cast<double>(whole) == real->value) return ir::integer(whole, span_);
    }
    if (value.dtype().is_integer() && !value.dtype().is_vector()) return value;
    throw Error(span_, cat("an extent or an offset must be an integer, and this one is ", value));
  }

  ir::Exprs indices(const char* name) const {
    if (!has(name)) return {};
    if (!is_sequence(get(name))) return {index(get(name))};
    ir::Exprs items;
    for (const nb::handle item : get(name)) items.push_back(index(item));
    return items;
  }

  ir::Expr condition() const {
    const ir::Expr value = expr("condition");
    if (value.dtype().is_vector() || !(value.dtype().is_bool() || value.dtype().is_integer())) {
      throw Error(span_, cat("a condition must be a bool, and this one is ", value.dtype()));
    }
    return value.dtype().is_bool() ? value : ir::ne(value, 0);
  }

  ir::Buffer buffer() const {
    ir::BufferFields fields{text("name"), to_dtype(get("dtype")), indices("shape"), scope()};
    if (fields.dtype.is_void()) throw Error(span_, cat("the buffer '", fields.name, "' needs a dtype"));
    if (has("data")) {
      fields.data = to_var(get("data"));
      if (!fields.data.dtype().is_handle()) throw Error(span_, cat("the data of '", fields.name, "' is not a pointer"));
      fields.scope = fields.data->scope;
    }
    fields.strides = indices("strides");
    if (!fields.strides.empty() && fields.strides.size() != fields.shape.size()) {
      throw Error(span_, cat("the buffer '", fields.name, "' needs one stride for each axis"));
    }
    if (has("elem_offset")) fields.elem_offset = index(get("elem_offset"));
    if (has("alignment")) fields.alignment = static_cast<int>(to_integer(get("alignment")));
    if (has("offset_factor")) fields.offset_factor = static_cast<int>(to_integer(get("offset_factor")));
    fields.span = span_;
    return ir::Buffer(std::move(fields));
  }

  /// "like" is a function to take the fields from that are not given.
  ir::Function function() const {
    ir::Function function = has("like") ? nb::cast<ir::Function>(get("like")) : ir::Function{.is_private = true};
    if (has("params")) {
      function.params.clear();
      for (const nb::handle param : get("params")) {
        const ir::Buffer buffer = nb::isinstance<ir::Buffer>(param) ? to_buffer(param) : ir::Buffer();
        function.params.push_back({buffer ? buffer->data : to_var(param), buffer});
      }
    }
    if (has("return_type")) function.return_type = to_dtype(get("return_type"));
    if (has("name")) function.name = text("name");
    return has("body") ? ir::mend(function.with_body(body("body"))) : function;
  }

  ir::Stmt loop() const {
    const ir::Var var = to_var(get("var"));
    const int64_t kind = to_integer(get("loop_kind"));
    if (!var.dtype().is_integer() || kind < 0 || kind > static_cast<int>(ir::LoopKind::thread)) {
      throw Error(span_, "a loop needs an integer variable, and one of the kinds of ForKind");
    }
    ir::For loop{var, ir::cast(var.dtype(), index(get("min"))), ir::cast(var.dtype(), index(get("extent"))),
                 body("body"), static_cast<ir::LoopKind>(kind)};
    if (loop.loop_kind == ir::LoopKind::thread) loop.axis = ir::parse_thread_axis(text("axis"));
    loop.annotations = to_dict(get("annotations"));
    return ir::Stmt(std::move(loop), span_);
  }

  ir::Stmt attribute() const {
    ir::Attribute attribute{text("key"), expr("value"), body("body")};
    const nb::object node = get("node");
    if (nb::isinstance<ir::Buffer>(node)) {
      attribute.buffer = to_buffer(node);
    } else if (nb::isinstance<ir::Expr>(node)) {
      attribute.subject = to_expr(node);
    } else {
      attribute.constant = to_value(node);
    }
    return ir::Stmt(std::move(attribute), span_);
  }

  ir::Stmt stmt(std::string_view kind) const {
    if (kind == "Sequence") return body("items");
    if (kind == "For") return loop();
    if (kind == "Attribute") return attribute();
    if (kind == "Store") {
      const ir::Buffer target = to_buffer(get("buffer"));
      return ir::store(target, to_indices(target, get("indices"), span_), expr("value"), span_);
    }
    if (kind == "Let") {
      const ir::Var var = to_var(get("var"));
      return ir::Stmt(ir::Let{var, ir::cast(var.dtype(), expr("value"), span_)}, span_);
    }
    if (kind == "If") {
      return ir::Stmt(ir::If{condition(), body("then_body"), has("else_body") ? body("else_body") : ir::Stmt()}, span_);
    }
    if (kind == "Allocate") return ir::Stmt(ir::Allocate{to_buffer(get("buffer")), to_dict(get("annotations"))}, span_);
    if (kind == "View") return ir::Stmt(ir::View{to_buffer(get("buffer"))}, span_);
    if (kind == "While") return ir::Stmt(ir::While{condition(), body("body")}, span_);
    if (kind == "Assert") return ir::Stmt(ir::Assert{condition(), text("message")}, span_);
    if (kind == "Barrier") return ir::Stmt(ir::Barrier{scope()}, span_);
    if (kind == "Return") return ir::Stmt(ir::Return{has("value") ? expr("value") : ir::Expr()}, span_);
    STRATIR_ASSERT(kind == "Break" || kind == "Continue");
    return ir::Stmt(ir::Jump{kind == "Break"}, span_);
  }

  const nb::kwargs& fields_;
  Span span_;
};

}  // namespace

void bind_ir_makers(nb::module_& module) {
  module.def("_as_expr", [](nb::handle value) { return to_python(to_expr(value, caller_span())); }, nb::arg().none());
  module.def(
      "_dtype_name", [](nb::handle dtype) -> nb::object { return to_str(to_dtype(dtype).name()); }, nb::arg().none());
  module.def(
      "_error",
      [](nb::handle cause, nb::handle help) {
        const Error error = Error(caller_span(), to_text(cause)).help(to_text(help));
        return nb::module_::import_("stratir._errors").attr("Error")(to_str(error.what()));
      },
      nb::arg("cause"), nb::arg("help") = "");
  module.def("_make", [](nb::handle kind, const nb::kwargs& fields) {
    return located([&] { return Maker(fields).make(to_text(kind)); });
  });
}

}  // namespace stratir::bindings
