#include "codegen/emit.h"

#include <algorithm>

#include "codegen/emitter.h"
#include "codegen/legalize/legalize.h"
#include "codegen/memory_use.h"
#include "codegen/text/names.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::codegen {

namespace {

Emitter emitter_for(const Target& target) {
  switch (target.kind) {
    case TargetKind::cpu:
      return cpu_emitter();
    case TargetKind::cuda:
      return cuda_emitter();
    case TargetKind::vulkan:
      return spirv_emitter();
    case TargetKind::webgpu:
      return wgsl_emitter();
    case TargetKind::opencl:
      return opencl_emitter();
  }
  STRATIR_UNREACHABLE();
}

LegalKernel prepare(const ir::Function& kernel, const Target& target, const Emitter& emitter, DType index_type) {
  const ir::Function plain = remove_hints(kernel, target);
  return legalize(emitter.optimize ? emitter.optimize(plain, target) : plain, target, emitter.abilities, index_type);
}

std::string source_of(const std::vector<std::string>& helpers, const std::string& code) {
  return helpers.empty() ? code : cat(join(helpers, "\n"), "\n\n", code);
}

std::vector<KernelParameter> describe_parameters(const ir::Function& kernel, const Target& target) {
  const MemoryUse memory(kernel);
  std::vector<KernelParameter> parameters;
  for (const ir::Param& param : kernel.params) {
    const MemoryUse::Facts facts = memory.of(param.var);
    const int element = param.buffer ? param.buffer->dtype.bytes() : 1;
    const int alignment = target.has_threads ? std::max(element, facts.widest_access) : element;
    const bool is_narrowed = param.var.dtype() == dtypes::i64 && !target.has_int64;
    parameters.push_back({is_narrowed ? dtypes::i32 : param.var.dtype(), alignment, facts.is_written});
  }
  return parameters;
}

void describe_shared_memory(const ir::Function& kernel, EmittedKernel& result) {
  ir::for_each_stmt(kernel.body, [&](const ir::Stmt& stmt) {
    if (!stmt.as<ir::Allocate>()) return;
    const ir::Buffer& buffer = stmt.get<ir::Allocate>().buffer;
    if (buffer->scope == ir::Scope::shared_dynamic)
      result.dynamic_shared.push_back({buffer->dtype.bytes(), buffer->shape[0]});
    if (buffer->scope == ir::Scope::shared)
      result.static_shared_bytes += ir::as_integer(buffer->shape[0]).value_or(0) * buffer->dtype.bytes();
  });
}

/// Whether the CPU gains from a second form of the kernel, for the usual call in which no tensors overlap.
bool gains_from_noalias(const ir::Function& kernel, const Target& target) {
  if (target.has_threads || kernel.noalias()) return false;
  const auto is_tensor = [](const ir::Param& param) { return static_cast<bool>(param.buffer); };
  return std::count_if(kernel.params.begin(), kernel.params.end(), is_tensor) > 1;
}

class ModuleEmitter {
 public:
  explicit ModuleEmitter(const Target& target)
      : target_(target), emitter_(emitter_for(target)), entries_(emitter_.is_reserved) {}

  EmittedModule run(const std::vector<ir::Function>& kernels) {
    EmittedModule module;
    for (const ir::Function& kernel : kernels) module.kernels.push_back(emit_kernel(kernel));
    module.source = source_of(helpers_, code_);
    if (emitter_.compiler_options) module.compiler_options = emitter_.compiler_options(target_);
    return module;
  }

 private:
  EmittedKernel emit_kernel(ir::Function kernel) {
    EmittedKernel result{.entry = entries_.claim(kernel.name)};
    const DType index_type = choose_index_type(kernel, target_);
    if (gains_from_noalias(kernel, target_)) {
      result.aliasing_source = variant(kernel, result.entry, index_type);
      kernel.attrs.set("tirx.noalias", true);
    }
    LegalKernel legal = prepare(kernel, target_, emitter_, index_type);
    PrintedKernel printed = emitter_.print(legal.function, result.entry, target_);
    for (const std::string& helper : printed.helpers) {
      if (std::find(helpers_.begin(), helpers_.end(), helper) == helpers_.end()) helpers_.push_back(helper);
    }
    append(code_, code_.empty() ? "" : "\n", printed.code);

    result.source = source_of(printed.helpers, printed.code);
    result.words = std::move(printed.words);
    result.failures = std::move(printed.failures);
    result.parameters = describe_parameters(legal.function, target_);
    if (target_.has_threads) describe_shared_memory(kernel, result);
    if (printed.dynamic_shared) result.dynamic_shared = std::move(*printed.dynamic_shared);
    result.index_bounds = std::move(legal.index_bounds);
    if (!result.index_bounds.empty() && target_.has_int64 && target_.max_buffer_bytes > INT32_MAX &&
        result.words.empty()) {
      result.wide_source = variant(kernel, result.entry, dtypes::i64);
    }
    return result;
  }

  [[nodiscard]] std::string variant(const ir::Function& kernel, const std::string& entry, DType index_type) const {
    const LegalKernel legal = prepare(kernel, target_, emitter_, index_type);
    const PrintedKernel printed = emitter_.print(legal.function, entry, target_);
    return source_of(printed.helpers, printed.code);
  }

  const Target& target_;
  Emitter emitter_;
  Names entries_;
  std::vector<std::string> helpers_;
  std::string code_;
};

}  // namespace

EmittedModule emit(const std::vector<ir::Function>& kernels, const Target& target) {
  return ModuleEmitter(target).run(kernels);
}

ir::Function legal_form(const ir::Function& kernel, const Target& target) {
  return prepare(kernel, target, emitter_for(target), choose_index_type(kernel, target)).function;
}

}  // namespace stratir::codegen
