#pragma once
#include <unordered_map>

#include "ir/visit.h"

/// Walks that make a changed tree. They keep spans, and give back the very node where nothing changed.
namespace stratir::ir {

/// For a rewrite that carries state down the tree. An override of `visit` handles the nodes that it cares about, and
/// calls `descend` to have a node's children rewritten, in program order.
///
/// A buffer whose shape, strides, offset or `data` changes at its declaration is replaced in all later accesses.
/// Where an operand changes its type, the other is promoted to match.
class Rewriter {
 public:
  Rewriter() = default;
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Null gives null.
  Expr rewrite(const Expr& expr) { return expr ? visit(expr) : expr; }
  Stmt rewrite(const Stmt& stmt) { return stmt ? visit(stmt) : stmt; }
  Exprs rewrite(const Exprs& exprs);
  Range rewrite(const Range& range);
  Region rewrite(const Region& region);
  /// The body alone.
  Function rewrite(const Function& function);

  /// From here on `from` becomes `to`, in declarations, accesses and regions, and so does its `data`.
  void replace(const Buffer& from, const Buffer& to);
  /// From here on uses of `from` become `to`.
  void replace(const Var& from, Expr to);

 protected:
  virtual Expr visit(const Expr& expr) { return descend(expr); }
  virtual Stmt visit(const Stmt& stmt) { return descend(stmt); }
  /// Called for each index, loop bound, binding of an axis, and extent of a buffer or a region.
  virtual Expr visit_index(const Expr& index) { return visit(index); }
  /// Called where a variable is defined. One that gives another variable also calls `replace`.
  virtual Var define(const Var& var) { return var; }
  /// Called where a buffer is declared. `owns_data` is false for a view.
  virtual Buffer declare(const Buffer& buffer, bool owns_data);
  /// Called for each body of a statement, and for a block's init, once all before it is rewritten.
  /// `parent` holds the new header: bounds, condition or axes.
  virtual Stmt visit_body(const Stmt& body, const For& parent);
  virtual Stmt visit_body(const Stmt& body, const Block& parent);
  /// Called for what runs only where `condition` is `holds`: a branch, a lazy value, the right side of `and`.
  virtual Stmt visit_under(const Stmt& body, const Expr& condition, bool holds);
  virtual Expr visit_under(const Expr& value, const Expr& condition, bool holds);

  Expr descend(const Expr& expr);
  Stmt descend(const Stmt& stmt);
  /// What `buffer` has become.
  [[nodiscard]] const Buffer& current(const Buffer& buffer) const;

 private:
  Exprs rewrite_indices(const Exprs& indices);
  Stmt descend_loop(const Stmt& stmt);
  Stmt descend_block(const Stmt& stmt);
  Stmt descend_allreduce(const Stmt& stmt);

  std::unordered_map<Buffer, Buffer> requested_buffers_;
  std::unordered_map<Buffer, Buffer> buffers_;
  std::unordered_map<Var, Expr> vars_;
};

using ExprMapping = FunctionRef<Expr(const Expr&)>;
using StmtMapping = FunctionRef<Stmt(const Stmt&)>;

/// Gives each node to the callback, children first. A statement is removed by giving back `nothing()`.
[[nodiscard]] Expr rewrite_exprs(const Expr& root, ExprMapping mapping);
[[nodiscard]] Stmt rewrite_exprs(const Stmt& root, ExprMapping mapping);
[[nodiscard]] Stmt rewrite_stmts(const Stmt& root, StmtMapping mapping);

/// Lets the callback change the buffer and the indices of loads, stores and addresses alike, children first.
using AccessMapping = FunctionRef<void(Buffer& buffer, Exprs& indices)>;
[[nodiscard]] Expr rewrite_accesses(const Expr& root, AccessMapping mapping);
[[nodiscard]] Stmt rewrite_accesses(const Stmt& root, AccessMapping mapping);

/// The new values are not searched again. A value of another type is cast to the variable's.
using Substitution = std::unordered_map<Var, Expr>;
[[nodiscard]] Expr substitute(const Expr& root, const Substitution& values);
[[nodiscard]] Stmt substitute(const Stmt& root, const Substitution& values);

/// A copy that defines new variables and buffers, so that it can stand beside the original.
/// It also mends a tree that defines one variable twice.
[[nodiscard]] Stmt renew_definitions(const Stmt& root, const Substitution& values = {});

}  // namespace stratir::ir
