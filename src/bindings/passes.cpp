#include <algorithm>

#include "bindings/convert.h"
#include "bindings/devices.h"
#include "ir/kernel.h"
#include "ir/structural_equal.h"
#include "ir/verify.h"
#include "ir/visit.h"
#include "lower/pipeline.h"
#include "memory/limits.h"
#include "memory/placement/common_ancestors.h"
#include "memory/placement/kernel_buffers.h"
#include "memory/reuse.h"
#include "memory/shared/plan.h"
#include "memory/warp_buffers.h"
#include "target/target.h"

namespace stratir::bindings {
namespace {

using ir::Function;

constexpr int64_t scalar_bytes = 8;

const Function& to_function(nb::handle object) {
  if (nb::isinstance<Function>(object)) return nb::cast<const Function&>(object);
  throw Error(cat("a pass takes a PrimFunc, not ", describe(object)))
      .help("of a module, pass one function: module[\"main\"]");
}

bool needs_thread_lowering(const ir::Stmt& stmt) {
  return stmt.as<ir::Allreduce>() || (ir::is_thread_loop(stmt) && ir::is_virtual_axis(stmt.get<ir::For>().axis));
}

/// Lowers what the planner does not take, and leaves any other function as it was written.
Function prepare(const Function& given, const Target& target) {
  ir::verify(given);
  const bool has_blocks =
      ir::any_stmt(given.body, [](const ir::Stmt& stmt) { return stmt.as<ir::Block>() != nullptr; });
  const Function function = has_blocks ? lower::lower(given, {}, nullptr) : memory::confine_to_kernels(given);
  if (!ir::any_stmt(function.body, &needs_thread_lowering)) return function;
  return lower::lower(function, {}, &target, {.stop_after = "lower_allreduce"});
}

std::vector<memory::Violation> find_planned_violations(const Function& function, const Target& target) {
  std::vector<memory::Violation> violations = memory::find_violations(function, target);
  // A kernel whose thread extents disagree cannot be planned.
  const auto is_disagreement = [](const memory::Violation& violation) {
    return violation.constraint == memory::extents_constraint;
  };
  if (!target.has_threads || std::any_of(violations.begin(), violations.end(), is_disagreement)) return violations;
  return memory::find_violations(lower::lower(function, {}, &target, {.stop_after = "plan_shared_memory"}), target);
}

nb::dict find_common_ancestors(nb::handle function) {
  nb::dict ancestors;
  for (const memory::CommonAncestor& ancestor : memory::find_common_ancestors(to_function(function))) {
    if (ancestor.is_used) ancestors[to_python(ancestor.buffer)] = to_python(ancestor.stmt);
  }
  return ancestors;
}

nb::list find_violations(nb::handle function, nb::handle target, nb::handle constraints) {
  const std::vector<memory::Violation> violations =
      target.is_none() ? memory::find_violations(to_function(function), to_dict(constraints))
                       : find_planned_violations(to_function(function), to_target(target));
  nb::list result;
  for (const memory::Violation& violation : violations) {
    nb::list buffers, lines;
    for (const ir::Buffer& buffer : violation.buffers) buffers.append(to_str(buffer->name));
    for (const Span& span : violation.spans) {
      if (span) lines.append(span.line());
    }
    result.append(nb::make_tuple(to_str(violation.constraint), violation.used, violation.allowed, nb::tuple(buffers),
                                 nb::tuple(lines), to_str(violation.error.what())));
  }
  return result;
}

/// How far a function is lowered is no part of what a test writes down.
nb::object compare_functions(nb::handle got, nb::handle wanted) {
  const Function& left = to_function(got);
  Function right = to_function(wanted);
  right.level = left.level;
  right.explicit_barriers = left.explicit_barriers;
  right.name = left.name;
  right.is_private = left.is_private;
  ir::verify(left);
  ir::verify(right);
  const auto difference = ir::first_difference(left, right);
  return nb::make_tuple(difference ? nb::object(to_str(difference->describe())) : nb::none(), right);
}

}  // namespace

void bind_passes(nb::module_& module) {
  const auto any = nb::arg().none();
  const auto bind_pass = [&](const char* name, Function (*pass)(const Function&, const Target&)) {
    module.def(
        name,
        [pass](nb::handle function, nb::handle given) {
          const Target target = to_target(given);
          return pass(prepare(to_function(function), target), target);
        },
        any, any);
  };
  bind_pass("lower_warp_buffers", memory::lower_warp_buffers);
  bind_pass("pack_shared_memory", memory::pack_shared_memory);
  bind_pass("insert_barriers",
            [](const Function& function, const Target&) { return memory::insert_barriers(function); });
  bind_pass("reuse_storage", [](const Function& function, const Target& target) {
    return memory::reuse_storage(function, target, scalar_bytes);
  });
  module.def("pass_names", [](const Target& target) {
    nb::list names;
    for (const std::string_view name : lower::pass_names(&target)) names.append(to_str(name));
    return names;
  });
  module.def("find_common_ancestors", find_common_ancestors, any);
  module.def("find_violations", find_violations, any, any, any);
  module.def("compare_functions", compare_functions, any, any);
}

}  // namespace stratir::bindings
