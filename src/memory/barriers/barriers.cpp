#include "memory/barriers/barriers.h"

#include <algorithm>
#include <set>

#include "ir/async_copies.h"
#include "ir/build.h"
#include "ir/function.h"
#include "ir/visit.h"
#include "memory/barriers/hitting_set.h"
#include "memory/barriers/rivals.h"
#include "support/error.h"

namespace stratir::memory {
namespace {

using namespace ir;
using Mode = Outline::Mode;

/// After this many rounds of choosing afresh, barriers are only added.
constexpr int max_rounds = 16;

std::string name_at(const Outline& outline, const Outline::Use& use) {
  return use.buffer ? (*use.buffer)->name : outline.storages()[use.storage].data->name;
}

std::string action_at(const Outline::Use& use, bool by_others) {
  const char* verb = use.mode == Mode::read     ? "read"
                     : use.mode == Mode::write  ? "written"
                     : use.mode == Mode::atomic ? "updated"
                                                : "used";
  return cat(verb, by_others ? " by other threads" : "", *use.span ? cat(" at line ", use.span->line()) : "");
}

}  // namespace

/// One search for the hazards that a set of barriers leaves open. It mends each hazard with a barrier as it goes, so
/// that only uses between two barriers are ever compared. Inner loops come first, since a barrier on each of their
/// trips leaves only the first and the last trip open to what is outside.
class BarrierPlanner::Scan {
 public:
  Scan(BarrierPlanner& planner, const Sites& sites, std::vector<int> uses, std::set<int> barriers)
      : planner_(planner),
        outline_(planner.outline_),
        gaps_(planner.gaps_.list),
        sites_(sites),
        uses_(std::move(uses)),
        rivals_(find_rivals()),
        barriers_(std::move(barriers)) {}

  std::vector<Hazard> run() && {
    std::vector<int> loops;
    for (const int use : uses_) {
      for (int loop = outline_.loop_of(step_of(use)); loop != none; loop = outline_[loop].loop) loops.push_back(loop);
    }
    std::sort(loops.rbegin(), loops.rend());
    loops.erase(std::unique(loops.begin(), loops.end()), loops.end());
    for (const int loop : loops) {
      scan_one_trip(loop);
      scan_back_edge(loop);
    }
    scan_one_trip(none);
    return std::move(hazards_);
  }

 private:
  [[nodiscard]] int step_of(int use) const { return planner_.step_of(use); }
  [[nodiscard]] bool is_inside(const Gap& gap, int loop) const { return outline_.is_within(gap.owner, loop); }
  /// The first step that runs on each trip.
  [[nodiscard]] int start_of(int loop) const {
    return loop == none ? 0 : outline_[loop].stmt.as<While>() ? loop : loop + 1;
  }
  [[nodiscard]] int end_of(int loop) const { return loop == none ? outline_.steps() : outline_[loop].last + 1; }

  [[nodiscard]] size_t first_use_from(int step) const {
    return std::partition_point(uses_.begin(), uses_.end(), [&](int use) { return step_of(use) < step; }) -
           uses_.begin();
  }
  [[nodiscard]] int first_gap_after(int step) const {
    const auto is_before = [&](const Gap& gap) { return gap.next <= step; };
    return static_cast<int>(std::partition_point(gaps_.begin(), gaps_.end(), is_before) - gaps_.begin());
  }

  /// The nearest barrier that is passed on the way to the step, or null.
  [[nodiscard]] const Gap* barrier_before(int step) const {
    for (auto at = barriers_.lower_bound(first_gap_after(step)); at != barriers_.begin();) {
      if (gaps_[*--at].to >= step) return &gaps_[*at];
    }
    return nullptr;
  }
  /// The nearest one that is passed after it, on paths that go through `through`.
  [[nodiscard]] const Gap* barrier_after(int step, int through) const {
    for (auto at = barriers_.lower_bound(first_gap_after(step)); at != barriers_.end(); ++at) {
      if (gaps_[*at].from <= through) return &gaps_[*at];
    }
    return nullptr;
  }
  [[nodiscard]] bool has_barrier(int loop, bool on_every_trip) const {
    for (auto at = barriers_.lower_bound(first_gap_after(loop)); at != barriers_.end() && is_inside(gaps_[*at], loop);
         ++at) {
      if (!on_every_trip || gaps_[*at].from <= loop + 1) return true;
    }
    return false;
  }

