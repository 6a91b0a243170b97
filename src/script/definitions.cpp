#include <algorithm>

#include "ir/rewrite.h"
#include "ir/verify.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "support/error.h"

/// Files, imports, modules, and the signatures of functions.
namespace stratir::script {
namespace {

using Kind = Node::Kind;

/// Printed scripts keep their import in a comment, or leave it out.
Dialect guess_dialect(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (has("import tirx") || has("import T") || has("T.sblock")) return Dialect::tirx;
  return has("import tir ") || has("T.block(") ? Dialect::tir : Dialect::tirx;
}

bool is_plain_type(const Node& annotation) {
  return annotation.kind == Kind::attribute || annotation.kind == Kind::name;
}

}  // namespace

Interpreter::Definitions Interpreter::read_file(const Ref<Source>& source, const Ref<Host>& host, bool checked) {
  const Ref<Tree> tree = script::read_file(source);
  Definitions definitions;
  const Override collecting(definitions_, &definitions);
  const Override checking(checked_, checked);
  const Activation activation(*this, tree, tree->root, host, Dialect::python, nullptr);
  for (const char* name : {"T", "I", "tvm"}) {
    if (!find(name)) bind(name, Object::of(Package{name, guess_dialect(source->text())}));
  }
  bind("__name__", make_text(source->name()));
  execute(tree->root);
  return definitions;
}

void Interpreter::execute_import(const Node& node) {
  const std::string_view path = text(node[0]);
  if (path == "__future__") return;
  if (node[1] && text(node[1]) == "*") throw Error("a script cannot import *").help("name what it uses");
  const std::string_view top = path.substr(0, path.find('.'));
  const bool gives_top = !node[1] && !node[2];
  Object imported = import_package(gives_top ? top : path, active_->host.get());
  if (node[1])
    imported = as_foreign(imported) ? active_->host->import(path, text(node[1])) : attribute(imported, text(node[1]));
  bind(gives_top ? top : text(node[node[2] ? 2 : 1]), imported);
}

std::optional<Decorator> Interpreter::decorator_of(const Node& decorators) {
  std::optional<Decorator> found;
  for (const Node& node : decorators.children) {
    if (text(node) == "staticmethod") continue;
    const Object value = evaluate(node);
    if (!value.as<Decorator>() || found) {
      throw Error(span(node), "a script takes one decorator: @T.prim_func, @T.macro, @T.inline or @I.ir_module");
    }
    found = *value.as<Decorator>();
  }
  return found;
}

void Interpreter::execute_def(const Node& node) {
  const Def def(node);
  const std::optional<Decorator> decorator = decorator_of(def.decorators);
  if (!decorator) return bind(text(def.name), closure_of(node, Dialect::python, true));
  if (decorator->kind == Decorator::Kind::module) throw Error("@I.ir_module stands above a class");
  if (decorator->kind == Decorator::Kind::macro) {
    return bind(text(def.name), closure_of(node, decorator->dialect, decorator->hygienic));
  }
  if (builder_) throw Error("a function cannot be defined within another").help("use @T.inline");
  const Object function = Object::of(read_function(active_->tree, node, *decorator, active_->host));
  bind(text(def.name), function);
  if (definitions_ && repeating_ == 0) definitions_->emplace_back(text(def.name), function);
}

void Interpreter::execute_class(const Node& node) {
  const std::optional<Decorator> decorator = decorator_of(node[1]);
  if (!decorator || decorator->kind != Decorator::Kind::module || builder_) {
    throw Error("a class in a script must stand outside functions, under @I.ir_module");
  }
  ir::Module module;
  const Override checking(checked_, checked_ && decorator->checked);
  {
    const Override apart(definitions_, nullptr);
    const Override attrs(module_attrs_, &module.attrs);
    const Activation around(*this, active_->tree, node[0], active_->host, Dialect::python, active_);
    bind(text(node[0]), Object::of(OpenModule(around.tree, node)));
    const Activation activation(*this, active_->tree, node, active_->host, Dialect::python, active_);
    execute(node[2]);
    std::unordered_set<std::string_view> seen;
    for (const std::string_view name : activation.bound) {
      const auto* function = activation.names.at(name).back().value.as<ir::Function>();
      if (function && seen.insert(name).second) module.functions.push_back({std::string(name), *function});
    }
  }
  if (checked_) ir::verify(module);
  const Object result = Object::of(std::move(module));
  bind(text(node[0]), result);
  if (definitions_ && repeating_ == 0) definitions_->emplace_back(text(node[0]), result);
}

Object Interpreter::read_definition(const Ref<Tree>& tree, const Decorator& decorator, const Ref<Host>& host) {
  if (decorator.kind == Decorator::Kind::function) return Object::of(read_function(tree, tree->root, decorator, host));
  return Object::of(Closure{tree, &tree->root, decorator.dialect, host, nullptr, decorator.hygienic});
}

ir::Function Interpreter::read_function(const Ref<Tree>& tree, const Node& node, const Decorator& decorator,
                                        const Ref<Host>& host) {
  const Def def(node);
  FunctionBuilder builder(
      {.name = std::string(tree->text(def.name)), .is_private = decorator.is_private, .span = tree->span(node)});
  const Override building(builder_, &builder);
  const Override own_sizes(sizes_, {});
  Activation activation(*this, tree, node, host, decorator.dialect, active_);
  activation.is_function = true;
  try {
    read_parameters(def);
    // As in Python, a body does not see the names of its class.
    if (activation.outer && activation.outer->node.kind == Kind::class_def) activation.outer = activation.outer->outer;
    execute(def.body);
    ir::Function function = builder.finish();
    // A module verifies its functions together.
    if (checked_ && decorator.checked && !module_attrs_) ir::verify(function);
    if (!decorator.checked && module_attrs_) checked_ = false;
    return function;
  } catch (Error& error) {
    error.locate(tree->span(node));
    throw;
  }
}

void Interpreter::read_parameters(const Def& def) {
  const Override as_signature(active_->in_signature, true);
  for (const Node& size : def.sizes.children)
    bind(text(size[0]), this->size(text(size[0]), dtypes::i64, span(size)), true);
  // Scalars come first, since the shape of an earlier parameter may name them.
  const std::vector<Node>& nodes = def.parameters.children;
  std::vector<ir::Param> params(nodes.size());
  std::unordered_set<std::string_view> names;
  for (size_t at = 0; at < nodes.size(); ++at) {
    const std::string_view name = text(nodes[at][0]);
    if (!names.insert(name).second) throw Error(span(nodes[at]), cat("two parameters are named '", name, "'"));
    if (!is_plain_type(nodes[at][1])) continue;
    params[at] = read_parameter(nodes[at]);
    const std::optional<Object> hidden = find(name);
    if (!params[at].buffer && (!hidden || hidden->expr())) bind(name, params[at].var);
  }
  for (size_t at = 0; at < nodes.size(); ++at) {
    if (!params[at].var) params[at] = read_parameter(nodes[at]);
    // A parameter may be called T, and the annotations after it still need the module of that name.
    if (!params[at].buffer || !find(text(nodes[at][0]))) {
      bind(text(nodes[at][0]), params[at].buffer ? Object::of(params[at].buffer) : params[at].var);
    }
  }
  builder_->function().return_type = result_type(def);
  for (size_t at = 0; at < nodes.size(); ++at) {
    bind(text(nodes[at][0]), params[at].buffer ? Object::of(params[at].buffer) : params[at].var, !params[at].buffer);
    builder_->add_parameter(params[at]);
  }
}

Object Interpreter::read_annotation(const Node& annotation, const Node* target) {
  const Object value = evaluate(annotation, target);
  const auto* quoted = value.as<std::string>();
  if (!quoted) return value;
  if (const std::optional<DType> dtype = DType::find(*quoted)) return Object::of(Type{*dtype});
  const Span place = span(annotation);
  const Ref<Tree> tree = read_quoted(*quoted, place);
  Activation activation(*this, tree, tree->root, active_->host, Dialect::python, active_);
  activation.stands_for = place;
  activation.in_signature = true;
  return evaluate(tree->root);
}

ir::Param Interpreter::read_parameter(const Node& parameter) {
  const std::string name(text(parameter[0]));
  const Span place = span(parameter[0]);
  if (parameter[0].kind != Kind::name) throw Error(place, "a function takes a fixed list of parameters");
  if (!parameter[1]) {
    throw Error(place, cat("the parameter '", name, "' has no type"))
        .help("annotate it with T.Buffer(shape, dtype), T.handle, or a scalar type such as T.int32");
  }
  const std::optional<Object> evaluated = active_->host ? active_->host->annotation(name) : std::nullopt;
  const Object annotation = evaluated ? *evaluated : read_annotation(parameter[1], &parameter[0]);
  if (const ir::Buffer shaped = try_buffer(annotation)) {
    ir::BufferFields fields = *shaped;
    fields.name = name;
    fields.data = {};
    fields.span = place;
    for (ir::Exprs* sizes : {&fields.shape, &fields.strides}) {
      for (ir::Expr& size : *sizes) {
        // Python evaluated each annotation alone, so one name has become several variables.
        if (evaluated)
          size = ir::rewrite_exprs(size, [&](const ir::Expr& part) {
            return part.as<ir::Variable>() ? sizes_.try_emplace(part.as_var()->name, part.as_var()).first->second
                                           : part;
          });
      }
    }
    const ir::Buffer buffer(std::move(fields));
    return {buffer->data, buffer};
  }
  const auto* type = annotation.as<Type>();
  if (type ? type->dtype.is_void() || type->shape : !annotation.expr().as<ir::Variable>()) {
    throw Error(span(parameter[1]), cat("the type of '", name, "' cannot be ", describe(annotation)))
        .help("use T.Buffer(shape, dtype), T.handle, or a scalar type such as T.int32");
  }
  ir::Variable fields = type ? ir::Variable{"", type->dtype} : annotation.expr().get<ir::Variable>();
  fields.name = name;
  return {ir::Var(std::move(fields), place)};
}

DType Interpreter::result_type(const Def& def) {
  const Object annotation = read_annotation(def.result, nullptr);
  if (annotation.is_none()) return dtypes::none;
  return annotation.expr() ? annotation.expr().dtype() : to_dtype(annotation);
}

}  // namespace stratir::script
