#include "driver/explain.h"

#include <algorithm>

#include "driver/count.h"
#include "driver/simulated_device.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::driver {
namespace {

const LoweredFunctions& origin_of(const BuiltModule& built) {
  const auto* origin = dynamic_cast<const LoweredFunctions*>(built.module.data().programs.front().origin.get());
  if (origin && !origin->program.functions.empty()) return *origin;
  throw Error("a module that was loaded from a file holds code, but not the program to explain")
      .help("explain the module that stratir.build gives");
}

/// No node stands for the line of an `else`, and without it both arms of a branch would read as one.
Span span_of_else(const ir::Stmt& stmt) {
  const auto* branch = stmt.as<ir::If>();
  if (!branch || !stmt.span()) return {};
  for (const ir::Stmt& item : ir::items_of(branch->else_body)) {
    const Span& inner = item.span();
    if (inner.source.get() != stmt.span().source.get()) continue;
    const size_t at = inner.source->text().rfind("else:", inner.begin);
    if (at == std::string::npos || at < stmt.span().begin) break;
    return {inner.source, static_cast<uint32_t>(at), static_cast<uint32_t>(at)};
  }
  return {};
}

std::vector<Span> spans_in(const ir::Stmt& body) {
  std::vector<Span> spans;
  ir::for_each_stmt(body, [&](const ir::Stmt& stmt) { spans.insert(spans.end(), {stmt.span(), span_of_else(stmt)}); });
  ir::for_each_access(body, [&](const ir::Access& access) { spans.push_back(access.span); });
  std::erase_if(spans, [](const Span& span) { return !span; });
  return spans;
}

void settle_sizes(memory::KernelMemory& plan, const ir::Function& function, const sim::Sample& call) {
  const auto settle = [&](ir::Expr& size) {
    try {
      size = ir::constant(dtypes::i64, sim::evaluate_size(function, call.arguments(), size));
    } catch (const Error&) {
      // It depends on a loop or a tensor of the host's, so it stays an expression.
    }
  };
  settle(plan.shared_bytes);
  settle(plan.lower_bound);
  for (memory::KernelMemory::Buffer& buffer : plan.buffers) {
    settle(buffer.offset);
    settle(buffer.bytes);
  }
}

void add_counts(Explanation& result, const BuiltModule& built, const ir::Function& function,
                const ExplainOptions& options) {
  CountedCall call = count(function, {&built.target, options.sample, 0, options.poll}, options.count_budget);
  size_t place = function.params.size();
  for (const ir::Var& size : ir::symbolic_sizes(function)) {
    result.sizes.emplace_back(size->name, call.arguments.arguments()[place++].integer);
  }
  for (KernelExplanation& kernel : result.kernels) {
    settle_sizes(kernel.memory, function, call.arguments);
    for (sim::KernelCounts& counts : call.kernels) {
      if (counts.name == built.kernels[kernel.index].name) kernel.counts = counts;
    }
  }
}

void add_resources(Explanation& result, const BuiltModule& built) {
  const runtime::Program& program = built.module.data().programs.front();
  const std::vector<runtime::CudaResources> all = runtime::cuda_resources(program, built.target.arch);
  for (KernelExplanation& kernel : result.kernels) {
    for (const runtime::CudaResources& resources : all) {
      if (resources.entry == program.kernels[kernel.index].entry) kernel.resources = resources;
    }
  }
}

}  // namespace

const ir::Function& planned_function(const BuiltModule& built, size_t plan) {
  return origin_of(built).functions[plan].planned;
}

Explanation explain(const BuiltModule& built, size_t plan, const ExplainOptions& options) {
  const ir::Function& function = planned_function(built, plan);
  const Target& target = built.target;
  Explanation result;
  const std::vector<size_t>& firsts = origin_of(built).first_kernels;
  for (size_t i = firsts[plan]; i < (plan + 1 < firsts.size() ? firsts[plan + 1] : built.kernels.size()); ++i) {
    const ir::Stmt& body = built.kernels[i].body;
    const ir::Expr zero = ir::integer(0);
    result.kernels.push_back(
        {i, spans_in(body),
         target.has_threads ? memory::describe_memory(body, target) : memory::KernelMemory{zero, zero}});
  }
  if (!target.has_threads) return result;

  const auto attempt = [&](std::string_view what, FunctionRef<void()> step) {
    try {
      step();
    } catch (const Error& error) {
      result.notes.push_back(cat(what, ": ", error.cause()));
    }
  };
  attempt("nothing is counted", [&] { add_counts(result, built, function, options); });
  if (target.kind != TargetKind::cuda || result.kernels.empty()) return result;
  if (options.asks_compiler) attempt("registers are not known", [&] { add_resources(result, built); });
  for (KernelExplanation& kernel : result.kernels) {
    if (!kernel.counts) continue;
    const auto& [x, y, z] = kernel.counts->block;
    kernel.occupancy = cuda_occupancy(target.arch, x * y * z, kernel.resources ? kernel.resources->registers : 0,
                                      kernel.counts->shared_bytes);
  }
  return result;
}

void show_stages(const BuiltModule& built, size_t plan, FunctionRef<void(std::string_view, const ir::Function&)> show) {
  const LoweredFunctions& origin = origin_of(built);
  const ir::Function& written = *origin.program.find(built.module.data().plans[plan].key);
  show("", written);
  static_cast<void>(
      lower::lower(written, origin.program, &origin.target, {.disabled = origin.disabled, .observer = show}));
}

}  // namespace stratir::driver
