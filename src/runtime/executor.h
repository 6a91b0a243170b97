#pragma once
#include "runtime/module.h"

namespace stratir::runtime {

/// Carries out the steps of a plan, on any device.
class Executor {
 public:
  /// `variables` has room for all of the plan's, and holds the parameters and the symbolic sizes.
  Executor(const Module& module, const Plan& plan, Device& device, Number* variables, bool has_overlap, Poll poll)
      : module_(module), plan_(plan), device_(device), variables_(variables), has_overlap_(has_overlap), poll_(poll) {}

  /// Takes every step but touches no memory, so as to meet each limit and assertion before a kernel has run, and to
  /// load the programs. The host reads no tensor, so `run` then takes the same path. It needs no turn at the device.
  void rehearse();
  Number run();

 private:
  enum class Flow : uint8_t { onward, break_loop, continue_loop, finish };

  [[nodiscard]] Number value(Formula formula) const { return evaluate(plan_.terms, formula, variables_); }
  Flow take(const std::vector<Step>& steps);
  Flow take(const Step& step);
  Flow repeat(const Step& step);
  void assign_element(const Step& step);
  void allocate(const Step& step);
  void launch(const Step& step);
  [[nodiscard]] size_t choose_program(const Launch& launch, const Kernel& kernel) const;
  [[nodiscard]] Status launch_with_status_word(LoadedProgram& program, size_t kernel, const LaunchArguments& arguments,
                                               Slot& slot);
  void release_down_to(size_t count) noexcept;

  const Module& module_;
  const Plan& plan_;
  Device& device_;
  Number* variables_;
  bool has_overlap_;
  Poll poll_;
  bool is_rehearsal_ = false;
  uint32_t iterations_ = 0;
  std::vector<Memory> temporaries_;
  Number result_{};
};

}  // namespace stratir::runtime
