#pragma once
#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "sim/pages.h"

/// The race checker. It asks whether two accesses are ordered, and never which ran first, so that it finds a race
/// whatever the order of execution.
namespace stratir::sim {

/// When, where and by which thread memory was accessed. The time is in the high bits, so stamps compare by it.
using Stamp = uint64_t;

namespace stamps {
inline constexpr int max_threads = 1 << 12;
inline constexpr int max_site = (1 << 15) - 1;
inline constexpr Stamp read = Stamp{1} << 27;
inline constexpr Stamp atomic = Stamp{1} << 28;
inline constexpr Stamp several = Stamp{1} << 29;  ///< An earlier write stands unordered beside this one.
inline constexpr Stamp tick = Stamp{1} << 30;

[[nodiscard]] constexpr uint32_t thread(Stamp stamp) { return stamp % max_threads; }
[[nodiscard]] constexpr int site(Stamp stamp) { return static_cast<int>(stamp / max_threads & max_site); }
[[nodiscard]] constexpr Stamp time(Stamp stamp) { return stamp & ~(tick - 1); }
/// The thread is added to this. Sites past the last number are recorded as site 0.
[[nodiscard]] constexpr Stamp at(Stamp time, int site) {
  return time | Stamp(site > max_site ? 0 : site) * max_threads;
}
}  // namespace stamps

/// Which earlier accesses to some memory are ordered before a thread's next one.
struct Order {
  Stamp launch = 0;  ///< All before this is. For memory of one block, that is the start of the block.
  Stamp block = 0;   ///< From `launch` up to here are the other blocks.
  Stamp barrier = 0;
  const Stamp* warp_barriers = nullptr;
  uint32_t warp_size = 1;

  [[nodiscard]] bool in_other_block(Stamp stamp) const { return stamp < block && stamp >= launch; }
  [[nodiscard]] bool in_other_warp(Stamp stamp, uint32_t thread) const {
    return stamps::thread(stamp) / warp_size != thread / warp_size;
  }
  [[nodiscard]] bool unordered(Stamp stamp, uint32_t thread) const {
    if (stamp < barrier) return in_other_block(stamp);
    if (stamps::thread(stamp) == thread) return false;
    return !warp_barriers || in_other_warp(stamp, thread) || stamp >= warp_barriers[thread / warp_size];
  }
};

/// Two reads of a cell are enough: whoever writes next is unordered with one of them, if with any read.
struct Readers {
  Stamp last;
  Stamp other;

  void add(Stamp stamp, const Order& order) {
    const uint32_t thread = stamps::thread(stamp);
    if (order.unordered(last, thread) && !is_other_better(thread, order)) other = last;
    last = stamp;
  }
  [[nodiscard]] bool is_other_better(uint32_t thread, const Order& order) const {
    if (other < order.barrier) return order.in_other_block(other);
    return order.warp_barriers ? order.in_other_warp(other, thread) : stamps::thread(other) != thread;
  }
};

/// The history of each cell of some memory.
class Shadow {
 public:
  void reserve(size_t cells);
  void expect_writes() {
    if (!std::exchange(expects_writes_, true)) writes_.populate();
  }

  /// The last write, or 0.
  [[nodiscard]] Stamp& written(size_t cell) const { return writes_.as<Stamp>()[cell]; }

  [[nodiscard]] bool was_read() const { return was_read_; }

  struct Cells {
    const Stamp* writes;
    Readers* reads;
  };
  /// For a loop that does the work of `read` itself, if `recording`.
  [[nodiscard]] Cells cells_to_read(bool recording) {
    was_read_ |= recording;
    return {writes_.as<Stamp>(), reads_.as<Readers>()};
  }

  /// These record an access, and give the stamp of one that it races with, or 0.
  [[nodiscard]] Stamp read(size_t cell, Stamp stamp, const Order& order) {
    cells_to_read(true).reads[cell].add(stamp, order);
    const Stamp write = written(cell);
    if ((write & stamps::several) != 0) return read_after_several(cell, stamps::thread(stamp), order);
    return order.unordered(write, stamps::thread(stamp)) ? write : 0;
  }
  [[nodiscard]] Stamp write(size_t cell, Stamp stamp, bool same_value, const Order& order);

 private:
  [[nodiscard]] Stamp read_after_several(size_t cell, uint32_t thread, const Order& order);
  void note_equal_write(size_t cell, Stamp stamp, const Order& order);

  Pages writes_;
  Pages first_writes_;  ///< Where a write is one of several, the first of them.
  Pages replaced_;      ///< The write before a run of atomics or of equal values, such as the zero that starts a sum.
  Pages reads_;
  bool was_read_ = false;
  bool expects_writes_ = false;
  /// The threads that stored equal values since the last barrier. Each of them may read the value back.
  Stamp equal_since_ = 0;
  std::vector<std::pair<size_t, Stamp>> equal_log_;
  std::unordered_multimap<size_t, Stamp> equal_writes_;
};

}  // namespace stratir::sim
