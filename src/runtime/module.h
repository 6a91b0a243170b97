#pragma once
#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/arguments.h"
#include "runtime/device.h"
#include "runtime/plan.h"
#include "runtime/small_array.h"

namespace stratir::runtime {

/// All that a build gives: plain data, apart from the programs' origins. saved/description.cpp lists every field.
struct ModuleData {
  std::string kind;         ///< Of the target.
  std::string target_name;  ///< For messages.
  Limits limits;
  bool can_alias = false;  ///< Whether a kernel may write memory that it also reaches through another parameter.
  std::vector<Plan> plans;
  /// The first holds every kernel. The others are compiled only when a launch needs another form of one.
  std::vector<Program> programs;

  /// The plan of the function with this name or key.
  [[nodiscard]] std::optional<size_t> find(std::string_view name) const;
  /// The plan of "main", or of the only function.
  [[nodiscard]] std::optional<size_t> entry() const;
};

/// Built functions that any number of threads may call at the same time.
class Module {
 public:
  /// A call runs on the device of its tensors. If all of them are the host's, it runs on the device that `find_device`
  /// gives, which is asked once. With `is_pinned`, tensors on any other device are refused.
  Module(ModuleData data, std::function<Device&()> find_device, bool is_pinned);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  [[nodiscard]] const ModuleData& data() const { return data_; }
  [[nodiscard]] bool is_pinned() const { return is_pinned_; }
  [[nodiscard]] Device& default_device() const;
  /// Compiles and loads on first need. It takes a turn at the device for that, so the caller must not hold one.
  [[nodiscard]] LoadedProgram& loaded(Device& device, size_t program) const;

 private:
  struct Loaded;

  ModuleData data_;
  std::function<Device&()> find_device_;
  bool is_pinned_;
  mutable std::atomic<Device*> default_device_{nullptr};
  /// A list that only grows, without a lock, so that a fork cannot catch it held.
  mutable std::atomic<Loaded*> loaded_{nullptr};
};

/// One call, in two steps. The first is quick, and is the last to read the arguments' shapes.
class Call {
 public:
  /// Checks the arguments, which must outlive the call.
  Call(const Module& module, size_t function, std::span<Argument> arguments);
  /// Gives the function's value, if it has one. No limit or assertion of the host's fails once a kernel has run.
  Number run(Poll poll = {});

 private:
  [[nodiscard]] Device& choose_device() const;
  void check_arrays(const Device& device) const;
  void check_overlaps(const Device& device) const;
  [[nodiscard]] Number simulate(LoadedProgram& program, Poll poll) const;

  const Module& module_;
  size_t function_;
  const Plan& plan_;
  std::span<Argument> arguments_;
  SmallArray<Number, 32> variables_;
  bool has_overlap_;
};

}  // namespace stratir::runtime
