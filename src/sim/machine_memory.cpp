#include <algorithm>
#include <bit>

#include "sim/machine.h"
#include "support/numbers.h"

namespace stratir::sim {
namespace {

using Kind = Finding::Kind;

constexpr int64_t max_allocation = int64_t{1} << 44;

}  // namespace

void Machine::bind_arguments(std::span<const Argument> arguments) {
  std::vector<std::pair<char*, size_t>> by_address;
  for (size_t i = 0; i < places_.size() && program_.storages[i].parameter >= 0; ++i) {
    const Argument& argument = arguments[program_.storages[i].parameter];
    places_[i].bytes =
        argument.bytes >= 0 ? argument.bytes : static_cast<int64_t>(values(program_.storages[i].bytes)[0]);
    if (!argument.data) places_[i].bytes = 0;
    if (places_[i].bytes > 0) {
      by_address.emplace_back(static_cast<char*>(argument.data), i);
      continue;
    }
    // Memory of unknown size has no history.
    places_[i].memory = &memories_.emplace_back();
    places_[i].memory->data = static_cast<char*>(argument.data);
    if (places_[i].bytes < 0) places_[i].bytes = INT64_MAX;
  }
  std::sort(by_address.begin(), by_address.end());
  for (size_t next = 0; next < by_address.size();) {
    Memory& memory = memories_.emplace_back();
    memory.data = by_address[next].first;
    int64_t bytes = 1;
    Word sizes = 0;
    for (; next < by_address.size() && by_address[next].first - memory.data < bytes; ++next) {
      Place& place = places_[by_address[next].second];
      place.memory = &memory;
      place.origin = by_address[next].first - memory.data;
      bytes = std::max(bytes, place.origin + place.bytes);
      sizes |= place.origin | program_.storages[by_address[next].second].cell_bytes;
    }
    memory.cell_shift = std::countr_zero(sizes);
    memory.cells = (bytes >> memory.cell_shift) + 1;
    memory.shadow.reserve(memory.cells);
  }
}

void Machine::check_results() {
  for (size_t i = 0; i < places_.size() && program_.storages[i].parameter >= 0; ++i) {
    const Memory& memory = *places_[i].memory;
    if (!memory.has_taints) continue;
    const int64_t end = ceil_div(places_[i].origin + places_[i].bytes, int64_t{1} << memory.cell_shift);
    for (int64_t cell = places_[i].origin >> memory.cell_shift; cell < end; ++cell) {
      const Taint taint = memory.taints.as<Taint>()[cell];
      if (taint == 0) continue;
      const int site = stamps::site(memory.shadow.written(cell));
      report(origins_[taint],
             Actor{program_.sites[site].span, cat("the value reaches '", program_.storages[i].name, "'")});
    }
  }
}

void Machine::allocate(const Instruction& instruction, const Lanes& active) {
  int64_t bytes = 0;
  for (const uint32_t lane : active) {
    bytes = std::max(bytes, static_cast<int64_t>(values(instruction.a)[lane]));
    if (!instruction.a.varying) break;
  }
  places_[instruction.number].bytes = bytes;
  if (counter_ && in_kernel_ && is_shared(program_.storages[instruction.number].scope)) {
    counter_->allocate(instruction.number, bytes);
  }
  try {
    renew(instruction.number);
  } catch (Error& error) {
    error.locate(program_.sites[instruction.site].span);
    throw;
  }
}

void Machine::renew(int storage) {
  const Storage& facts = program_.storages[storage];
  Place& place = places_[storage];
  if (!place.memory) place.memory = &memories_.emplace_back();
  const Grouping& copies = geometry_.grouping(facts.copies);
  place.copy_of = copies.steps.size() > 1 ? copies.rank.data() : nullptr;
  if (place.bytes > max_allocation / static_cast<int64_t>(copies.steps.size())) {
    throw Error(cat("'", facts.name, "' is too large to simulate: ", place.bytes, " bytes"));
  }
  // Copies that lie a power of two apart would evict each other from the cache.
  place.copy_stride = round_up(place.bytes, 8) + (place.bytes >= 256 ? 64 : 0);
  place.fresh_since = advance();
  place.per_block = in_kernel_;

  Memory& memory = *place.memory;
  const size_t bytes = place.copy_stride * copies.steps.size();
  memory.cell_shift = std::countr_zero(static_cast<Word>(facts.cell_bytes));
  if (const size_t cells = (bytes >> memory.cell_shift) + 1; cells > memory.cells) {
    memory.owned.reserve(bytes);
    memory.data = memory.owned.as<char>();
    memory.cells = cells;
    memory.shadow.reserve(cells);
    if (memory.has_taints) memory.taints.reserve(cells * sizeof(Taint));
  }
  if (in_kernel_) {
    const std::vector<int>& watched = program_.regions[region_->number].watched;
    memory.is_watched = std::find(watched.begin(), watched.end(), storage) != watched.end();
  }
}

bool Machine::locate_in_row(const Instruction& instruction, const Lanes& active) {
  const Access& access = program_.accesses[instruction.number];
  if (access.dimensions.size() != 1 || access.base.varying || is_tainted(access.base)) return false;
  const auto& [index, extent, stride] = access.dimensions.front();
  const Word bytes = access.dtype.bytes(), base = values(access.base)[0], available = places_[access.storage].bytes;
  if (!index.varying || is_tainted(index) || extent.varying || stride.varying || values(stride)[0] != bytes ||
      base % bytes != 0 || base > available) {
    return false;
  }
  const int shift = std::countr_zero(bytes);
  const auto fitting = static_cast<int64_t>((available - base) >> shift);
  const Word last_place = std::clamp<int64_t>(static_cast<int64_t>(values(extent)[0]), 0, fitting) - 1;
  const Word* const places = &values(index)[active.front()];
  Word* const out = &values(instruction.out)[active.front()];
  Word suspicion = 0;
  for (size_t i = 0, count = active.back() + 1 - active.front(); i < count; ++i) {
    suspicion |= places[i] | (last_place - places[i]);
    out[i] = base + (places[i] << shift);
  }
  tainted_[instruction.out.index] = 0;
  return static_cast<int64_t>(suspicion) >= 0;
}

void Machine::locate(const Instruction& instruction, const Lanes& active) {
  if (locate_in_row(instruction, active)) return;
  const Access& access = program_.accesses[instruction.number];
  const uint32_t first = active.front();
  const size_t count = instruction.out.varying ? active.back() + 1 - first : 1;
  Word* const out = &values(instruction.out)[first];
  if (access.base.varying) {
    std::copy_n(&values(access.base)[first], count, out);
  } else {
    std::fill_n(out, count, values(access.base)[0]);
  }
  tainted_[instruction.out.index] = 0;
  require(access.base, instruction.site, active);

  // First for all lanes at once, idle ones too: the sign bit says whether any of them may be out of bounds.
  Word suspicion = 0;
  for (const auto& [index, extent, stride] : access.dimensions) {
    require(index, instruction.site, active);
    const View<Word> indices = values(index);
    const View<Word> extents = values(extent);
    const View<Word> strides = values(stride);
    if (index.varying && !extent.varying && !stride.varying && std::has_single_bit(strides[0])) {
      // The usual case, in a form that vectorises.
      const Word* const places = &indices[first];
      const Word last_place = extents[0] - 1;
      const int shift = std::countr_zero(strides[0]);
      for (size_t i = 0; i < count; ++i) {
        suspicion |= places[i] | (last_place - places[i]);
        out[i] += places[i] << shift;
      }
      continue;
    }
    for (size_t i = 0; i < count; ++i) {
      const Word place = indices[first + i];
      suspicion |= place | (extents[first + i] - 1 - place);
      out[i] += place * strides[first + i];
    }
  }
  const int64_t last = places_[access.storage].bytes - access.dtype.bytes();
  const Word misaligned = access.dtype.bytes() - 1;
  for (size_t i = 0; i < count; ++i) suspicion |= out[i] | (last - out[i]) | (0 - (out[i] & misaligned));
  if (static_cast<int64_t>(suspicion) >= 0) return;

  for (const uint32_t lane : active) {
    Word& offset = values(instruction.out)[lane];
    bool is_good = static_cast<int64_t>(offset) >= 0 && static_cast<int64_t>(offset) <= last;
    for (const auto& [index, extent, stride] : access.dimensions) {
      is_good &= values(index)[lane] < values(extent)[lane] && static_cast<int64_t>(values(extent)[lane]) > 0;
    }
    if (!is_good) {
      report_bounds(instruction, lane, static_cast<int64_t>(offset));
    } else if ((offset & misaligned) != 0) {
      report(event(Kind::misaligned_access, instruction, lane, cat(misaligned + 1, " bytes at byte ", offset)));
    }
    if (!is_good || (offset & misaligned) != 0) offset = nowhere;
    if (!instruction.out.varying) return;
  }
}

void Machine::aligned(const Instruction& instruction, const Lanes& active) {
  const bool is_ramp = values(instruction.c)[0] != 0;
  if (is_ramp && !options_.aligned_ramps) return;
  const Word bytes = values(instruction.b)[0];
  for (const uint32_t lane : active) {
    const Word offset = values(instruction.a)[lane];
    if (offset == nowhere || offset % bytes == 0) continue;
    return report(event(Kind::misaligned_access, instruction, lane, cat(bytes, " bytes at byte ", offset)));
  }
}

}  // namespace stratir::sim