  /// The loops between the step and `outer` that have a barrier on each trip, by depth.
  [[nodiscard]] uint64_t fenced_loops(int step, int outer, bool must_run_to_the_end) const {
    uint64_t depths = 0;
    for (int loop = outline_[step].loop; loop > outer; loop = outline_[loop].loop) {
      const int depth = outline_[loop].loop_depth;
      if (depth >= 63 || planner_.uniformity_.diverges(loop) || !has_barrier(loop, true)) continue;
      const auto is_jump = [](const Stmt& stmt) { return stmt.as<Jump>() != nullptr; };
      if (!must_run_to_the_end || !any_stmt(outline_[loop].stmt, is_jump)) depths |= depth_bit(depth);
    }
    return depths;
  }

  /// How far the second's storage starts after the first's, if the two uses could touch one byte.
  [[nodiscard]] std::optional<int64_t> shift_between(int first, int second) const {
    const Outline::Use &a = outline_.uses()[planner_.use_at(first)], &b = outline_.uses()[second];
    if (!a.may_write() && !b.may_write()) return std::nullopt;
    if (a.storage == b.storage)
      return planner_.needs_own_barriers_[a.storage] ? std::optional<int64_t>(0) : std::nullopt;
    if (sites_.empty()) return std::nullopt;
    const Site &x = sites_[a.storage], &y = sites_[b.storage];
    const int64_t shift = y.offset - x.offset;
    return x.space != none && x.space == y.space && shift < x.bytes && -shift < y.bytes ? std::optional(shift)
                                                                                        : std::nullopt;
  }

  bool conflicts(int first, int second, int64_t shift, int loop, Timing::Trip trip) {
    const int a = outline_.uses()[planner_.use_at(first)].storage, b = outline_.uses()[second].storage;
    if (a != b && (sites_[a].is_swizzled || sites_[b].is_swizzled)) return true;
    if (!planner_.conflicts_.may_ever_conflict(planner_.use_at(first), second, shift)) return false;
    if (planner_.landing_at(first)) return true;
    const int same_trips = loop == none ? 0 : outline_[loop].loop_depth + (trip == Timing::Trip::any ? 1 : 0);
    const Timing timing{same_trips, trip, fenced_loops(step_of(first), loop, true),
                        fenced_loops(step_of(second), loop, false)};
    return planner_.conflicts_.may_conflict(first, second, shift, timing);
  }

  [[nodiscard]] Rivals find_rivals() const {
    std::vector<bool> overlaps = find_overlaps(sites_);
    overlaps.resize(outline_.storages().size());
    std::vector<int> uses = uses_;
    std::erase_if(uses, [&](int use) {
      if (planner_.landing_at(use)) return true;
      const int storage = outline_.uses()[use].storage;
      return !overlaps[storage] && !planner_.needs_own_barriers_[storage];
    });
    return {outline_, planner_.conflicts_, uses, std::move(overlaps)};
  }

  /// Of the uses from the place `begin` up to `end`, those that may conflict with `use`, the latest first.
  [[nodiscard]] std::vector<int> rivals_among(int use, size_t begin, size_t end) const {
    // What comes before a copy is ordered with its start, so a landing is never the later of a pair.
    if (begin >= end || planner_.landing_at(use)) return {};
    if (outline_.landings().empty()) return rivals_.of(use, uses_[begin], uses_[end - 1] + 1);
    return {uses_.rend() - static_cast<ptrdiff_t>(end), uses_.rend() - static_cast<ptrdiff_t>(begin)};
  }

  /// The pairs that meet on one trip of `loop`, and in no loop inside it.
  void scan_one_trip(int loop) {
    const size_t begin = first_use_from(start_of(loop)), end = first_use_from(end_of(loop));
    for (size_t at = begin; at < end; ++at) {
      const int second = uses_[at], step = step_of(second);
      int before = step;
      for (int inner = outline_.loop_of(step); inner != loop; inner = outline_[inner].loop) before = start_of(inner);
      const Gap* fence = barrier_before(step);
      const size_t oldest = fence ? std::max(begin, first_use_from(fence->next)) : begin;
      for (const int first : rivals_among(second, oldest, first_use_from(before))) {
        const int from = step_of(first);
        if (fence && from < fence->next) break;
        const auto shift = shift_between(first, second);
        if (!shift) continue;
        if (const Gap* after = barrier_after(from, from); after && after->next <= step) continue;
        if (!conflicts(first, second, *shift, loop, Timing::Trip::any)) continue;
        add_hazard({first, second, false, {}}, loop, from, step,
                   [&](const Gap& gap) { return gap.next <= step && (gap.from <= from || gap.to >= step); });
        fence = barrier_before(step);
      }
    }
  }

