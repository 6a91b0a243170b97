#include "memory/placement/placement.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "memory/placement/carried_values.h"
#include "memory/placement/kernel_buffers.h"

namespace stratir::memory {
namespace {

using namespace ir;

struct Placement {
  std::unordered_map<Var, Stmts> allocations;  ///< By the variable of the loop whose body they now start.
  std::unordered_set<Buffer> moved;
  std::unordered_set<Var> serial_loops;
};

/// Follows the loops around all the uses of one buffer inwards.
class Descent {
 public:
  Descent(Footprints& footprints, const Temporary& temporary)
      : footprints_(footprints),
        temporary_(temporary),
        scope_(temporary.buffer()->scope),
        loops_(temporary.frames_around_uses()) {
    std::erase_if(loops_, [](const Frame* frame) { return !frame->loop; });
  }

  void place(Placement& placement) {
    const Frame* home = nullptr;
    auto next = loops_.begin();
    for (; next != loops_.end() && can_enter(**next); ++next) {
      if (can_own(**next)) home = *next;
    }
    if (scope_ == Scope::global && temporary_.frame->axes == 0) {
      if (const Frame* block = block_that_needs_a_copy({next, loops_.end()})) home = block;
    }
    // The trips of a parallel loop that the buffer could not enter must not meet in it.
    for (; next != loops_.end(); ++next) {
      const auto* loop = (*next)->loop.as<For>();
      if (loop && loop->loop_kind == LoopKind::parallel && !trips_are_disjoint(footprints_, temporary_, **next)) {
        placement.serial_loops.insert(loop->var);
      }
    }
    if (!home) return;
    placement.moved.insert(temporary_.buffer());
    placement.allocations[home->loop.get<For>().var].push_back(temporary_.allocation);
  }

 private:
  bool can_enter(const Frame& frame) {
    const auto* loop = frame.loop.as<For>();
    if (!loop) return false;
    if (loop->loop_kind == LoopKind::thread) return scope_ != Scope::global;
    // Inside a kernel, all the threads and blocks have one global buffer between them.
    if (scope_ == Scope::global && frame.axes != 0) return false;
    if (loop->loop_kind == LoopKind::parallel || is_integer(loop->extent, 1)) return true;
    if (self_contained_depth_ >= frame.depth || trips_are_disjoint(footprints_, temporary_, frame)) return true;
    if (!self_contained_depth_) {
      const Frame& deepest = scope_ == Scope::global ? frame : *loops_.back();
      const AxisSet owner = temporary_.home_in(deepest, deepest.order).owner_axes;
      self_contained_depth_ = depth_of_self_contained_trips(footprints_, temporary_, owner);
    }
    return self_contained_depth_ >= frame.depth;
  }

  /// Whether it makes sense for each trip to declare the buffer.
  [[nodiscard]] bool can_own(const Frame& frame) const {
    const auto& loop = frame.loop.get<For>();
    if (is_integer(loop.extent, 1) && loop.loop_kind != LoopKind::thread && is_shared(scope_)) return false;
    if (loop.loop_kind != LoopKind::thread) return true;
    return is_shared(scope_) ? is_block_axis(loop.axis) : scope_ != Scope::warp || loop.axis != ThreadAxis::thread_x;
  }

  /// Blocks that each compute all that they read, in regions that overlap, would race in one global buffer.
  const Frame* block_that_needs_a_copy(std::span<const Frame* const> loops) {
    const Frame* innermost = nullptr;
    bool overlap = false;
    for (const Frame* frame : loops) {
      const auto* loop = frame->loop.as<For>();
      if (!loop || loop->loop_kind != LoopKind::thread || !is_block_axis(loop->axis)) break;
      overlap = overlap || (!is_integer(loop->extent, 1) && !trips_are_disjoint(footprints_, temporary_, *frame));
      innermost = frame;
    }
    if (!overlap) return nullptr;
    return depth_of_self_contained_trips(footprints_, temporary_, innermost->axes) >= innermost->depth ? innermost
                                                                                                       : nullptr;
  }

  Footprints& footprints_;
  const Temporary& temporary_;
  Scope scope_;
  std::vector<const Frame*> loops_;
  std::optional<int> self_contained_depth_;
};

bool is_movable(const Stmt& stmt) {
  const auto* allocate = stmt.as<Allocate>();
  return allocate && allocate->annotations.find(movable_key);
}

Placement find_placement(const Function& function) {
  Footprints footprints(function);
  Placement placement;
  for (const Temporary& temporary : footprints.temporaries()) {
    if (!is_movable(temporary.allocation)) continue;
    if (temporary.uses.empty()) {
      placement.moved.insert(temporary.buffer());
    } else {
      Descent(footprints, temporary).place(placement);
    }
  }
  return placement;
}

}  // namespace

Function place_buffers(const Function& given) {
  Function function = confine_to_kernels(given);
  if (!any_stmt(function.body, &is_movable)) return function;
  const Placement placement = find_placement(function);
  return function.with_body(rewrite_stmts(function.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>())
      return placement.moved.contains(allocate->buffer) ? nothing() : stmt;
    if (!stmt.as<For>()) return stmt;
    const auto found = placement.allocations.find(stmt.get<For>().var);
    const bool is_serial = placement.serial_loops.contains(stmt.get<For>().var);
    if (found == placement.allocations.end() && !is_serial) return stmt;
    For loop = stmt.get<For>();
    if (is_serial) loop.loop_kind = LoopKind::serial;
    if (found != placement.allocations.end()) loop.body = sequence({sequence(found->second), loop.body});
    return Stmt(std::move(loop), stmt.span());
  }));
}

}  // namespace stratir::memory
