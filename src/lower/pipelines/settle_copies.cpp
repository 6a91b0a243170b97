#include "ir/async_copies.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"
#include "lower/pipelines/pipelines.h"
#include "memory/outline.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

Stmt without_groups(const Stmt& stmt) { return is_commit(stmt) || groups_left_by(stmt) ? nothing() : stmt; }

Stmt settle_kernel(const Stmt& kernel) {
  const memory::Outline outline(kernel);
  const Stmt settled = rewrite_stmts(kernel, [&](const Stmt& stmt) {
    if (!is_async_copy(stmt)) return stmt;
    // The source is read at some time before the wait, so it must stand still.
    const std::optional<CopySource> source = source_of_copy(stmt.get<Store>());
    const int storage = source ? outline.storage_of(source->load.get<Load>().buffer->data) : memory::none;
    return with_async_mark(stmt, storage != memory::none && !outline.storages()[storage].is_written);
  });
  return any_stmt(settled, &is_async_copy) ? settled : rewrite_stmts(settled, &without_groups);
}

class CopySettler final : public Rewriter {
 public:
  explicit CopySettler(const Target& target) : target_(target) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }
  Stmt visit(const Stmt& stmt) override {
    if (target_.has_async_copy && is_thread_loop(stmt)) return settle_kernel(stmt);
    return stmt.as<Store>() ? with_async_mark(stmt, false) : without_groups(descend(stmt));
  }

  const Target& target_;
};

}  // namespace

Function settle_async_copies(const Function& function, const Target& target) {
  return has_async_copies(function.body) ? CopySettler(target).rewrite(function) : function;
}

}  // namespace stratir::lower
