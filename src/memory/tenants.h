#pragma once
#include <string_view>
#include <unordered_map>

#include "memory/kernels.h"
#include "memory/outline.h"

namespace stratir::memory {

/// Annotates an arena each of whose views is a buffer of its own, so that the simulator can tell their bytes apart.
inline constexpr std::string_view arena_key = "stratir.arena";

/// An extent or an offset, as an int32 if it is a constant that fits.
[[nodiscard]] ir::Expr as_size(const ir::Expr& count);

/// Rewrites the tree of an outline so that some of its allocations become views of others.
class TenantRewriter : public StepRewriter {
 public:
  explicit TenantRewriter(const Outline& outline) : outline_(outline) {}

  /// The storage, with its views and its pointers, will lie `offset` bytes into `host`.
  void move_into(int storage, const ir::Buffer& host, const ir::Expr& offset);
  void insert_before(int step, const ir::Stmt& stmt);
  /// For a step that holds no others.
  void remove(int step);

 protected:
  /// Is given each statement once its parts are rewritten.
  virtual ir::Stmt change(const ir::Stmt& stmt, int /*step*/) { return stmt; }
  [[nodiscard]] const Outline& outline() const { return outline_; }

 private:
  ir::Expr visit(const ir::Expr& expr) final;
  ir::Stmt visit_step(const ir::Stmt& stmt, int step) final;

  const Outline& outline_;
  std::unordered_map<ir::Var, ir::Buffer> moved_;
  std::unordered_map<int, ir::Stmts> inserted_;
  std::unordered_map<int, ir::Stmt> replaced_;
};

}  // namespace stratir::memory
