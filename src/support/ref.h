#pragma once
#include <atomic>
#include <cstdint>
#include <utility>

namespace stratir {

/// The base of immutable objects that `Ref` shares, also between threads.
class RefCounted {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;
  virtual ~RefCounted() = default;

  void retain() const noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  void release() const noexcept;

 private:
  mutable std::atomic<uint32_t> count_{0};
};

/// A shared pointer that is one word wide, and may be null.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(const T* object) noexcept : object_(object) {
    if (object_) object_->retain();
  }
  Ref(const Ref& other) noexcept : Ref(other.get()) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  [[nodiscard]] const T* get() const noexcept { return object_; }
  const T* operator->() const noexcept { return object_; }
  const T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  const T* object_ = nullptr;
};

}  // namespace stratir
