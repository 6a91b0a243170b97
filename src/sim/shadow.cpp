#include "sim/shadow.h"

namespace stratir::sim {

void Shadow::reserve(size_t cells) {
  writes_.reserve(cells * sizeof(Stamp));
  first_writes_.reserve(cells * sizeof(Stamp));
  replaced_.reserve(cells * sizeof(Stamp));
  reads_.reserve(cells * sizeof(Readers));
}

void Shadow::note_equal_write(size_t cell, Stamp stamp, const Order& order) {
  if (equal_since_ != order.barrier) {
    equal_since_ = order.barrier;
    equal_log_.clear();
    if (!equal_writes_.empty()) equal_writes_.clear();
  }
  if (stamp >= order.barrier) equal_log_.emplace_back(cell, stamp);
}

Stamp Shadow::read_after_several(size_t cell, uint32_t thread, const Order& order) {
  const Stamp last = written(cell);
  const Stamp first = first_writes_.as<Stamp>()[cell];
  if ((last & stamps::atomic) != 0) {
    return order.unordered(last, thread) ? last : order.unordered(first, thread) ? first : 0;
  }
  if (!order.unordered(last, thread) || !order.unordered(first, thread)) return 0;
  if (equal_since_ != order.barrier) return last;
  // The index is built only here, since equal values are seldom read back before a barrier.
  equal_writes_.insert(equal_log_.begin(), equal_log_.end());
  equal_log_.clear();
  const auto [begin, end] = equal_writes_.equal_range(cell);
  return std::any_of(begin, end, [&](const auto& entry) { return !order.unordered(entry.second, thread); }) ? 0 : last;
}

Stamp Shadow::write(size_t cell, Stamp stamp, bool same_value, const Order& order) {
  const uint32_t thread = stamps::thread(stamp);
  Stamp& last = written(cell);
  Stamp& first = first_writes_.as<Stamp>()[cell];
  const bool is_several = (last & stamps::several) != 0;
  const Stamp rival = order.unordered(last, thread) ? last : is_several && order.unordered(first, thread) ? first : 0;
  const bool is_atomic = (stamp & stamps::atomic) != 0;
  Stamp reads_count_before = ~Stamp{0};
  const auto commutes_with = [&](Stamp other) {
    return is_atomic == ((other & stamps::atomic) != 0) && (is_atomic || same_value);
  };
  Stamp& replaced = replaced_.as<Stamp>()[cell];
  if (rival == 0) {
    if (last >= order.launch && !commutes_with(last)) replaced = last;
    last = stamp;
  } else if (!commutes_with(rival)) {
    last = stamp;
    return rival;
  } else if (order.unordered(replaced, thread)) {
    return replaced;
  } else {
    if (!is_several) first = last;
    if (!is_atomic) {
      // Whoever read after the first of the equal writes was checked against that one, and sees no change.
      reads_count_before = stamps::time(first);
      note_equal_write(cell, stamp, order);
    }
    // `first` and `last` stay of two threads.
    if (order.unordered(first, thread)) last = stamp | stamps::several;
  }
  if (!was_read_) return 0;
  const Readers& readers = reads_.as<Readers>()[cell];
  for (const Stamp read : {readers.last, readers.other}) {
    if (read < reads_count_before && order.unordered(read, thread)) return read;
  }
  return 0;
}

}  // namespace stratir::sim
