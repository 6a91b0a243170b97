#pragma once
#include <string_view>

namespace stratir {

/// The width of the widest vector register of a CPU, named as C compilers name it. An empty name is the host.
[[nodiscard]] int vector_bytes_of(std::string_view cpu);

struct Target;

/// What a schedule is sized for. The caches and the cores are the host's, unless the target names another processor.
struct CpuFacts {
  int vector_registers = 16;
  bool has_multiply_add = true;
  double l1_bytes = 32 << 10;  ///< Of data, for one core.
  double l2_bytes = 512 << 10;
  int cores = 1;  ///< The target's `num-cores`, or else those that this process may use.
};
[[nodiscard]] CpuFacts cpu_facts_of(const Target& target);

}  // namespace stratir
