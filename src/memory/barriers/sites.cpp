#include "memory/barriers/sites.h"

#include <algorithm>

namespace stratir::memory {

std::vector<bool> find_overlaps(const Sites& sites) {
  std::vector<size_t> order;
  for (size_t storage = 0; storage < sites.size(); ++storage) {
    if (sites[storage].space != none) order.push_back(storage);
  }
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::pair(sites[a].space, sites[a].offset) < std::pair(sites[b].space, sites[b].offset);
  });
  std::vector<bool> overlaps(sites.size());
  for (size_t at = 1, longest = 0; at < order.size(); ++at) {
    const Site &before = sites[order[longest]], &site = sites[order[at]];
    const int64_t left = site.space == before.space ? before.bytes - (site.offset - before.offset) : 0;
    if (left > 0) overlaps[order[at]] = overlaps[order[longest]] = true;
    if (site.bytes >= left) longest = at;
  }
  return overlaps;
}

}  // namespace stratir::memory
