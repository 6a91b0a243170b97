#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/machine.h"
#include "support/numbers.h"

namespace stratir::sim {
namespace {

using Kind = Finding::Kind;

constexpr int64_t max_allocation = int64_t{1} << 44;
constexpr Word nowhere = ~Word{0};

template <class T>
Word bits_at(const char* data) {
  T bits;
  std::memcpy(&bits, data, sizeof bits);
  return bits;
}

Word read_bits(const char* data, int bytes) {
  if (bytes == 4) return bits_at<uint32_t>(data);
  if (bytes == 2) return bits_at<uint16_t>(data);
  return bytes == 1 ? bits_at<uint8_t>(data) : bits_at<uint64_t>(data);
}

void write_bits(char* data, int bytes, Word bits) {
  static_assert(std::endian::native == std::endian::little);
  switch (bytes) {
    case 1:
      std::memcpy(data, &bits, 1);
      break;
    case 2:
      std::memcpy(data, &bits, 2);
      break;
    case 4:
      std::memcpy(data, &bits, 4);
      break;
    default:
      std::memcpy(data, &bits, 8);
      break;
  }
}

Word combine(ir::Intrinsic atomic, DType dtype, Word old, Word b, Word c) {
  switch (atomic) {
    case ir::Intrinsic::atomic_add:
      return apply(ir::BinaryOp::add, dtype, old, b);
    case ir::Intrinsic::atomic_min:
      return apply(ir::BinaryOp::min, dtype, old, b);
    case ir::Intrinsic::atomic_max:
      return apply(ir::BinaryOp::max, dtype, old, b);
    case ir::Intrinsic::atomic_compare_exchange:
      return old == b ? c : old;
    default:
      return b;
  }
}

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

void Machine::locate(const Instruction& instruction, const Lanes& active) {
  const Access& access = program_.accesses[instruction.number];
  const uint32_t first = active.front();
  const size_t count = instruction.out.varying ? active.back() + 1 - first : 1;
  Word* const out = &values(instruction.out)[first];
  const View<Word> base = values(access.base);
  for (size_t i = 0; i < count; ++i) out[i] = base[first + i];
  tainted_[instruction.out.index] = 0;
  require(access.base, instruction.site, active);

  // First for all lanes at once, idle ones too: the sign bit says whether any of them may be out of bounds.
  Word suspicion = 0;
  for (const auto& [index, extent, stride] : access.dimensions) {
    require(index, instruction.site, active);
    const View<Word> indices = values(index);
    const View<Word> extents = values(extent);
    const View<Word> strides = values(stride);
    const auto add = [&](auto index_of, auto extent_of, auto stride_of) {
      for (size_t i = 0; i < count; ++i) {
        const Word at = index_of(i);
        suspicion |= at | (extent_of(i) - 1 - at);
        out[i] += at * stride_of(i);
      }
    };
    const auto by_lane = [first](View<Word> view) { return [view, first](size_t i) { return view[first + i]; }; };
    const auto fixed = [](Word word) { return [word](size_t) { return word; }; };
    if (extent.varying || stride.varying) {
      add(by_lane(indices), by_lane(extents), by_lane(strides));
    } else if (index.varying) {
      add([data = &indices[first]](size_t i) { return data[i]; }, fixed(extents[0]), fixed(strides[0]));
    } else {
      add(fixed(indices[0]), fixed(extents[0]), fixed(strides[0]));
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

Machine::Transfer Machine::prepare(const Instruction& instruction) {
  const Access& access = program_.accesses[instruction.number];
  const Place& place = places_[access.storage];
  Order order;
  if (place.memory->is_watched) {
    const bool is_global = program_.storages[access.storage].scope == ir::Scope::global;
    order = {place.per_block ? block_starts_.back() : block_starts_.front(), block_starts_.back(),
             is_global ? global_barrier_ : shared_barrier_, warp_barriers_.empty() ? nullptr : warp_barriers_.data(),
             static_cast<uint32_t>(options_.warp_size)};
    if (instruction.op != Op::load) advance();
  }
  const Stamp kind = instruction.op == Op::atomic ? stamps::atomic : instruction.op == Op::load ? stamps::read : 0;
  const Stamp stamp = stamps::at(now_, instruction.site) | kind;
  return {instruction,
          access,
          place,
          *place.memory,
          order,
          stamp,
          access.dtype.bytes(),
          program_.sites[instruction.site].tenant};
}

[[gnu::always_inline]] inline Machine::Taint Machine::taint_in(const Transfer& transfer, int64_t at, uint32_t lane) {
  const Memory& memory = transfer.memory;
  const int64_t end = (at + transfer.bytes) >> memory.cell_shift;
  for (int64_t cell = at >> memory.cell_shift; cell < end; ++cell) {
    const Stamp written = transfer.place.fresh_since == 0 ? 0 : memory.shadow.written(cell);
    const bool is_unwritten = written < transfer.place.fresh_since;
    const int tenant = transfer.tenant == 0 ? 0 : program_.sites[stamps::site(written)].tenant;
    if (is_unwritten || (tenant != 0 && tenant != transfer.tenant)) [[unlikely]] {
      return taint_of(Kind::unwritten_read, transfer.instruction.site, [&] {
        return event(Kind::unwritten_read, transfer.instruction, lane,
                     is_unwritten ? "" : program_.sites[stamps::site(written)].text);
      });
    }
    if (memory.has_taints && memory.taints.as<Taint>()[cell] != 0) return memory.taints.as<Taint>()[cell];
  }
  return 0;
}

[[gnu::always_inline]] inline void Machine::put(const Transfer& transfer, int64_t at, uint32_t lane, Word value,
                                                Taint taint) {
  Memory& memory = transfer.memory;
  if (taint != 0 && !memory.has_taints) [[unlikely]] {
    if (memory.cells == 0) return report_use(taint, transfer.instruction.site, lane);
    memory.taints.reserve(memory.cells * sizeof(Taint));
    memory.has_taints = true;
  }
  const Stamp stamp = transfer.stamp | thread_of_[lane];
  const int64_t end = (at + transfer.bytes) >> memory.cell_shift;
  if (memory.is_watched) {
    const bool same = ((read_bits(memory.data + at, transfer.bytes) ^ value) << (64 - 8 * transfer.bytes)) == 0;
    for (int64_t cell = at >> memory.cell_shift; cell < end; ++cell) {
      if (const Stamp rival = memory.shadow.write(cell, stamp, same, transfer.order)) [[unlikely]] {
        report_race(transfer, lane, rival);
      }
    }
  } else if (transfer.place.fresh_since != 0 || memory.has_taints) {
    for (int64_t cell = at >> memory.cell_shift; cell < end; ++cell) memory.shadow.written(cell) = stamp;
  }
  for (int64_t cell = at >> memory.cell_shift; memory.has_taints && cell < end; ++cell) {
    memory.taints.as<Taint>()[cell] = taint;
  }
  write_bits(memory.data + at, transfer.bytes, value);
}

void Machine::load(const Instruction& instruction, const Lanes& active) {
  const Transfer transfer = prepare(instruction);
  Memory& memory = transfer.memory;
  const View<Word> offsets = values(instruction.a);
  const View<Word> out = values(instruction.out);
  const Wrap wrap(transfer.access.dtype);
  const bool is_bool = transfer.access.dtype.is_bool();
  const bool has_history = transfer.place.fresh_since != 0 || memory.has_taints;
  tainted_[instruction.out.index] = 0;
  for (const uint32_t lane : active) {
    if (offsets[lane] == nowhere) {
      out[lane] = 0;
      continue;
    }
    const int64_t at = transfer.place.start(lane) + static_cast<int64_t>(offsets[lane]);
    if (instruction.out.varying || lane == active.front()) {
      const Word bits = read_bits(memory.data + at, transfer.bytes);
      out[lane] = is_bool ? bits != 0 : wrap(bits);
      if (const Taint taint = has_history ? taint_in(transfer, at, lane) : 0) set_taint(instruction.out, lane, taint);
    }
    if (!memory.is_watched) {
      if (!instruction.out.varying) return;
      continue;
    }
    const int64_t end = (at + transfer.bytes) >> memory.cell_shift;
    for (int64_t cell = at >> memory.cell_shift; cell < end; ++cell) {
      const Stamp rival = memory.shadow.read(cell, transfer.stamp | thread_of_[lane], transfer.order);
      if (rival != 0) [[unlikely]] {
        report_race(transfer, lane, rival);
      }
    }
  }
}

void Machine::store(const Instruction& instruction, const Lanes& active) {
  const Transfer transfer = prepare(instruction);
  const View<Word> offsets = values(instruction.a);
  const View<Word> given = values(instruction.b);
  const Axes across = transfer.access.across;
  const Grouping* const grouping = across != 0 ? &geometry_.grouping(across) : nullptr;
  for (const uint32_t lane : active) {
    if (offsets[lane] == nowhere) continue;
    const uint32_t first = grouping ? grouping->first_of(lane) : lane;
    for (size_t i = 0; i < (grouping ? grouping->steps.size() : 1); ++i) {
      const int64_t start = transfer.place.start(grouping ? first + grouping->steps[i] : lane);
      put(transfer, start + static_cast<int64_t>(offsets[lane]), lane, given[lane], taint(instruction.b, lane));
    }
  }
}

void Machine::atomic(const Instruction& instruction, const Lanes& active) {
  const Transfer transfer = prepare(instruction);
  const Access& access = transfer.access;
  const Grouping& grouping = geometry_.grouping(access.across);
  for (const uint32_t lane : active) {
    const Word offset = values(instruction.a)[lane];
    if (offset == nowhere || grouping.rank[lane] != 0 || !is_first_block_along(access.across)) {
      move(instruction.out, lane, grouping.rank[lane] != 0 ? instruction.out : Reg{}, grouping.first_of(lane));
      continue;
    }
    const int64_t at = transfer.place.start(lane) + static_cast<int64_t>(offset);
    const Word old = Wrap(access.dtype)(read_bits(transfer.memory.data + at, transfer.bytes));
    const Taint old_taint = taint_in(transfer, at, lane);
    const Taint kept = access.atomic == ir::Intrinsic::atomic_exchange ? 0 : old_taint;
    put(transfer, at, lane,
        combine(access.atomic, access.dtype, old, values(instruction.b)[lane], values(instruction.c)[lane]),
        std::max({kept, taint(instruction.b, lane), taint(instruction.c, lane)}));
    values(instruction.out)[lane] = old;
    set_taint(instruction.out, lane, old_taint);
  }
}

}  // namespace stratir::sim
