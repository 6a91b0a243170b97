#include "lower/pipeline.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/async_copies.h"
#include "ir/function.h"
#include "lower/accumulators.h"
#include "lower/bind_scalars.h"
#include "lower/check_bounds.h"
#include "lower/check_races.h"
#include "lower/flatten.h"
#include "lower/hoist_conditions.h"
#include "lower/host_code.h"
#include "lower/inline_calls.h"
#include "lower/lower_allreduce.h"
#include "lower/lower_reductions.h"
#include "lower/matrices/tensor_cores.h"
#include "lower/overlap_tails.h"
#include "lower/pipelines/marks.h"
#include "lower/pipelines/pipelines.h"
#include "lower/ragged_edges.h"
#include "lower/remove_blocks.h"
#include "lower/repeated_loads.h"
#include "lower/resolve_views.h"
#include "lower/unify_threads.h"
#include "lower/unroll.h"
#include "lower/vectorize.h"
#include "lower/virtual_threads.h"
#include "memory/limits.h"
#include "memory/placement/placement.h"
#include "memory/placement/shrink.h"
#include "memory/reuse.h"
#include "memory/shared/plan.h"
#include "memory/shared/swizzles.h"
#include "memory/warp_buffers.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using ir::Function;
using ir::Level;

/// What a pass is given. Only the passes after the level *loops* may read the target.
struct Job {
  const Function& function;
  const ir::Module& module;
  const Target* target;
};

enum Flags : unsigned {
  always = 0,
  optional = 1,  ///< The program is right without it.
  gpu_only = 2,
  cpu_only = 4,
};

struct Pass {
  std::string_view name;
  Function (*run)(const Job&);
  unsigned flags = always;
};

template <Function (*pass)(const Function&)>
Function plain(const Job& job) {
  return pass(job.function);
}

template <Function (*pass)(const Function&, const Target&)>
Function for_target(const Job& job) {
  return pass(job.function, *job.target);
}

/// The views of a hoisted buffer now lie on a pointer into all its copies, and shaders have no pointers.
Function hoist_global_buffers(const Function& function) {
  const Function hoisted = memory::hoist_global_buffers(function);
  return hoisted.body.same_as(function.body) ? function : resolve_views(hoisted);
}

constexpr Pass to_loops[] = {
    {"inline_calls", [](const Job& job) { return inline_calls(job.function, job.module); }},
    {"mark_pipelines", plain<mark_pipelines>},
    {"bind_scalars", plain<bind_scalars>},
    {"expand_async_copies", plain<ir::expand_async_copies>},
    {"lower_reductions", plain<lower_reductions>},
    {"address_matrices", plain<address_matrices>},
    {"remove_blocks", plain<remove_blocks>},
    {"resolve_views", plain<resolve_views>},
    {"lower_tensor_cores", plain<lower_tensor_cores>},
    {"apply_hints", plain<apply_hints>},
    {"place_buffers", plain<memory::place_buffers>},
    {"shrink_buffers", plain<memory::shrink_buffers>},
    // Some schedules overshoot a temporary's declared shape, which no longer matters once it is shrunk.
    {"check_bounds", [](const Job& job) { return check_bounds(job.function), job.function; }, optional},
    {"write_pipelines", plain<write_pipelines>},
    {"hoist_global_buffers", plain<hoist_global_buffers>},
    {"simplify", plain<arith::simplify>, optional},
};

