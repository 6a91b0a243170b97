#pragma once
#include <map>
#include <span>

#include "sim/counts.h"
#include "sim/lanes.h"

namespace stratir::sim {

/// Adds up what the probes of a program see in one run.
class Counter {
 public:
  /// Thrown from the middle of a block that alone is far beyond the budget.
  struct OutOfBudget {};

  /// `budget` is as `Options::count_budget`.
  Counter(const Bytecode& program, int64_t budget);

  void begin_launch(int region, const Geometry& geometry);
  /// Whether the budget allows one more block of the launch.
  [[nodiscard]] bool has_room();
  void begin_block() { ++current_->kernel.counted_blocks; }
  void allocate(int storage, int64_t bytes);
  /// `values` holds a byte offset, or what decides a branch, for each of `active`.
  void record(int probe, const Lanes& active, std::span<const int64_t> values);

  /// The kernels that were launched, in program order.
  [[nodiscard]] std::vector<KernelCounts> totals() const;

 private:
  struct Launched {
    KernelCounts kernel;
    int64_t work = 0;
    std::map<int, int64_t> shared_storages;
  };

  const Bytecode& program_;
  int64_t budget_;
  std::vector<Count> counts_;  ///< For each probe.
  std::map<int, Launched> regions_;
  Launched* current_ = nullptr;
};

}  // namespace stratir::sim
