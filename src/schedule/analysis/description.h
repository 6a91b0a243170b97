#pragma once
#include <unordered_map>

#include "schedule/analysis/facts.h"

namespace stratir::schedule {

/// What the parameters and sizes of an intrinsic's description stand for in a block, over the block's axes.
struct DescriptionMatch {
  std::unordered_map<ir::Buffer, ir::Region> regions;
  ir::Substitution scalars;
};

/// Refuses, with the first thing that differs, unless the block's body does what `description` does. Names, scopes,
/// inner blocks, loops of one trip, the form of an index and the order of the operands of `+` and `*` do not count.
[[nodiscard]] DescriptionMatch match_description(const Tree& tree, const Site& block, const ir::Function& description);

}  // namespace stratir::schedule
