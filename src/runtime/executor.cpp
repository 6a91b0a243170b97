#include "runtime/executor.h"

#include <algorithm>

#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime {
namespace {

constexpr uint32_t iterations_between_polls = 1 << 16;

int64_t volume(const std::array<int64_t, 3>& extents) {
  return saturating_product(saturating_product(extents[0], extents[1]), extents[2]);
}

void check_limits(const Kernel& kernel, const LaunchArguments& launch, const Limits& limits, std::string_view owner) {
  const auto require = [&](int64_t needed, int64_t allowed, std::string_view what, std::string_view axis = {}) {
    if (needed <= allowed) return;
    throw Error(kernel.span, cat("with these arguments kernel '", kernel.name, "' needs ", needed, " ", what, axis,
                                 ", and ", owner, " allows ", allowed));
  };
  require(volume(launch.block), limits.threads_per_block, "threads a block");
  for (size_t axis = 0; axis < 3; ++axis) {
    const std::string_view letter = std::string_view("xyz").substr(axis, 1);
    require(launch.block[axis], limits.block[axis], "threads along threadIdx.", letter);
    require(launch.grid[axis], limits.grid[axis], "blocks in its grid along blockIdx.", letter);
  }
  require(volume(launch.grid), limits.blocks, "blocks in its grid");
  require(saturating_sum(launch.dynamic_shared_bytes, kernel.static_shared_bytes), limits.shared_bytes,
          "bytes of shared memory");
  require(std::count_if(kernel.parameters.begin(), kernel.parameters.end(),
                        [](const Kernel::Parameter& parameter) { return parameter.dtype.is_handle(); }),
          limits.buffers, "buffers");
}

[[noreturn]] void report(const Kernel& kernel, Status status) {
  if (status == out_of_memory) {
    throw Error(kernel.span, cat("the host is out of memory for a buffer that '", kernel.name, "' allocates"));
  }
  if (status < 0 || status > std::ssize(kernel.failures)) {
    throw Error(kernel.span, cat("kernel '", kernel.name, "' wrote outside its buffers"))
        .help("stratir.check shows where");
  }
  const Kernel::Failure& failure = kernel.failures[status - 1];
  throw Error(failure.span, failure.message);
}

}  // namespace

void Executor::rehearse() {
  is_rehearsal_ = true;
  take(plan_.steps);
  is_rehearsal_ = false;
}

Number Executor::run() {
  try {
    take(plan_.steps);
  } catch (...) {
    release_down_to(0);
    throw;
  }
  return result_;
}

Executor::Flow Executor::take(const std::vector<Step>& steps) {
  const size_t held = temporaries_.size();
  Flow flow = Flow::onward;
  for (auto step = steps.begin(); step != steps.end() && flow == Flow::onward; ++step) flow = take(*step);
  release_down_to(held);
  return flow;
}

Executor::Flow Executor::take(const Step& step) {
  switch (step.kind) {
    case Step::Kind::assign:
      variables_[step.variable] = value(step.a);
      break;
    case Step::Kind::assign_element:
      assign_element(step);
      break;
    case Step::Kind::require:
      if (!value(step.a).integer) throw Error(step.span, step.text);
      break;
    case Step::Kind::allocate:
      allocate(step);
      break;
    case Step::Kind::branch:
      return take(value(step.a).integer ? step.body : step.otherwise);
    case Step::Kind::loop:
    case Step::Kind::while_loop:
      return repeat(step);
    case Step::Kind::break_loop:
      return Flow::break_loop;
    case Step::Kind::continue_loop:
      return Flow::continue_loop;
    case Step::Kind::finish:
      if (step.a != no_formula) result_ = value(step.a);
      return Flow::finish;
    case Step::Kind::launch:
      launch(step);
      break;
  }
  return Flow::onward;
}

Executor::Flow Executor::repeat(const Step& step) {
  const bool is_counted = step.kind == Step::Kind::loop;
  const int64_t first = is_counted ? value(step.a).integer : 0;
  const int64_t extent = is_counted ? value(step.b).integer : 0;
  for (int64_t i = 0; is_counted ? i < extent : value(step.a).integer != 0; ++i) {
    if (is_counted) variables_[step.variable].integer = first + i;
    const Flow flow = take(step.body);
    if (flow == Flow::finish) return flow;
    if (flow == Flow::break_loop) break;
    // A poll may wait for a thread that is waiting for the device, so there is none within a turn.
    if (is_rehearsal_ && poll_ && ++iterations_ % iterations_between_polls == 0) poll_();
  }
  return Flow::onward;
}

void Executor::assign_element(const Step& step) {
  const int64_t index = value(step.b).integer;
  if (index < 0 || index >= value(step.c).integer) {
    throw Error(step.span, cat("index ", index, " is out of bounds for '", step.text, "'"));
  }
  variables_[step.variable + index] = value(step.a);
}

