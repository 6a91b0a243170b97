#pragma once
#include <optional>

#include "memory/placement/footprint.h"

namespace stratir::memory {

/// Where all the conditions hold, each element of the buffer that lies in these ranges is written.
struct DenseWrite {
  std::vector<ir::Range> ranges;
  ir::Exprs conditions;
};

/// What `write` is sure to fill, in one trip of the frame `outer` around it, written over what stands still in `home`.
/// None unless that is proven to be a box without holes.
[[nodiscard]] std::optional<DenseWrite> find_dense_write(Footprints& footprints, const Temporary& temporary,
                                                         const Use& write, const Home& home, const Frame& outer);

}  // namespace stratir::memory
