#include "sim/machine.h"

#include <algorithm>

namespace stratir::sim {
namespace {

constexpr size_t work_between_clock_reads = 1 << 16;
constexpr auto time_between_polls = std::chrono::milliseconds(20);

/// Moves the lanes that fail the test from `lanes` to the result.
template <class Test>
Lanes split_off(Lanes& lanes, Test test) {
  Lanes failed;
  std::erase_if(lanes, [&](uint32_t lane) {
    if (test(lane)) return false;
    if (failed.empty()) failed.reserve(lanes.size());
    failed.push_back(lane);
    return true;
  });
  return failed;
}

}  // namespace

void join_lanes(Lanes& lanes, const Lanes& more) {
  size_t kept = lanes.size();
  size_t added = more.size();
  lanes.resize(kept + added);
  while (added > 0) {
    Lanes::value_type& slot = lanes[kept + added - 1];
    slot = kept > 0 && lanes[kept - 1] > more[added - 1] ? lanes[--kept] : more[--added];
  }
}

Machine::Machine(const Bytecode& program, const Options& options)
    : program_(program),
      options_(options),
      scalar_file_(program.constants.rbegin(), program.constants.rend()),
      waiting_(program.labels),
      places_(program.storages.size()),
      last_poll_(std::chrono::steady_clock::now()) {
  const size_t constants = program.constants.size();
  scalar_file_.resize(constants + program.registers);
  scalar_taint_file_.resize(scalar_file_.size());
  tainted_file_.resize(scalar_file_.size());
  scalars_ = scalar_file_.data() + constants;
  scalar_taints_ = scalar_taint_file_.data() + constants;
  tainted_ = tainted_file_.data() + constants;
  set_geometry({});
  if (program.has_probes) counter_.emplace(program, options.count_budget);
}

Outcome Machine::run(std::span<const Argument> arguments) {
  if (arguments.size() != program_.inputs.size()) {
    throw Error(
        cat("'", program_.name, "' takes ", program_.inputs.size(), " arguments, and is given ", arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [reg, dtype] = program_.inputs[i];
    const auto integer = static_cast<Word>(arguments[i].integer);
    values(reg)[0] = dtype.is_float() ? word_of(dtype, arguments[i].real) : Wrap(dtype)(integer);
  }
  Outcome outcome;
  try {
    Lanes host{0};
    execute(program_.prologue, host);
    bind_arguments(arguments);
    execute(program_.body, host);
    check_results();
    const Word result = values(program_.result)[0];
    outcome.returned.integer = static_cast<int64_t>(result);
    if (program_.result_type.is_float()) outcome.returned.real = real_of(program_.result_type, result);
  } catch (const Enough&) {
    // The findings say why the run ended.
  }
  outcome.findings = std::move(findings_);
  if (counter_) outcome.kernels = counter_->totals();
  return outcome;
}

void Machine::execute(const Code& code, Lanes& active) {
  for (const Instruction& instruction : code) {
    if (active.empty()) return;
    switch (instruction.op) {
      case Op::compute:
      case Op::select:
        compute(instruction, active);
        break;
      case Op::splat:
        splat(instruction, active);
        break;
      case Op::assign:
        assign(instruction, active);
        break;
      case Op::spoil:
        spoil(instruction, active);
        break;
      case Op::require:
        require(instruction.a, instruction.site, active);
        break;
      case Op::assertion:
        assertion(instruction, active);
        break;
      case Op::branch:
        branch(instruction, active);
        break;
      case Op::loop:
        loop(instruction, active);
        break;
      case Op::parallel:
        parallel(instruction, active);
        break;
      case Op::while_loop:
        while_loop(instruction, active);
        break;
      case Op::label:
        execute(instruction.body, active);
        join_lanes(active, waiting_[instruction.number]);
        waiting_[instruction.number].clear();
        break;
      case Op::leave:
        join_lanes(waiting_[instruction.number], active);
        active.clear();
        break;
      case Op::launch:
        launch(instruction, active);
        break;
      case Op::extent:
        given_extents_[instruction.number] = static_cast<int64_t>(values(instruction.a)[0]);
        extent_sites_[instruction.number] = instruction.site;
        next_geometry_.widen(instruction.number, given_extents_[instruction.number]);
        break;
      case Op::coordinate:
        coordinate(instruction, active);
        break;
      case Op::once:
        once(instruction, active);
        break;
      case Op::in_turn:
        in_turn(instruction, active);
        break;
      case Op::tick:
        synchronize(true);
        break;
      case Op::barrier:
        barrier(instruction, active);
        break;
      case Op::shuffle:
        shuffle(instruction, active);
        break;
      case Op::active_mask:
        active_mask(instruction, active);
        break;
      case Op::warp_place:
        warp_place(instruction, active);
        break;
      case Op::load_matrix:
        load_matrix(instruction, active);
        break;
      case Op::mma:
        mma(instruction, active);
        break;
      case Op::reduce:
        reduce(instruction, active);
        break;
      case Op::allocate:
        allocate(instruction, active);
        break;
      case Op::commit:
        commit_copies(active);
        break;
      case Op::wait:
        wait_for_copies(instruction, active);
        break;
      case Op::probe:
        probe(instruction, active);
        break;
      case Op::locate:
        locate(instruction, active);
        break;
      case Op::aligned:
        aligned(instruction, active);
        break;
      case Op::load:
        if (program_.has_async_copies) watch_copies(instruction, active);
        load(instruction, active);
        break;
      case Op::store:
        if (program_.has_async_copies) watch_copies(instruction, active);
        store(instruction, active);
        break;
      case Op::atomic:
        if (program_.has_async_copies) watch_copies(instruction, active);
        atomic(instruction, active);
        break;
    }
  }
}

// Arithmetic has no effects, so it runs over the idle lanes between the active ones too, where it vectorises.
void Machine::compute(const Instruction& instruction, const Lanes& active) {
  const uint32_t first = active.front();
  const size_t count = instruction.out.varying ? active.back() + 1 - first : 1;
  instruction.operation({&values(instruction.out)[first], &values(instruction.a)[first], &values(instruction.b)[first],
                         &values(instruction.c)[first], count, instruction.dtype, !instruction.b.varying});
  tainted_[instruction.out.index] = 0;
  if (is_tainted(instruction.a) || is_tainted(instruction.b) || is_tainted(instruction.c)) {
    spread_taints(instruction, active);
  }
}

void Machine::spread_taints(const Instruction& instruction, const Lanes& active) {
  const View<Word> condition = values(instruction.a);
  const View<Taint> out = taints(instruction.out);
  Taint any = 0;
  for (const uint32_t lane : active) {
    Taint found = taint(instruction.a, lane);
    if (found == 0 && (instruction.op == Op::compute || condition[lane] != 0)) found = taint(instruction.b, lane);
    if (found == 0 && (instruction.op == Op::compute || condition[lane] == 0)) found = taint(instruction.c, lane);
    any |= out[lane] = found;
    if (!instruction.out.varying) break;
  }
  tainted_[instruction.out.index] = any != 0;
}

void Machine::splat(const Instruction& instruction, const Lanes& active) {
  const size_t count = active.back() + 1 - active.front();
  std::fill_n(&values(instruction.out)[active.front()], count, values(instruction.a)[0]);
  tainted_[instruction.out.index] = is_tainted(instruction.a);
  if (is_tainted(instruction.a)) std::fill_n(&taints(instruction.out)[active.front()], count, taints(instruction.a)[0]);
}

void Machine::set_taint(Reg reg, uint32_t lane, Taint taint) {
  if (!is_tainted(reg)) {
    if (taint == 0) return;
    std::fill_n(taints(reg).data, reg.varying ? lane_count_ : 1, 0);
    tainted_[reg.index] = 1;
  }
  taints(reg)[lane] = taint;
}

void Machine::move(Reg to, uint32_t to_lane, Reg from, uint32_t from_lane) {
  values(to)[to_lane] = values(from)[from_lane];
  set_taint(to, to_lane, taint(from, from_lane));
}

void Machine::assign(const Instruction& instruction, const Lanes& active) {
  for (const uint32_t lane : active) move(instruction.out, lane, instruction.a, lane);
}

void Machine::spoil(const Instruction& instruction, const Lanes& active) {
  const View<Word> is_bad = values(instruction.a);
  const auto kind = static_cast<Finding::Kind>(instruction.number);
  for (const uint32_t lane : active) {
    if (is_bad[lane] != 0 && taint(instruction.out, lane) == 0) {
      const auto describe = [&] {
        const Word culprit = values(instruction.b)[lane];
        const DType dtype = instruction.dtype;
        if (kind == Finding::Kind::cast_out_of_range) {
          return event(kind, instruction.site, lane, cat(real_of(dtypes::f64, culprit), " to ", dtype));
        }
        return event(kind, instruction.site, lane, cat(dtype, " by ", static_cast<int64_t>(culprit)));
      };
      set_taint(instruction.out, lane, taint_of(kind, instruction.site, describe));
    }
    if (!instruction.a.varying && (!instruction.out.varying || is_bad[0] == 0)) return;
  }
}

void Machine::require(Reg value, int site, const Lanes& active) {
  if (!is_tainted(value)) return;
  for (const uint32_t lane : active) {
    if (const Taint found = taints(value)[lane]) report_use(found, site, lane);
  }
}

void Machine::assertion(const Instruction& instruction, const Lanes& active) {
  const Site& site = program_.sites[instruction.site];
  for (const uint32_t lane : active) {
    if (values(instruction.a)[lane] != 0) continue;
    const std::string where = region_ ? cat(" in ", event({}, instruction.site, lane).who) : "";
    throw Error(site.span, cat("assertion failed", where, site.text.empty() ? "" : ": ", site.text));
  }
}

void Machine::branch(const Instruction& instruction, Lanes& active) {
  const View<Word> condition = values(instruction.a);
  if (!instruction.a.varying) return execute(condition[0] != 0 ? instruction.body : instruction.other, active);
  Lanes others = split_off(active, [&](uint32_t lane) { return condition[lane] != 0; });
  execute(instruction.body, active);
  execute(instruction.other, others);
  join_lanes(active, others);
}

void Machine::loop(const Instruction& instruction, Lanes& active) {
  const View<Word> extents = values(instruction.a);
  const auto extent = [&](uint32_t lane) { return static_cast<int64_t>(extents[lane]); };
  Lanes finished;
  for (int64_t trip = 0; !active.empty();) {
    int64_t shortest = extent(active.front());
    if (instruction.a.varying) {
      for (const uint32_t lane : active) shortest = std::min(shortest, extent(lane));
    }
    for (; trip < shortest && !active.empty(); ++trip) {
      values(instruction.out)[0] = static_cast<Word>(trip);
      tainted_[instruction.out.index] = 0;
      execute(instruction.body, active);
      count_work(active.size() + instruction.body.size());
    }
    if (!instruction.a.varying) return;
    join_lanes(finished, split_off(active, [&](uint32_t lane) { return trip < extent(lane); }));
  }
  active = std::move(finished);
}

void Machine::while_loop(const Instruction& instruction, Lanes& active) {
  const int64_t budget = options_.step_budget > 0 ? options_.step_budget : (int64_t{1} << 25) / (1 + lane_count_ / 4);
  const View<Word> condition = values(instruction.a);
  Lanes finished;
  for (int64_t trip = 0; !active.empty(); ++trip) {
    execute(instruction.other, active);
    if (!instruction.a.varying && condition[0] == 0) break;
    if (instruction.a.varying) {
      join_lanes(finished, split_off(active, [&](uint32_t lane) { return condition[lane] != 0; }));
    }
    if (trip == budget && !active.empty()) {
      report(event(Finding::Kind::endless_loop, instruction.site, active.front(), cat(budget)));
      throw Enough{};
    }
    execute(instruction.body, active);
    count_work(active.size() + instruction.body.size());
  }
  join_lanes(active, finished);
}

void Machine::count_work(size_t amount) {
  work_ += amount + 8;
  if (work_ < work_between_clock_reads || !options_.poll) return;
  work_ = 0;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_poll_ < time_between_polls) return;
  last_poll_ = now;
  options_.poll();
}

}  // namespace stratir::sim
