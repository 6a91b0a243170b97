#pragma once
#include <atomic>
#include <mutex>

namespace stratir::runtime {

/// How many forks lie between this process and the one that loaded this code.
[[nodiscard]] unsigned fork_count();

/// A value that is made on first need and never destroyed, so that it still serves while the process ends.
/// If making it throws, the next need tries again.
template <class T>
class Once {
 public:
  template <class Make>
  T& get(const Make& make) {
    if (T* value = value_.load(std::memory_order_acquire)) return *value;
    const std::lock_guard lock(mutex_);
    if (!value_.load()) value_ = new T(make());
    return *value_.load();
  }

 private:
  std::atomic<T*> value_{nullptr};
  std::mutex mutex_;
};

}  // namespace stratir::runtime
