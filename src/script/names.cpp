#include <algorithm>

#include "ir/build.h"
#include "ir/visit.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "script/syntax/lexer.h"
#include "support/error.h"

namespace stratir::script {

using Kind = Node::Kind;

Interpreter::Activation::Activation(Interpreter& interpreter, Ref<Tree> syntax, const Node& running, Ref<Host> around,
                                    Dialect meaning, Activation* enclosing)
    : owner(interpreter),
      tree(std::move(syntax)),
      node(running),
      host(std::move(around)),
      dialect(meaning),
      outer(enclosing),
      caller(std::exchange(interpreter.active_, this)) {}

Span Interpreter::span(const Node& node) const {
  return active_->stands_for ? active_->stands_for : active_->tree->span(node);
}

const Interpreter::Binding* Interpreter::find_binding(std::string_view name) const {
  for (const Activation* activation = active_; activation; activation = activation->outer) {
    const auto found = activation->names.find(name);
    if (found != activation->names.end() && !found->second.empty()) return &found->second.back();
  }
  return nullptr;
}

std::optional<Object> Interpreter::find(std::string_view name) {
  if (const Binding* binding = find_binding(name)) return binding->value;
  if (active_->host) {
    if (auto value = active_->host->lookup(name, active_->in_signature)) return value;
  }
  if (const auto size = sizes_.find(std::string(name)); size != sizes_.end()) return size->second;
  return find_global(name);
}

Object Interpreter::lookup(const Node& name) {
  if (const std::optional<Object> value = find(text(name))) {
    const auto* load = value->expr().as<ir::Load>();
    return load && scalars_.contains(load->buffer) ? ir::Expr(*load, span(name)) : *value;
  }
  Error error(span(name), cat("the name '", text(name), "' is not defined"));
  if (active_->names.contains(text(name))) {
    throw std::move(error).help("a name ends with the loop, block or branch that defines it: define it further out");
  }
  std::vector<std::string> known = active_->host ? active_->host->names() : std::vector<std::string>();
  for (const Activation* activation = active_; activation; activation = activation->outer) {
    known.insert(known.begin(), activation->bound.begin(), activation->bound.end());
  }
  const std::string near = nearest_word(text(name), known);
  throw near.empty() ? std::move(error) : std::move(error).help(cat("did you mean '", near, "'?"));
}

/// Python takes names that differ only in their Unicode form for one, and here they would be two.
void Interpreter::check_spelling(std::string_view name) {
  if (!active_->host || std::none_of(name.begin(), name.end(), [](char c) { return (c & 0x80) != 0; })) return;
  const Object normal =
      ask_host("__import__('unicodedata').normalize('NFKC', a)", make_text(std::string(name)), {}, "");
  const std::string& first = spellings_.try_emplace(to_text(normal), name).first->second;
  if (first == name) return;
  throw Error(cat("'", name, "' and '", first, "' are one name to Python, and are spelt with different characters"))
      .help("copy one spelling over the other");
}

void Interpreter::bind(std::string_view name, Object value, bool is_fixed) {
  check_spelling(name);
  value.is_meta = false;
  if (const ir::Var var = value.expr() ? value.expr().as_var() : ir::Var()) named_.insert(var);
  if (const auto* buffer = value.as<ir::Buffer>()) {
    for (const ir::Expr& size : (*buffer)->shape) {
      if (size.as<ir::Variable>()) named_.insert(size.as_var());
    }
  }
  active_->names[name].push_back({std::move(value), active_->scope, is_fixed});
  active_->bound.push_back(name);
}

void Interpreter::scoped(FunctionRef<void()> run) {
  const Override inner(active_->scope, active_->scope + 1);
  const size_t before = active_->bound.size();
  run();
  for (; active_->bound.size() > before; active_->bound.pop_back()) active_->names[active_->bound.back()].pop_back();
}

void Interpreter::for_each_target(const Node& target, const Object& value,
                                  FunctionRef<void(const Node&, const Object&)> each) {
  if (target.kind != Kind::tuple && target.kind != Kind::list) return each(target, value);
  const std::vector<Node>& targets = target.children;
  // `i, = T.grid(n)` and `(vi,) = T.axis.remap("S", [i])` unpack a single value.
  const Objects items = value.expr() && targets.size() == 1 ? Objects{value} : iterate(value);
  const auto stars =
      std::count_if(targets.begin(), targets.end(), [](const Node& node) { return node.kind == Kind::starred; });
  if (stars > 1 || (stars == 1 ? items.size() + 1 < targets.size() : items.size() != targets.size())) {
    throw Error(span(target), cat(targets.size(), " names are given ", items.size(), " values"));
  }
  auto next = items.begin();
  for (const Node& part : targets) {
    const bool starred = part.kind == Kind::starred;
    const auto first =
        std::exchange(next, next + (starred ? static_cast<ptrdiff_t>(items.size() + 1 - targets.size()) : 1));
    Object item = starred ? make_list({first, next}, List::Kind::list) : *first;
    item.is_meta |= value.is_meta;
    for_each_target(starred ? part[0] : part, item, each);
  }
}

void Interpreter::bind_targets(const Node& target, const Object& value, bool is_fixed) {
  for_each_target(target, value, [&](const Node& name, const Object& item) {
    if (name.kind != Kind::name) throw Error(span(name), "a name is needed here");
    bind(text(name), item, is_fixed);
  });
}

std::string Interpreter::target_name(std::string_view fallback, size_t index) const {
  const Node* target = target_;
  if (target && (target->kind == Kind::tuple || target->kind == Kind::list)) {
    target = index < target->children.size() ? &target->children[index] : nullptr;
  } else if (index > 0) {
    target = nullptr;
  }
  return std::string(target && target->kind == Kind::name ? text(*target) : fallback);
}

ir::Var Interpreter::size(std::string_view name, DType dtype, const Span& span) {
  ir::Var& var = sizes_[std::string(name)];
  if (!var) var = ir::Var(std::string(name), dtype, span);
  return var;
}

ir::Var Interpreter::declare(ir::Variable fields, const Span& span) {
  const auto quoted = sizes_.find(fields.name);
  if (quoted != sizes_.end() && fields.dtype.is_integer() && active_ && !active_->in_signature && active_->scope == 0) {
    named_.erase(quoted->second);
    return quoted->second;
  }
  ir::Var var(std::move(fields), span);
  if (builder_) builder_->announce(var);
  return var;
}

void Interpreter::bind_quoted_names(const Node& node) {
  if (node.kind == Kind::name) {
    const std::optional<Object> known = find(text(node));
    if (known && known->expr()) return;
    // Each block that matches a buffer defines the sizes that it names.
    const bool is_local = builder_ && builder_->in_block() && !sizes_.contains(std::string(text(node)));
    bind(text(node), is_local ? ir::Var(std::string(text(node)), dtypes::i32, span(node))
                              : size(text(node), dtypes::i32, span(node)));
  } else if (node.kind != Kind::attribute) {
    for (size_t at = node.kind == Kind::call ? 1 : 0; at < node.children.size(); ++at) bind_quoted_names(node[at]);
  }
}

Object Interpreter::quoted_size(const std::string& text, const Span& span) {
  const Ref<Tree> tree = read_quoted(text, span);
  Activation activation(*this, tree, tree->root, active_ ? active_->host : Ref<Host>(), Dialect::python, active_);
  activation.stands_for = span;
  if (!find("T")) bind("T", Object::of(Package{"T"}));
  bind_quoted_names(tree->root);
  return evaluate(tree->root);
}

ir::Expr Interpreter::make_scalar(const std::string& name, DType dtype, ir::Scope scope, const Span& span) {
  if (dtype.is_void() || dtype.is_handle())
    throw Error(span, cat("the scalar '", name, "' cannot have the type ", dtype));
  const ir::Buffer buffer({.name = name, .dtype = dtype, .shape = {ir::integer(1)}, .scope = scope, .span = span});
  function_builder("a scalar").allocate(buffer, {}, span);
  scalars_.insert(buffer);
  return ir::load(buffer, {ir::integer(0)}, span);
}

}  // namespace stratir::script
