#pragma once
#include <cstdint>
#include <map>
#include <vector>

#include "memory/uniformity.h"

namespace stratir::memory {

/// Deals the elements of a warp buffer to lanes in turn, `run` at a time.
struct Spread {
  int64_t run = 1;
  int64_t lanes = 1;

  [[nodiscard]] ir::Expr lane_of(const ir::Expr& element) const;
  /// Which of its lane's registers holds the element.
  [[nodiscard]] ir::Expr slot_of(const ir::Expr& element) const;
};

struct WarpPlan {
  /// A warp buffer. It stays in shared memory if `slots` is zero.
  struct Home {
    int storage;
    Spread spread{};
    int64_t slots = 0;
  };
  /// An access to one that is in registers.
  struct Access {
    bool is_own = true;  ///< Each lane touches only its own registers.
    ir::Expr lane{};     ///< Both are null where the indices read memory.
    ir::Expr slot{};
    /// The sender picks the register, so each that a receiver might want is sent. The row agrees on these.
    ir::Exprs sent_slots{};
  };

  std::vector<Home> homes;
  std::map<std::pair<int, const ir::Exprs*>, Access> accesses;  ///< By step and indices.
  int64_t width = 0;                                            ///< Of the shuffles.
  uint32_t mask = 0;
  Uniformity::Group group = Uniformity::Group::block;  ///< The threads that must get to a shuffle together.
};

[[nodiscard]] WarpPlan plan_warp_buffers(const Outline& outline, const Target& target);

/// The thread's place in its row, and that of the row in the block.
[[nodiscard]] ir::Expr lane_at(const Outline& outline, int step);
[[nodiscard]] ir::Expr row_at(const Outline& outline, int step);
/// 1 for an axis that the kernel does not use.
[[nodiscard]] ir::Expr axis_extent(const Outline& outline, ir::ThreadAxis axis);

}  // namespace stratir::memory
