#pragma once
#include "ir/rewrite.h"

namespace stratir::schedule {

/// Rewrites loops and blocks, and leaves expressions and buffers alone, so it copies only the statements that change.
class OutlineRewriter : public ir::Rewriter {
 protected:
  ir::Expr visit(const ir::Expr& expr) final { return expr; }
  ir::Stmt visit(const ir::Stmt& stmt) override { return descend_outline(stmt); }
  ir::Buffer declare(const ir::Buffer& buffer, bool /*owns_data*/) final { return buffer; }

  /// Has the statements within `stmt` rewritten.
  ir::Stmt descend_outline(const ir::Stmt& stmt);
};

}  // namespace stratir::schedule
