#include "lower/host_code.h"

#include <algorithm>
#include <unordered_set>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"
#include "memory/kernels.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

class HostPreparer final : public Rewriter {
 public:
  explicit HostPreparer(const Target& target) : target_(target) {}

 private:
  Expr visit(const Expr& expr) override {
    for_each_access(expr, [&](const Access& access) { check(access); });
    return expr;
  }

  Stmt visit(const Stmt& stmt) override {
    if (is_thread_loop(stmt)) return locals_.empty() ? stmt : pass_scalars(stmt);
    if (const auto* store = stmt.as<Store>()) check({Access::Kind::store, store->buffer, store->indices, stmt.span()});
    if (const auto* allocate = stmt.as<Allocate>(); allocate && allocate->buffer->scope == Scope::local) {
      locals_.insert(allocate->buffer->data);
    }
    return descend(stmt);
  }

  void check(const Access& access) const {
    if (access.buffer->scope == Scope::local || access.kind == Access::Kind::address) return;
    throw Error(access.span,
                cat("'", access.buffer->name, "' is ", access.kind == Access::Kind::store ? "written" : "read",
                    " outside all thread loops, but on ", target_.name, " only the threads of a kernel can touch it"))
        .help(
            "bind the loops around it to blockIdx and threadIdx, with Schedule.bind or T.thread_binding; or "
            "autoschedule the program; or build it for the CPU");
  }

  [[nodiscard]] Stmt pass_scalars(const Stmt& kernel) const {
    const auto is_constant = [](const Expr& index) { return index.as<IntLiteral>() != nullptr; };
    for_each_access(kernel, [&](const Access& access) {
      if (!locals_.contains(access.buffer->data)) return;
      if (access.kind == Access::Kind::load && std::all_of(access.indices.begin(), access.indices.end(), is_constant))
        return;
      throw Error(access.span,
                  cat("'", access.buffer->name, "' is used outside this kernel too, so the kernel can only ",
                      "read it, and only at constant indices"))
          .help("declare it and give it its first value inside the thread loops");
    });
    Stmts items;
    std::unordered_map<Expr, Var, ExprHash, ExprEqual> names;
    const Stmt launch = rewrite_exprs(kernel, [&](const Expr& expr) -> Expr {
      const auto* load = expr.as<Load>();
      if (!load || !locals_.contains(load->buffer->data)) return expr;
      const auto [entry, is_new] = names.try_emplace(expr, load->buffer->name, expr.dtype(), expr.span());
      if (is_new) items.emplace_back(Let{entry->second, expr}, expr.span());
      return entry->second;
    });
    items.push_back(launch);
    return sequence(std::move(items));
  }

  const Target& target_;
  std::unordered_set<Var> locals_;
};

Stmt without_parallel(const Stmt& stmt) {
  if (!stmt.as<For>() || stmt.get<For>().loop_kind != LoopKind::parallel) return stmt;
  return memory::with_loop_kind(stmt.get<For>(), LoopKind::serial, stmt.span());
}

}  // namespace

Function prepare_host_code(const Function& function, const Target& target) {
  return function.with_body(rewrite_stmts(HostPreparer(target).rewrite(function.body), &without_parallel));
}

}  // namespace stratir::lower
