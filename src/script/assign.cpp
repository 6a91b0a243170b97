#include "ir/build.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "support/error.h"

/// What `=` means: a store, a mutable scalar, an immutable binding, or only a name.
namespace stratir::script {
namespace {

using Kind = Node::Kind;

bool is_value(const Object& object) { return object.is_number() || is_dynamic(object); }

}  // namespace

void Interpreter::execute_assign(const Node& node) {
  const Node& first = node[0];
  const Object value = evaluate(node.children.back(), &first);
  std::vector<std::pair<const Node*, Object>> pairs;
  bool stores = false;
  for (size_t at = 0; at + 1 < node.children.size(); ++at) {
    for_each_target(node[at], value, [&](const Node& target, const Object& item) {
      pairs.emplace_back(&target, item);
      stores |= target.kind != Kind::name || assigned_buffer(text(target));
    });
  }
  if (stores && pairs.size() > 1) {
    // In `a, b = b, a` all values are read before the first is stored.
    for (auto& [target, item] : pairs) {
      if (!is_value(item) || item.is_meta || !to_expr(item).reads_memory()) continue;
      const ir::Var held(cat(target->kind == Kind::name ? text(*target) : "value", "_new"), to_expr(item).dtype(),
                         span(*target));
      function_builder("a store").bind(held, to_expr(item), span(node));
      named_.insert(held);
      item = held;
    }
  }
  for (const auto& [target, item] : pairs) assign(*target, item, span(node));
}

void Interpreter::assign(const Node& target, const Object& value, const Span& span) {
  if (target.kind == Kind::name) return assign_name(target, value, span);
  if (target.kind != Kind::subscript)
    throw Error(this->span(target), "only a name or an element of a buffer can be assigned");
  const Object object = evaluate(target[0]);
  const auto* scalar = object.expr().as<ir::Load>();
  const ir::Buffer buffer = scalar && scalars_.contains(scalar->buffer) ? scalar->buffer : try_buffer(object);
  if (!buffer) throw Error(this->span(target), cat("only a buffer can be stored to, and this is ", describe(object)));
  ir::Exprs indices = indices_of(select_from(buffer, evaluate(target[1]), this->span(target)), this->span(target));

  const bool is_float_literal = value.is_number() && buffer->dtype.is_float();
  const ir::Expr stored = is_float_literal ? to_typed(buffer->dtype.scalar(), value, span) : to_expr(value, span);
  function_builder("a store").emit(ir::store(buffer, std::move(indices), stored, span));
}

ir::Buffer Interpreter::assigned_buffer(std::string_view name) const {
  const Binding* binding = active_->dialect == Dialect::tirx ? find_binding(name) : nullptr;
  if (!binding) return {};
  if (const auto* load = binding->value.expr().as<ir::Load>(); load && scalars_.contains(load->buffer))
    return load->buffer;
  const auto* buffer = binding->value.as<ir::Buffer>();
  return buffer && (*buffer)->shape.size() == 1 && ir::is_integer((*buffer)->shape[0], 1) ? *buffer : ir::Buffer();
}

void Interpreter::check_assignable(const Node& name) const {
  const auto found = active_->names.find(text(name));
  if (found == active_->names.end() || found->second.empty()) return;
  const Binding& binding = found->second.back();
  if (!binding.is_fixed || binding.scope != active_->scope) return;
  throw Error(span(name),
              cat("'", text(name), "' cannot be assigned again: it is a loop variable or an immutable binding"))
      .help("use another name, or a buffer of shape (1,) for a value that changes");
}

void Interpreter::assign_name(const Node& name, const Object& value, const Span& span) {
  if (active_->dialect == Dialect::python || value.is_meta || !is_value(value)) return bind(text(name), value);
  const ir::Expr expr = to_expr(value, span);
  const bool is_new_variable = expr.as<ir::Variable>() && !named_.contains(expr.as_var());
  if (is_new_variable &&
      (expr.as_var()->name == text(name) || expr.dtype().is_handle() || !assigned_buffer(text(name)))) {
    return bind(text(name), value, !expr.dtype().is_handle() && expr.as_var()->name == text(name));
  }
  ir::Buffer buffer = assigned_buffer(text(name));
  if (!buffer && (active_->dialect == Dialect::tir || expr.dtype().is_handle())) {
    ir::Variable fields = expr.as<ir::Variable>() ? expr.get<ir::Variable>() : ir::Variable{"", expr.dtype()};
    if (const auto* address = expr.as<ir::Address>()) fields = address->buffer->data.get<ir::Variable>();
    return bind_immutable(name, std::move(fields), expr, span);
  }
  if (!buffer) {
    check_assignable(name);
    const ir::Expr scalar = make_scalar(std::string(text(name)), expr.dtype(), ir::Scope::local, this->span(name));
    buffer = scalar.get<ir::Load>().buffer;
    bind(text(name), scalar);
  }
  function_builder("an assignment").emit(ir::store(buffer, {ir::integer(0)}, expr, span));
}

void Interpreter::bind_immutable(const Node& name, ir::Variable fields, const ir::Expr& value, const Span& span) {
  check_assignable(name);
  fields.name = text(name);
  const ir::Var var(std::move(fields), this->span(name));
  function_builder("a binding").bind(var, value, span);
  bind(text(name), var, true);
}

void Interpreter::execute_augmented(const Node& node) {
  const Node& target = node[0];
  Object before = evaluate(target);
  if (const ir::Buffer buffer = target.kind == Kind::name ? assigned_buffer(text(target)) : ir::Buffer()) {
    before = ir::load(buffer, {ir::integer(0)}, span(target));
  }
  if (target.kind == Kind::subscript && is_value(before)) {
    // The indices are evaluated once.
    const ir::Expr place = to_expr(before, span(target));
    const auto* load = place.as<ir::Load>();
    if (!load) throw Error(span(target), "only a name or an element of a buffer can be assigned");
    if (place.has_effect())
      throw Error(span(target), "this index has an effect, which would happen twice").help("give it a name first");
    const ir::Expr after = to_expr(operate(node[1].op, place, evaluate(node[1]), span(node)));
    return function_builder("a store").emit(ir::store(load->buffer, load->indices, after, span(node)));
  }
  assign(target, operate(node[1].op, before, evaluate(node[1]), span(node)), span(node));
}

void Interpreter::execute_annotated(const Node& node) {
  const Node& name = node[0];
  if (active_->dialect == Dialect::python || name.kind != Kind::name) {
    if (node[2]) assign(name, evaluate(node[2], &name), span(node));
    return;
  }
  const Object annotation = read_annotation(node[1], nullptr);
  const Object value = evaluate(node[2], &name);
  if (node[2] && !try_expr(value)) return bind(text(name), value);
  const auto* type = annotation.as<Type>();
  if (!type && !annotation.expr().as<ir::Variable>()) refuse("a type such as T.int32 or T.let", annotation);
  ir::Variable fields = type ? ir::Variable{"", type->dtype} : annotation.expr().get<ir::Variable>();
  fields.name = text(name);
  const ir::Expr given = node[2] ? to_expr(value, span(node[2])) : ir::Expr();
  if (type && type->shape) {
    if (given) throw Error("an array cannot be given a value where it is declared");
    const ir::Buffer buffer({.name = fields.name,
                             .dtype = fields.dtype,
                             .shape = *type->shape,
                             .scope = ir::Scope::local,
                             .span = span(name)});
    function_builder("an array").allocate(buffer, {}, span(node));
    return bind(text(name), Object::of(buffer));
  }
  if (given && fields.dtype.is_void()) fields.dtype = given.dtype();
  const bool declares =
      given.as<ir::Variable>() && given.as_var()->name == fields.name && !named_.contains(given.as_var());
  if (declares) return bind(text(name), value, true);
  if (!type || type->is_let || fields.dtype.is_handle() || active_->dialect == Dialect::tir) {
    if (given) return bind_immutable(name, std::move(fields), given, span(node));
    if (type && type->is_let) throw Error("an immutable binding needs a value");
    return bind(text(name), declare(std::move(fields), span(name)));
  }
  check_assignable(name);
  const ir::Expr scalar = make_scalar(fields.name, fields.dtype, ir::Scope::local, span(name));
  const ir::Buffer& buffer = scalar.get<ir::Load>().buffer;
  bind(text(name), scalar);
  if (given) builder_->emit(ir::store(buffer, {ir::integer(0)}, given, span(node)));
}

}  // namespace stratir::script
