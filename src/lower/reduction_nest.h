#pragma once
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/rewrite.h"

namespace stratir::lower {

/// What a statement does that could disturb a reduction inside it.
struct Activity {
  explicit Activity(const ir::Stmt& stmt);

  struct Counts {
    int accesses = 0;
    int writes = 0;
    bool operator==(const Counts&) const = default;
  };
  [[nodiscard]] Counts of(const ir::Var& data) const;

  std::unordered_map<ir::Var, Counts> by_data;
  int unknowns = 0;  ///< Jumps, calls and matched regions.
};

/// The statements around a node, outermost first, and what they define.
struct Surroundings {
  struct Level {
    ir::Stmt stmt;                               ///< Anything with a body, but for a sequence.
    ir::Expr condition{};                        ///< What holds inside a branch, or a block's predicate.
    ir::Stmts before{};                          ///< To be put in front of `stmt`.
    ir::Stmts after{};                           ///< To be put behind it.
    bool in_order = false;                       ///< A parallel or virtual loop that must become serial.
    mutable std::optional<Activity> activity{};  ///< Found when it is first needed.
  };
  struct Definition {
    size_t depth;      ///< How many levels lie around it.
    ir::Expr value{};  ///< Of a binding.
  };
  std::vector<Level> levels;
  std::unordered_map<ir::Var, Definition> definitions;
};

/// The loops and conditions around a reduction block, which is the last of the levels.
class ReductionNest {
 public:
  explicit ReductionNest(const Surroundings& surroundings);

  [[nodiscard]] const ir::Block& block() const { return block_; }
  /// The loop at that level, or null.
  [[nodiscard]] const ir::For* loop_at(size_t level) const { return levels_[level].stmt.as<ir::For>(); }
  /// Whether it is a loop of more than one trip that a reduce axis is bound to.
  [[nodiscard]] bool reduces(size_t level) const;
  [[nodiscard]] bool is_spatial(size_t level) const;
  [[nodiscard]] bool uses_reduce_loop(const ir::Expr& expr) const;

  /// The outermost level from `first` on that is a serial reduce loop, or a branch on a reduce loop, and around which
  /// the reduction can be started and finished. The block's own level if there is none.
  [[nodiscard]] size_t find_anchor(size_t first) const;
  /// `expr` with the block's axes and the bindings inside `anchor` written out.
  [[nodiscard]] ir::Expr seen_from(size_t anchor, const ir::Expr& expr) const;
  /// The conjuncts of the conditions from `anchor` inwards, seen from there.
  [[nodiscard]] ir::Exprs conditions_from(size_t anchor) const;
  /// Holds at the first step of the reduction. Seen from `anchor`.
  [[nodiscard]] ir::Expr at_start(size_t anchor) const;
  /// Gives the serial reduce loops from `anchor` inwards their first values, and with `threads` all the others too.
  [[nodiscard]] ir::Substitution first_trips(size_t anchor, bool threads) const;
  /// `body` in new copies of the loops from `anchor` inwards, but for the serial reduce loops.
  [[nodiscard]] ir::Stmt in_spatial_loops(size_t anchor, ir::Stmt body) const;

 private:
  void collect_sources(const ir::Expr& expr, std::unordered_set<ir::Var>& sources) const;
  [[nodiscard]] bool is_serial_reduce(size_t level) const;
  [[nodiscard]] bool can_copy(size_t level) const;
  [[nodiscard]] bool can_anchor(size_t level) const;
  [[nodiscard]] const Activity& activity_at(size_t level) const;

  const Surroundings& surroundings_;
  const std::vector<Surroundings::Level>& levels_;
  const ir::Block& block_;
  std::unordered_set<ir::Var> reduce_sources_;
  std::unordered_set<ir::Var> spatial_sources_;
  std::unordered_set<ir::Var> outputs_;      ///< The `data` of what the block writes.
  std::unordered_set<ir::Var> init_inputs_;  ///< That of what its init reads.
};

/// Whether it is a loop over threads or blocks that the device runs side by side.
[[nodiscard]] inline bool is_hardware_loop(const ir::For& loop) {
  return loop.loop_kind == ir::LoopKind::thread && !ir::is_virtual_axis(loop.axis);
}

}  // namespace stratir::lower
