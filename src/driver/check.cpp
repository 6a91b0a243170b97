#include "driver/check.h"

#include <cmath>

#include "ir/verify.h"
#include "ir/visit.h"
#include "lower/pipeline.h"
#include "target/target.h"

namespace stratir::driver {
namespace {

using sim::Sample;

constexpr int max_findings = 10;

struct Run {
  Sample before;
  Sample after;
  sim::Outcome outcome;
};

sim::Options simulator_options(const CheckOptions& given) {
  sim::Options options = given.target ? sim::options_for(*given.target) : sim::Options{};
  options.step_budget = given.step_budget;
  options.poll = given.poll;
  return options;
}

Run run(const sim::Program& program, const Sample& sample, const sim::Options& options) {
  Run result{sample, sample, {}};
  result.outcome = program.run(result.after.arguments(), options);
  return result;
}

/// Made-up sizes are ragged, unless the function's assertions want round ones.
Run run_first(const ir::Module& module, std::string_view key, const CheckOptions& given, const sim::Options& options,
              bool any_sign) {
  const sim::Program program(module, key);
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
Run run_reference(const ir::Module& module, std::string_view key, const CheckOptions& given, sim::Options options) {
  // Which memory a barrier must name is the compiler's business.
  options.scoped_barriers = false;
  if (!given.sample) {
    try {
      sim::Options brief = options;
      brief.step_budget = 100'000;
      Run hard = run_first(module, key, given, brief, true);
      if (hard.outcome.findings.empty()) return hard;
    } catch (const Error&) {
      // An assertion of the function's may want positive numbers.
    }
  }
  Run mild = run_first(module, key, given, options, false);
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

[[noreturn]] void blame(const Stage& stage, std::string_view fault, const Span& span, std::string_view detail) {
  throw Error(span, cat("pass '", stage.pass, "' ", fault, " of '", stage.function.name, "': ", detail))
      .help(cat("this is a fault of the compiler; stratir.lower(..., after=\"", stage.pass, "\") shows what it made"));
}

}  // namespace

std::vector<sim::Finding> check(const ir::Module& module, std::string_view key, const CheckOptions& given) {
  sim::Options options = simulator_options(given);
  options.max_findings = max_findings;
  sim::Options as_written = options;
  as_written.aligned_ramps = true;
  const Run first = run_first(module, key, given, as_written, false);
  if (!first.outcome.findings.empty() || !given.target) return first.outcome.findings;
  const sim::Program lowered(lower::lower(*module.find(key), module, given.target));
  return run(lowered, first.before, options).outcome.findings;
}

std::vector<Stage> stages_of(const ir::Module& module, std::string_view key, const Target* target) {
  const ir::Function& function = *module.find(key);
  std::vector<Stage> stages;
  const auto observe = [&](std::string_view pass, const ir::Function& result) {
    const ir::Function& last = stages.empty() ? function : stages.back().function;
    if (result.body.same_as(last.body) && result.explicit_barriers == last.explicit_barriers) return;
    stages.push_back({std::string(pass), result});
  };
  (void)lower::lower(function, module, target, {.observer = observe});
  return stages;
}

void verify_stages(const ir::Module& module, std::string_view key, const std::vector<Stage>& stages,
                   const CheckOptions& given) {
  const sim::Options options = simulator_options(given);
  const Run reference = run_reference(module, key, given, options);
  for (const Stage& stage : stages) {
    Sample after = reference.before;
    sim::Outcome outcome;
    try {
      ir::verify(stage.function);
      outcome = sim::Program(with_function(module, key, stage.function), key).run(after.arguments(), options);
      outcome.raise_findings();
    } catch (const Error& error) {
      blame(stage, "breaks an invariant", error.span(), error.cause());
    }
    if (const auto difference = first_difference(*module.find(key), reference.after, after)) {
      blame(stage, "changes the result", stage.function.span, *difference);
    }
    if (!return_alike(reference.outcome.returned, outcome.returned)) {
      blame(stage, "changes the result", stage.function.span, "it returns another value");
    }
  }
}

}  // namespace stratir::driver
