#include "driver/check.h"

#include <cmath>

#include "codegen/emit.h"
#include "driver/emit_module.h"
#include "driver/planner.h"
#include "ir/verify.h"
#include "ir/visit.h"
#include "lower/pipeline.h"
#include "target/target.h"

namespace stratir::driver {
namespace {

using sim::Sample;

constexpr int max_findings = 10;

sim::Options simulator_options(const CheckOptions& given) {
  sim::Options options = given.target ? sim::options_for(*given.target) : sim::Options{};
  options.step_budget = given.step_budget;
  options.poll = given.poll;
  return options;
}

SimulatedCall run(const sim::Program& program, const Sample& sample, const sim::Options& options) {
  SimulatedCall result{sample, sample, {}};
  result.outcome = program.run(result.after.arguments(), options);
  return result;
}

/// Made-up sizes are ragged, unless the function's assertions want round ones.
SimulatedCall run_first(const ir::Module& module, std::string_view key, const CheckOptions& given,
                        const sim::Options& options, bool any_sign) {
  const sim::Program program(lower::with_tensor_cores_lowered(module), key);
  if (given.sample) return run(program, *given.sample, options);
  const ir::Function& function = *module.find(key);
  if (ir::any_stmt(function.body, [](const ir::Stmt& stmt) { return stmt.as<ir::Assert>() != nullptr; })) {
    for (const int64_t size : {37, 64, 8}) {
      try {
        return run(program, Sample::make_up(function, {size, any_sign}), options);
      } catch (const Error&) {
        // The run below raises it again, unless another size will do.
      }
    }
  }
  return run(program, Sample::make_up(function, {.any_sign = any_sign}), options);
}

/// A run of the function as it is written, on the hardest inputs that it takes.
SimulatedCall run_reference(const ir::Module& module, std::string_view key, const CheckOptions& given,
                            sim::Options options) {
  // Which memory a barrier must name is the compiler's business.
  options.scoped_barriers = false;
  if (!given.sample) {
    try {
      sim::Options brief = options;
      brief.step_budget = 100'000;
      SimulatedCall hard = run_first(module, key, given, brief, true);
      if (hard.outcome.findings.empty()) return hard;
    } catch (const Error&) {
      // An assertion of the function's may want positive numbers.
    }
  }
  SimulatedCall mild = run_first(module, key, given, options, false);
  mild.outcome.raise_findings();
  return mild;
}

ir::Module with_function(ir::Module module, std::string_view key, const ir::Function& function) {
  for (ir::Module::Entry& entry : module.functions) {
    if (entry.key == key) entry.function = function;
  }
  return module;
}

bool return_alike(const sim::Argument& wanted, const sim::Argument& got) {
  return wanted.integer == got.integer || (std::isnan(wanted.real) && std::isnan(got.real)) ||
         std::fabs(wanted.real - got.real) < 1e-3 * std::fabs(wanted.real);
}

}  // namespace

std::vector<sim::Finding> check(const ir::Module& module, std::string_view key, const CheckOptions& given) {
  ir::verify(module);
  sim::Options options = simulator_options(given);
  options.max_findings = max_findings;
  sim::Options as_written = options;
  as_written.aligned_ramps = true;
  const SimulatedCall first = run_first(module, key, given, as_written, false);
  if (!first.outcome.findings.empty() || !given.target) return first.outcome.findings;
  const ir::Function lowered = lower::lower(*module.find(key), module, given.target);
  std::vector<sim::Finding> findings = run(sim::Program(lowered), first.before, options).outcome.findings;
  if (findings.empty()) {
    // Only an emitter knows all that its language lacks.
    const lower::SplitFunction split = lower::split_kernels(lowered, *given.target);
    static_cast<void>(emit_module({&split, 1}, *given.target));
  }
  return findings;
}

Verifier::Verifier(const ir::Module& module, std::string_view key, const CheckOptions& options)
    : module_(module),
      key_(key),
      target_(options.target),
      options_(simulator_options(options)),
      last_(*module.find(key)),
      reference_(run_reference(module, key, options, options_)) {}

void Verifier::compare(std::string_view pass, const ir::Module& module, const sim::Options& options) const {
  const ir::Function& original = *module_.find(key_);
  const auto blame = [&](std::string_view fault, const Span& span, std::string_view detail) {
    return Error(span, cat("pass '", pass, "' ", fault, " of '", original.name, "': ", detail))
        .help("this is a fault of the compiler; stratir.lower(..., dump=sys.stdout) shows what each pass makes");
  };
  const Sample after = reference_.before;
  sim::Outcome outcome;
  try {
    ir::verify(*module.find(key_));
    outcome = sim::Program(lower::with_tensor_cores_lowered(module), key_).run(after.arguments(), options);
    outcome.raise_findings();
  } catch (const Error& error) {
    throw blame("breaks an invariant", error.span(), error.cause());
  }
  if (const auto difference = first_difference(original, reference_.after, after)) {
    throw blame("changes the result", original.span, *difference);
  }
  if (!return_alike(reference_.outcome.returned, outcome.returned)) {
    throw blame("changes the result", original.span, "it returns another value");
  }
}

void Verifier::after(std::string_view pass, const ir::Function& result) {
  if (result.body.same_as(last_.body) && result.explicit_barriers == last_.explicit_barriers) return;
  last_ = result;
  compare(pass, with_function(module_, key_, result), options_);
}

void Verifier::after_split(const lower::SplitFunction& split) {
  ir::Module module{{{key_, split.host}}};
  for (const lower::DeviceKernel& kernel : split.kernels)
    module.functions.push_back({kernel.function.name, kernel.function});
  compare("split_kernels", module, options_);
  for (size_t i = 1; i < module.functions.size(); ++i) {
    module.functions[i].function = codegen::legal_form(module.functions[i].function, *target_);
  }
  sim::Options options = options_;
  options.aligned_ramps = true;
  compare("legalize", module, options);
}

std::vector<sim::Argument> bind_for_simulator(const ir::Function& function, std::span<runtime::Argument> given) {
  runtime::ModuleData data;
  data.programs.emplace_back();
  add_function(data, {function.with_body(ir::nothing()), {}}, {}, Target{});
  const runtime::Plan& plan = data.plans.front();
  std::vector<runtime::Number> values(plan.variables.size());
  static_cast<void>(runtime::bind_arguments(plan, given, values.data()));

  std::vector<sim::Argument> arguments(given.size() + plan.symbolic_sizes);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (plan.variables[i].is_float()) {
      arguments[i].real = values[i].real;
    } else if (!plan.variables[i].is_handle()) {
      arguments[i].integer = values[i].integer;
    } else if (given[i].kind == runtime::Argument::Kind::tensor) {
      if (!given[i].tensor.is_on_host()) {
        runtime::refuse_argument(plan, i, "is in a device's memory", "pass the array that its .numpy() gives");
      }
      arguments[i] = {static_cast<char*>(given[i].tensor.data) - given[i].leading_bytes,
                      given[i].leading_bytes + given[i].bytes};
    }
  }
  return arguments;
}

}  // namespace stratir::driver
