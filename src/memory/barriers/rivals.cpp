#include "memory/barriers/rivals.h"

#include <algorithm>
#include <numeric>

namespace stratir::memory {
namespace {

/// For each use, a number. Uses with different numbers touch different elements, unless one has `any_part`.
using Parts = std::vector<int64_t>;
constexpr int64_t any_part = INT64_MIN;
/// Fewer uses of a storage are quickly compared in pairs.
constexpr size_t least_uses_to_part = 32;

template <class Measure>
int64_t median_of(const std::vector<Conflicts::Reach>& reaches, Measure measure) {
  std::vector<int64_t> values;
  for (const Conflicts::Reach& reach : reaches) values.push_back(measure(reach));
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// `t * 100 + 3` never meets `t * 100 + 4`.
Parts by_remainder(const std::vector<Conflicts::Reach>& reaches) {
  const int64_t modulus = median_of(reaches, [](const auto& reach) { return reach.stride.modulus; });
  Parts parts(reaches.size(), any_part);
  for (size_t at = 0; at < reaches.size() && modulus > 1; ++at) {
    const arith::Stride stride = reaches[at].stride;
    if (stride.modulus % modulus == 0) parts[at] = (stride.remainder % modulus + modulus) % modulus;
  }
  return parts;
}

/// `t` never meets `t + 64`. The unusually wide ranges are left out, since one of them would join all the others.
Parts by_range(const std::vector<Conflicts::Reach>& reaches) {
  const auto width = [](const Conflicts::Reach& reach) {
    return reach.range.within(0, INT32_MAX) ? reach.range.max - reach.range.min + 1 : INT64_MAX;
  };
  const int64_t widest = 4 * std::min<int64_t>(median_of(reaches, width), INT32_MAX);
  std::vector<size_t> order(reaches.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return reaches[a].range.min < reaches[b].range.min; });
  Parts parts(reaches.size(), any_part);
  int64_t part = 0, end = -1;
  for (const size_t at : order) {
    if (width(reaches[at]) > widest) continue;
    parts[at] = part += reaches[at].range.min > end ? 1 : 0;
    end = std::max(end, reaches[at].range.max);
  }
  return parts;
}

size_t pairs_left_by(const Parts& parts) {
  std::unordered_map<int64_t, size_t> sizes;
  size_t pairs = 0;
  for (const int64_t part : parts) pairs += part == any_part ? parts.size() : ++sizes[part];
  return pairs;
}

/// By the axis that tells most of the uses apart.
Parts find_parts(const Outline& outline, Conflicts& conflicts, const std::vector<int>& uses) {
  Parts best(uses.size(), any_part);
  const Outline::Use& typical = outline.uses()[uses[uses.size() / 2]];
  if (uses.size() < least_uses_to_part || !typical.indices) return best;
  for (size_t axis = 0; axis < typical.indices->size(); ++axis) {
    std::vector<Conflicts::Reach> reaches;
    for (const int use : uses) {
      const Outline::Use& other = outline.uses()[use];
      const bool is_alike = other.indices && *other.buffer == *typical.buffer;
      reaches.push_back(is_alike ? conflicts.reach_of(use, axis) : Conflicts::Reach{});
    }
    for (const Parts& parts : {by_range(reaches), by_remainder(reaches)}) {
      if (pairs_left_by(parts) < pairs_left_by(best)) best = parts;
    }
  }
  return best;
}

}  // namespace

Rivals::Rivals(const Outline& outline, Conflicts& conflicts, const std::vector<int>& uses, std::vector<bool> overlaps)
    : outline_(outline), overlaps_(std::move(overlaps)), by_storage_(outline.storages().size()) {
  for (const int use : uses) {
    const int storage = outline.uses()[use].storage;
    add(overlaps_[storage] ? overlapping_ : by_storage_[storage], use);
  }
  for (size_t storage = 0; storage < by_storage_.size(); ++storage) {
    const std::vector<int>& own = by_storage_[storage].all;
    if (own.empty()) continue;
    const Parts parts = find_parts(outline, conflicts, own);
    for (size_t at = 0; at < own.size(); ++at) {
      add(by_part_[{static_cast<int>(storage), parts[at]}], own[at]);
      if (parts[at] != any_part) part_of_[own[at]] = parts[at];
    }
  }
}

void Rivals::add(List& list, int use) const {
  list.all.push_back(use);
  if (outline_.uses()[use].may_write()) list.writing.push_back(use);
}

std::vector<int> Rivals::of(int use, int begin, int end) const {
  std::vector<int> found;
  const auto take = [&](const List& list) {
    const std::vector<int>& uses = outline_.uses()[use].may_write() ? list.all : list.writing;
    const auto first = std::lower_bound(uses.begin(), uses.end(), begin);
    found.insert(found.end(), first, std::lower_bound(first, uses.end(), end));
  };
  const int storage = outline_.uses()[use].storage;
  if (const auto part = part_of_.find(use); part == part_of_.end()) {
    take(overlaps_[storage] ? overlapping_ : by_storage_[storage]);
  } else {
    take(by_part_.at({storage, part->second}));
    if (const auto wide = by_part_.find({storage, any_part}); wide != by_part_.end()) take(wide->second);
    std::sort(found.begin(), found.end());
  }
  std::reverse(found.begin(), found.end());
  return found;
}

}  // namespace stratir::memory
