#pragma once
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

namespace stratir::runtime {

/// An array of fixed size that stays off the heap while it is small, since a whole call takes only a few mallocs' time.
template <class T, size_t inline_size = 16>
class SmallArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit SmallArray(size_t size)
      : items_(size <= inline_size ? reinterpret_cast<T*>(storage_) : std::allocator<T>().allocate(size)), size_(size) {
    std::uninitialized_value_construct_n(items_, size);
  }
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    if (size_ > inline_size) std::allocator<T>().deallocate(items_, size_);
  }

  T& operator[](size_t index) const { return items_[index]; }
  [[nodiscard]] T* data() const { return items_; }
  [[nodiscard]] std::span<T> span() const { return {items_, size_}; }

 private:
  alignas(T) std::byte storage_[inline_size * sizeof(T)];
  T* items_;
  size_t size_;
};

}  // namespace stratir::runtime
