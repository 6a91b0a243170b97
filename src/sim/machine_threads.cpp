#include <algorithm>
#include <bit>
#include <numeric>

#include "sim/machine.h"

namespace stratir::sim {
namespace {

using ir::Intrinsic;
using Kind = Finding::Kind;

/// The lane of the warp that `lane` reads, by CUDA's rules.
uint32_t source_of(Intrinsic shuffle, uint32_t lane, uint32_t operand, uint32_t width) {
  const uint32_t first = lane / width * width;
  switch (shuffle) {
    case Intrinsic::shuffle_up:
      return operand <= lane - first ? lane - operand : lane;
    case Intrinsic::shuffle_down:
      return operand < first + width - lane ? lane + operand : lane;
    case Intrinsic::shuffle_xor:
      return (lane ^ operand) < first + width ? lane ^ operand : lane;
    default:
      return first + operand % width;
  }
}

}  // namespace

void Machine::set_geometry(Geometry geometry) {
  geometry_ = std::move(geometry);
  lane_count_ = geometry_.lanes();
  thread_of_ = geometry_.grouping(thread_axes).rank.data();
  if (!in_kernel_) return;
  const size_t slots = size_t{lane_count_} * program_.registers;
  vectors_.reserve(slots * sizeof(Word));
  vector_taints_.reserve(slots * sizeof(Taint));
}

void Machine::begin_region(const Region& region) {
  block_starts_.clear();
  // What the region declares itself is watched from its allocation on.
  for (const int storage : region.watched) {
    Memory* memory = places_[storage].memory;
    if (!memory) continue;
    memory->is_watched = memory->cells > 0;
    if (program_.storages[storage].parameter >= 0) memory->shadow.expect_writes();
  }
}

void Machine::begin_block() {
  synchronize(true);
  block_starts_.push_back(now_);
  copies_ = {};
}

void Machine::end_region(const Region& region) {
  for (const int storage : region.watched) {
    if (Memory* memory = places_[storage].memory) memory->is_watched = false;
  }
  region_ = nullptr;
  copies_ = {};
}

void Machine::parallel(const Instruction& instruction, Lanes& active) {
  const Region& region = program_.regions[instruction.number];
  region_ = &instruction;
  begin_region(region);
  const auto extent = static_cast<int64_t>(values(instruction.a)[0]);
  for (int64_t trip = 0; trip < extent && !active.empty(); ++trip) {
    begin_block();
    values(instruction.out)[0] = static_cast<Word>(trip);
    tainted_[instruction.out.index] = 0;
    execute(instruction.body, active);
    count_work(instruction.body.size());
  }
  end_region(region);
}

void Machine::launch(const Instruction& instruction, Lanes& active) {
  const Region& region = program_.regions[instruction.number];
  const Instruction* const outer = region_;
  // The iterations of a parallel loop around a launch are no longer checked against each other.
  if (outer) end_region(program_.regions[outer->number]);
  next_geometry_ = {};
  execute(instruction.other, active);
  next_geometry_.finish(program_.sites[instruction.site].span);
  region_ = &instruction;
  in_kernel_ = true;
  set_geometry(std::move(next_geometry_));
  begin_region(region);
  Lanes all(lane_count_);
  std::iota(all.begin(), all.end(), 0);
  if (counter_) counter_->begin_launch(instruction.number, geometry_);
  const auto goes_on = [&](int axis) {
    return block_[axis] < geometry_.extent(axis) && (!counter_ || counter_->has_room());
  };
  for (block_[2] = 0; goes_on(2); ++block_[2]) {
    for (block_[1] = 0; goes_on(1); ++block_[1]) {
      for (block_[0] = 0; goes_on(0); ++block_[0]) {
        begin_block();
        for (const int storage : region.borrowed) renew(storage);
        counter_ ? count_block(instruction, all) : execute(instruction.body, all);
        count_work(lane_count_);
      }
    }
  }
  end_region(region);
  in_kernel_ = false;
  set_geometry({});
  for (const int storage : region.borrowed) renew(storage);
}

void Machine::coordinate(const Instruction& instruction, const Lanes& active) {
  const int axis = instruction.number;
  const auto bit = static_cast<Axes>(1 << axis);
  const auto extent = static_cast<int64_t>(values(instruction.a)[active.front()]);
  if ((bit & virtual_axes) == 0 && extent != given_extents_[axis]) {
    const Site& site = program_.sites[instruction.site];
    throw Error(site.span, cat("the loops that one kernel binds to ", site.text,
                               " differ in extent: ", given_extents_[axis], " and ", extent))
        .label(cat(extent, " here"))
        .also(program_.sites[extent_sites_[axis]].span, cat(given_extents_[axis], " here"))
        .help("give them one extent, and guard the shorter with a condition");
  }
  tainted_[instruction.out.index] = 0;
  if ((bit & block_axes) != 0) {
    values(instruction.out)[0] = static_cast<Word>(block_[axis]);
  } else {
    std::copy_n(geometry_.grouping(bit).rank.data(), lane_count_, values(instruction.out).data);
  }
}

bool Machine::is_first_block_along(Axes axes) const {
  for (int axis = 0; axis < 3; ++axis) {
    if ((axes >> axis & 1) != 0 && block_[axis] != 0) return false;
  }
  return true;
}

void Machine::once(const Instruction& instruction, Lanes& active) {
  const Axes axes = instruction.number & geometry_.wide_axes();
  if (axes == 0) return execute(instruction.body, active);
  if (!is_first_block_along(axes)) return;
  const Grouping& grouping = geometry_.grouping(axes);
  Lanes firsts = active;
  std::erase_if(firsts, [&](uint32_t lane) { return grouping.rank[lane] != 0; });
  execute(instruction.body, firsts);
}

void Machine::in_turn(const Instruction& instruction, Lanes& active) {
  const Grouping& grouping = geometry_.grouping(instruction.number);
  std::vector<Lanes> turns(grouping.steps.size());
  for (const uint32_t lane : active) turns[grouping.rank[lane]].push_back(lane);
  active.clear();
  for (Lanes& turn : turns) {
    execute(instruction.body, turn);
    join_lanes(active, turn);
  }
}

void Machine::synchronize(bool global_too) {
  shared_barrier_ = advance();
  if (!global_too) return;
  global_barrier_ = now_;
  warp_barriers_.clear();
}

std::vector<bool> Machine::membership(const Lanes& lanes) const {
  std::vector<bool> members(lane_count_);
  for (const uint32_t lane : lanes) members[lane] = true;
  return members;
}

void Machine::barrier(const Instruction& instruction, const Lanes& active) {
  const auto scope = static_cast<ir::Scope>(instruction.number);
  const uint32_t threads = geometry_.threads();
  const auto warp_size = static_cast<uint32_t>(options_.warp_size);
  const uint32_t party = scope == ir::Scope::warp ? warp_size : threads;
  if (active.size() != lane_count_) {
    std::vector<bool> arrived(threads);
    for (const uint32_t lane : active) arrived[thread_of_[lane]] = true;
    for (uint32_t thread = 1; thread < threads; ++thread) {
      if (thread % party == 0 || arrived[thread] == arrived[thread - 1]) continue;
      const uint32_t present = arrived[thread] ? thread : thread - 1;
      report_absent(Kind::divergent_barrier, instruction.site, present, 2 * thread - 1 - present, "a barrier");
    }
  }
  if (scope != ir::Scope::warp) return synchronize(scope == ir::Scope::global || !options_.scoped_barriers);
  advance();
  warp_barriers_.resize((threads + warp_size - 1) / warp_size);
  for (const uint32_t lane : active) warp_barriers_[thread_of_[lane] / warp_size] = now_;
}

Word Machine::warp_mask(uint32_t lane, const std::vector<bool>& members) const {
  const uint32_t place = thread_of_[lane] % options_.warp_size;
  const uint32_t count = std::min<uint32_t>(options_.warp_size, geometry_.threads() - (thread_of_[lane] - place));
  Word mask = 0;
  for (uint32_t i = 0; i < count; ++i) mask |= Word{members[lane - place + i]} << (i % 64);
  return mask;
}

void Machine::active_mask(const Instruction& instruction, const Lanes& active) {
  const std::vector<bool> members = membership(active);
  tainted_[instruction.out.index] = 0;
  for (const uint32_t lane : active) values(instruction.out)[lane] = warp_mask(lane, members);
}

void Machine::shuffle(const Instruction& instruction, const Lanes& active) {
  const auto warp_size = static_cast<uint32_t>(options_.warp_size);
  const std::vector<bool> members = membership(active);
  std::vector<bool> alive = membership(waiting_[program_.regions[region_->number].exit]);
  alive.flip();
  for (const Reg operand : instruction.extra) require(operand, instruction.site, active);
  uint32_t warp_start = ~0U;
  Word present = 0;
  Word missing = 0;
  for (const uint32_t lane : active) {
    const uint32_t place = thread_of_[lane] % warp_size;
    if (warp_start != lane - place) {
      warp_start = lane - place;
      present = warp_mask(lane, members);
      missing = warp_mask(lane, alive) & ~present;
    }
    // A mask has 32 bits, so in a wider warp it stands for both halves.
    const Word mask = static_cast<uint32_t>(values(instruction.extra[0])[lane]) * 0x1'0000'0001U;
    if ((mask & missing) != 0) {
      report_absent(Kind::absent_lane, instruction.site, lane, warp_start + std::countr_zero(mask & missing),
                    "a shuffle whose mask names it");
    }
    const auto width = std::clamp(static_cast<uint32_t>(values(instruction.extra[2])[lane]), 1U, warp_size);
    const auto operand = static_cast<uint32_t>(values(instruction.extra[1])[lane]);
    const uint32_t source = source_of(static_cast<Intrinsic>(instruction.number), place, operand, width);
    if (source < warp_size && ((mask & present) >> (source % 64) & 1) != 0) {
      move(instruction.out, lane, instruction.a, warp_start + source);
      continue;
    }
    values(instruction.out)[lane] = 0;
    const auto describe = [&] { return event(Kind::absent_lane, instruction.site, lane, cat(source)); };
    set_taint(instruction.out, lane, taint_of(Kind::absent_lane, instruction.site, describe));
  }
}

void Machine::reduce(const Instruction& instruction, const Lanes& active) {
  const Grouping& grouping = geometry_.grouping(instruction.number);
  const std::vector<bool> members = membership(active);
  for (uint32_t lane = 0; active.size() != lane_count_ && lane < lane_count_; ++lane) {
    const uint32_t first = grouping.first_of(lane);
    if (members[lane] == members[first]) continue;
    const uint32_t present = members[lane] ? lane : first;
    report_absent(Kind::divergent_barrier, instruction.site, present, lane + first - present,
                  "a reduction across threads");
    return;
  }
  const size_t count = instruction.extra.size() / 2;
  for (size_t distance = 1; distance < grouping.steps.size(); distance *= 2) {
    Lanes adding;
    for (const uint32_t lane : active) {
      const uint32_t rank = grouping.rank[lane];
      if (rank % (2 * distance) != 0 || rank + distance >= grouping.steps.size()) continue;
      adding.push_back(lane);
      const uint32_t partner = grouping.first_of(lane) + grouping.steps[rank + distance];
      for (size_t i = 0; i < count; ++i) move(instruction.extra[count + i], lane, instruction.extra[i], partner);
    }
    execute(instruction.body, adding);
  }
  for (const uint32_t lane : active) {
    for (size_t i = 0; i < count; ++i) move(instruction.extra[i], lane, instruction.extra[i], grouping.first_of(lane));
  }
}

}  // namespace stratir::sim