  void scan_back_edge(int loop) {
    if (const auto* counted = outline_[loop].stmt.as<For>(); counted && as_integer(counted->extent).value_or(2) < 2)
      return;
    const size_t begin = first_use_from(start_of(loop)), end = first_use_from(end_of(loop));
    const auto is_in_loop = [&](const Gap* gap) { return gap && is_inside(*gap, loop); };
    // On the way round, the condition of a `while` is followed by its body.
    const auto through = [&](int use) { return std::max(step_of(use), loop + 1); };
    const auto reaches_the_end = [&](int use) { return !is_in_loop(barrier_after(step_of(use), through(use))); };
    size_t first_tail = begin;
    while (first_tail < end && !reaches_the_end(uses_[first_tail])) ++first_tail;
    for (size_t at = begin; at < end; ++at) {
      const int second = uses_[at], step = step_of(second);
      if (is_in_loop(barrier_before(step))) continue;
      for (const int first : rivals_among(second, first_tail, end)) {
        const auto shift = shift_between(first, second);
        if (!shift || !reaches_the_end(first) || is_in_loop(barrier_before(step))) continue;
        if (!conflicts(first, second, *shift, loop, Timing::Trip::later)) continue;
        // If a whole trip lies between the two, a barrier anywhere on it will do.
        const bool on_next_trip = conflicts(first, second, *shift, loop, Timing::Trip::next);
        if (!on_next_trip && has_barrier(loop, true)) continue;
        add_hazard({first, second, true, {}}, loop, loop, end_of(loop), [&](const Gap& gap) {
          return (gap.next > step_of(first) && gap.from <= through(first)) || (gap.next <= step && gap.to >= step) ||
                 (!on_next_trip && gap.from <= loop + 1);
        });
      }
    }
  }

  /// Looks at the gaps of `loop` that come after the step `after`, up to the step `until`.
  void add_hazard(Hazard hazard, int loop, int after, int until, FunctionRef<bool(const Gap&)> mends) {
    hazard.after_wait = planner_.landing_at(hazard.first) != nullptr;
    hazard.first = planner_.use_at(hazard.first);
    std::vector<int> in_quiet_loops;
    for (int number = first_gap_after(after), end = first_gap_after(until); number < end; ++number) {
      const Gap& gap = gaps_[number];
      if (!is_inside(gap, loop) || !mends(gap)) continue;
      // A barrier that saves another is still a loss in a loop that needs none.
      (gap.loop == loop || has_barrier(gap.loop, false) ? hazard.gaps : in_quiet_loops).push_back(number);
    }
    if (hazard.gaps.empty()) hazard.gaps = std::move(in_quiet_loops);
    if (hazard.gaps.empty()) {
      if (planner_.conflicts_.is_speculative(hazard.first, hazard.second) && !votes_would_mend(hazard)) return;
      throw refusal(hazard);
    }
    const std::vector<int>& costs = planner_.gaps_.costs;
    barriers_.insert(
        *std::min_element(hazard.gaps.begin(), hazard.gaps.end(), [&](int a, int b) { return costs[a] < costs[b]; }));
    hazards_.push_back(std::move(hazard));
  }

  /// A guard around a loop must not cost it the barriers that it would get without. A store against itself needs none.
  [[nodiscard]] bool votes_would_mend(const Hazard& hazard) {
    if (hazard.first == hazard.second) return false;
    if (!arrivals_) arrivals_.emplace(outline_, Uniformity::Group::arrivals);
    for (const int use : {hazard.first, hazard.second}) {
      for (int loop = outline_.loop_of(step_of(use)); loop != none; loop = outline_[loop].loop) {
        if (arrivals_->is_ragged(loop)) return false;
      }
    }
    return true;
  }

  [[nodiscard]] Error refusal(const Hazard& hazard) const {
    const Outline::Use &first = outline_.uses()[hazard.first], &second = outline_.uses()[hazard.second];
    int loop = outline_.loop_of(second.step);
    while (outline_[loop].loop != none && !planner_.uniformity_.is_ragged(loop)) loop = outline_[loop].loop;
    return Error(*second.span,
                 cat("'", name_at(outline_, second), "' needs a barrier that not all threads of the block ",
                     "would reach, because the number of trips of its loop may differ from thread to thread"))
        .label(action_at(second, true))
        .also(*first.span, action_at(first, false))
        .also(outline_[loop].stmt.span(), "this loop is divergent")
        .help(ragged_loop_help);
  }

