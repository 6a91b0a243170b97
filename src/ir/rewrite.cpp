#include "ir/rewrite.h"

#include "ir/build.h"

namespace stratir::ir {
namespace {

class ExprMapper final : public Rewriter {
 public:
  explicit ExprMapper(ExprMapping mapping) : mapping_(mapping) {}

 private:
  using Rewriter::visit;
  Expr visit(const Expr& expr) override { return mapping_(descend(expr)); }

  ExprMapping mapping_;
};

class StmtMapper final : public Rewriter {
 public:
  explicit StmtMapper(StmtMapping mapping) : mapping_(mapping) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }
  Stmt visit(const Stmt& stmt) override {
    Stmt result = descend(stmt);
    // A sequence that has shrunk to one item is that item, which the callback has seen.
    return result.kind() == stmt.kind() ? mapping_(result) : result;
  }

  StmtMapping mapping_;
};

class AccessMapper final : public Rewriter {
 public:
  explicit AccessMapper(AccessMapping mapping) : mapping_(mapping) {}

 private:
  Expr visit(const Expr& before) override {
    Expr expr = descend(before);
    if (expr.as<Load>()) return mapped<Load>(expr);
    if (expr.as<Address>()) return mapped<Address>(expr);
    return expr;
  }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = descend(before);
    return stmt.as<Store>() ? mapped<Store>(stmt) : stmt;
  }

  template <class Fields, class Node>
  Node mapped(const Node& node) {
    const auto& old = node.template get<Fields>();
    Fields access = old;
    mapping_(access.buffer, access.indices);
    if (access.buffer == old.buffer && equal(access.indices, old.indices)) return node;
    return Node(std::move(access), node.span());
  }

  AccessMapping mapping_;
};

/// Reads the caller's table in place, so that a small tree costs little however large the table is.
class Substituter : public Rewriter {
 public:
  explicit Substituter(const Substitution& values) : values_(values) {}

 protected:
  using Rewriter::visit;
  Expr visit(const Expr& expr) override {
    if (expr.kind() != ExprKind::variable) return descend(expr);
    Expr renewed = descend(expr);
    if (!renewed.same_as(expr)) return renewed;
    const auto found = values_.find(expr.as_var());
    if (found == values_.end()) return expr;
    return cast(expr.dtype().with_lanes(found->second.dtype().lanes), found->second);
  }

  Buffer declare(const Buffer& buffer, bool owns_data) override {
    const auto found = values_.find(buffer->data);
    if (!owns_data && found != values_.end()) replace(buffer->data, found->second);
    return Rewriter::declare(buffer, owns_data);
  }

 private:
  const Substitution& values_;
};

class Renewer final : public Substituter {
 public:
  using Substituter::Substituter;

 private:
  using Substituter::visit;
  Stmt visit(const Stmt& stmt) override {
    // A loop's variable may be bound again inside it, and what follows the inner loop means the outer one.
    const auto* loop = stmt.as<For>();
    if (!loop) return descend(stmt);
    const Expr outer = descend(loop->var);
    Stmt result = descend(stmt);
    replace(loop->var, outer);
    return result;
  }

  Var define(const Var& var) override {
    Var renewed(var.get<Variable>(), var.span());
    replace(var, renewed);
    return renewed;
  }

  Buffer declare(const Buffer& buffer, bool owns_data) override {
    if (!owns_data) replace(buffer, Buffer(*buffer));
    return Substituter::declare(buffer, owns_data);
  }
};

}  // namespace

Expr rewrite_exprs(const Expr& root, ExprMapping mapping) { return ExprMapper(mapping).rewrite(root); }
Stmt rewrite_exprs(const Stmt& root, ExprMapping mapping) { return ExprMapper(mapping).rewrite(root); }
Stmt rewrite_stmts(const Stmt& root, StmtMapping mapping) { return StmtMapper(mapping).rewrite(root); }
Expr rewrite_accesses(const Expr& root, AccessMapping mapping) { return AccessMapper(mapping).rewrite(root); }
Stmt rewrite_accesses(const Stmt& root, AccessMapping mapping) { return AccessMapper(mapping).rewrite(root); }

Expr substitute(const Expr& root, const Substitution& values) {
  return values.empty() ? root : Substituter(values).rewrite(root);
}

Stmt substitute(const Stmt& root, const Substitution& values) {
  return values.empty() ? root : Substituter(values).rewrite(root);
}

Stmt renew_definitions(const Stmt& root, const Substitution& values) { return Renewer(values).rewrite(root); }

}  // namespace stratir::ir
