#include "bindings/explain.h"

#include <set>

#include "bindings/arguments.h"
#include "bindings/convert.h"
#include "driver/explain.h"
#include "ir/build.h"
#include "ir/printer.h"

namespace stratir::bindings {
namespace {

/// (file, line, the line's text), or None.
nb::object place_of(const Span& span) {
  if (!span) return nb::none();
  return nb::make_tuple(to_str(span.source->name()), span.line(), to_str(span.line_text()));
}

/// Each line once.
nb::list places_of(const std::vector<Span>& spans) {
  std::set<std::pair<const Source*, int>> seen;
  nb::list places;
  for (const Span& span : spans) {
    if (seen.emplace(span.source.get(), span.line()).second) places.append(place_of(span));
  }
  return places;
}

nb::object number_or_text(const ir::Expr& size) {
  const std::optional<int64_t> number = ir::as_integer(size);
  return number ? nb::object(nb::int_(*number)) : to_str(ir::to_script(size));
}

void add_memory(nb::dict& fields, const memory::KernelMemory& plan) {
  nb::list buffers;
  for (const memory::KernelMemory::Buffer& buffer : plan.buffers) {
    buffers.append(nb::make_tuple(to_str(buffer.name), to_str(buffer.dtype.name()), number_or_text(buffer.offset),
                                  number_or_text(buffer.bytes), buffer.first_step, buffer.last_step,
                                  place_of(buffer.declared), to_str(buffer.layout)));
  }
  nb::list barriers;
  for (const memory::KernelMemory::Barrier& barrier : plan.barriers) {
    barriers.append(nb::make_tuple(to_str(barrier.reason), barrier.step, place_of(barrier.span),
                                   place_of(barrier.earlier), place_of(barrier.later)));
  }
  fields["shared_bytes"] = number_or_text(plan.shared_bytes);
  fields["shared_lower_bound"] = number_or_text(plan.lower_bound);
  fields["buffers"] = buffers;
  fields["barriers"] = barriers;
}

void add_counts(nb::dict& fields, const sim::KernelCounts& kernel) {
  constexpr const char* kinds[] = {"global load", "global store", "shared load", "shared store", "barrier", "branch"};
  nb::list counters;
  for (const sim::Count& count : kernel.counts) {
    counters.append(nb::make_tuple(kinds[static_cast<int>(count.kind)], place_of(count.span), to_str(count.buffer),
                                   count.width, count.executed, count.bytes, count.sectors, count.bank_conflicts,
                                   count.divergent));
  }
  fields["counters"] = counters;
  fields["launch"] = nb::make_tuple(to_tuple(kernel.grid), to_tuple(kernel.block), kernel.blocks, kernel.counted_blocks,
                                    kernel.is_complete);
}

nb::dict kernel_fields(const driver::KernelExplanation& kernel, const driver::BuiltModule& built) {
  const runtime::Kernel& code = built.module.data().programs.front().kernels[kernel.index];
  nb::dict fields;
  fields["name"] = to_str(code.name);
  fields["source"] = to_str(code.source);
  fields["lines"] = places_of(kernel.lines);
  fields["shared_limit"] = built.target.max_shared_bytes;
  add_memory(fields, kernel.memory);
  if (kernel.counts) add_counts(fields, *kernel.counts);
  if (const auto& used = kernel.resources) {
    fields["resources"] = nb::make_tuple(used->registers, used->spill_bytes, used->stack_bytes);
  }
  if (const auto& held = kernel.occupancy) {
    fields["occupancy"] = nb::make_tuple(held->blocks, held->warps, held->max_warps, to_str(held->limited_by));
  }
  return fields;
}

}  // namespace

nb::dict explain_function(const driver::BuiltModule& built, size_t plan, nb::handle arguments, int64_t count_budget,
                          bool asks_compiler) {
  std::optional<sim::Sample> sample;
  if (!arguments.is_none()) {
    std::vector<PyObject*> objects;
    for (const nb::handle object : arguments) objects.push_back(object.ptr());
    const CallArguments held(objects);
    sample.emplace(driver::bind_for_simulator(driver::planned_function(built, plan), held.span()));
  }
  driver::Explanation explanation;
  {
    const nb::gil_scoped_release unlocked;
    const auto interrupt = [] { check_signals(); };
    explanation = driver::explain(built, plan, {sample ? &*sample : nullptr, count_budget, asks_compiler, interrupt});
  }
  nb::dict sizes;
  for (const auto& [name, value] : explanation.sizes) sizes[to_str(name)] = value;
  nb::list kernels;
  for (const driver::KernelExplanation& kernel : explanation.kernels) {
    const nb::dict described = kernel_fields(kernel, built);
    described["sizes"] = sizes;
    kernels.append(described);
  }
  nb::list notes;
  for (const std::string& note : explanation.notes) notes.append(to_str(note));
  nb::dict fields;
  fields["kernels"] = kernels;
  fields["notes"] = notes;
  return fields;
}

nb::list stages_of(const driver::BuiltModule& built, size_t plan) {
  nb::list stages;
  driver::show_stages(built, plan, [&](std::string_view pass, const ir::Function& function) {
    stages.append(nb::make_tuple(to_str(pass), to_str(ir::to_script(function))));
  });
  return stages;
}

void bind_explain(nb::module_& module) {
  module.def("occupancy", [](nb::handle arch, int64_t threads, int64_t registers, int64_t shared_bytes) -> nb::object {
    const std::optional<Occupancy> found = cuda_occupancy(to_text(arch), threads, registers, shared_bytes);
    return found ? nb::object(nb::int_(found->blocks)) : nb::none();
  });
}

}  // namespace stratir::bindings
