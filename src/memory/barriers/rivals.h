#pragma once
#include <map>
#include <vector>

#include "memory/barriers/conflicts.h"

namespace stratir::memory {

/// Says which uses are worth comparing with a use, so that a long kernel does not compare all pairs.
class Rivals {
 public:
  /// `uses` rise. `overlaps` says for each storage whether another has some of its bytes.
  Rivals(const Outline& outline, Conflicts& conflicts, const std::vector<int>& uses, std::vector<bool> overlaps);

  /// From `end - 1` down to `begin`, at least all those of the uses that may conflict with `use`.
  [[nodiscard]] std::vector<int> of(int use, int begin, int end) const;

 private:
  struct List {
    std::vector<int> all;
    std::vector<int> writing;
  };
  void add(List& list, int use) const;

  const Outline& outline_;
  std::vector<bool> overlaps_;
  List overlapping_;
  std::vector<List> by_storage_;
  std::map<std::pair<int, int64_t>, List> by_part_;
  std::unordered_map<int, int64_t> part_of_;
};

}  // namespace stratir::memory
