#pragma once
#include <cstddef>
#include <utility>

namespace stratir::sim {

/// Zeroed memory that costs nothing until it is touched. An unlowered schedule gives each thread a `local` buffer of
/// the whole tensor's size, and uses little of it.
class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept : data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}
  Pages& operator=(Pages&&) = delete;
  ~Pages() { release(); }

  /// The contents are lost if it grows. Raises an `Error` if the memory cannot be had.
  void reserve(size_t bytes);
  /// Says that all of it is about to be written, which is cheaper than one page fault after another.
  void populate() const;
  template <class T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void release();

  void* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace stratir::sim