constexpr Pass to_kernels[] = {
    {"check_races", [](const Job& job) { return check_races(job.function, *job.target), job.function; }, optional},
    {"prepare_host_code", for_target<prepare_host_code>, gpu_only},
    {"settle_async_copies", for_target<settle_async_copies>},
    {"unify_threads", plain<unify_threads>},
    {"check_tensor_cores", [](const Job& job) { return check_tensor_cores(job.function, *job.target), job.function; }},
    {"interleave_virtual_threads", plain<interleave_virtual_threads>},
    {"lower_allreduce", for_target<lower_allreduce>},
    {"lower_warp_buffers", for_target<memory::lower_warp_buffers>},
    {"threads_to_loops", plain<threads_to_loops>, cpu_only},
    {"reuse_storage", [](const Job& job) { return memory::reuse_storage(job.function, *job.target); }, optional},
    {"plan_shared_memory", for_target<memory::plan_shared_memory>},
    {"size_vector_loops", for_target<size_vector_loops>, optional},
    {"localize_accumulators", for_target<localize_accumulators>, optional | cpu_only},
    {"split_ragged_edges", plain<split_ragged_edges>, optional | cpu_only},
    {"pad_edge_tiles", for_target<pad_edge_tiles>, optional | cpu_only},
    {"unroll_loops", for_target<unroll_loops>, optional},
    {"hoist_conditions", plain<hoist_conditions>, optional | cpu_only},
    {"overlap_vector_tails", for_target<overlap_vector_tails>, optional | cpu_only},
    {"flatten_buffers", plain<flatten_buffers>},
    {"vectorize_loops", for_target<vectorize_loops>, optional},
    {"apply_swizzles", for_target<memory::apply_swizzles>, optional | gpu_only},
    {"name_repeated_loads", plain<name_repeated_loads>, optional | gpu_only},
    {"check_limits", [](const Job& job) { return memory::check_limits(job.function, *job.target), job.function; }},
};

/// The passes for `target`, each with the level that it takes.
std::vector<std::pair<const Pass*, Level>> passes_for(const Target* target) {
  std::vector<std::pair<const Pass*, Level>> passes;
  for (const Pass& pass : to_loops) passes.emplace_back(&pass, Level::blocks);
  if (!target) return passes;
  for (const Pass& pass : to_kernels) {
    if ((pass.flags & (target->has_threads ? cpu_only : gpu_only)) == 0) passes.emplace_back(&pass, Level::loops);
  }
  return passes;
}

const Pass& find_pass(std::string_view name, const Target* target) {
  for (const auto& [pass, level] : passes_for(target)) {
    if (pass->name == name) return *pass;
  }
  throw Error(cat("there is no pass '", name, "' ", target ? cat("for ", target->name) : "without a target"))
      .help(cat("the passes are ", join(pass_names(target))));
}

void check_options(const Options& options, const Target* target) {
  if (!options.stop_after.empty()) find_pass(options.stop_after, target);
  for (const std::string& name : options.disabled) {
    // One list may serve builds for several targets.
    const auto* later =
        std::find_if(std::begin(to_kernels), std::end(to_kernels), [&](const Pass& pass) { return pass.name == name; });
    const Pass& pass = later != std::end(to_kernels) ? *later : find_pass(name, target);
    if ((pass.flags & optional) == 0) throw Error(cat("the pass '", name, "' cannot be left out"));
  }
}

Function run(const Pass& pass, const Job& job) {
  try {
    return pass.run(job);
  } catch (Error& error) {
    error.locate(job.function.span);
    throw;
  }
}

}  // namespace

Function lower(const Function& function, const ir::Module& module, const Target* target, const Options& options) {
  check_options(options, target);
  Function result = function;
  for (const auto& [pass, level] : passes_for(target)) {
    if (function.level <= level) {
      const bool is_disabled =
          std::find(options.disabled.begin(), options.disabled.end(), pass->name) != options.disabled.end();
      if (!is_disabled) result = run(*pass, {result, module, target});
      if (pass == std::end(to_loops) - 1) result.level = Level::loops;
      if (pass == std::end(to_kernels) - 1) result.level = Level::kernels;
      if (options.tamper) result = options.tamper(pass->name, result);
      if (options.observer) options.observer(pass->name, result);
    }
    if (pass->name == options.stop_after) break;
  }
  return result;
}

ir::Module with_tensor_cores_lowered(ir::Module module) {
  const ir::Module given = module;
  for (ir::Module::Entry& entry : module.functions) {
    if (!has_fragment_calls(entry.function)) continue;
    entry.function = lower(entry.function, given, nullptr, {.stop_after = "lower_tensor_cores"});
  }
  return module;
}

Function run_pass(std::string_view name, const Function& function, const ir::Module& module, const Target* target) {
  return run(find_pass(name, target), {function, module, target});
}

std::vector<std::string_view> pass_names(const Target* target) {
  std::vector<std::string_view> names;
  for (const auto& [pass, level] : passes_for(target)) names.push_back(pass->name);
  return names;
}

}  // namespace stratir::lower
