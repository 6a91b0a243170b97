#include "runtime/module.h"

#include <algorithm>

#include "runtime/executor.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

bool is_array(const Argument& argument) { return argument.kind == Argument::Kind::tensor; }

intptr_t pointer_of(const Argument& argument) {
  return reinterpret_cast<intptr_t>(argument.tensor.data) - argument.leading_bytes;
}

bool is_on(const Device& device, const Argument& argument) {
  return !argument.tensor.is_on_host() || device.facts().is_host;
}

bool needs_copy(const Device& device, const Parameter& parameter, const Argument& argument) {
  if (!is_on(device, argument) || (argument.leading_bytes != 0 && !device.facts().is_host)) return true;
  return device.facts().has_addresses && (pointer_of(argument) & (parameter.alignment - 1)) != 0;
}

bool is_same_memory(const Argument& a, const Argument& b) {
  return a.tensor.data == b.tensor.data && a.bytes == b.bytes && a.leading_bytes == b.leading_bytes && overlap(a, b);
}

/// Gives each array a place on the device: where it lies if it can, or else a copy that lasts for the call.
class Staging {
 public:
  Staging(Device& device, const Plan& plan, std::span<const Argument> arguments)
      : device_(device), plan_(plan), arguments_(arguments), copies_(arguments.size()) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    for (size_t i = arguments_.size(); i-- > 0;) {
      if (copies_[i].handle) device_.release_temporary(copies_[i]);
    }
  }

  /// What kernels get for an argument.
  intptr_t copy_in(size_t i) {
    const Argument& argument = arguments_[i];
    must_wait_ |= !argument.tensor.device && !argument.stream;
    if (!needs_copy(device_, plan_.parameters[i], argument)) return pointer_of(argument);
    if (const size_t twin = holder(i); twin != i) return reinterpret_cast<intptr_t>(copies_[twin].handle);

    const bool is_there = is_on(device_, argument);
    copies_[i] = device_.allocate_temporary(argument.leading_bytes + argument.bytes);
    if (!copies_[i].handle) {
      refuse_argument(plan_, i, cat("takes ", argument.bytes, " bytes, and ", device_.label(), " is out of memory"));
    }
    // An output is copied in as well, because kernels may leave a part of it as it is.
    if (argument.bytes > 0 && is_there) device_.copy(first_element(i), argument.tensor.data, argument.bytes);
    if (argument.bytes > 0 && !is_there) device_.upload(first_element(i), argument.tensor.data, argument.bytes);
    return reinterpret_cast<intptr_t>(copies_[i].handle);
  }

  void copy_out() {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Argument& argument = arguments_[i];
      if (!plan_.parameters[i].is_written || argument.bytes == 0 || !copies_[holder(i)].handle) continue;
      if (argument.tensor.is_on_host()) {
        device_.download(argument.tensor.data, first_element(i), argument.bytes);
      } else {
        device_.copy(argument.tensor.data, first_element(i), argument.bytes);
      }
    }
    if (must_wait_) {
      device_.wait();
    } else {
      device_.submit();
    }
  }

 private:
  /// An array that is passed twice has one copy, which belongs to the first of them.
  [[nodiscard]] size_t holder(size_t i) const {
    for (size_t j = 0; j < i; ++j) {
      if (copies_[j].handle && is_same_memory(arguments_[i], arguments_[j])) return j;
    }
    return i;
  }

  [[nodiscard]] void* first_element(size_t i) const {
    return static_cast<char*>(copies_[holder(i)].handle) + arguments_[i].leading_bytes;
  }

  Device& device_;
  const Plan& plan_;
  std::span<const Argument> arguments_;
  SmallArray<Memory> copies_;
  /// Only our own tensors, and those that come with a stream, are sure to be read in the order of the call's work.
  bool must_wait_ = false;
};

/// The work goes to the stream that an array came with. Arrays without one are ordered on the device's own queue.
void choose_stream(Device& device, std::span<const Argument> arguments) {
  const auto leader = std::find_if(arguments.begin(), arguments.end(), [](const Argument& a) { return a.stream; });
  if (leader == arguments.end()) return;
  device.work_on(
      leader->stream.value_or(nullptr),
      std::any_of(arguments.begin(), arguments.end(), [](const Argument& a) { return is_array(a) && !a.stream; }));
}

std::string place_of(const TensorView& tensor) {
  if (!tensor.device) return cat(tensor.foreign_kind, ":", tensor.foreign_index);
  return cat(tensor.device->label(), tensor.device->facts().is_simulated ? " (simulated)" : "");
}

}  // namespace

std::optional<size_t> ModuleData::find(std::string_view name) const {
  for (const auto field : {&Plan::name, &Plan::key}) {
    for (size_t i = 0; i < plans.size(); ++i) {
      if (plans[i].*field == name) return i;
    }
  }
  return std::nullopt;
}

std::optional<size_t> ModuleData::entry() const { return plans.size() == 1 ? 0 : find("main"); }

struct Module::Loaded {
  Device* device;
  size_t index;
  std::unique_ptr<LoadedProgram> program;
  Loaded* next;
};

Module::Module(ModuleData data, std::function<Device&()> find_device, bool is_pinned)
    : data_(std::move(data)), find_device_(std::move(find_device)), is_pinned_(is_pinned) {}

