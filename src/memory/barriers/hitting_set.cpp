#include "memory/barriers/hitting_set.h"

#include <algorithm>
#include <utility>

namespace stratir::memory {
namespace {

using Points = std::vector<int>;

/// Branches that one group of sets may try after its first answer.
constexpr int branch_budget = 400;

class Search {
 public:
  Search(std::vector<const Points*> sets, const std::vector<int>& costs)
      : sets_(std::move(sets)), costs_(costs), sets_at_(costs.size()), hits_(sets_.size()), marks_(costs.size()) {
    // Taking the set that ends first leaves one best point for an interval.
    std::stable_sort(sets_.begin(), sets_.end(), [](const Points* a, const Points* b) {
      return std::pair(a->back(), a->size()) < std::pair(b->back(), b->size());
    });
    for (size_t set = 0; set < sets_.size(); ++set) {
      for (const int point : *sets_[set]) sets_at_[point].push_back(static_cast<int>(set));
    }
  }

  Points run() {
    Points all;
    std::vector<bool> is_grouped(sets_.size());
    for (size_t set = 0; set < sets_.size(); ++set) {
      if (is_grouped[set]) continue;
      collect_group(static_cast<int>(set), is_grouped);
      best_.clear();
      budget_ = branch_budget;
      search(0);
      for (const int point : best_) count_hits(point, 1);
      for (const int point : best_) all.push_back(cheapest_stand_in(point));
    }
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    all.erase(std::remove(all.begin(), all.end(), -1), all.end());
    return all;
  }

 private:
  /// The sets that are linked to this one by common points. They are a problem of their own.
  void collect_group(int first, std::vector<bool>& is_grouped) {
    group_ = {first};
    is_grouped[first] = true;
    ++mark_;
    for (size_t at = 0; at < group_.size(); ++at) {
      for (const int point : *sets_[group_[at]]) {
        if (std::exchange(marks_[point], mark_) == mark_) continue;
        for (const int set : sets_at_[point]) {
          if (!is_grouped[set]) group_.push_back(set);
          is_grouped[set] = true;
        }
      }
    }
    std::sort(group_.begin(), group_.end());
  }

  void count_hits(int point, int change) {
    for (const int set : sets_at_[point]) hits_[set] += change;
  }

  /// Whether `better` lies in each set that `point` would be the first to hit.
  [[nodiscard]] bool stands_in_for(int better, int point) const {
    return std::all_of(sets_at_[point].begin(), sets_at_[point].end(), [&](int set) {
      return hits_[set] > 0 || std::binary_search(sets_[set]->begin(), sets_[set]->end(), better);
    });
  }

  [[nodiscard]] Points points_worth_trying(const Points& set) const {
    Points points;
    for (auto point = set.rbegin(); point != set.rend(); ++point) {
      if (std::any_of(points.begin(), points.end(), [&](int kept) { return stands_in_for(kept, *point); })) continue;
      std::erase_if(points, [&](int kept) { return stands_in_for(*point, kept); });
      points.push_back(*point);
    }
    return points;
  }

  /// Sets without a common point each need their own.
  size_t points_still_needed(size_t from) {
    size_t needed = 0;
    ++mark_;
    for (size_t at = from; at < group_.size(); ++at) {
      const Points& set = *sets_[group_[at]];
      if (hits_[group_[at]] > 0) continue;
      if (std::any_of(set.begin(), set.end(), [&](int point) { return marks_[point] == mark_; })) continue;
      for (const int point : set) marks_[point] = mark_;
      ++needed;
    }
    return needed;
  }

  void search(size_t from) {
    const size_t depth = chosen_.size();
    Points points;
    for (; from < group_.size(); ++from) {
      if (hits_[group_[from]] > 0) continue;
      points = points_worth_trying(*sets_[group_[from]]);
      if (points.size() > 1) break;
      choose(points[0]);
    }
    if (from == group_.size()) {
      if (best_.empty() || chosen_.size() < best_.size()) best_ = chosen_;
    } else {
      const size_t least = chosen_.size() + points_still_needed(from);
      for (const int point : points) {
        if (!best_.empty() && (least >= best_.size() || budget_-- <= 0)) break;
        choose(point);
        search(from + 1);
        take_back();
      }
    }
    while (chosen_.size() > depth) take_back();
  }

  void choose(int point) {
    chosen_.push_back(point);
    count_hits(point, 1);
  }
  void take_back() {
    count_hits(chosen_.back(), -1);
    chosen_.pop_back();
  }

  /// Moves a chosen point. Gives -1 if the others do without it.
  int cheapest_stand_in(int point) {
    count_hits(point, -1);
    const auto own =
        std::find_if(sets_at_[point].begin(), sets_at_[point].end(), [&](int set) { return hits_[set] == 0; });
    if (own == sets_at_[point].end()) return -1;
    int best = point;
    for (const int other : *sets_[*own]) {
      if (costs_[other] < costs_[best] && stands_in_for(other, point)) best = other;
    }
    count_hits(best, 1);
    return best;
  }

  std::vector<const Points*> sets_;
  const std::vector<int>& costs_;
  std::vector<std::vector<int>> sets_at_;
  std::vector<int> hits_;
  std::vector<int> marks_;
  int mark_ = 0;
  std::vector<int> group_;
  Points chosen_;
  Points best_;
  int budget_ = 0;
};

}  // namespace

std::vector<int> smallest_hitting_set(std::vector<const std::vector<int>*> sets, const std::vector<int>& costs) {
  return Search(std::move(sets), costs).run();
}

}  // namespace stratir::memory
