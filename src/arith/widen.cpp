#include "arith/widen.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "arith/inequalities.h"
#include "arith/name_sure_loads.h"
#include "arith/scoped_rewriter.h"
#include "ir/build.h"

namespace stratir::arith {
namespace {

using namespace ir;

/// Each masked load in a mask repeats the mask before it, so a chain of conditions doubles in size with each link.
bool is_unwieldy(const Expr& mask) {
  int loads_left = 4;
  return mask && mask.reads_memory() && any_expr(mask, [&](const Expr& part) {
           return part.as<Load>() && part.get<Load>().predicate && part.get<Load>().predicate.reads_memory() &&
                  --loads_left < 0;
         });
}

/// What is the same in all the lanes stays a scalar.
class Widener final : public ScopedRewriter {
 public:
  Widener(const For& loop, Analyzer& analyzer)
      : ScopedRewriter(analyzer), loop_(loop), lanes_(static_cast<int>(*as_integer(loop.extent))) {
    replace(loop.var, ramp(loop.min, integer(1), lanes_));
  }

  Stmt run() {
    const Analyzer::Scope scope(analyzer());
    const Stmt body = rewrite(name_sure_loads(loop_.body));
    return has_failed_ ? Stmt() : body;
  }

 private:
  /// The lanes that run the node in hand.
  struct Mask {
    Expr lanes{};              ///< Null for all of them.
    bool has_any_lane = true;  ///< At least one is sure to.
  };

  template <class Node>
  Node fail(const Node& node) {
    has_failed_ = true;
    return node;
  }

  template <class Node>
  Node under(const Expr& lanes, bool has_any_lane, const Node& node) {
    const Mask outer = mask_;
    if (lanes.dtype().is_vector()) mask_ = {logical_and(outer.lanes, lanes), has_any_lane && !outer.lanes};
    if (is_unwieldy(mask_.lanes)) has_failed_ = true;
    const size_t sure_loads = loads_.size();
    Node result = rewrite(node);
    loads_.resize(sure_loads);
    mask_ = outer;
    return result;
  }

  Expr visit(const Expr& expr) override {
    ++depth_;
    Expr wide = widen_expression(expr);
    if (--depth_ == 0) loads_.clear();
    return wide;
  }

  Expr widen_expression(const Expr& expr) {
    if (has_failed_ || expr.dtype().is_vector() || expr.as<Shuffle>() || expr.has_effect()) return fail(expr);
    if (expr.as<Load>()) return load_once(expr);
    if (expr.as<Select>()) return widen_choice(expr);
    if (expr.as<Call>()) return widen_call(expr);
    if (expr.dtype().is_handle()) return fail(expr);
    const auto* pair = expr.as<Binary>();
    if (!pair) return descend(expr);
    const Expr a = rewrite(pair->a);
    Expr b = is_logical(pair->op) ? under(pair->op == BinaryOp::logical_and ? a : logical_not(a), false, pair->b)
                                  : rewrite(pair->b);
    if (a.same_as(pair->a) && b.same_as(pair->b)) return expr;
    const bool divides = is_division(pair->op) && !a.dtype().is_float();
    // An idle lane has read zero.
    if (divides && mask_.lanes && b.dtype().is_vector()) b = select(mask_.lanes, b, constant(b.dtype(), 1));
    const int lanes = std::max(a.dtype().lanes, b.dtype().lanes);
    return Expr(Binary{pair->op, broadcast(a, lanes), broadcast(b, lanes)}, expr.span());
  }

  Expr widen_choice(const Expr& expr) {
    const auto& choice = expr.get<Select>();
    const Expr condition = rewrite(choice.condition);
    Expr a = choice.lazy ? under(condition, false, choice.if_true) : rewrite(choice.if_true);
    Expr b = choice.lazy ? under(logical_not(condition), false, choice.if_false) : rewrite(choice.if_false);
    const int lanes = std::max({condition.dtype().lanes, a.dtype().lanes, b.dtype().lanes});
    const bool is_lazy = choice.lazy && !condition.dtype().is_vector();
    return Expr(Select{condition, broadcast(a, lanes), broadcast(b, lanes), is_lazy}, expr.span());
  }

  Expr widen_call(const Expr& expr) {
    Call call = expr.get<Call>();
    call.args = rewrite(call.args);
    if (std::none_of(call.args.begin(), call.args.end(), [](const Expr& arg) { return arg.dtype().is_vector(); })) {
      return Expr(std::move(call), expr.span());
    }
    if (call.intrinsic == Intrinsic::likely) return call.args[0];
    if (!is_lanewise(call.intrinsic) && call.intrinsic != Intrinsic::async_copy) return fail(expr);
    for (Expr& arg : call.args) arg = broadcast(arg, lanes_);
    call.dtype = call.dtype.with_lanes(lanes_);
    return Expr(std::move(call), expr.span());
  }

  Expr widen_index(const Buffer& buffer, const Expr& index) {
    Expr wide = rewrite(index);
    if (current(buffer) != buffer) wide = wide * lanes_ + ramp(integer(0), integer(1), lanes_);
    return wide.dtype().is_vector() ? analyzer().simplify_index(wide) : wide;
  }

  Expr widen_predicate(const Expr& predicate) {
    const Expr own = rewrite(predicate);
    return logical_and(mask_.lanes, own ? broadcast(own, lanes_) : own);
  }

