#include "arith/simplify.h"

#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/jumps.h"
#include "ir/lanes.h"
#include "ir/loop_hints.h"

namespace stratir::arith {
namespace {

using ir::Expr;
using ir::Stmt;

bool is_everywhere(const Expr& predicate, int64_t value) { return ir::is_integer(ir::unbroadcast(predicate), value); }

class Simplifier final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  // The analyzer walks whole expressions. Only what this rewriter replaces has to be put in first.
  Expr visit(const Expr& expr) override {
    if (is_replacing_) return descend(expr);
    return analyzer().simplify(with_replacements(expr));
  }

  Expr visit_index(const Expr& index) override {
    if (is_replacing_) return descend(index);
    return analyzer().simplify_index(with_replacements(index));
  }

  using ScopedRewriter::visit_under;
  Expr visit_under(const Expr& value, const Expr& /*condition*/, bool /*holds*/) override { return visit(value); }

  Expr with_replacements(const Expr& expr) {
    if (!has_replacements_) return expr;
    is_replacing_ = true;
    Expr result = descend(expr);
    is_replacing_ = false;
    return result;
  }

  ir::Buffer declare(const ir::Buffer& buffer, bool owns_data) override {
    ir::Buffer result = ScopedRewriter::declare(buffer, owns_data);
    has_replacements_ |= result != buffer;
    return result;
  }

  Stmt visit(const Stmt& stmt) override {
    switch (stmt.kind()) {
      case ir::StmtKind::loop:
        return simplify_loop(stmt);
      case ir::StmtKind::branch:
        return simplify_branch(stmt);
      case ir::StmtKind::allreduce:
        return simplify_allreduce(stmt);
      default:
        return tidy(ScopedRewriter::visit(stmt));
    }
  }

  static Stmt tidy(const Stmt& stmt) {
    if (const auto* store = stmt.as<ir::Store>()) {
      if (is_everywhere(store->predicate, 0) && !store->value.has_effect()) return ir::nothing();
      if (is_everywhere(store->predicate, 1))
        return Stmt(ir::Store{store->buffer, store->indices, store->value}, stmt.span());
    }
    const auto* evaluate = stmt.as<ir::Evaluate>();
    const auto* assertion = stmt.as<ir::Assert>();
    const auto* loop = stmt.as<ir::While>();
    const bool is_idle = (evaluate && !evaluate->value.has_effect()) ||
                         (assertion && ir::is_integer(assertion->condition, 1)) ||
                         (loop && ir::is_integer(loop->condition, 0));
    return is_idle ? ir::nothing() : stmt;
  }

  Stmt simplify_loop(const Stmt& stmt) {
    const auto& loop = stmt.get<ir::For>();
    if (loop.loop_kind == ir::LoopKind::thread) return descend(stmt);
    const bool is_pure = !loop.min.has_effect() && !loop.extent.has_effect();
    const Interval trips = analyzer().bounds(with_replacements(loop.extent));
    if (is_pure && trips.max <= 0) return ir::nothing();
    // The loop that an intrinsic is to replace must stay even if it has one trip.
    const bool is_marked = loop.annotations.find(ir::tensorize_key) != nullptr;
    if (is_pure && trips == Interval{1, 1} && !is_marked && !loop.min.reads_memory() && !jumps_out(loop.body)) {
      if (const Expr first = visit_index(loop.min); !first.as<ir::IntLiteral>()) {
        replace(loop.var, first);
        has_replacements_ = true;
      }
      // The analyzer knows a variable of one value for that constant.
      return visit_body(loop.body, ir::For{loop.var, visit_index(loop.min), ir::constant(loop.var.dtype(), 1), {}});
    }
    Stmt result = descend(stmt);
    return is_pure && ir::is_nothing(result.get<ir::For>().body) ? ir::nothing() : result;
  }

  Stmt simplify_branch(const Stmt& stmt) {
    const auto& old = stmt.get<ir::If>();
    const Expr condition = visit(old.condition);
    if (const auto known = ir::as_integer(condition)) {
      const Stmt& taken = *known != 0 ? old.then_body : old.else_body;
      return taken ? visit(taken) : ir::nothing();
    }
    const Stmt then_body = visit_under(old.then_body, condition, true);
    Stmt else_body = old.else_body ? visit_under(old.else_body, condition, false) : Stmt();
    if (ir::is_nothing(else_body)) else_body = {};
    if (ir::is_nothing(then_body) && !else_body) return tidy(Stmt(ir::Evaluate{condition}, stmt.span()));
    if (condition.same_as(old.condition) && then_body.same_as(old.then_body) && else_body.same_as(old.else_body))
      return stmt;
    return Stmt(ir::If{condition, then_body, else_body}, stmt.span());
  }

  /// Its threads must stay variables, even where an axis has a single thread.
  Stmt simplify_allreduce(const Stmt& stmt) {
    ir::Allreduce reduce = descend(stmt).get<ir::Allreduce>();
    reduce.threads = stmt.get<ir::Allreduce>().threads;
    return Stmt(std::move(reduce), stmt.span());
  }

  bool has_replacements_ = false;
  bool is_replacing_ = false;
};

}  // namespace

Stmt simplify(const Stmt& stmt, Analyzer& analyzer) {
  const Analyzer::Scope scope(analyzer);
  return Simplifier(analyzer).rewrite(stmt);
}

ir::Function simplify(const ir::Function& function) {
  Analyzer analyzer(function);
  return function.with_body(simplify(function.body, analyzer));
}

}  // namespace stratir::arith