void Executor::allocate(const Step& step) {
  const int64_t bytes = std::max<int64_t>(value(step.a).integer, 0);
  const auto refuse = [&](std::string_view reason) {
    throw Error(step.span,
                cat("with these arguments the temporary '", step.text, "' takes ", bytes, " bytes, and ", reason));
  };
  if (is_rehearsal_) {
    const int64_t limit = std::min(module_.data().limits.buffer_bytes, device_.facts().limits.buffer_bytes);
    if (bytes > limit) refuse(cat("the limit of one buffer on ", module_.data().target_name, " is ", limit));
    return;
  }
  const Memory memory = device_.allocate_temporary(bytes);
  if (!memory.handle) refuse(cat(device_.label(), " is out of memory"));
  temporaries_.push_back(memory);
  variables_[step.variable].integer = reinterpret_cast<intptr_t>(memory.handle);
}

void Executor::release_down_to(size_t count) noexcept {
  for (; temporaries_.size() > count; temporaries_.pop_back()) device_.release_temporary(temporaries_.back());
}

size_t Executor::choose_program(const Launch& launch, const Kernel& kernel) const {
  const size_t narrow_program = has_overlap_ ? launch.aliasing_program : 0;
  for (const Formula bound : launch.index_bounds) {
    const int64_t largest = value(bound).integer;
    if (largest <= INT32_MAX) continue;
    if (launch.wide_program != 0 && narrow_program == 0) return launch.wide_program;
    throw Error(kernel.span, cat("with these arguments kernel '", kernel.name, "' counts up to ", largest, ", and ",
                                 module_.data().target_name, " has only 32-bit indices",
                                 launch.wide_program != 0 ? " where arguments overlap" : ""));
  }
  return narrow_program;
}

void Executor::launch(const Step& step) {
  const Launch& launch = plan_.launches[step.a];
  const Kernel& kernel = module_.data().programs.front().kernels[launch.kernel];
  const SmallArray<Slot> slots(kernel.parameters.size());
  const SmallArray<int64_t, 4> shared_counts(launch.shared_counts.size());
  Slot result = 0;
  LaunchArguments arguments{.slots = slots.span(), .shared_counts = shared_counts.span(), .result = &result};
  for (size_t axis = 0; axis < 3 && launch.grid[axis] != no_formula; ++axis) {
    arguments.grid[axis] = value(launch.grid[axis]).integer;
    arguments.block[axis] = value(launch.block[axis]).integer;
    if (arguments.grid[axis] <= 0 || arguments.block[axis] <= 0) return;
  }
  for (size_t i = 0; i < launch.shared_counts.size(); ++i) {
    shared_counts[i] = std::max<int64_t>(value(launch.shared_counts[i]).integer, 0);
    const int64_t bytes = saturating_product(shared_counts[i], kernel.shared_arrays[i].element_bytes);
    arguments.dynamic_shared_bytes = saturating_sum(arguments.dynamic_shared_bytes, bytes);
  }
  if (is_rehearsal_) {
    check_limits(kernel, arguments, module_.data().limits, module_.data().target_name);
    check_limits(kernel, arguments, device_.facts().limits, device_.facts().name);
  }
  const size_t program_index = choose_program(launch, kernel);
  if (device_.facts().is_simulated) return;
  LoadedProgram& program = module_.loaded(device_, program_index);
  if (is_rehearsal_) return;

  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    slots[i] = to_slot(kernel.parameters[i].dtype, value(launch.arguments[i]));
  }
  const size_t index = program_index == 0 ? launch.kernel : 0;
  const Status status = kernel.parameters.size() > launch.arguments.size()
                            ? launch_with_status_word(program, index, arguments, slots.span().back())
                            : program.launch(index, arguments);
  if (status != 0) report(kernel, status);
  if (step.variable >= 0) variables_[step.variable] = from_slot(plan_.variables[step.variable], result);
}

Status Executor::launch_with_status_word(LoadedProgram& program, size_t kernel, const LaunchArguments& arguments,
                                         Slot& slot) {
  static constexpr Status success = 0;
  const Memory word = device_.allocate_temporary(sizeof(Status));
  if (!word.handle) throw Error(cat(device_.label(), " is out of memory"));
  temporaries_.push_back(word);
  slot = reinterpret_cast<Slot>(word.handle);
  device_.upload(word.handle, &success, sizeof(Status));
  program.launch(kernel, arguments);
  Status status = success;
  device_.download(&status, word.handle, sizeof(Status));
  device_.wait();
  release_down_to(temporaries_.size() - 1);
  return status;
}

}  // namespace stratir::runtime
