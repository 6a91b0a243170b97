#include "arith/scoped_rewriter.h"

#include "ir/build.h"

namespace stratir::arith {

using ir::Expr;
using ir::Stmt;

Stmt ScopedRewriter::visit(const Stmt& stmt) {
  Stmt result = descend(stmt);
  // What is recorded here lasts until the scope of the enclosing body ends.
  if (const auto* let = result.as<ir::Let>()) {
    analyzer_.define(let->var, let->value);
  } else if (const auto* assertion = result.as<ir::Assert>()) {
    analyzer_.assume(assertion->condition);
  } else if (const auto* evaluate = result.as<ir::Evaluate>()) {
    if (is_call_of(evaluate->value, ir::Intrinsic::assume)) analyzer_.assume(evaluate->value.get<ir::Call>().args[0]);
  }
  return result;
}

Stmt ScopedRewriter::visit_body(const Stmt& body, const ir::For& parent) {
  const Analyzer::Scope scope(analyzer_);
  analyzer_.bind(parent.var, {parent.min, parent.extent});
  return visit(body);
}

Stmt ScopedRewriter::visit_body(const Stmt& body, const ir::Block& parent) {
  const Analyzer::Scope scope(analyzer_);
  analyzer_.assume(parent.predicate);
  for (const ir::BlockAxis& axis : parent.axes) analyzer_.bind(axis.var, axis.domain);
  return visit(body);
}

Stmt ScopedRewriter::visit_under(const Stmt& body, const Expr& condition, bool holds) {
  const Analyzer::Scope scope(analyzer_);
  analyzer_.assume(holds ? condition : ir::logical_not(condition));
  return visit(body);
}

Expr ScopedRewriter::visit_under(const Expr& value, const Expr& condition, bool holds) {
  const Analyzer::Scope scope(analyzer_);
  analyzer_.assume(holds ? condition : ir::logical_not(condition));
  return visit(value);
}

}  // namespace stratir::arith
