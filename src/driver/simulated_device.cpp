#include "driver/simulated_device.h"

#include <algorithm>
#include <cstring>

#include "ir/visit.h"
#include "runtime/host_device.h"
#include "runtime/system/once.h"
#include "sim/simulator.h"
#include "support/error.h"

namespace stratir::driver {
namespace {

using Arguments = std::vector<sim::Argument>;

Arguments arguments_of(const ir::Function& function, const runtime::LaunchArguments& launch) {
  std::vector<ir::Var> variables;
  for (const ir::Param& param : function.params) variables.push_back(param.var);
  for (const ir::Var& size : ir::symbolic_sizes(function)) variables.push_back(size);
  Arguments arguments(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    const DType dtype = variables[i].dtype();
    if (dtype.is_handle()) {
      arguments[i] = {reinterpret_cast<void*>(launch.slots[i]), launch.buffer_bytes[i]};
    } else if (dtype.is_float()) {
      arguments[i].real = runtime::from_slot(dtype, launch.slots[i]).real;
    } else {
      arguments[i].integer = runtime::from_slot(dtype, launch.slots[i]).integer;
    }
  }
  return arguments;
}

/// Puts the arguments' memory back as it was when this was made. Unlike copies, that keeps their overlaps.
class Snapshot {
 public:
  explicit Snapshot(const Arguments& arguments) {
    for (const sim::Argument& argument : arguments) {
      auto* data = static_cast<char*>(argument.data);
      if (data) saved_.emplace_back(data, std::string(data, argument.bytes));
    }
  }
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() {
    // Another thread may be reading an input.
    for (const auto& [data, bytes] : saved_) {
      if (std::memcmp(data, bytes.data(), bytes.size()) != 0) std::memcpy(data, bytes.data(), bytes.size());
    }
  }

 private:
  std::vector<std::pair<char*, std::string>> saved_;
};

class SimulatedProgram final : public runtime::LoadedProgram {
 public:
  explicit SimulatedProgram(const LoweredFunctions& lowered) : lowered_(lowered) {
    for (const LoweredFunctions::Function& function : lowered.functions) {
      compiled_.push_back({std::nullopt, sim::Program(function.planned)});
      if (function.shaped) compiled_.back().shaped.emplace(*function.shaped);
    }
  }

  runtime::Status launch(size_t index, const runtime::LaunchArguments& launch) override {
    const ir::Function& function = lowered_.functions[index].planned;
    const Arguments arguments = arguments_of(function, launch);
    sim::Options options = sim::options_for(lowered_.target);
    options.poll = launch.poll;
    if (compiled_[index].shaped) {
      const Snapshot snapshot(arguments);
      compiled_[index].shaped->run(arguments, options).raise_findings();
    }
    const sim::Outcome outcome = compiled_[index].planned.run(arguments, options);
    outcome.raise_findings();
    const DType type = function.return_type;
    const sim::Argument& value = outcome.returned;
    *launch.result =
        runtime::to_slot(type, type.is_float() ? runtime::Number{.real = value.real} : runtime::Number{value.integer});
    return 0;
  }

 private:
  struct Compiled {
    std::optional<sim::Program> shaped;
    sim::Program planned;
  };

  const LoweredFunctions& lowered_;
  std::vector<Compiled> compiled_;
};

/// Host arrays are copied in and out as for a GPU, so a run that meets a fault leaves them as they were.
class SimulatedDevice final : public runtime::HostDevice {
 public:
  explicit SimulatedDevice(std::string kind) {
    facts_ = {.kind = std::move(kind), .name = "the simulator", .has_addresses = true, .is_simulated = true};
  }

  std::unique_ptr<runtime::LoadedProgram> load(const runtime::Program& program) override {
    const auto& lowered = dynamic_cast<const LoweredFunctions&>(*program.origin);
    if (lowered.functions.empty()) throw Error("the saved module holds no IR that this release's simulator can read");
    return std::make_unique<SimulatedProgram>(lowered);
  }
};

}  // namespace

runtime::Device& simulated_device(std::string_view kind) {
  constexpr size_t target_kind_count = static_cast<size_t>(TargetKind::opencl) + 1;
  static runtime::Once<SimulatedDevice> devices[target_kind_count + 1];
  size_t index = 0;
  while (index < target_kind_count && name_of(static_cast<TargetKind>(index)) != kind) ++index;
  return devices[index].get([&] { return SimulatedDevice(std::string(kind)); });
}

}  // namespace stratir::driver
