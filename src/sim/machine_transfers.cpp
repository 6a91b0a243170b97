#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/machine.h"

namespace stratir::sim {
namespace {

using Kind = Finding::Kind;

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

/// Calls `action` with a zero of the unsigned type that has that many bytes.
template <class Action>
size_t with_bits_type(int bytes, Action action) {
  if (bytes == 4) return action(uint32_t{});
  if (bytes == 2) return action(uint16_t{});
  return bytes == 1 ? action(uint8_t{}) : action(uint64_t{});
}

}  // namespace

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

bool Machine::is_plain(const Transfer& transfer) {
  return transfer.bytes == 1 << transfer.memory.cell_shift && !transfer.memory.has_taints;
}

bool Machine::ends_stand_for_all(const Transfer& transfer, Word offset) const {
  if (!transfer.memory.is_watched || !is_plain(transfer) || offset == nowhere) return false;
  const Stamp written = transfer.memory.shadow.written((transfer.place.origin + offset) >> transfer.memory.cell_shift);
  return lane_count_ == geometry_.threads() && (written & stamps::several) == 0;
}

// The loops below are where the time goes. They work on copies, which no store can alias, and stop at the first
// lane that needs a second look.
template <class Bits, bool is_watched, bool has_copies>
[[gnu::noinline]] size_t Machine::load_plainly(const Transfer& transfer, const Lanes& active) {
  const Place place = transfer.place;
  Order order = transfer.order;
  order.warp_barriers = nullptr;
  const Stamp stamp = transfer.stamp;
  const Wrap wrap(transfer.access.dtype);
  const View<Word> offsets{values(transfer.instruction.a).data, has_copies ? values(transfer.instruction.a).step : 1};
  Word* const out = values(transfer.instruction.out).data;
  const char* const data = transfer.memory.data;
  const Shadow::Cells cells = transfer.memory.shadow.cells_to_read(is_watched);
  const uint32_t* const threads = thread_of_;
  // Lanes mostly read what one statement wrote, so one comparison covers all but the thread.
  Stamp known = ~Stamp{0};
  // Two threads that have read since the barrier stand for all others, unless a warp's barrier can order them.
  const Stamp enough_readers = program_.has_warp_barriers ? ~Stamp{0} : order.barrier;
  for (const uint32_t& lane : active) {
    const size_t done = &lane - active.data();
    if (offsets[lane] == nowhere) return done;
    const size_t at = (has_copies ? place.start(lane) : place.origin) + offsets[lane];
    if (is_watched || place.fresh_since != 0) {
      const Stamp written = cells.writes[at / sizeof(Bits)];
      if (written / stamps::max_threads != known) [[unlikely]] {
        if (written < place.fresh_since || (written & stamps::several) != 0) return done;
        if (transfer.tenant != 0 && program_.sites[stamps::site(written)].tenant != transfer.tenant) return done;
        if (is_watched && order.unordered(written, threads[lane])) return done;
        if (!is_watched || written < order.barrier) known = written / stamps::max_threads;
      }
      if (is_watched && cells.reads[at / sizeof(Bits)].other < enough_readers) [[unlikely]] {
        cells.reads[at / sizeof(Bits)].add(stamp | threads[lane], order);
      }
    }
    out[lane] = wrap(bits_at<Bits>(data + at));
  }
  return active.size();
}

template <class Bits>
[[gnu::noinline]] size_t Machine::store_plainly(const Transfer& transfer, const Lanes& active) {
  const Place place = transfer.place;
  const Stamp stamp = transfer.stamp;
  const View<Word> offsets = values(transfer.instruction.a);
  const Stamp launch = transfer.order.launch;
  const View<Word> given = values(transfer.instruction.b);
  char* const data = transfer.memory.data;
  const bool is_watched = transfer.memory.is_watched;
  Stamp* const writes = is_watched || place.fresh_since != 0 ? &transfer.memory.shadow.written(0) : nullptr;
  const uint32_t* const threads = thread_of_;
  size_t done = 0;
  for (const uint32_t lane : active) {
    if (offsets[lane] == nowhere) break;
    const size_t at = place.start(lane) + offsets[lane];
    if (is_watched && writes[at / sizeof(Bits)] >= launch) break;
    if (writes) writes[at / sizeof(Bits)] = stamp | threads[lane];
    write_bits(data + at, sizeof(Bits), given[lane]);
    ++done;
  }
  return done;
}

bool Machine::is_register(const Transfer& transfer, const Lanes& active) const {
  const Reg offset = transfer.instruction.a;
  return is_plain(transfer) && !transfer.memory.is_watched && !offset.varying && values(offset)[0] != nowhere &&
         active.size() == lane_count_ && transfer.place.copy_of &&
         transfer.place.copy_of[lane_count_ - 1] == lane_count_ - 1;
}

template <class Bits>
[[gnu::noinline]] size_t Machine::load_register(const Transfer& transfer) {
  const size_t first = (transfer.place.origin + values(transfer.instruction.a)[0]) / sizeof(Bits);
  const size_t step = transfer.place.copy_stride / sizeof(Bits), count = lane_count_;
  const Stamp* const writes = &transfer.memory.shadow.written(first);
  const char* const data = transfer.memory.data + first * sizeof(Bits);
  const Wrap wrap(transfer.access.dtype);
  Word* const out = values(transfer.instruction.out).data;
  Stamp oldest = ~Stamp{0};
  for (size_t lane = 0; lane < count; ++lane) {
    oldest = std::min(oldest, writes[lane * step]);
    out[lane] = wrap(bits_at<Bits>(data + lane * step * sizeof(Bits)));
  }
  return oldest < transfer.place.fresh_since || transfer.tenant != 0 ? 0 : count;
}

template <class Bits>
[[gnu::noinline]] size_t Machine::store_register(const Transfer& transfer) {
  const size_t first = (transfer.place.origin + values(transfer.instruction.a)[0]) / sizeof(Bits);
  const size_t step = transfer.place.copy_stride / sizeof(Bits), count = lane_count_;
  Stamp* const writes = &transfer.memory.shadow.written(first);
  char* const data = transfer.memory.data + first * sizeof(Bits);
  const View<Word> given = values(transfer.instruction.b);
  const Stamp stamp = transfer.stamp;
  const uint32_t* const threads = thread_of_;
  for (size_t lane = 0; lane < count; ++lane) {
    writes[lane * step] = stamp | threads[lane];
    write_bits(data + lane * step * sizeof(Bits), sizeof(Bits), given[lane]);
  }
  return count;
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
  size_t done = 0;
  if (is_plain(transfer) && instruction.out.varying && !is_bool && !transfer.order.warp_barriers) {
    done = with_bits_type(transfer.bytes, [&](auto bits) {
      using Bits = decltype(bits);
      if (is_register(transfer, active)) return load_register<Bits>(transfer);
      if (!memory.is_watched) return load_plainly<Bits, false, true>(transfer, active);
      return transfer.place.copy_of || !instruction.a.varying ? load_plainly<Bits, true, true>(transfer, active)
                                                              : load_plainly<Bits, true, false>(transfer, active);
    });
  }
  std::span<const uint32_t> rest = std::span(active).subspan(done);
  const uint32_t ends[] = {active.front(), active.back()};
  if (!instruction.out.varying && ends_stand_for_all(transfer, offsets[0])) rest = ends;
  for (const uint32_t lane : rest) {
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
  size_t done = 0;
  if (is_plain(transfer) && !transfer.memory.shadow.was_read() && !grouping && !is_tainted(instruction.b)) {
    done = with_bits_type(transfer.bytes, [&](auto bits) {
      using Bits = decltype(bits);
      return is_register(transfer, active) ? store_register<Bits>(transfer) : store_plainly<Bits>(transfer, active);
    });
  }
  for (const uint32_t lane : std::span(active).subspan(done)) {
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
