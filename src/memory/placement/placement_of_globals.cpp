#include <algorithm>
#include <unordered_set>
#include <utility>

#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "memory/placement/placement.h"
#include "support/error.h"

namespace stratir::memory {
namespace {

using namespace ir;

bool allocates_global(const Stmt& stmt) {
  const auto* allocate = stmt.as<Allocate>();
  return allocate && allocate->buffer->scope == Scope::global;
}

class GlobalHoister final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  struct Copy {
    Buffer all;
    Exprs position;
  };

  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (!threads_.empty() && allocates_global(stmt)) return hoist(stmt);
    if (!is_thread_loop(stmt)) return ScopedRewriter::visit(stmt);
    const auto& loop = stmt.get<For>();
    const bool is_kernel = threads_.empty();
    if (is_kernel) {
      if (!any_stmt(stmt, &allocates_global)) return stmt;
      kernel_ = stmt;
    }
    const bool is_new_axis =
        loop.axis == ThreadAxis::virtual_any ||
        std::none_of(threads_.begin(), threads_.end(), [&](const For* outer) { return outer->axis == loop.axis; });
    if (is_new_axis) threads_.push_back(&loop);
    Stmt result = ScopedRewriter::visit(stmt);
    if (is_new_axis) threads_.pop_back();
    if (!is_kernel) return result;
    hoisted_.push_back(rewrite_accesses(result, [&](Buffer& buffer, Exprs& indices) {
      const auto found = copies_.find(buffer);
      if (found == copies_.end()) return;
      indices.insert(indices.begin(), found->second.position.begin(), found->second.position.end());
      buffer = found->second.all;
    }));
    return sequence(std::exchange(hoisted_, {}));
  }

  Var define(const Var& var) override {
    if (!threads_.empty()) inner_.insert(var);
    return var;
  }

  Stmt hoist(const Stmt& stmt) {
    const Buffer& buffer = stmt.get<Allocate>().buffer;
    Exprs extents, position;
    for (const For* loop : threads_) {
      if (is_integer(loop->extent, 1)) continue;
      extents.push_back(max(host_bound(loop->extent, buffer), 0));
      position.push_back(loop->var - loop->min);
    }
    BufferFields one = *buffer;
    for (Expr& extent : one.shape) extent = host_bound(extent, buffer);
    const Buffer all = with_outer_axes(Buffer(std::move(one)), extents);
    hoisted_.emplace_back(Allocate{all, stmt.get<Allocate>().annotations}, stmt.span());
    const auto views_it = [&](const Stmt& part) {
      return part.as<View>() && part.get<View>().buffer->data == buffer->data;
    };
    if (!uses(kernel_, buffer->data) && !any_stmt(kernel_, views_it)) {
      copies_[buffer] = {all, position};
      return nothing();
    }
    position.resize(all->shape.size(), integer(0));
    return sequence({Stmt(Let{buffer->data, address_of(all, position)}, stmt.span()), Stmt(View{buffer}, stmt.span())});
  }

  Expr host_bound(const Expr& extent, const Buffer& buffer) {
    const Expr bound = analyzer().relax(extent, [&](const Var& var) { return inner_.contains(var); }).max;
    if (bound && !extent.reads_memory()) return bound;
    throw Error(buffer->span,
                cat("the size of the global buffer '", buffer->name, "' is not known before its kernel starts"))
        .help("give it a size that depends on the function's sizes and scalars alone");
  }

  Stmt kernel_;
  std::vector<const For*> threads_;
  std::unordered_set<Var> inner_;
  std::unordered_map<Buffer, Copy> copies_;
  Stmts hoisted_;
};

}  // namespace

Function hoist_global_buffers(const Function& function) {
  const Stmts kernels = find_kernels(function.body);
  if (std::none_of(kernels.begin(), kernels.end(),
                   [](const Stmt& kernel) { return any_stmt(kernel, &allocates_global); })) {
    return function;
  }
  arith::Analyzer analyzer(function);
  return GlobalHoister(analyzer).rewrite(function);
}

}  // namespace stratir::memory
