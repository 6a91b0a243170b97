#include "lower/inline_indices.h"

#include "ir/rewrite.h"

namespace stratir::lower {
namespace {

using namespace ir;

constexpr int max_inlined_nodes = 48;

bool is_short_index(const Expr& value) {
  int nodes = 0;
  return !value.reads_memory() && !any_expr(value, [&](const Expr& part) {
    const DType dtype = part.dtype();
    return ++nodes > max_inlined_nodes || !(dtype == dtypes::i32 || dtype == dtypes::i64 || dtype == dtypes::boolean);
  });
}

class IndexInliner final : public Rewriter {
  using Rewriter::visit;
  Stmt visit(const Stmt& before) override {
    Stmt stmt = descend(before);
    const auto* let = stmt.as<Let>();
    if (!let || !is_short_index(let->value)) return stmt;
    replace(let->var, let->value);
    return nothing();
  }
};

}  // namespace

Stmt inline_indices(const Stmt& body) {
  const bool has_lets = any_stmt(body, [](const Stmt& stmt) { return stmt.as<Let>() != nullptr; });
  return has_lets ? IndexInliner().rewrite(body) : body;
}

}  // namespace stratir::lower
