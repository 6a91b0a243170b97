// The probes that feed the counter: where the compiler puts them, and how the machine runs them.
#include <algorithm>

#include "ir/build.h"
#include "sim/compiler.h"
#include "sim/machine.h"
#include "support/numbers.h"

namespace stratir::sim {

void Compiler::probe(Count::Kind kind, Reg value, int site, int width) {
  as_.emit({.op = Op::probe, .a = value, .number = static_cast<int32_t>(program_.probes.size())});
  program_.probes.push_back({kind, site, width, context_.region});
}

void Compiler::probe_access(const Element& element, int width, bool is_write) {
  if (!program_.has_probes || !context_.in_kernel) return;
  using enum Count::Kind;
  const ir::Owner owner = owner_of(program_.storages[program_.accesses[element.access].storage].scope);
  if (owner == ir::Owner::grid) probe(is_write ? global_store : global_load, element.offset, element.site, width);
  if (owner == ir::Owner::block) probe(is_write ? shared_store : shared_load, element.offset, element.site, width);
}

void Compiler::probe_lane(const Element& element, const ir::Exprs& indices, int parts, int lane, bool whole,
                          bool is_write) {
  const auto* ramp = indices.empty() ? nullptr : indices.back().as<ir::Ramp>();
  const int adjacent = parts * (whole && ramp && ir::is_integer(ramp->stride, 1) ? ramp->lanes : 1);
  const int bytes = program_.accesses[element.access].dtype.bytes();
  const int together = is_power_of_two(adjacent) ? std::min(adjacent, widest_access / bytes) : 1;
  if (lane % together == 0) probe_access(element, together * bytes, is_write);
}

void Compiler::probe_control(Count::Kind kind, Reg decision, const Span& span) {
  if (!program_.has_probes || !context_.in_kernel || (kind == Count::Kind::branch && !decision.varying)) return;
  probe(kind, decision, as_.site({span}), 0);
}

void Machine::probe(const Instruction& instruction, const Lanes& active) {
  const View<Word> given = values(instruction.a);
  probed_.clear();
  for (const uint32_t lane : active) probed_.push_back(static_cast<int64_t>(given[lane]));
  counter_->record(instruction.number, active, probed_);
}

void Machine::count_block(const Instruction& launch, Lanes& all) {
  counter_->begin_block();
  try {
    execute(launch.body, all);
  } catch (const Counter::OutOfBudget&) {
    for (Lanes& lanes : waiting_) lanes.clear();
  }
}

}  // namespace stratir::sim
