#pragma once
#include "arith/analyzer.h"
#include "ir/rewrite.h"

namespace stratir::arith {

/// A rewriter whose analyzer knows the loops, axes, bindings, assertions and conditions around the node in hand.
/// An override of `visit(Stmt)` calls this class's `visit` in place of `descend`, so that bindings are recorded.
/// It also serves analyses, since a rewrite that changes nothing makes no nodes.
class ScopedRewriter : public ir::Rewriter {
 public:
  explicit ScopedRewriter(Analyzer& analyzer) : analyzer_(analyzer) {}

 protected:
  using ir::Rewriter::visit;
  ir::Stmt visit(const ir::Stmt& stmt) override;
  ir::Stmt visit_body(const ir::Stmt& body, const ir::For& parent) override;
  ir::Stmt visit_body(const ir::Stmt& body, const ir::Block& parent) override;
  ir::Stmt visit_under(const ir::Stmt& body, const ir::Expr& condition, bool holds) override;
  ir::Expr visit_under(const ir::Expr& value, const ir::Expr& condition, bool holds) override;

  [[nodiscard]] Analyzer& analyzer() const { return analyzer_; }

 private:
  Analyzer& analyzer_;
};

}  // namespace stratir::arith
