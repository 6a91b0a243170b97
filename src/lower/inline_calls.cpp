#include "lower/inline_calls.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "lower/remove_returns.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

constexpr int64_t max_inlined_statements = 1 << 18;
constexpr size_t max_call_depth = 100;

bool is_function_call(const Expr& expr) { return is_call_of(expr, Intrinsic::call_function); }

bool has_call(const Expr& expr) { return expr.has_effect() && any_expr(expr, &is_function_call); }

class Inliner final : public Rewriter {
 public:
  Inliner(const Function& function, const Module& module) : module_(module) {
    for (const Param& param : function.params) {
      if (param.buffer) buffer_at_[param.var] = param.buffer;
    }
  }

 private:
  Stmt visit(const Stmt& stmt) override {
    const auto* loop = stmt.as<While>();
    if (loop && has_call(loop->condition)) {
      const Stmt leave = guard(logical_not(loop->condition), Stmt(Jump{true}, stmt.span()));
      return visit(Stmt(While{boolean(true), sequence({leave, loop->body})}, stmt.span()));
    }
    Stmts outer = std::exchange(prelude_, {});
    const auto* evaluate = stmt.as<Evaluate>();
    if (evaluate && is_function_call(evaluate->value)) {
      expand(evaluate->value, {});
    } else {
      const Stmt result = descend(stmt);
      prelude_.push_back(result);
    }
    return sequence(std::exchange(prelude_, std::move(outer)));
  }

  Expr visit(const Expr& expr) override {
    if (!expr.has_effect()) return descend(expr);
    if (is_function_call(expr)) return value_of(expr);
    const auto* choice = expr.as<Select>();
    if (choice && choice->lazy && (has_call(choice->if_true) || has_call(choice->if_false))) {
      return branch(*choice, expr.span());
    }
    const auto* pair = expr.as<Binary>();
    if (!pair || !is_logical(pair->op) || !has_call(pair->b)) return descend(expr);
    const bool is_and = pair->op == BinaryOp::logical_and;
    return branch({pair->a, is_and ? pair->b : boolean(true), is_and ? boolean(false) : pair->b}, expr.span());
  }

  Buffer declare(const Buffer& buffer, bool owns_data) override {
    Buffer declared = Rewriter::declare(buffer, owns_data);
    buffer_at_.try_emplace(declared->data, declared);
    return declared;
  }

  /// A call that only one side makes must not run before the choice.
  Expr branch(const Select& choice, const Span& span) {
    if (choice.condition.dtype().is_vector()) throw Error(span, "a function cannot be called under a vector condition");
    const Buffer chosen = scalar_buffer("chosen", choice.if_true.dtype(), span);
    const Stmt result = visit(Stmt(If{choice.condition, store(chosen, {integer(0)}, choice.if_true, span),
                                      store(chosen, {integer(0)}, choice.if_false, span)},
                                   span));
    prelude_.push_back(sequence({Stmt(Allocate{chosen}, span), result}));
    return load(chosen, {integer(0)}, span);
  }

  Expr value_of(const Expr& call) {
    const std::string& name = call.get<Call>().name;
    if (call.dtype().is_void() || call.dtype().is_handle()) {
      throw Error(call.span(), cat("'", name, "' returns no number, so this call has no value"));
    }
    const Buffer result = scalar_buffer(cat(name, "_result"), call.dtype(), call.span());
    prelude_.emplace_back(Allocate{result}, call.span());
    expand(call, result);
    return load(result, {integer(0)}, call.span());
  }

  /// Adds the callee's body to the prelude. Its value goes to `result`, if that is not null.
  void expand(const Expr& expr, const Buffer& result) {
    const auto& call = expr.get<Call>();
    const Function& callee = find_callee(call, expr.span());
    const Exprs args = rewrite(call.args);
    Stmts body = bind_parameters(callee, args, expr.span());
    body.push_back(remove_returns(callee.body, result));
    const Stmt copy = renew_definitions(sequence(std::move(body)));
    for_each_stmt(copy, [&](const Stmt&) { ++statements_; });
    if (statements_ > max_inlined_statements) {
      throw Error(expr.span(), cat("with its calls written out, this function has more than ", max_inlined_statements,
                                   " statements"))
          .help("make the calls from a loop");
    }
    active_.push_back(&callee);
    const Stmt inlined = visit(copy);
    active_.pop_back();
    prelude_.push_back(inlined);
  }

  const Function& find_callee(const Call& call, const Span& span) const {
    const Function* callee = module_.find(call.name);
    if (!callee) {
      throw Error(span, cat("there is no function '", call.name, "' to call"))
          .help("build the whole module that holds both functions");
    }
    if (std::find(active_.begin(), active_.end(), callee) != active_.end()) {
      throw Error(span, cat("'", call.name, "' calls itself, and recursion is not supported")).help("use a loop");
    }
    if (active_.size() >= max_call_depth)
      throw Error(span, cat("calls are nested more than ", max_call_depth, " deep"));
    if (callee->params.size() != call.args.size()) {
      throw Error(
          span, cat("'", call.name, "' takes ", callee->params.size(), " arguments, and is given ", call.args.size()));
    }
    return *callee;
  }

  Stmts bind_parameters(const Function& callee, const Exprs& args, const Span& span) const {
    Stmts bindings;
    for (size_t at = 0; at < args.size(); ++at) {
      const Var& var = callee.params[at].var;
      bindings.emplace_back(Let{var, cast(var.dtype(), args[at], span)}, span);
    }
    for (const Var& size : symbolic_sizes(callee)) {
      bindings.emplace_back(Let{size, cast(size.dtype(), find_size(callee, args, size, span))}, span);
    }
    for (const Param& param : callee.params) {
      if (param.buffer) bindings.emplace_back(View{param.buffer}, span);
    }
    return bindings;
  }

  /// A pointer carries no shape, but that of a whole buffer is known here.
  Expr find_size(const Function& callee, const Exprs& args, const Var& size, const Span& span) const {
    for (size_t at = 0; at < args.size(); ++at) {
      const Buffer& wanted = callee.params[at].buffer;
      if (!wanted) continue;
      if (wanted->elem_offset.same_as(size)) return integer(0);
      const auto given = buffer_at_.find(args[at].as_var());
      if (given == buffer_at_.end() || given->second->shape.size() != wanted->shape.size()) continue;
      for (size_t axis = 0; axis < wanted->shape.size(); ++axis) {
        if (wanted->shape[axis].same_as(size)) return given->second->shape[axis];
        if (!wanted->strides.empty() && wanted->strides[axis].same_as(size)) return strides_of(given->second)[axis];
      }
    }
    throw Error(span, cat("this call does not say what the size '", size->name, "' of '", callee.name, "' is"))
        .help("make the size a scalar parameter");
  }

  const Module& module_;
  Stmts prelude_;  ///< What must run before the statement in hand.
  std::vector<const Function*> active_;
  std::unordered_map<Var, Buffer> buffer_at_;
  int64_t statements_ = 0;
};

}  // namespace

Function inline_calls(const Function& function, const Module& module) {
  bool calls = false;
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    for_each_child(stmt, [&](const Expr& expr) { calls = calls || has_call(expr); }, {});
  });
  return calls ? Inliner(function, module).rewrite(function) : function;
}

}  // namespace stratir::lower
