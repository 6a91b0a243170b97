#pragma once
#include <vector>

#include "memory/barriers/barriers.h"

namespace stratir::memory {

/// Shared buffers of one kernel that become one allocation.
struct Arena {
  struct Member {
    int storage;
    ir::Expr offset;  ///< In bytes.
  };
  DType dtype;
  ir::Scope scope;
  ir::Expr bytes;
  int alignment;
  std::vector<Member> members;
};

struct Layout {
  std::vector<Arena> arenas;  ///< They hold each shared buffer that the kernel declares and uses.
  BarrierPlan barriers;
  Sites sites{};
};

/// The layout of the fewest bytes, and among those one with the fewest barriers.
[[nodiscard]] Layout choose_layout(const Outline& outline, const Uniformity& uniformity, BarrierPlanner& planner,
                                   const Target& target);

}  // namespace stratir::memory