Module::~Module() {
  for (Loaded* next = loaded_.load(); next;) {
    const std::unique_ptr<Loaded> loaded(next);
    next = loaded->next;
    LoadedProgram* program = loaded->program.release();
    clean_up(*loaded->device, [&] { delete program; });
  }
}

Device& Module::default_device() const {
  if (!default_device_.load(std::memory_order_acquire)) default_device_ = &find_device_();
  return *default_device_.load(std::memory_order_acquire);
}

LoadedProgram& Module::loaded(Device& device, size_t program) const {
  const auto find = [&]() -> LoadedProgram* {
    for (const Loaded* loaded = loaded_.load(std::memory_order_acquire); loaded; loaded = loaded->next) {
      if (loaded->device == &device && loaded->index == program) return loaded->program.get();
    }
    return nullptr;
  };
  if (LoadedProgram* found = find()) return *found;
  const Device::Turn turn(device);
  if (LoadedProgram* found = find()) return *found;
  auto* loaded = new Loaded{&device, program, device.load(data_.programs[program]), loaded_.load()};
  while (!loaded_.compare_exchange_weak(loaded->next, loaded)) {
  }
  return *loaded->program;
}

Call::Call(const Module& module, size_t function, std::span<Argument> arguments)
    : module_(module),
      function_(function),
      plan_(module.data().plans[function]),
      arguments_(arguments),
      variables_(plan_.variables.size()),
      has_overlap_(bind_arguments(plan_, arguments, variables_.data())) {}

Device& Call::choose_device() const {
  const std::string& kind = module_.data().kind;
  Device* chosen = module_.is_pinned() ? &module_.default_device() : nullptr;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const TensorView& tensor = arguments_[i].tensor;
    if (!is_array(arguments_[i]) || tensor.is_on_host()) continue;
    Device* device = tensor.device;
    if (!device && tensor.foreign_kind == kind && kind == "cuda") device = &open_device(kind, tensor.foreign_index);
    const bool can_run = device && (device->facts().kind == kind || device->facts().kind == "sim");
    if (!can_run || (chosen && chosen != device)) {
      const std::string wanted =
          chosen ? cat("the call runs on ", place_of({.device = chosen})) : cat("the module is built for ", kind);
      refuse_argument(plan_, i, cat("was given a tensor on the device ", place_of(tensor), ", and ", wanted),
                      "copy it to that device, or to the host");
    }
    chosen = device;
  }
  return chosen ? *chosen : module_.default_device();
}

void Call::check_arrays(const Device& device) const {
  const int64_t limit = std::min(module_.data().limits.buffer_bytes, device.facts().limits.buffer_bytes);
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].bytes > limit) {
      refuse_argument(plan_, i,
                      cat("takes ", arguments_[i].bytes, " bytes, and the limit of one buffer on ",
                          module_.data().target_name, " is ", limit));
    }
    if (arguments_[i].leading_bytes != 0 && !device.facts().has_addresses) {
      refuse_argument(plan_, i, cat("has an elem_offset, which a buffer on ", device.label(), " cannot have"));
    }
  }
}

void Call::check_overlaps(const Device& device) const {
  const auto is_copied = [&](size_t i) { return needs_copy(device, plan_.parameters[i], arguments_[i]); };
  for (size_t i = 0; i < arguments_.size(); ++i) {
    for (size_t j = 0; j < arguments_.size() && plan_.parameters[i].is_written; ++j) {
      if (i == j || !overlap(arguments_[i], arguments_[j])) continue;
      if (!module_.data().can_alias) refuse_overlap(plan_, i, j, cat(module_.data().kind, " does not allow that"));
      if (!is_copied(i) && !is_copied(j)) continue;
      if (is_copied(i) && is_copied(j) && is_same_memory(arguments_[i], arguments_[j])) continue;
      refuse_overlap(plan_, i, j, cat("they would be apart once copied for ", device.label()));
    }
  }
}

Number Call::simulate(LoadedProgram& program, Poll poll) const {
  std::vector<Slot> slots;
  std::vector<int64_t> bytes;
  for (size_t i = 0; i < arguments_.size() + plan_.symbolic_sizes; ++i)
    slots.push_back(to_slot(plan_.variables[i], variables_[i]));
  for (const Argument& argument : arguments_) bytes.push_back(argument.leading_bytes + argument.bytes);
  Slot result = 0;
  program.launch(function_, {.slots = slots, .result = &result, .buffer_bytes = bytes, .poll = poll});
  return from_slot(plan_.return_type, result);
}

Number Call::run(Poll poll) {
  Device& device = choose_device();
  Executor executor(module_, plan_, device, variables_.data(), has_overlap_, poll);
  if (has_overlap_) check_overlaps(device);
  if (!device.facts().is_host) {
    check_arrays(device);
    executor.rehearse();
  }
  LoadedProgram& program = module_.loaded(device, 0);

  const Device::Turn turn(device);
  if (!device.facts().is_host) choose_stream(device, arguments_);
  Staging staging(device, plan_, arguments_);
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (is_array(arguments_[i])) variables_[i].integer = staging.copy_in(i);
  }
  const Number result = device.facts().is_simulated ? simulate(program, poll) : executor.run();
  staging.copy_out();
  return result;
}

}  // namespace stratir::runtime
