#include "memory/barriers/gaps.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "ir/build.h"

namespace stratir::memory {
namespace {

using namespace ir;

class GapFinder {
 public:
  GapFinder(const Outline& outline, const Uniformity& uniformity, std::vector<bool> marked)
      : outline_(outline), uniformity_(uniformity), marked_(std::move(marked)) {
    for (int step = outline.steps() - 1; step >= 0; --step) {
      const Stmt& stmt = outline[step].stmt;
      if (stmt.as<Jump>() || is_block_barrier(stmt)) marked_[step] = true;
      if (marked_[step] && outline[step].parent != none) marked_[outline[step].parent] = true;
    }
  }

  Gaps run() && {
    add_body(none, 0, outline_.steps(), 0, outline_.steps());
    std::vector<int> order(gaps_.list.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int a, int b) { return keys_[a] < keys_[b]; });
    gaps_.costs.resize(order.size());
    for (size_t rank = 0; rank < order.size(); ++rank) gaps_.costs[order[rank]] = static_cast<int>(rank);
    return std::move(gaps_);
  }

 private:
  /// A jump may skip what follows it, up to the end of its loop.
  struct Skip {
    int jump;
    int until;
  };

  void add_gap(int owner, int inside, int next, int from, int to) {
    const bool ends_body = inside != next;
    for (const Skip& skip : skips_) {
      from = std::max(from, skip.jump + 1);
      to = std::min(to, skip.until);
    }
    const Outline::Statement& item = outline_[inside];
    gaps_.list.push_back({next, owner, item.loop, from, to, ends_body, !ends_body && is_block_barrier(item.stmt)});
    keys_.emplace_back(item.loop_depth, uniformity_.is_partial(inside), ends_body, depth_, -next);
  }

  void add_body(int owner, int begin, int end, int from, int to) {
    ++depth_;
    for (int step = begin; step < end; step = outline_[step].last + 1) {
      if (!marked_[step]) continue;
      if (owner != none) add_gap(owner, step, step, from, to);
      add_inner(step, from, to);
    }
    if (owner != none && goes_round(outline_[owner].stmt) && begin < end) add_gap(owner, begin, end, from, to);
    --depth_;
  }

  void add_inner(int step, int from, int to) {
    const Outline::Statement& item = outline_[step];
    if (item.stmt.as<Jump>()) return skips_.push_back({step, outline_[outline_.target_of_jump(step)].last});
    if (item.last == step || uniformity_.is_ragged(step)) return;
    if (is_always_entered(step)) {
      add_body(step, step + 1, item.last + 1, from, to);
    } else {
      add_body(step, step + 1, item.else_step, step + 1, item.else_step - 1);
      add_body(step, item.else_step, item.last + 1, item.else_step, item.last);
    }
    if (item.stmt.as<For>() || item.stmt.as<While>())
      std::erase_if(skips_, [&](const Skip& skip) { return skip.jump > step; });
  }

  /// A branch that diverges counts, since it is split around its barriers.
  [[nodiscard]] bool is_always_entered(int step) const {
    const Stmt& stmt = outline_[step].stmt;
    if (stmt.as<If>()) return uniformity_.diverges(step);
    if (!goes_round(stmt)) return true;
    return stmt.as<For>() && as_integer(outline_.expand(stmt.get<For>().extent)).value_or(0) > 0;
  }

  const Outline& outline_;
  const Uniformity& uniformity_;
  std::vector<bool> marked_;
  std::vector<Skip> skips_;
  int depth_ = 0;
  Gaps gaps_;
  std::vector<std::tuple<int, bool, bool, int, int>> keys_;
};

}  // namespace

Gaps find_gaps(const Outline& outline, const Uniformity& uniformity, std::vector<bool> marked) {
  return GapFinder(outline, uniformity, std::move(marked)).run();
}

bool is_block_barrier(const Stmt& stmt) {
  const auto* barrier = stmt.as<Barrier>();
  return barrier && owner_of(barrier->scope) <= Owner::block;
}

}  // namespace stratir::memory
