#pragma once
#include <deque>
#include <vector>

#include "sim/shadow.h"

namespace stratir::sim {

/// The asynchronous copies of a block that no wait has covered yet. Their values are stored at once, and their cells
/// may not be touched until they land.
struct CopiesInFlight {
  struct Cell {
    Stamp started = 0;   ///< The last copy to it.
    uint32_t count = 0;  ///< Several threads may copy one value to one place.
  };
  struct Copy {
    int storage;
    size_t cell;
    int64_t group;
  };
  struct Queue {
    std::deque<Copy> copies;
    int64_t commits = 0;
  };

  std::vector<std::vector<Cell>> cells;  ///< For each storage, as far as any copy has reached.
  std::vector<Queue> queues;             ///< For each lane.
};

}  // namespace stratir::sim
