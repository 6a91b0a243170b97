#include "memory/shared/packing.h"

#include <algorithm>
#include <numeric>

#include "support/numbers.h"

namespace stratir::memory {
namespace {

constexpr int64_t unplaced = -1;
/// In items looked at: a few milliseconds for the least bytes, and less for a variant with fewer barriers.
constexpr int64_t budget_for_least = 1'000'000;
constexpr int64_t budget_for_variant = 40'000;

/// The items and which of them must not overlap.
struct Problem {
  Problem(const std::vector<Item>& given, const std::vector<std::pair<int, int>>& apart)
      : items(given), neighbours(given.size()), by_start(given.size()) {
    std::iota(by_start.begin(), by_start.end(), 0);
    std::stable_sort(by_start.begin(), by_start.end(), [&](int a, int b) { return items[a].first < items[b].first; });
    for (auto a = by_start.begin(); a != by_start.end(); ++a) {
      for (auto b = a + 1; b != by_start.end() && items[*b].first <= items[*a].last; ++b) link(*a, *b);
    }
    for (const auto& [a, b] : apart) link(a, b);
  }

  void link(int a, int b) {
    neighbours[a].push_back(b);
    neighbours[b].push_back(a);
  }

  /// The items in falling order of one of their fields.
  [[nodiscard]] std::vector<int> sorted_by(int64_t Item::* field) const {
    std::vector<int> order = by_start;
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return items[a].*field > items[b].*field; });
    return order;
  }

  /// The lowest and the highest offset in each hole that the item fits, from the bottom up.
  [[nodiscard]] std::vector<int64_t> places(int item, const std::vector<int64_t>& offsets, int64_t capacity) const {
    std::vector<std::pair<int64_t, int64_t>> taken{{capacity, capacity}};
    for (const int other : neighbours[item]) {
      if (offsets[other] != unplaced) taken.emplace_back(offsets[other], offsets[other] + items[other].bytes);
    }
    std::sort(taken.begin(), taken.end());
    const int64_t alignment = items[item].alignment;
    std::vector<int64_t> found;
    int64_t start = 0;
    for (const auto& [begin, end] : taken) {
      const int64_t low = round_up(start, alignment),
                    high = floor_div(begin - items[item].bytes, alignment) * alignment;
      if (low <= high) found.push_back(low);
      if (low < high) found.push_back(high);
      start = std::max(start, end);
    }
    return found;
  }

  [[nodiscard]] Packing measure(std::vector<int64_t> offsets) const {
    int64_t bytes = 0;
    for (size_t item = 0; item < items.size(); ++item) bytes = std::max(bytes, offsets[item] + items[item].bytes);
    return {std::move(offsets), bytes};
  }

  const std::vector<Item>& items;
  std::vector<std::vector<int>> neighbours;
  std::vector<int> by_start;
};

/// First fit in two orders. It stops at a packing of `enough` bytes.
Packing pack_greedily(const Problem& problem, int64_t enough) {
  Packing best{{}, INT64_MAX};
  for (const auto field : {&Item::alignment, &Item::bytes}) {
    std::vector<int64_t> offsets(problem.items.size(), unplaced);
    for (const int item : problem.sorted_by(field)) offsets[item] = problem.places(item, offsets, INT64_MAX).front();
    Packing packing = problem.measure(std::move(offsets));
    if (packing.bytes < best.bytes) best = std::move(packing);
    if (best.bytes <= enough) break;
  }
  return best;
}

/// Goes through time, and pushes each item against an end of a hole. It is not complete, but a dead end shows soon
/// after its cause, so it handles long programs.
std::optional<Packing> pack_in_time_order(const Problem& problem, int64_t capacity, int64_t budget) {
  const size_t count = problem.items.size();
  std::vector<int64_t> offsets(count, unplaced);
  std::vector<std::vector<int64_t>> untried;
  while (untried.size() < count) {
    const int item = problem.by_start[untried.size()];
    std::vector<int64_t> places = problem.places(item, offsets, capacity);
    // Places are tried from the back: the lowest, then the highest, which keep the free bytes in one piece.
    if (!places.empty()) std::rotate(places.begin(), places.begin() + 1, places.end());
    untried.push_back(std::move(places));
    budget -= 16 + 4 * static_cast<int64_t>(problem.neighbours[item].size());
    for (; !untried.empty() && untried.back().empty(); untried.pop_back()) {
      offsets[problem.by_start[untried.size() - 1]] = unplaced;
    }
    if (untried.empty() || budget < 0) return std::nullopt;
    offsets[problem.by_start[untried.size() - 1]] = untried.back().back();
    untried.back().pop_back();
  }
  return problem.measure(std::move(offsets));
}

/// Branch and bound. Any packing can be pushed down until each item rests on a neighbour or on the bottom, so it is
/// enough to place items in the order of their offsets, each on top of its neighbours so far.
class ExactSearch {
 public:
  ExactSearch(const Problem& problem, int64_t budget)
      : problem_(problem),
        order_(problem.sorted_by(&Item::bytes)),
        offsets_(order_.size(), unplaced),
        floors_(order_.size()),
        waiting_(order_.size()),
        budget_(budget) {
    for (const int item : order_) count_waiting(item, 1);
  }

