#pragma once
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/fwd.h"
#include "sim/counts.h"
#include "sim/finding.h"
#include "support/function_ref.h"

/// Runs IR of any level, host code and kernels alike, on host memory, and checks it as it goes.
///
/// An unspecified value (unwritten memory, a division by zero, an oversized shift, an out-of-range cast, a shuffle
/// from an absent lane) is a finding only once it counts: in an index, a condition or a loop bound, or in an argument
/// when the function ends.
namespace stratir::sim {

/// The value of a parameter or of a symbolic size. Only the fields of its type count.
struct Argument {
  void* data = nullptr;  ///< A buffer's `data`, before its `elem_offset`, or a bare pointer.
  int64_t bytes = -1;    ///< How much memory lies at `data`. If negative, the buffers over it are trusted.
  int64_t integer = 0;   ///< An integer or a bool. A uint64 is held by its bits.
  double real = 0;
};

struct Options {
  /// The lanes that a shuffle reaches: `Target::warp_size`, or 32 where that is 1.
  int warp_size = 32;
  /// Whether a barrier of shared memory leaves global accesses unordered, as it does everywhere but on CUDA.
  bool scoped_barriers = false;
  /// Whether a kernel's access to a ramp must be aligned to its size. Before the level *legal* the compiler can still
  /// split it, so a stand-in for a device leaves this off.
  bool aligned_ramps = false;
  /// How often one `while` loop may go round. 0 gives a few seconds' worth: 2^25 for one thread, and less for many.
  int64_t step_budget = 0;
  /// The run stops at this many findings. A source line gives each kind once.
  int max_findings = 1;
  /// In a run that counts, a kernel starts no more blocks after about this many accesses of threads. 0 runs them all.
  int64_t count_budget = 0;
  /// Called about every 20 ms. It may throw, which ends the run.
  FunctionRef<void()> poll{};
};

/// The options under which the simulator behaves as a device of that target.
[[nodiscard]] Options options_for(const Target& target);

struct Outcome {
  std::vector<Finding> findings;
  Argument returned;
  std::vector<KernelCounts> kernels;  ///< From a program that counts.

  /// Raises the first finding, if there is one.
  void raise_findings() const;
};

struct Bytecode;

/// A function, compiled once. Copies share the code, and any number of threads may run it at the same time.
class Program {
 public:
  /// What the simulator cannot run, such as an unknown `call_extern`, is an `Error`.
  explicit Program(const ir::Function& function);
  /// The function that `module` holds under `key`, with the siblings that it calls or launches.
  /// Counts mean what they say at the level *legal*, where one access is one instruction of the device.
  Program(const ir::Module& module, std::string_view key, bool counts = false);

  /// Takes one argument for each parameter, and then one for each of `ir::symbolic_sizes`. The caller has checked them
  /// against the buffers' shapes. Arguments may overlap. A failed `assert` is an `Error`, and no finding.
  [[nodiscard]] Outcome run(std::span<const Argument> arguments, const Options& options = {}) const;

 private:
  std::shared_ptr<const Bytecode> code_;
};

}  // namespace stratir::sim