  BarrierPlanner& planner_;
  const Outline& outline_;
  const std::vector<Gap>& gaps_;
  const Sites& sites_;
  std::vector<int> uses_;
  Rivals rivals_;
  std::set<int> barriers_;
  std::vector<Hazard> hazards_;
  std::optional<Uniformity> arrivals_;
};

BarrierPlanner::BarrierPlanner(const Function& function, const Outline& outline, const Uniformity& uniformity)
    : outline_(outline), uniformity_(uniformity), conflicts_(function, outline, uniformity) {
  for (const Outline::Storage& storage : outline.storages()) {
    const bool is_common = storage.is_written && owner_of(storage.scope) <= Owner::block;
    const int number = static_cast<int>(needs_own_barriers_.size());
    needs_own_barriers_.push_back(is_common && !function.explicit_barriers && !conflicts_.is_private(number));
  }
  std::vector<bool> marked(outline.steps());
  for (size_t number = 0; number < outline.uses().size(); ++number) {
    const Outline::Use& use = outline.uses()[number];
    if (use.mode == Mode::mention) continue;
    if (!needs_own_barriers_[use.storage] && !is_shared(outline.storages()[use.storage].scope)) continue;
    uses_.push_back(static_cast<int>(number));
    marked[use.step] = true;
  }
  for (size_t number = 0; number < outline.landings().size(); ++number) {
    const int step = outline.landings()[number].step;
    if (!groups_left_by(outline[step].stmt)) continue;
    uses_.push_back(static_cast<int>(outline.uses().size() + number));
    marked[step] = true;
  }
  std::stable_sort(uses_.begin(), uses_.end(), [&](int a, int b) { return step_of(a) < step_of(b); });
  gaps_ = find_gaps(outline, uniformity, std::move(marked));
}

const Outline::Landing* BarrierPlanner::landing_at(int number) const {
  const ptrdiff_t past = number - std::ssize(outline_.uses());
  return past < 0 ? nullptr : &outline_.landings()[past];
}

int BarrierPlanner::use_at(int number) const { return landing_at(number) ? landing_at(number)->use : number; }

int BarrierPlanner::step_of(int number) const {
  return landing_at(number) ? landing_at(number)->step : outline_.uses()[number].step;
}

std::vector<int> BarrierPlanner::fewest_gaps(const std::vector<Hazard>& hazards) const {
  std::vector<const std::vector<int>*> sets;
  for (const Hazard& hazard : hazards) sets.push_back(&hazard.gaps);
  return smallest_hitting_set(std::move(sets), gaps_.costs);
}

std::vector<Hazard> BarrierPlanner::open_hazards(const BarrierPlan& plan, const Sites& sites, std::vector<int> uses) {
  std::set<int> barriers(plan.gaps.begin(), plan.gaps.end());
  for (size_t number = 0; number < gaps_.list.size(); ++number) {
    if (gaps_.list[number].is_barrier) barriers.insert(static_cast<int>(number));
  }
  return Scan(*this, sites, std::move(uses), std::move(barriers)).run();
}

bool BarrierPlanner::suffices(const BarrierPlan& plan, const Sites& sites) {
  std::vector<int> uses = uses_;
  std::erase_if(uses, [&](int use) { return sites[outline_.uses()[use_at(use)].storage].space == none; });
  return open_hazards(plan, sites, std::move(uses)).empty();
}

BarrierPlan BarrierPlanner::plan(const Sites& sites, BarrierPlan start) {
  std::vector<int> uses = uses_;
  std::erase_if(uses, [&](int use) {
    const int storage = outline_.uses()[use_at(use)].storage;
    return !needs_own_barriers_[storage] && (sites.empty() || sites[storage].space == none);
  });
  // The fewest barriers for some of the hazards are the fewest for all, once they leave none open.
  for (int round = 0;; ++round) {
    const std::vector<Hazard> open = open_hazards(start, sites, uses);
    if (open.empty()) return start;
    start.hazards.insert(start.hazards.end(), open.begin(), open.end());
    if (round < max_rounds) start.gaps.clear();
    for (const int gap : fewest_gaps(round < max_rounds ? start.hazards : open)) start.gaps.push_back(gap);
  }
}

bool BarrierPlanner::has_global_hazard() {
  std::vector<int> uses = uses_;
  std::erase_if(
      uses, [&](int use) { return outline_.storages()[outline_.uses()[use_at(use)].storage].scope != Scope::global; });
  return !Scan(*this, {}, std::move(uses), {}).run().empty();
}

std::string BarrierPlanner::describe(const Hazard& hazard) const {
  const Outline::Use &first = outline_.uses()[hazard.first], &second = outline_.uses()[hazard.second];
  const std::string earlier = name_at(outline_, first), later = name_at(outline_, second);
  return cat(earlier, ": ", action_at(first, false), hazard.after_wait ? " by a copy that has now landed" : "", ", ",
             earlier == later ? "" : cat("its bytes as ", later, " "), action_at(second, true),
             hazard.is_carried ? " on a later trip" : "");
}

}  // namespace stratir::memory
