#include "lower/bind_scalars.h"

#include <algorithm>
#include <unordered_map>

#include "ir/build.h"
#include "ir/rewrite.h"

namespace stratir::lower {
namespace {

using namespace ir;

struct Scalar {
  const void* list;  ///< The sequence that declares it.
  Var var{};         ///< Null until it is assigned.
};
/// By their `data`.
using Scalars = std::unordered_map<Var, Scalar>;

bool all_are(const Exprs& exprs, int64_t value) {
  return std::all_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return is_integer(expr, value); });
}

class ScalarFinder {
 public:
  Scalars run(const Stmt& body) {
    walk(body, nullptr);
    std::erase_if(scalars_, [](const auto& entry) { return !entry.second.var; });
    return std::move(scalars_);
  }

 private:
  void walk(const Stmt& stmt, const void* list) {
    const void* inner = stmt.as<Sequence>();
    for_each_child(stmt, [&](const Expr& expr) { walk(expr); }, [&](const Stmt& child) { walk(child, inner); });
    if (const auto* allocate = stmt.as<Allocate>()) {
      const Buffer& buffer = allocate->buffer;
      if (list && buffer->scope == Scope::local && all_are(buffer->shape, 1)) scalars_[buffer->data] = {list};
    } else if (const auto* view = stmt.as<View>()) {
      scalars_.erase(view->buffer->data);
    } else if (const auto* block = stmt.as<Block>()) {
      for (const Match& match : block->matches) scalars_.erase(match.source.buffer->data);
    } else if (const auto* store = stmt.as<Store>()) {
      assign(*store, list);
    }
  }

  void assign(const Store& store, const void* list) {
    const auto found = scalars_.find(store.buffer->data);
    if (found == scalars_.end()) return;
    if (found->second.var || found->second.list != list || store.predicate || !all_are(store.indices, 0)) {
      scalars_.erase(found);
    } else {
      found->second.var = Var(store.buffer->name, store.buffer->dtype, store.buffer->span);
    }
  }

  void walk(const Expr& expr) {
    if (scalars_.empty()) return;
    for_each_child(expr, [&](const Expr& child) { walk(child); });
    if (const auto* address = expr.as<Address>()) {
      scalars_.erase(address->buffer->data);
    } else if (const auto* load = expr.as<Load>()) {
      const auto found = scalars_.find(load->buffer->data);
      if (found == scalars_.end()) return;
      if (!found->second.var || load->predicate || !all_are(load->indices, 0)) scalars_.erase(found);
    } else if (expr.dtype().is_handle()) {
      scalars_.erase(expr.as_var());
    }
  }

  Scalars scalars_;
};

class ScalarBinder final : public Rewriter {
 public:
  explicit ScalarBinder(const Scalars& scalars) : scalars_(scalars) {}

 private:
  Expr visit(const Expr& expr) override {
    const auto* load = expr.as<Load>();
    const Var var = load ? var_of(load->buffer) : Var();
    return var ? Expr(var) : descend(expr);
  }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* allocate = stmt.as<Allocate>(); allocate && var_of(allocate->buffer)) return nothing();
    if (const auto* store = stmt.as<Store>(); store && var_of(store->buffer)) {
      return Stmt(Let{var_of(store->buffer), rewrite(store->value)}, stmt.span());
    }
    Stmt result = descend(stmt);
    if (!result.as<Block>()) return result;
    Block block = result.get<Block>();
    const auto is_bound = [&](const Region& region) { return static_cast<bool>(var_of(region.buffer)); };
    const size_t removed = std::erase_if(block.reads, is_bound) + std::erase_if(block.writes, is_bound);
    return removed == 0 ? result : Stmt(std::move(block), stmt.span());
  }

  [[nodiscard]] Var var_of(const Buffer& buffer) const {
    const auto found = scalars_.find(buffer->data);
    return found == scalars_.end() ? Var() : found->second.var;
  }

  const Scalars& scalars_;
};

}  // namespace

Function bind_scalars(const Function& function) {
  const Scalars scalars = ScalarFinder().run(function.body);
  return scalars.empty() ? function : ScalarBinder(scalars).rewrite(function);
}

}  // namespace stratir::lower