  /// The smallest packing of at most `capacity` bytes. It stops at one of `enough`.
  std::optional<Packing> run(int64_t capacity, int64_t enough) {
    capacity_ = capacity;
    enough_ = enough;
    search(order_.size(), 0, 0);
    return best_;
  }

 private:
  [[nodiscard]] const Item& item_at(int item) const { return problem_.items[item]; }
  [[nodiscard]] int64_t lowest(int item) const { return round_up(floors_[item], item_at(item).alignment); }

  /// Keeps, for each item, the unplaced bytes that are live where it starts.
  void count_waiting(int item, int sign) {
    const Item& own = item_at(item);
    const auto starts_before = [&](int other, int step) { return item_at(other).first < step; };
    auto other = std::lower_bound(problem_.by_start.begin(), problem_.by_start.end(), own.first, starts_before);
    for (; other != problem_.by_start.end() && item_at(*other).first <= own.last; ++other) {
      waiting_[*other] += sign * own.bytes;
    }
  }

  /// The next item lies at `level` or higher, and at `level` only if it stands at `from` or later in the order.
  void search(size_t left, int64_t level, size_t from) {
    if (left == 0) {
      best_ = problem_.measure(offsets_);
      capacity_ = best_->bytes - 1;
      return;
    }
    budget_ -= static_cast<int64_t>(order_.size());
    // An item that fits wholly below another should go there first.
    int64_t ceiling = INT64_MAX, most_waiting = 0;
    for (const int item : order_) {
      most_waiting = std::max(most_waiting, waiting_[item]);
      if (offsets_[item] != unplaced) continue;
      if (std::max(level, lowest(item)) + item_at(item).bytes > capacity_) return;
      ceiling = std::min(ceiling, lowest(item) + std::max<int64_t>(item_at(item).bytes, 1));
    }
    std::vector<std::pair<int64_t, size_t>> moves;
    for (size_t rank = 0; rank < order_.size(); ++rank) {
      const std::pair move(lowest(order_[rank]), rank);
      if (offsets_[order_[rank]] == unplaced && move >= std::pair(level, from) && move.first < ceiling)
        moves.push_back(move);
    }
    std::sort(moves.begin(), moves.end());
    for (const auto& [offset, rank] : moves) {
      if (budget_ < 0 || capacity_ < enough_ || offset + most_waiting > capacity_) return;
      if (offset + item_at(order_[rank]).bytes <= capacity_) place(order_[rank], offset, left, rank);
    }
  }

  void place(int item, int64_t offset, size_t left, size_t rank) {
    const size_t mark = undo_.size();
    for (const int other : problem_.neighbours[item]) {
      undo_.emplace_back(other, floors_[other]);
      floors_[other] = std::max(floors_[other], offset + item_at(item).bytes);
    }
    offsets_[item] = offset;
    count_waiting(item, -1);
    search(left - 1, offset, rank + 1);
    count_waiting(item, 1);
    offsets_[item] = unplaced;
    for (; undo_.size() > mark; undo_.pop_back()) floors_[undo_.back().first] = undo_.back().second;
  }

  const Problem& problem_;
  std::vector<int> order_;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> floors_;
  std::vector<int64_t> waiting_;
  std::vector<std::pair<int, int64_t>> undo_;
  int64_t budget_;
  int64_t capacity_ = 0;
  int64_t enough_ = 0;
  std::optional<Packing> best_;
};

}  // namespace

int64_t peak_bytes(const std::vector<Item>& items) {
  std::vector<std::pair<int, int64_t>> changes;
  for (const Item& item : items) {
    changes.emplace_back(item.first, item.bytes);
    changes.emplace_back(item.last + 1, -item.bytes);
  }
  std::sort(changes.begin(), changes.end());
  int64_t live = 0, peak = 0;
  for (const auto& change : changes) peak = std::max(peak, live += change.second);
  return peak;
}

Packing pack(const std::vector<Item>& items) {
  const Problem problem(items, {});
  const int64_t peak = peak_bytes(items);
  Packing best = pack_greedily(problem, peak);
  // The peak first, and then halfway between the last failure and the best so far.
  int64_t failed = peak - 1;
  for (int attempt = 0; attempt < 5 && failed + 1 < best.bytes; ++attempt) {
    const int64_t capacity = attempt == 0 ? peak : std::midpoint(failed, best.bytes);
    if (auto packing = pack_in_time_order(problem, capacity, budget_for_least / 10)) {
      best = *std::move(packing);
    } else {
      failed = capacity;
    }
  }
  if (best.bytes == peak) return best;
  return ExactSearch(problem, budget_for_least).run(best.bytes - 1, peak).value_or(best);
}

std::optional<Packing> pack_within(const std::vector<Item>& items, const std::vector<std::pair<int, int>>& apart,
                                   int64_t capacity) {
  const Problem problem(items, apart);
  if (Packing greedy = pack_greedily(problem, capacity); greedy.bytes <= capacity) return greedy;
  if (auto packing = pack_in_time_order(problem, capacity, budget_for_variant)) return packing;
  return ExactSearch(problem, budget_for_variant).run(capacity, capacity);
}

}  // namespace stratir::memory
