#pragma once
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace stratir::autoschedule {

/// The decisions that a tuner may change. Rules ask for each by name, and the tuner reads back what was asked.
class Knobs {
 public:
  struct Knob {
    std::string name;
    std::vector<int64_t> options;
    int64_t chosen;
  };
  using Choices = std::vector<std::pair<std::string, int64_t>>;

  explicit Knobs(Choices choices = {}) : choices_(std::move(choices)) {}

  /// The value that was chosen for `name` if it is among the options, or else `fallback`, which always counts as one.
  int64_t choose(std::string name, std::vector<int64_t> options, int64_t fallback);
  /// Each name once, in the order of asking, with its latest options. Knobs with one option are left out.
  [[nodiscard]] const std::vector<Knob>& asked() const { return asked_; }
  /// Stands before the names from now on, and keeps those of a module's functions apart.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }

 private:
  Choices choices_;
  std::vector<Knob> asked_;
  std::string prefix_;
};

}  // namespace stratir::autoschedule
