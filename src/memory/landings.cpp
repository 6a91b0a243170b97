#include "memory/landings.h"

#include <algorithm>
#include <set>

#include "ir/async_copies.h"
#include "ir/build.h"
#include "ir/visit.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Bit `n` says that a run of the copy may be in flight with `n` commits since. The last bit stands for more too.
using Ages = uint32_t;
constexpr int oldest_age = 31;

/// Follows one copy along all the paths of the tree.
class FlightTracker {
 public:
  FlightTracker(const Outline& outline, const std::vector<int>& events, int copy)
      : outline_(outline), events_(events), copy_(copy) {}

  std::set<int> run() && {
    if (inside(none, 0, outline_.steps(), 0, true) != 0) waits_.insert(outline_.steps() - 1);
    return std::move(waits_);
  }

 private:
  /// `is_sure` says that no jump can skip the steps, which lie directly in `owner`.
  Ages inside(int owner, int begin, int end, Ages ages, bool is_sure) {
    for (auto event = std::lower_bound(events_.begin(), events_.end(), begin);
         event != events_.end() && *event < end;) {
      int step = *event;
      while (outline_[step].parent != owner) step = outline_[step].parent;
      ages = past(step, ages, is_sure) | (is_sure ? 0 : ages);
      event = std::upper_bound(event, events_.end(), outline_[step].last);
    }
    return ages;
  }

  Ages past(int step, Ages ages, bool is_sure) {
    const Outline::Statement& item = outline_[step];
    if (step == copy_) return ages | 1;
    if (is_commit(item.stmt)) return ages << 1 | (ages & Ages{1} << oldest_age);
    if (const Expr left = groups_left_by(item.stmt)) return past_wait(step, as_integer(left), ages);
    if (item.stmt.as<If>()) {
      return inside(step, step + 1, item.else_step, ages, is_sure) |
             inside(step, item.else_step, item.last + 1, ages, is_sure);
    }
    if (!goes_round(item.stmt)) return inside(step, step + 1, item.last + 1, ages, is_sure);
    is_sure = is_sure && !any_stmt(item.stmt, [](const Stmt& stmt) { return stmt.as<Jump>() != nullptr; });
    const auto* loop = item.stmt.as<For>();
    if (loop && as_integer(loop->extent) > 0) ages = inside(step, step + 1, item.last + 1, ages, is_sure);
    for (Ages before = ~ages; before != ages;) ages |= inside(step, step + 1, item.last + 1, before = ages, is_sure);
    return ages;
  }

  Ages past_wait(int step, std::optional<int64_t> left, Ages ages) {
    const auto up_to = [](int64_t age) { return (Ages{2} << std::clamp<int64_t>(age, 0, oldest_age)) - 1; };
    if ((ages & ~up_to(std::min<int64_t>(left.value_or(0), oldest_age - 1))) != 0) waits_.insert(step);
    return ages & up_to(left.value_or(oldest_age));
  }

  const Outline& outline_;
  const std::vector<int>& events_;  ///< The steps of copies, commits and waits.
  int copy_;
  std::set<int> waits_;
};

}  // namespace

std::vector<Outline::Landing> find_landings(const Outline& outline) {
  std::vector<int> events;
  for (int step = 0; step < outline.steps(); ++step) {
    const Stmt& stmt = outline[step].stmt;
    if (is_async_copy(stmt) || is_commit(stmt) || groups_left_by(stmt)) events.push_back(step);
  }
  std::vector<Outline::Landing> landings;
  for (int number = 0; !events.empty() && number < std::ssize(outline.uses()); ++number) {
    const Outline::Use& use = outline.uses()[number];
    if (use.mode != Outline::Mode::write || !is_async_copy(outline[use.step].stmt)) continue;
    for (const int wait : FlightTracker(outline, events, use.step).run()) landings.push_back({number, wait});
  }
  std::stable_sort(landings.begin(), landings.end(), [](const auto& a, const auto& b) { return a.step < b.step; });
  return landings;
}

}  // namespace stratir::memory
