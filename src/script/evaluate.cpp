#include <algorithm>

#include "ir/build.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "script/limits.h"
#include "script/operators.h"
#include "script/syntax/lexer.h"
#include "support/error.h"

namespace stratir::script {
namespace {

using Kind = Node::Kind;

Objects entries_of(const Object& object) {
  const Object plain = unwrapped(object);
  const auto* dict = plain.as<List>();
  if (!dict || dict->kind != List::Kind::dict) refuse("a dict after **", object);
  return dict->items;
}

}  // namespace

void Interpreter::count_steps(size_t steps) {
  if (depth_ > max_nesting) throw Error(cat("this is nested too deeply: the limit is ", max_nesting, " levels"));
  if ((repeated_steps_ += steps) > max_repeated_steps) {
    throw Error(cat("this script takes too long to expand: the limit is ", max_repeated_steps, " steps"));
  }
}

Object Interpreter::evaluate(const Node& node, const Node* target) {
  const Override deeper(depth_, depth_ + 1);
  try {
    count_steps(repeating_ > 0 ? 1 : 0);
    Object value = evaluate_kind(node, target);
    if (const auto* list = value.as<List>(); list && list->weight > node.end - node.begin)
      count_steps(list->weight / 8);
    return value;
  } catch (Error& error) {
    error.locate(span(node));
    throw;
  }
}

Object Interpreter::evaluate_kind(const Node& node, const Node* target) {
  switch (node.kind) {
    case Kind::absent:
      return {};
    case Kind::name:
      return lookup(node);
    case Kind::constant:
      return text(node) == "True" || text(node) == "False" ? Object::boolean(text(node) == "True") : Object();
    case Kind::number:
      return read_number(text(node));
    case Kind::text:
      return evaluate_text(node);
    case Kind::host_only:
      if (!active_->host) throw Error("this expression can only be evaluated with Python present");
      return active_->host->evaluate(text(node), [&](std::string_view name) { return find(name); });
    case Kind::attribute:
      return attribute(evaluate(node[0]), text(node[1]));
    case Kind::subscript: {
      const Object object = evaluate(node[0]);
      const Object index = evaluate(node[1]);
      const Override named(target_, target);
      return subscript(object, index, span(node));
    }
    case Kind::slice:
    case Kind::tuple:
    case Kind::list:
    case Kind::comprehension:
      return evaluate_list(node, target);
    case Kind::dict:
      return evaluate_dict(node);
    case Kind::call:
      return evaluate_call(node, target);
    case Kind::unary:
    case Kind::chain:
      return evaluate_chain(node);
    case Kind::comparison:
      return evaluate_comparison(node);
    case Kind::conditional:
      return evaluate_conditional(node, target);
    case Kind::lambda:
      return closure_of(node, Dialect::python, true);
    default:
      throw Error("this cannot stand where a value is needed");
  }
}

Object Interpreter::evaluate_text(const Node& node) {
  std::string joined;
  for (const Node& part : node.children) joined += decode_text(active_->tree->span(part));
  return make_text(std::move(joined));
}

Object Interpreter::evaluate_list(const Node& node, const Node* target) {
  Objects items;
  if (node.kind == Kind::comprehension) {
    const Override repeated(repeating_, repeating_ + 1);
    comprehend(node, 1, items);
    return make_list(std::move(items), List::Kind::list);
  }
  const bool is_unpacked = target && (target->kind == Kind::tuple || target->kind == Kind::list) &&
                           target->children.size() == node.children.size();
  items.reserve(node.children.size());
  for (size_t at = 0; at < node.children.size(); ++at) {
    if (node[at].kind != Kind::starred) {
      items.push_back(evaluate(node[at], is_unpacked ? &(*target)[at] : nullptr));
      continue;
    }
    for (Object& item : iterate(evaluate(node[at][0]))) items.push_back(std::move(item));
    check_item_count(items.size());
  }
  return make_list(std::move(items), node.kind == Kind::tuple  ? List::Kind::tuple
                                     : node.kind == Kind::list ? List::Kind::list
                                                               : List::Kind::slice);
}

void Interpreter::comprehend(const Node& node, size_t clause, Objects& items) {
  const Override deeper(depth_, depth_ + 1);
  if (clause == node.children.size()) {
    items.push_back(evaluate(node[0]));
    check_item_count(items.size());
  } else if (node[clause].kind != Kind::for_loop) {
    if (truthy(evaluate(node[clause]))) comprehend(node, clause + 1, items);
  } else {
    for (const Object& item : iterate(evaluate(node[clause][1]))) {
      scoped([&] {
        bind_targets(node[clause][0], item, false);
        comprehend(node, clause + 1, items);
      });
    }
  }
}

Object Interpreter::evaluate_dict(const Node& node) {
  Objects entries;
  for (const Node& entry : node.children) {
    if (entry.kind == Kind::tuple) {
      entries.push_back(make_list({evaluate(entry[0]), evaluate(entry[1])}));
      continue;
    }
    for (Object& pair : entries_of(evaluate(entry[0]))) entries.push_back(std::move(pair));
    check_item_count(entries.size());
  }
  return make_list(std::move(entries), List::Kind::dict);
}

Object Interpreter::ask_host(std::string_view expression, const Object& a, const Object& b, std::string cause) {
  if (!active_ || !active_->host) throw Error(std::move(cause));
  return active_->host->evaluate(expression, [&](std::string_view name) {
    return name == "a" ? a : name == "b" ? b : std::optional<Object>();
  });
}

Object Interpreter::operate(Operator op, const Object& a, const Object& b, const Span& span) {
  if (std::optional<Object> result = apply_binary(op, a, b, span)) return *result;
  return ask_host(cat("a ", symbol_of(op), " b"), a, b,
                  cat("'", symbol_of(op), "' does not take ", describe(a), " and ", describe(b)));
}

Object Interpreter::evaluate_chain(const Node& node) {
  Object value = evaluate(node[0]);
  Span so_far = span(node);
  if (node.kind == Kind::unary) {
    const std::string_view symbol = symbol_of(node[0].op);
    if (std::optional<Object> result = apply_unary(node[0].op, value, so_far)) return *result;
    return ask_host(cat(symbol, " a"), value, {}, cat("'", symbol, "' does not take ", describe(value)));
  }
  for (size_t at = 1; at < node.children.size(); ++at) {
    const Operator op = node[at].op;
    if (!active_->stands_for) so_far.end = at + 1 == node.children.size() ? node.end : node[at].end;
    if ((op == Operator::logical_and || op == Operator::logical_or) && !is_dynamic(value)) {
      if (truthy(value) == (op == Operator::logical_or)) return value;
      value = evaluate(node[at]);
    } else {
      value = operate(op, value, evaluate(node[at]), so_far);
    }
  }
  return value;
}

Object Interpreter::evaluate_comparison(const Node& node) {
  Object left = evaluate(node[0]);
  Object all = Object::boolean(true);
  for (size_t at = 1; at < node.children.size() && (is_dynamic(all) || truthy(all)); ++at) {
    Object right = evaluate(node[at]);
    Object holds = operate(node[at].op, left, right, span(node));
    all = is_dynamic(all) ? operate(Operator::logical_and, all, holds, span(node)) : std::move(holds);
    left = std::move(right);
  }
  return all;
}

Object Interpreter::evaluate_conditional(const Node& node, const Node* target) {
  const Object condition = evaluate(node[1]);
  if (!is_dynamic(condition)) return evaluate(node[truthy(condition) ? 0 : 2], target);
  const size_t before = builder_ ? builder_->progress() : 0;
  const ir::Expr if_true = to_expr(evaluate(node[0]), span(node[0]));
  const ir::Expr if_false = to_expr(evaluate(node[2]), span(node[2]));
  if (builder_ && builder_->progress() != before) {
    throw Error("a side of this conditional value pastes statements, which would always run")
        .help("use an `if` statement");
  }
  return ir::if_then_else(to_flags(condition, span(node[1])), if_true, if_false, span(node));
}

Object Interpreter::evaluate_call(const Node& node, const Node* target) {
  const Object callee = evaluate(node[0]);
  const auto* native = callee.as<Native>();
  const Node* passed_on = native && native->builtin->name.ends_with(".meta_var") ? target : nullptr;
  Arguments arguments;
  arguments.positional.reserve(node.children.size() - 1);
  for (size_t at = 1; at < node.children.size(); ++at) {
    const Node& argument = node[at];
    if (argument.kind == Kind::keyword) {
      arguments.named.emplace_back(text(argument[0]), evaluate(argument[1]));
    } else if (argument.kind == Kind::starred) {
      for (Object& item : iterate(evaluate(argument[0]))) arguments.positional.push_back(std::move(item));
    } else if (argument.kind == Kind::double_starred) {
      for (const Object& entry : entries_of(evaluate(argument[0]))) {
        arguments.named.emplace_back(to_text(entry.as<List>()->items[0]), entry.as<List>()->items[1]);
      }
    } else {
      arguments.positional.push_back(evaluate(argument, passed_on));
    }
    check_item_count(arguments.positional.size() + arguments.named.size());
  }
  const Override named(target_, target);
  const Override located(call_span_, span(node));
  return call(callee, std::move(arguments), span(node));
}

Object Interpreter::closure_of(const Node& node, Dialect dialect, bool hygienic) {
  return Object::of(Closure{active_->tree, &node, dialect, active_->host, &active_->node, hygienic});
}

Object Interpreter::call_closure(const Closure& closure, const Arguments& arguments, const Span& span) {
  const auto running = [&](const Node* node) {
    Activation* activation = active_;
    while (activation && &activation->node != node) activation = activation->caller;
    return activation;
  };
  Activation* outer = closure.hygienic ? running(closure.defined_in) : active_;
  if (!outer) outer = running(&closure.tree->root);
  // The root of a macro that Python defined is its own `def`, and a call does not see the names of its caller.
  if (outer && &outer->node == closure.node && closure.hygienic) outer = nullptr;
  const Ref<Host> host = closure.hygienic || !active_ ? closure.host : active_->host;
  const Override repeated(repeating_, repeating_ + 1);
  const Override unnamed(target_, nullptr);
  Activation activation(*this, closure.tree, *closure.node, host, closure.dialect, outer);
  const Def def(*closure.node);
  try {
    bind_arguments(def, arguments);
    if (closure.node->kind == Kind::lambda) return evaluate(def.body);
    if (builder_) {
      builder_->scope([&] { execute(def.body); });
    } else {
      execute(def.body);
    }
  } catch (Error& error) {
    constexpr int callers_shown = 4;
    if (!error.span() || !span || repeating_ > callers_shown) throw;
    throw std::move(error).also(span, "called from here");
  }
  return activation.returned.value_or(Object());
}

void Interpreter::bind_arguments(const Def& def, const Arguments& arguments) {
  auto next = arguments.positional.begin();
  auto named = arguments.named;
  for (const Node& parameter : def.parameters.children) {
    const Node& name = parameter[0];
    const auto given =
        std::find_if(named.begin(), named.end(), [&](const auto& entry) { return entry.first == text(name); });
    if (name.kind == Kind::starred) {
      if (!name[0] && next != arguments.positional.end()) break;
      bind(text(name[0]), make_list({std::exchange(next, arguments.positional.end()), arguments.positional.end()}));
    } else if (name.kind == Kind::double_starred) {
      Objects entries;
      for (const auto& [key, value] : std::exchange(named, {})) entries.push_back(make_list({make_text(key), value}));
      bind(text(name[0]), make_list(std::move(entries), List::Kind::dict));
    } else if (next != arguments.positional.end()) {
      bind(text(name), *next++);
    } else if (given != named.end()) {
      bind(text(name), given->second);
      named.erase(given);
    } else if (parameter[2]) {
      const Override as_signature(active_->in_signature, true);
      bind(text(name), evaluate(parameter[2]));
    } else {
      throw Error(cat("'", text(def.name), "' needs the argument '", text(name), "'"));
    }
  }
  if (next != arguments.positional.end()) throw Error(cat("'", text(def.name), "' is given too many arguments"));
  if (!named.empty()) throw Error(cat("'", text(def.name), "' has no further argument '", named[0].first, "'"));
}

}  // namespace stratir::script
