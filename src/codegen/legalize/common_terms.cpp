#include <algorithm>

#include "codegen/legalize/binder.h"
#include "codegen/legalize/passes.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"
#include "support/text.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Compilers refuse a few hundred levels of brackets, so a deeper term gets a name whether or not it is repeated.
constexpr uint32_t max_term_depth = 64;

bool divides(BinaryOp op) { return op == BinaryOp::div || op == BinaryOp::mod; }

bool is_candidate(const Expr& expr) {
  const bool is_operation = expr.as<Binary>() || expr.as<Cast>();
  const bool is_index_or_mask = expr.dtype().is_vector() ? expr.dtype().is_bool() : expr.dtype().is_integer();
  return is_operation && is_index_or_mask && !expr.reads_memory();
}

/// A constant offset belongs in the address, and one scaling or cast of a variable reads better than a name.
bool is_worth_a_name(const Expr& expr) {
  const auto* operation = expr.as<Binary>();
  if (!operation) return !expr.get<Cast>().value.as<Variable>();
  if (!as_integer(operation->b)) return true;
  if (operation->op == BinaryOp::add || operation->op == BinaryOp::sub) return false;
  return operation->op != BinaryOp::mul || !operation->a.as<Variable>();
}

/// "row_div_4" for `row / 4`, and nothing where the term has no name so plain.
std::string describe(const Expr& term) {
  if (term.dtype().is_vector()) return "mask";
  const auto* operation = term.as<Binary>();
  const std::optional<int64_t> number = operation ? as_integer(operation->b) : std::nullopt;
  if (!number || !operation->a.as<Variable>() || *number < 0 || *number > INT32_MAX) return {};
  const std::string& name = operation->a.get<Variable>().name;
  if (operation->op == BinaryOp::div) return cat(name, "_div_", *number);
  if (operation->op == BinaryOp::mod) return cat(name, "_mod_", *number);
  if (operation->op == BinaryOp::shift_right && *number < 31) return cat(name, "_div_", 1 << *number);
  if (operation->op == BinaryOp::bit_and && (*number & (*number + 1)) == 0) return cat(name, "_mod_", *number + 1);
  return {};
}

/// A term goes before the statement in hand of the outermost body that has all its variables.
class TermNamer final : public Rewriter {
 public:
  Stmt run(const Stmt& body) {
    count(body);
    return rewrite_body(body, false);
  }

 private:
  struct Term {
    int uses = 0;
    Var name;
  };
  struct Body {
    Stmts items;
    size_t loops = 0;  ///< Around it.
  };

  void count(const Stmt& stmt) {
    if (stmt.as<Allocate>() || stmt.as<View>()) return;
    for_each_child(stmt, [this](const Expr& child) { count(child); }, [this](const Stmt& child) { count(child); });
  }

  void count(const Expr& expr) {
    if (is_candidate(expr) && is_worth_a_name(expr) && ++terms_[expr].uses > 1) return;
    for_each_child(expr, [this](const Expr& child) { count(child); });
  }

  Stmt rewrite_body(const Stmt& body, bool is_loop, const Var& counter = {}) {
    bodies_.push_back({{}, (bodies_.empty() ? 0 : bodies_.back().loops) + (is_loop ? 1 : 0)});
    if (counter) depths_[counter] = bodies_.size() - 1;
    for (const Stmt& item : items_of(body)) {
      Stmt result = rewrite(item);
      bodies_.back().items.push_back(std::move(result));
    }
    Stmts items = std::move(bodies_.back().items);
    bodies_.pop_back();
    return sequence(std::move(items));
  }

  Stmt visit_body(const Stmt& body, const For& parent) override { return rewrite_body(body, true, parent.var); }
  Stmt visit_under(const Stmt& body, const Expr&, bool) override { return rewrite_body(body, false); }
  using Rewriter::visit_body;
  using Rewriter::visit_under;

  Stmt visit(const Stmt& stmt) override {
    if (stmt.as<Allocate>() || stmt.as<View>()) return stmt;
    if (const auto* loop = stmt.as<While>()) {
      const Expr condition = rewrite(loop->condition);
      return Stmt(While{condition, rewrite_body(loop->body, true)}, stmt.span());
    }
    if (const auto* let = stmt.as<Let>()) depths_[let->var] = bodies_.size() - 1;
    const auto* store = stmt.as<Store>();
    if (!store) return descend(stmt);
    const Exprs index = rewrite_index(store->buffer, store->indices);
    return Stmt(Store{store->buffer, index, rewrite(store->value), rewrite(store->predicate)}, stmt.span());
  }

  Exprs rewrite_index(const Buffer& buffer, const Exprs& index) {
    Address outer = std::exchange(indexed_, {buffer, index});
    Exprs result = rewrite(index);
    indexed_ = std::move(outer);
    return result;
  }

  Expr visit(const Expr& expr) override {
    if (const auto* load = expr.as<Load>()) {
      return Expr(Load{load->buffer, rewrite_index(load->buffer, load->indices), rewrite(load->predicate)},
                  expr.span());
    }
    const auto found = is_candidate(expr) ? terms_.find(expr) : terms_.end();
    if (found == terms_.end()) return descend(expr);
    Term& term = found->second;
    if (term.name) return term.name;
    Expr value = descend(expr);
    const auto* operation = value.as<Binary>();
    if (term.uses < 2 && !(operation && divides(operation->op))) return value;
    size_t depth = 0;
    for (const Var& var : variables_of(value)) depth = std::max(depth, depths_[var]);
    if (term.uses < 2 && bodies_[depth].loops == bodies_.back().loops) return value;

    std::string name = describe(value);
    if (name.empty())
      name = !indexed_.buffer                    ? "term"
             : expr.same_as(indexed_.indices[0]) ? "element"
                                                 : indexed_.buffer->name + "_offset";
    term.name = Var(std::move(name), value.dtype(), value.span());
    depths_[term.name] = depth;
    bodies_[depth].items.emplace_back(Let{term.name, value}, value.span());
    return term.name;
  }

  std::unordered_map<Expr, Term, ExprHash, ExprEqual> terms_;
  std::unordered_map<Var, size_t> depths_;  ///< The body that defines each. Parameters and thread axes have 0.
  std::vector<Body> bodies_;
  Address indexed_;  ///< The access whose index is in hand.
};

class DepthLimiter final : public Binder {
  Expr lower(const Expr& expr) override {
    Expr result = children(expr);
    const bool can_be_named = !result.as<Ramp>() && !result.as<Address>();
    return result.node()->depth > max_term_depth && can_be_named ? share(result, "partial") : result;
  }
};

}  // namespace

Function name_common_terms(const Function& kernel) {
  Kernel parts = as_kernel(kernel.body);
  if (any_expr(parts.body, [](const Expr& expr) { return expr.node()->depth > max_term_depth; })) {
    parts.body = DepthLimiter().rewrite(parts.body);
  }
  parts.body = TermNamer().run(parts.body);
  return kernel.with_body(parts.to_stmt());
}

}  // namespace stratir::codegen
