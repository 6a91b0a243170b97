#pragma once
#include <vector>

#include "ir/function.h"
#include "support/function_ref.h"

/// Walks that change nothing. All go in program order, and take null for an empty tree.
namespace stratir::ir {

using ExprCallback = FunctionRef<void(const Expr&)>;
using StmtCallback = FunctionRef<void(const Stmt&)>;

/// The direct children alone. Those of a statement include the shapes of the buffers that it declares, but not the
/// variables that it defines, nor the regions that a block says it reads and writes. Either callback may be left out.
void for_each_child(const Expr& expr, ExprCallback on_expr);
void for_each_child(const Stmt& stmt, ExprCallback on_expr, StmtCallback on_stmt);

/// Every node of the tree, parents first.
void for_each_expr(const Expr& root, ExprCallback callback);
void for_each_expr(const Stmt& root, ExprCallback callback);
void for_each_stmt(const Stmt& root, StmtCallback callback);

/// Whether the test holds for any node. The walk stops at the first.
[[nodiscard]] bool any_expr(const Expr& root, FunctionRef<bool(const Expr&)> test);
[[nodiscard]] bool any_expr(const Stmt& root, FunctionRef<bool(const Expr&)> test);
[[nodiscard]] bool any_stmt(const Stmt& root, FunctionRef<bool(const Stmt&)> test);

/// Whether it makes a call that has effects. A store is none.
[[nodiscard]] bool has_effects(const Stmt& root);
[[nodiscard]] bool uses(const Expr& root, const Var& var);
[[nodiscard]] bool uses(const Stmt& root, const Var& var);
/// Each variable once, in the order of first use. The `data` of a buffer that is accessed does not count.
[[nodiscard]] std::vector<Var> variables_of(const Expr& root);
/// The symbolic sizes of a function, in the order in which its parameters name them.
[[nodiscard]] std::vector<Var> symbolic_sizes(const Function& function);

/// A load, a store or an address. A bare use of a buffer's `data` is none of these, and may touch all of it.
struct Access {
  enum class Kind : uint8_t { load, store, address };
  Kind kind;
  const Buffer& buffer;
  const Exprs& indices;
  const Span& span;
};

/// In the order of execution: operands come before what uses them.
void for_each_access(const Expr& root, FunctionRef<void(const Access&)> callback);
void for_each_access(const Stmt& root, FunctionRef<void(const Access&)> callback);

}  // namespace stratir::ir
