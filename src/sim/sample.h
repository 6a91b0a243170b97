#pragma once
#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"
#include "sim/simulator.h"

namespace stratir::sim {

/// The arguments of one call, in memory of their own.
class Sample {
 public:
  /// Copies the memory of each argument, whose `bytes` must be known. Arguments that overlap go on overlapping.
  explicit Sample(std::span<const Argument> arguments);
  Sample(const Sample& other) : Sample(other.arguments()) {}
  Sample(Sample&&) = default;

  struct Recipe {
    /// The first symbolic size. The others are a little smaller, unless this is a power of two.
    int64_t size = 37;
    /// Whether numbers may be negative or zero, which is harder on the compiler but may not be what a program expects.
    bool any_sign = false;
  };
  /// The same each time. Floats are small multiples of 1/8, so most sums of them are exact in any order. Integers that
  /// index a buffer stay within it, and differ from each other where they can.
  [[nodiscard]] static Sample make_up(const ir::Function& function, const Recipe& recipe);

  [[nodiscard]] std::span<const Argument> arguments() const { return arguments_; }

 private:
  Sample() = default;

  std::vector<std::vector<char>> blocks_;
  std::vector<Argument> arguments_;
};

/// Compares two copies of a sample after calls of `function`, and words the first difference: "'Y' at [2, 5] is 7
/// instead of 9". Floats may differ by what reordering a reduction does.
[[nodiscard]] std::optional<std::string> first_difference(const ir::Function& function, const Sample& wanted,
                                                          const Sample& got);

/// The value of an integer expression over the scalar parameters and the symbolic sizes of `function`.
[[nodiscard]] int64_t evaluate_size(const ir::Function& function, std::span<const Argument> arguments,
                                    const ir::Expr& size);

}  // namespace stratir::sim
