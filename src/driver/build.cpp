#include "driver/build.h"

#include <algorithm>
#include <unordered_set>

#include "driver/check.h"
#include "driver/devices.h"
#include "driver/emit_module.h"
#include "driver/simulated_device.h"
#include "ir/kernel.h"
#include "ir/verify.h"
#include "ir/visit.h"
#include "runtime/cuda/compiler.h"
#include "support/error.h"

namespace stratir::driver {
namespace {

using Entries = std::vector<ir::Module::Entry>;

std::unordered_set<std::string> called_functions(const Entries& entries) {
  std::unordered_set<std::string> keys;
  for (const ir::Module::Entry& entry : entries) {
    ir::for_each_expr(entry.function.body, [&](const ir::Expr& expr) {
      const auto* call = expr.as<ir::Call>();
      if (call && call->intrinsic == ir::Intrinsic::call_function) keys.insert(call->name);
    });
  }
  return keys;
}

/// The public functions, less those that are only a part of another's kernel. Where all are private, it is those that
/// no other calls. Each has a name of its own.
Entries exported_functions(const ir::Module& program, const Target& target) {
  const Entries& all = program.functions;
  if (all.size() == 1) return all;
  const std::unordered_set<std::string> called = called_functions(all);
  const bool has_public =
      std::any_of(all.begin(), all.end(), [](const auto& entry) { return !entry.function.is_private; });
  std::unordered_multiset<std::string> names;
  Entries exported;
  for (const ir::Module::Entry& entry : all) {
    const bool is_called = called.contains(entry.key);
    if (has_public ? entry.function.is_private : is_called) continue;
    if (is_called && target.has_threads && ir::find_kernels(entry.function.body).empty()) continue;
    exported.push_back(entry);
    names.insert(entry.function.name);
  }
  for (ir::Module::Entry& entry : exported) {
    if (names.count(entry.function.name) > 1) entry.function.name = entry.key;
  }
  return exported;
}

LoweredFunctions::Function lower_function(const ir::Function& function, const ir::Module& program, const Target& target,
                                          const lower::Options& given, std::optional<Verifier>& verifier) {
  LoweredFunctions::Function lowered;
  if (function.level == ir::Level::loops) lowered.shaped = function;
  const auto observe = [&](std::string_view pass, const ir::Function& result) {
    if (!lowered.shaped && result.level == ir::Level::loops) lowered.shaped = result;
    if (given.observer) given.observer(pass, result);
    if (verifier) verifier->after(pass, result);
  };
  lower::Options options = given;
  options.observer = observe;
  lowered.planned = lower::lower(function, program, &target, options);
  return lowered;
}

Target without_shared_limit(Target target) {
  // Only a target that tells static memory from dynamic has a second limit, which still decides between them.
  if (target.max_static_shared_bytes == target.max_shared_bytes) target.max_static_shared_bytes = INT32_MAX;
  target.max_shared_bytes = INT32_MAX;
  return target;
}

}  // namespace

void BuiltModule::compile() const {
  const runtime::Program& program = module.data().programs.front();
  if (program.kernels.empty()) return;
  if (target.kind == TargetKind::cuda) {
    if (program.images.empty()) static_cast<void>(runtime::compile_for_cuda(program, target.arch));
  } else {
    static_cast<void>(module.loaded(module.default_device(), 0));
  }
}

std::shared_ptr<const BuiltModule> assemble(runtime::ModuleData data, const Target& target,
                                            std::vector<ir::Function> kernels, runtime::Device* device) {
  const auto find = [device, kind = target.kind]() -> runtime::Device& {
    return device ? *device : find_device(name_of(kind));
  };
  std::shared_ptr<const BuiltModule> built(
      new BuiltModule{target, {std::move(data), find, device != nullptr}, std::move(kernels)});
  if (!target.has_threads && !built->module.default_device().facts().is_simulated) built->compile();
  return built;
}

ir::Module module_of(const ir::Function& function) { return {{{function.name, function}}}; }

Target default_target(const ir::Module& program) {
  for (const ir::Module::Entry& entry : program.functions) {
    const Value* named = entry.function.attrs.find("target");
    if (!named || (entry.function.is_private && program.functions.size() > 1)) continue;
    return named->kind() == Value::Kind::dict ? make_target(named->dict()) : parse_target(named->text());
  }
  return parse_target("cpu");
}

ir::Module lower_module(const ir::Module& program, const Target* target, const lower::Options& options) {
  ir::verify(program);
  const std::optional<Target> fitted = target ? std::optional(fit_to_device(*target, nullptr)) : std::nullopt;
  ir::Module lowered{fitted ? exported_functions(program, *fitted) : program.functions, program.attrs};
  for (ir::Module::Entry& entry : lowered.functions) {
    entry.function = lower::lower(entry.function, program, fitted ? &*fitted : nullptr, options);
  }
  return lowered;
}

std::shared_ptr<const BuiltModule> build(const ir::Module& program, const Target& wanted, const BuildOptions& options) {
  if (options.device) check_device(*options.device, wanted);
  ir::verify(program);
  const auto origin = std::make_shared<LoweredFunctions>();
  const Target fitted = fit_to_device(wanted, options.device);
  const Target& target = origin->target = options.may_exceed_shared_limit ? without_shared_limit(fitted) : fitted;
  origin->program = program;
  origin->disabled = options.lowering.disabled;
  origin->fitted_options = fitted_options(wanted, options.device);

  std::vector<std::string> keys;
  std::vector<lower::SplitFunction> splits;
  std::vector<ir::Function> kernels;
  for (const ir::Module::Entry& entry : exported_functions(program, target)) {
    keys.push_back(entry.key);
    origin->first_kernels.push_back(kernels.size());
    std::optional<Verifier> verifier;
    if (options.verify) verifier.emplace(program, entry.key, CheckOptions{.target = &target, .poll = options.poll});
    origin->functions.push_back(lower_function(entry.function, program, target, options.lowering, verifier));
    splits.push_back(lower::split_kernels(origin->functions.back().planned, target));
    if (verifier) verifier->after_split(splits.back());
    for (const lower::DeviceKernel& kernel : splits.back().kernels) kernels.push_back(kernel.function);
  }
  if (keys.empty()) throw Error("the module has no function to build");

  runtime::ModuleData data = emit_module(splits, fitted);
  data.programs.front().origin = origin;
  for (size_t i = 0; i < keys.size(); ++i) data.plans[i].key = keys[i];
  return assemble(std::move(data), fitted, std::move(kernels), options.device);
}

}  // namespace stratir::driver
