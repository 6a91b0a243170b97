#include "memory/placement/common_ancestors.h"

#include <algorithm>
#include <unordered_map>

#include "ir/kernel.h"
#include "ir/visit.h"

namespace stratir::memory {
namespace {

using namespace ir;

class AncestorFinder {
 public:
  std::vector<CommonAncestor> find(const Function& function) {
    for (const Param& param : function.params) {
      if (param.buffer) declare(param.buffer);
    }
    walk(function.body);
    std::vector<CommonAncestor> found;
    for (Entry& entry : entries_) {
      const auto is_block_loop = [](const Stmt& stmt) {
        return is_thread_loop(stmt) && is_block_axis(stmt.get<For>().axis);
      };
      const auto grid = std::find_if(entry.path.begin(), entry.path.end(), is_block_loop);
      if (entry.buffer->scope == Scope::global && grid != entry.path.end())
        entry.path.erase(grid + 1, entry.path.end());
      found.push_back({entry.buffer, entry.path.empty() ? Stmt() : entry.path.back(), entry.is_used});
    }
    return found;
  }

 private:
  struct Entry {
    Buffer buffer;
    Stmts path{};  ///< The loops and blocks around all the accesses so far, outermost first.
    bool is_used = false;
  };

  void declare(const Buffer& buffer) {
    by_data_[buffer->data] = entries_.size();
    entries_.push_back({buffer});
  }

  void walk(const Stmt& stmt) {
    const auto* block = stmt.as<Block>();
    const bool is_scope = block || stmt.as<For>();
    if (is_scope) path_.push_back(stmt);
    if (block) enter(*block);
    if (const auto* store = stmt.as<Store>()) touch(store->buffer->data, path_.size());
    for_each_child(stmt, [&](const Expr& expr) { walk(expr); }, [&](const Stmt& child) { walk(child); });
    if (is_scope) path_.pop_back();
  }

  void walk(const Expr& root) {
    for_each_expr(root, [&](const Expr& expr) {
      if (const auto* load = expr.as<Load>()) touch(load->buffer->data, path_.size());
      if (const auto* address = expr.as<Address>()) touch(address->buffer->data, path_.size());
      if (expr.dtype().is_handle()) touch(expr.as_var(), path_.size());
    });
  }

  void enter(const Block& block) {
    for (const Buffer& buffer : block.buffers) declare(buffer);
    for (const Match& match : block.matches) touch(match.source.buffer->data, path_.size());
    for (const BlockAxis& axis : block.axes) {
      if (axis.axis_kind == AxisKind::spatial) continue;
      const size_t depth = outside_loops_of(axis);
      for (const Region& region : block.writes) touch(region.buffer->data, depth);
      if (axis.axis_kind == AxisKind::reduce) continue;
      for (const Region& region : block.reads) {
        const auto moves = [&](const Range& range) { return uses(range.min, axis.var); };
        if (std::any_of(region.ranges.begin(), region.ranges.end(), moves)) touch(region.buffer->data, depth);
      }
    }
  }

  [[nodiscard]] size_t outside_loops_of(const BlockAxis& axis) const {
    const auto is_bound = [&](const Stmt& stmt) { return stmt.as<For>() && uses(axis.value, stmt.get<For>().var); };
    return std::find_if(path_.begin(), path_.end(), is_bound) - path_.begin();
  }

  /// An access within the first `depth` statements of the path.
  void touch(const Var& data, size_t depth) {
    const auto found = by_data_.find(data);
    if (found == by_data_.end()) return;
    Entry& entry = entries_[found->second];
    const auto end = path_.begin() + static_cast<ptrdiff_t>(depth);
    if (!entry.is_used) entry.path.assign(path_.begin(), end);
    entry.is_used = true;
    const auto same = [](const Stmt& a, const Stmt& b) { return a.same_as(b); };
    entry.path.erase(std::mismatch(entry.path.begin(), entry.path.end(), path_.begin(), end, same).first,
                     entry.path.end());
  }

  std::vector<Entry> entries_;
  std::unordered_map<Var, size_t> by_data_;
  Stmts path_;
};

}  // namespace

std::vector<CommonAncestor> find_common_ancestors(const Function& function) { return AncestorFinder().find(function); }

}  // namespace stratir::memory
