#pragma once
#include <mutex>
#include <utility>

#include "runtime/device.h"

namespace stratir::runtime {

/// A device behind a driver. Threads take turns at it, it is opened on first use, and its memory is kept for reuse.
class DriverDevice : public Device {
 public:
  DriverDevice();

  Memory allocate(int64_t bytes) final { return take(bytes, Role::storage); }
  void release(Memory memory) noexcept final { put_back(memory, Role::storage); }

 protected:
  enum class Role : uint8_t { storage, staging, uniform };

  /// Called before the first turn.
  virtual void open() = 0;
  /// Called at the start and the end of each turn.
  virtual void attach() {}
  virtual void detach() noexcept {}
  /// Gives null if the device has not that much left.
  [[nodiscard]] virtual void* create_memory(int64_t bytes, Role role) = 0;
  /// No queued work uses it.
  virtual void destroy_memory(void* handle) noexcept = 0;

  /// Adds the limits to the properties, under a target's names for them.
  void publish_limits();
  /// Memory for the device's own use, until `return_borrowed`. Running out is an `Error`.
  [[nodiscard]] void* borrow(int64_t bytes, Role role);
  void return_borrowed();
  /// Raises the error for a driver's call that failed. After `lose`, so does every later turn.
  [[noreturn]] void fail(std::string_view what) const;
  [[noreturn]] void lose(std::string_view why);

 private:
  struct Block {
    Memory memory;
    Role role;
  };

  [[nodiscard]] Memory take(int64_t bytes, Role role);
  void put_back(Memory memory, Role role) noexcept;
  void enter() final;
  void leave() noexcept final;
  /// Destroys the oldest spare blocks until no more than these are left.
  void trim(size_t count, int64_t bytes);

  std::mutex mutex_;
  const unsigned forks_;
  bool is_open_ = false;
  int exceptions_at_entry_ = 0;
  std::string loss_;
  std::vector<Block> borrowed_;
  std::vector<Block> spares_;
  int64_t spare_bytes_ = 0;
};

}  // namespace stratir::runtime
