#pragma once
#include <cstdint>
#include <vector>

#include "memory/outline.h"

namespace stratir::memory {

/// Where a storage lies. Storages of one `space` overlap if their bytes do.
struct Site {
  int space = none;
  int64_t offset = 0;
  int64_t bytes = INT64_MAX;
  bool is_swizzled = false;  ///< Then its indices say nothing on which bytes of another storage it meets.
};
/// A site for each storage of an outline, or none at all where nothing overlaps.
using Sites = std::vector<Site>;

/// For each storage, whether another has some of its bytes.
[[nodiscard]] std::vector<bool> find_overlaps(const Sites& sites);

}  // namespace stratir::memory