  /// What a condition has read needs no further mask in its arms, as in `A[i] > 0 and A[i] < 6`.
  Expr load_once(const Expr& expr) {
    if (mask_.lanes) {
      for (const auto& [narrow, wide] : loads_) {
        if (equal(narrow, expr)) return wide;
      }
    }
    Expr wide = widen_load(expr);
    loads_.emplace_back(expr, wide);
    return wide;
  }

  Expr widen_load(const Expr& expr) {
    const auto& load = expr.get<Load>();
    const Expr index = widen_index(load.buffer, load.indices[0]);
    if (!index.dtype().is_vector() && !load.predicate) {
      const int64_t size = as_integer(load.buffer->shape[0]).value_or(0);
      if (mask_.has_any_lane || analyzer().bounds(index).within(0, size - 1))
        return Expr(Load{load.buffer, {index}}, expr.span());
    }
    return Expr(Load{current(load.buffer), {broadcast(index, lanes_)}, widen_predicate(load.predicate)}, expr.span());
  }

  Stmt visit(const Stmt& stmt) override {
    if (has_failed_) return stmt;
    switch (stmt.kind()) {
      case StmtKind::sequence:
        return descend(stmt);
      case StmtKind::store:
        return widen_store(stmt);
      case StmtKind::let:
        return widen_let(stmt);
      case StmtKind::allocate: {
        const Buffer& buffer = stmt.get<Allocate>().buffer;
        if (is_shared(buffer->scope) || !buffer->shape[0].as<IntLiteral>()) return fail(stmt);
        replace(buffer, buffer.with_shape({product({buffer->shape[0], integer(lanes_)})}));
        return descend(stmt);
      }
      case StmtKind::branch:
        return widen_branch(stmt);
      case StmtKind::loop: {
        const auto& loop = stmt.get<For>();
        const bool is_uniform = !rewrite(loop.min).dtype().is_vector() && !rewrite(loop.extent).dtype().is_vector();
        return is_uniform && !has_failed_ ? descend(stmt) : fail(stmt);
      }
      default:
        return fail(stmt);
    }
  }

  Stmt widen_store(const Stmt& stmt) {
    const auto& store = stmt.get<Store>();
    const Expr value = rewrite(store.value), index = widen_index(store.buffer, store.indices[0]);
    const Expr predicate = widen_predicate(store.predicate);
    if (has_failed_ || !index.dtype().is_vector()) return fail(stmt);
    return Stmt(Store{current(store.buffer), {index}, broadcast(value, lanes_), predicate}, stmt.span());
  }

  Stmt widen_let(const Stmt& stmt) {
    const auto& let = stmt.get<Let>();
    const Expr value = rewrite(let.value);
    if (!value.dtype().is_vector()) return Stmt(Let{let.var, value}, stmt.span());
    const Var wide(let.var->name, value.dtype(), let.var.span());
    replace(let.var, wide);
    return Stmt(Let{wide, value}, stmt.span());
  }

  Stmt widen_branch(const Stmt& stmt) {
    const auto& branch = stmt.get<If>();
    const Expr condition = rewrite(branch.condition);
    if (!condition.dtype().is_vector()) return descend(stmt);
    Exprs uniform, varying;
    for (const Expr& part : conjuncts(branch.condition)) {
      const bool is_first = !branch.else_body && (varying.empty() || !part.reads_memory());
      (is_first && !rewrite(part).dtype().is_vector() ? uniform : varying).push_back(part);
    }
    const Expr any_lane = varying.size() == 1 && !branch.else_body ? in_some_lane(varying.front()) : Expr();
    Stmts items;
    Expr lanes = rewrite(all_of(varying));
    if (lanes.reads_memory()) {
      const Var named("taken", lanes.dtype(), stmt.span());
      items.emplace_back(Let{named, lanes}, stmt.span());
      lanes = named;
    }
    items.push_back(under(lanes, static_cast<bool>(any_lane), branch.then_body));
    items.push_back(under(logical_not(lanes), false, branch.else_body));
    return guard(logical_and(rewrite(all_of(uniform)), any_lane), sequence(std::move(items)), stmt.span());
  }

  /// A bound on the lane holds in some lane exactly if it does at one end. Null for any other condition.
  Expr in_some_lane(const Expr& condition) {
    const Analyzer::Scope scope(analyzer());
    analyzer().bind(loop_.var, {loop_.min, loop_.extent});
    const auto sum = as_inequality(condition, analyzer());
    const int64_t slope = sum ? slope_of(*sum, loop_.var) : 0;
    if (slope == 0) return {};
    const Expr end = rewrite(substitute(condition, {{loop_.var, loop_.min + (slope > 0 ? 0 : lanes_ - 1)}}));
    return end.dtype().is_vector() ? Expr() : analyzer().simplify(end);
  }

  const For& loop_;
  int lanes_;
  Mask mask_;
  std::vector<std::pair<Expr, Expr>> loads_;  ///< What the expression in hand is sure to have read, and its wide form.
  int depth_ = 0;
  bool has_failed_ = false;
};

}  // namespace

Stmt widen(const For& loop, Analyzer& analyzer) { return Widener(loop, analyzer).run(); }

}  // namespace stratir::arith
