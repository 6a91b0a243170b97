#include "ir/build.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "support/error.h"

namespace stratir::script {
namespace {

using Kind = Node::Kind;

/// TVM 0.27 prints a message as the kind of error and a list of parts.
std::string message_of(const Object& message) {
  if (message.is_none()) return "";
  const Objects parts = to_list(message);
  std::string joined;
  for (const Object& part : parts.size() == 2 && parts[1].as<List>() ? to_list(parts[1]) : parts)
    joined += to_text(part);
  return joined;
}

}  // namespace

FunctionBuilder& Interpreter::function_builder(std::string_view what) const {
  if (!builder_) throw Error(cat(what, " can only stand in a function with @T.prim_func"));
  return *builder_;
}

void Interpreter::execute(const Node& node) {
  const Override deeper(depth_, depth_ + 1);
  try {
    count_steps(repeating_ > 0 ? 1 : 0);
    execute_kind(node);
  } catch (Error& error) {
    error.locate(span(node));
    throw;
  }
}

void Interpreter::execute_kind(const Node& node) {
  switch (node.kind) {
    case Kind::absent:
    case Kind::text:
      return;
    case Kind::block:
      for (auto child = node.children.begin(); child != node.children.end() && !active_->returned; ++child)
        execute(*child);
      return;
    case Kind::assign:
      return execute_assign(node);
    case Kind::augmented:
      return execute_augmented(node);
    case Kind::annotated:
      return execute_annotated(node);
    case Kind::for_loop:
      return execute_for(node);
    case Kind::while_loop:
      return execute_while(node);
    case Kind::branch:
      return execute_branch(node);
    case Kind::with:
      return execute_with(node);
    case Kind::assertion:
      return execute_assert(node);
    case Kind::returns:
      return execute_return(node);
    case Kind::def:
      return execute_def(node);
    case Kind::class_def:
      return execute_class(node);
    case Kind::import:
      return execute_import(node);
    case Kind::jump:
      if (active_->loops == 0) throw Error(cat("'", text(node), "' is not inside a loop of the program"));
      return builder_->emit(ir::Stmt(ir::Jump{text(node) == "break"}, span(node)));
    case Kind::other:
      if (text(node) == "nonlocal") return;
      throw Error(cat("'", text(node), "' cannot be used in a script"));
    default:
      const Object value = evaluate(node);
      if (active_->dialect != Dialect::python && !value.expr().as<ir::Variable>()) emit(value, span(node));
  }
}

void Interpreter::emit(const Object& object, const Span& span) {
  if (const auto* stmt = object.as<ir::Stmt>()) return function_builder("a statement").emit(*stmt);
  if (object.is_none() || try_buffer(object)) return;
  const ir::Expr value = try_expr(object, span);
  if (!value) {
    throw Error(span, cat("this is ", describe(object), ", which is no statement"))
        .help(object.as<Loops>() ? "write `for i in` before it" : "call it, assign it or remove it");
  }
  if (value.dtype() == dtypes::i32 && ir::is_integer(value, 0)) return;
  function_builder("a statement").emit(ir::Stmt(ir::Evaluate{value}, span));
}

ir::Stmt Interpreter::collect(const Node& body) {
  const Override inside(active_->branches, active_->branches + 1);
  return builder_->collect([&] { scoped([&] { execute(body); }); });
}

Object Interpreter::open_loop(const Loops::Loop& loop, std::string name, const Span& span) {
  const DType dtype = loop.extent.dtype();
  const ir::Var var(name, dtype, span);
  if (!loop.step) {
    builder_->open_loop({var, loop.min, loop.extent, {}, loop.kind, loop.axis, loop.annotations}, span);
    return var;
  }
  if (ir::as_integer(loop.step).value_or(1) < 0) {
    throw Error("the step of a loop must be positive").help("count upwards, and subtract the counter from the start");
  }
  const auto evaluated_once = [&](const ir::Expr& value, const char* suffix) -> ir::Expr {
    if (!value.reads_memory()) return value;
    const ir::Var held(name + suffix, dtype, span);
    builder_->bind(held, value, span);
    return held;
  };
  const ir::Expr start = evaluated_once(loop.min, "_start");
  const ir::Expr step = evaluated_once(loop.step, "_step");
  builder_->open_loop({var, ir::constant(dtype, 0), loop.extent, {}, loop.kind, loop.axis, loop.annotations}, span);
  return var * step + start;
}

void Interpreter::execute_for(const Node& node) {
  const Object range = evaluate(node[1]);
  if (active_->dialect == Dialect::python) {
    const Override repeated(repeating_, repeating_ + 1);
    for (const Object& item : iterate(range)) {
      bind_targets(node[0], item, false);
      execute(node[2]);
    }
    return;
  }
  const auto* nest = range.as<Loops>();
  if (!nest) {
    throw Error(span(node[1]), cat("a loop cannot run over ", describe(range)))
        .help("use range, T.grid, T.serial, T.parallel, T.vectorized, T.unroll or T.thread_binding");
  }
  const Override in_loop(active_->loops, active_->loops + 1);
  const Override inside(active_->branches, active_->branches + 1);
  const auto run = [&] {
    const Override named(target_, &node[0]);
    Objects counters;
    for (const Loops::Loop& loop : nest->loops) {
      counters.push_back(open_loop(loop, target_name("i", counters.size()), span(node)));
    }
    bind_targets(node[0], counters.size() == 1 ? counters[0] : make_list(counters), true);
    execute(node[2]);
  };
  function_builder("a loop").scope([&] { scoped(run); });
}

void Interpreter::execute_while(const Node& node) {
  FunctionBuilder& builder = function_builder("a `while` loop");
  const size_t before = builder.progress();
  const ir::Expr condition = to_condition(evaluate(node[0]), span(node[0]));
  if (builder.progress() != before) {
    throw Error(span(node[0]), "this condition pastes statements, which would run only once")
        .help("test it in the body of `while True:`, and leave with `break`");
  }
  const Override in_loop(active_->loops, active_->loops + 1);
  builder.emit(ir::Stmt(ir::While{condition, collect(node[1])}, span(node)));
}

void Interpreter::execute_branch(const Node& node) {
  const Object test = evaluate(node[0]);
  if (!is_dynamic(test) || active_->dialect == Dialect::python) return execute(node[truthy(test) ? 1 : 2]);
  FunctionBuilder& builder = function_builder("a branch");
  ir::If branch{to_condition(test, span(node[0])), collect(node[1])};
  if (node[2]) branch.else_body = collect(node[2]);
  builder.emit(ir::Stmt(std::move(branch), span(node)));
}

void Interpreter::execute_with(const Node& node) {
  FunctionBuilder& builder = function_builder("`with`");
  const auto run = [&] {
    const size_t before = builder.progress();
    Object value;
    {
      const Override opening(in_with_header_, true);
      value = evaluate(node[0], node[1] ? &node[1] : nullptr);
    }
    if (builder.progress() == before && !value.is_none()) {
      throw Error(span(node[0]), cat("`with` cannot open ", describe(value)))
          .help("it takes T.sblock, T.init, T.attr, T.launch_thread and the like");
    }
    if (node[1]) bind_targets(node[1], value, true);
    execute(node[2]);
  };
  builder.scope([&] { scoped(run); });
}

void Interpreter::execute_assert(const Node& node) {
  const Object test = evaluate(node[0]);
  if (active_->dialect == Dialect::python) {
    if (!truthy(test)) throw Error(cat("this assertion fails", node[1] ? ": " : "", message_of(evaluate(node[1]))));
    return;
  }
  ir::Assert assertion{to_condition(test, span(node[0])), message_of(evaluate(node[1]))};
  function_builder("an assertion").emit(ir::Stmt(std::move(assertion), span(node)));
}

void Interpreter::execute_return(const Node& node) {
  const Object value = evaluate(node[0]);
  if (!active_->is_function) {
    if (active_->branches > 0) throw Error("a macro cannot return from within a loop or a branch of the program");
    active_->returned = value;
  } else if (value.as<ir::Stmt>()) {
    emit(value, span(node));
  } else {
    builder_->emit(ir::Stmt(ir::Return{value.is_none() ? ir::Expr() : to_expr(value, span(node[0]))}, span(node)));
  }
}

}  // namespace stratir::script
