#include "runtime/driver_device.h"

#include <algorithm>

#include "runtime/system/once.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime {
namespace {

constexpr size_t most_spare_blocks = 256;
constexpr int64_t most_spare_bytes = int64_t{1} << 30;
constexpr int64_t smallest_block = 256;

/// Eight sizes for each power of two, so that calls of nearly equal sizes share blocks.
int64_t size_class(int64_t bytes) {
  const int64_t step = power_of_two_below(bytes) / 8;
  return round_up(std::max(bytes, smallest_block), std::max(step, smallest_block));
}

}  // namespace

DriverDevice::DriverDevice() : forks_(fork_count()) {}

void DriverDevice::publish_limits() {
  const Limits& limits = facts_.limits;
  Dict& properties = facts_.properties;
  properties.set("max_num_threads", limits.threads_per_block);
  for (size_t axis = 0; axis < 3; ++axis) properties.set(cat("max_block_size_", "xyz"[axis]), limits.block[axis]);
  properties.set("max_shared_memory_per_block", limits.shared_bytes);
  properties.set("max_storage_buffer_range", limits.buffer_bytes);
  if (limits.buffers != INT64_MAX) properties.set("max_per_stage_descriptor_storage_buffer", limits.buffers);
}

void DriverDevice::enter() {
  if (forks_ != fork_count()) {
    throw Error(cat("the driver of ", label(), " was opened before this process was forked, and cannot be used in it"))
        .help("start workers with multiprocessing's \"spawn\" method, or fork before building for this kind of device");
  }
  std::unique_lock lock(mutex_);
  if (!loss_.empty()) lose(loss_);
  if (!is_open_) open();
  is_open_ = true;
  attach();
  exceptions_at_entry_ = std::uncaught_exceptions();
  lock.release();
}

void DriverDevice::leave() noexcept {
  const std::lock_guard lock(mutex_, std::adopt_lock);
  try {
    // Queued copies must not outlast the arrays of a call that failed.
    if (std::uncaught_exceptions() > exceptions_at_entry_ && loss_.empty()) wait();
    trim(most_spare_blocks, most_spare_bytes);
  } catch (const std::exception&) {
    // A device that fails here fails again in the next turn, which can report it.
  }
  detach();
}

Memory DriverDevice::take(int64_t bytes, Role role) {
  const int64_t limit = std::min(facts_.limits.buffer_bytes, INT64_MAX / 2);
  if (bytes > limit) return {};
  bytes = std::min(size_class(bytes), limit);
  for (auto spare = spares_.end(); spare != spares_.begin();) {
    if ((--spare)->memory.bytes != bytes || spare->role != role) continue;
    const Memory memory = spare->memory;
    spares_.erase(spare);
    spare_bytes_ -= bytes;
    return memory;
  }
  if (void* handle = create_memory(bytes, role)) return {handle, bytes};
  wait();
  trim(0, 0);
  return {create_memory(bytes, role), bytes};
}

void DriverDevice::put_back(Memory memory, Role role) noexcept {
  spares_.push_back({memory, role});
  spare_bytes_ += memory.bytes;
}

void* DriverDevice::borrow(int64_t bytes, Role role) {
  const Memory memory = take(bytes, role);
  if (!memory.handle) fail(cat("it is out of memory for a copy of ", bytes, " bytes"));
  borrowed_.push_back({memory, role});
  return memory.handle;
}

void DriverDevice::return_borrowed() {
  for (const Block& block : std::exchange(borrowed_, {})) put_back(block.memory, block.role);
}

void DriverDevice::trim(size_t count, int64_t bytes) {
  if (spares_.size() <= count && spare_bytes_ <= bytes) return;
  wait();
  auto kept = spares_.begin();
  for (; static_cast<size_t>(spares_.end() - kept) > count || spare_bytes_ > bytes; ++kept) {
    destroy_memory(kept->memory.handle);
    spare_bytes_ -= kept->memory.bytes;
  }
  spares_.erase(spares_.begin(), kept);
}

void DriverDevice::fail(std::string_view what) const {
  throw Error(cat(label(), " (", facts_.name, ") failed: ", what));
}

void DriverDevice::lose(std::string_view why) {
  loss_ = std::string(why);
  throw Error(cat(label(), " (", facts_.name, ") is lost, and so are the tensors on it: ", loss_))
      .help("start a new process; if a kernel is at fault, stratir.check shows the line");
}

}  // namespace stratir::runtime
