#pragma once
#include <cstdint>
#include <vector>

#include "memory/barriers/conflicts.h"
#include "memory/barriers/gaps.h"
#include "memory/barriers/sites.h"

namespace stratir::memory {

/// Two uses that a barrier must keep in order.
struct Hazard {
  int first;
  int second;
  bool is_carried;          ///< The second is on a later trip of a loop.
  std::vector<int> gaps;    ///< A barrier in any of these does it.
  bool after_wait = false;  ///< The first is an asynchronous copy, and counts where it lands.
};

struct BarrierPlan {
  std::vector<int> gaps;        ///< Without the author's barriers.
  std::vector<Hazard> hazards;  ///< Enough of them to show that fewer barriers would not do.
};

/// Finds the fewest barriers for one kernel. It can be asked about many layouts, and keeps what it has proven.
class BarrierPlanner {
 public:
  /// If the function has explicit barriers, it looks only for the hazards that come from storages which overlap.
  BarrierPlanner(const ir::Function& function, const Outline& outline, const Uniformity& uniformity);

  /// Goes on from a plan whose hazards still hold. A hazard that no barrier can mend is an `Error`.
  [[nodiscard]] BarrierPlan plan(const Sites& sites, BarrierPlan start = {});
  /// Whether the plan's barriers leave no hazard open between the storages that have a site.
  [[nodiscard]] bool suffices(const BarrierPlan& plan, const Sites& sites);
  [[nodiscard]] std::vector<int> fewest_gaps(const std::vector<Hazard>& hazards) const;
  /// Whether the barriers must order global memory too.
  [[nodiscard]] bool has_global_hazard();
  [[nodiscard]] const Gap& gap(int number) const { return gaps_.list[number]; }
  /// "tile: written at line 8, read by other threads at line 9".
  [[nodiscard]] std::string describe(const Hazard& hazard) const;

 private:
  class Scan;

  [[nodiscard]] const Outline::Landing* landing_at(int number) const;
  /// For a landing, the number of its copy.
  [[nodiscard]] int use_at(int number) const;
  [[nodiscard]] int step_of(int number) const;
  [[nodiscard]] std::vector<Hazard> open_hazards(const BarrierPlan& plan, const Sites& sites, std::vector<int> uses);

  const Outline& outline_;
  const Uniformity& uniformity_;
  Conflicts conflicts_;
  std::vector<bool> needs_own_barriers_;  ///< For each storage.
  /// Those that could be part of a hazard, in the order of their steps. Landings are numbered after the outline's uses.
  std::vector<int> uses_;
  Gaps gaps_;
};

}  // namespace stratir::memory
