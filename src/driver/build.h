#pragma once
#include <memory>
#include <optional>
#include <string_view>

#include "ir/function.h"
#include "lower/pipeline.h"
#include "runtime/module.h"
#include "target/target.h"

namespace stratir::driver {

struct BuildOptions {
  /// Where every call runs. If null, a call runs where its tensors are, or else on the target's first device.
  runtime::Device* device = nullptr;
  lower::Options lowering{};
  /// Whether to run each function in the simulator after each pass, and what may interrupt that.
  bool verify = false;
  FunctionRef<void()> poll{};
  /// For a report on kernels that do not fit. A call of one is still refused.
  bool may_exceed_shared_limit = false;
};

struct BuiltModule {
  Target target;  ///< Fitted to the device.
  runtime::Module module;
  std::vector<ir::Function> kernels;  ///< For each kernel of the first program, its IR.

  /// Compiles now what the first call would. For CUDA it needs no device, and for the other GPUs it does.
  void compile() const;
};

/// The last step of a build or a load. It readies code for the CPU, so that a fault in it shows at once.
[[nodiscard]] std::shared_ptr<const BuiltModule> assemble(runtime::ModuleData data, const Target& target,
                                                          std::vector<ir::Function> kernels, runtime::Device* device);

/// A module of one function, under its own name.
[[nodiscard]] ir::Module module_of(const ir::Function& function);

/// The target that the program's functions name in their attributes, or else the CPU.
[[nodiscard]] Target default_target(const ir::Module& program);

/// Lowers the functions that a build would export. Without a target it lowers them all, to the level *loops*.
[[nodiscard]] ir::Module lower_module(const ir::Module& program, const Target* target,
                                      const lower::Options& options = {});

/// Builds the public functions. Code for the CPU is compiled here, and code for a GPU on first need.
[[nodiscard]] std::shared_ptr<const BuiltModule> build(const ir::Module& program, const Target& target,
                                                       const BuildOptions& options = {});

}  // namespace stratir::driver
