#include "driver/saving.h"

#include "driver/devices.h"
#include "driver/simulated_device.h"
#include "ir/printer.h"
#include "runtime/cpu/processor.h"
#include "runtime/system/files.h"
#include "runtime/web/es_module.h"
#include "script/parse.h"
#include "support/error.h"

namespace stratir::driver {
namespace {

Dict describe_origin(const BuiltModule& built) {
  const runtime::Module& module = built.module;
  const auto& lowered = dynamic_cast<const LoweredFunctions&>(*module.data().programs.front().origin);
  std::vector<Value> functions;
  for (const LoweredFunctions::Function& function : lowered.functions) {
    functions.emplace_back(ir::to_script(function.planned));
  }
  std::vector<Value> kernels;
  for (const ir::Function& kernel : built.kernels) kernels.emplace_back(ir::to_script(kernel));
  Dict origin;
  origin.set("options", built.target.options);
  origin.set("fitted_options", lowered.fitted_options);
  origin.set("arch", built.target.arch);
  origin.set("functions", std::move(functions));
  origin.set("kernels", std::move(kernels));
  return origin;
}

Target saved_target(const runtime::SavedModule& saved, Dict& fitted_options) {
  if (const Value* fitted = saved.origin.find("fitted_options")) fitted_options = fitted->dict();
  fitted_options.set("kind", saved.data.kind);
  Target target = make_target(fitted_options);
  if (const Value* options = saved.origin.find("options")) target.options = options->dict();
  return target;
}

/// The compiled code runs without the IR, so IR that a newer release printed is left out and stops nothing.
std::vector<ir::Function> saved_functions(const Dict& origin, std::string_view key, size_t count) {
  std::vector<ir::Function> functions;
  const Value* scripts = origin.find(key);
  if (!scripts || scripts->list().size() != count) return {};
  try {
    for (const Value& text : scripts->list())
      functions.push_back(script::parse_function(text.text(), "<saved module>"));
  } catch (const Error&) {
    return {};
  }
  return functions;
}

/// A build is always for this architecture. That serves to run it here, but not the user who saves it for another.
void refuse_cross_compilation(const Target& target) {
  const Value* triple = target.options.find("mtriple");
  if (target.kind != TargetKind::cpu || !triple || triple->kind() != Value::Kind::text) return;
  const std::string named = triple->text().substr(0, triple->text().find('-'));
  const std::string wanted = named == "arm64" ? "aarch64" : named == "amd64" ? "x86_64" : named;
  if (wanted.empty() || wanted == runtime::processor_architecture()) return;
  throw Error(cat("the target asks for ", quote(wanted), ", and the module holds code for this machine's ",
                  runtime::processor_architecture()))
      .help("Stratir does not cross-compile: build and save it on a machine of that architecture");
}

std::string contents_for(const BuiltModule& built, const std::string& path) {
  const bool is_shader = path.ends_with(".wgsl");
  if (!is_shader && !path.ends_with(".mjs") && !path.ends_with(".js")) return pack(built);
  if (built.target.kind != TargetKind::webgpu) {
    throw Error(cat("'", path, "' would be a file for WebGPU, and the module is built for ", built.target.name))
        .help("build it for \"webgpu\", or save it under another suffix, such as .stratir");
  }
  const runtime::ModuleData& data = built.module.data();
  if (!is_shader) return runtime::to_es_module(data);
  const std::vector<runtime::Kernel>& kernels = data.programs.front().kernels;
  if (kernels.size() == 1) return kernels.front().source;
  throw Error(cat("a .wgsl file holds one kernel, and the module has ", kernels.size()))
      .help("save it as .mjs, which holds them all, or write out each of module.kernels");
}

}  // namespace

std::string pack(const BuiltModule& built) {
  return runtime::pack_module({built.module.data(), describe_origin(built)});
}

void save(const BuiltModule& built, const std::string& path) {
  refuse_cross_compilation(built.target);
  runtime::replace_file(path, contents_for(built, path));
}

std::shared_ptr<const BuiltModule> restore(runtime::SavedModule saved, runtime::Device* device) {
  runtime::Program& program = saved.data.programs.front();
  const auto origin = std::make_shared<LoweredFunctions>();
  origin->target = saved_target(saved, origin->fitted_options);
  for (ir::Function& function : saved_functions(saved.origin, "functions", saved.data.plans.size())) {
    origin->functions.push_back({std::nullopt, std::move(function)});
  }
  program.origin = origin;
  std::vector<ir::Function> kernels = saved_functions(saved.origin, "kernels", program.kernels.size());
  if (device) check_device(*device, origin->target);
  return assemble(std::move(saved.data), origin->target, std::move(kernels), device);
}

}  // namespace stratir::driver
