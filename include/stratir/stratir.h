// The compiler for C++17 and later: parse, schedule, build and call. Link with Stratir::stratir.
//
// A failure is a `std::exception` whose `what()` has the cause and the source line.
#pragma once
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "stratir/runtime.h"

namespace stratir {

struct Internals;

/// The functions of a script. It never changes, and copies are cheap.
class STRATIR_API Program {
 public:
  /// Reads TVMScript. `file_name` is for messages.
  [[nodiscard]] static Program parse(std::string_view script, std::string_view file_name = "<script>");
  [[nodiscard]] std::string script() const;

 private:
  friend Internals;
  Program() = default;
  std::shared_ptr<const void> module_;
};

/// What a schedule's primitive takes or gives: a block, a loop, a number, a text, an index map, or a list of those.
class STRATIR_API Operand {
 public:
  /// Python's `None`.
  Operand(std::nullopt_t none);
  template <class T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int> = 0>
  Operand(T number) : Operand(integer(static_cast<int64_t>(number))) {}
  Operand(bool flag);
  Operand(double number);
  Operand(const char* text);
  Operand(const std::string& text);
  Operand(std::initializer_list<Operand> items);
  Operand(const std::vector<Operand>& items);

  /// `index_map("i, j", "j // 4, i, j % 4")` is Python's `lambda i, j: (j // 4, i, j % 4)`.
  [[nodiscard]] static Operand index_map(std::string_view parameters, std::string_view results);

 private:
  friend Internals;
  explicit Operand(std::shared_ptr<const void> argument) : argument_(std::move(argument)) {}
  static Operand integer(int64_t number);
  std::shared_ptr<const void> argument_;
};

/// A program and the primitives that have been applied to it. A copy goes its own way.
class STRATIR_API Schedule {
 public:
  explicit Schedule(const Program& program);
  /// The schedule that Stratir writes itself for a target.
  [[nodiscard]] static Schedule automatic(const Program& program, std::string_view target = "cpu");

  /// Applies a primitive, by the name and with the arguments that it has in Python, and gives its blocks and loops.
  /// One that is refused leaves all as it was.
  ///
  ///     const auto parts = schedule.apply("split", {loop, {std::nullopt, 32}});
  std::vector<Operand> apply(std::string_view primitive, const std::vector<Operand>& arguments);

  [[nodiscard]] Program program() const;
  /// The primitives so far, as lines of Python.
  [[nodiscard]] std::string trace() const;

 private:
  friend Internals;
  Schedule() = default;
  std::shared_ptr<void> schedule_;
};

/// Describes a contiguous array of the host's, which stays the caller's. Other arrays are passed as a `DLTensor`.
class Array {
 public:
  template <class T, std::enable_if_t<std::is_arithmetic_v<T> && !std::is_const_v<T>, int> = 0>
  Array(T* data, std::vector<int64_t> shape) : shape_(std::move(shape)) {
    constexpr uint8_t bool_code = 6;  // Older versions of DLPack have no name for it.
    tensor_.data = data;
    tensor_.device.device_type = kDLCPU;
    tensor_.ndim = static_cast<int32_t>(shape_.size());
    tensor_.dtype.code = std::is_floating_point_v<T> ? kDLFloat : std::is_signed_v<T> ? kDLInt : kDLUInt;
    if (std::is_same_v<T, bool>) tensor_.dtype.code = bool_code;
    tensor_.dtype.bits = 8 * sizeof(T);
    tensor_.dtype.lanes = 1;
    tensor_.shape = shape_.data();
  }
  Array(const Array&) = delete;
  Array(Array&&) noexcept = default;
  Array& operator=(const Array&) = delete;
  Array& operator=(Array&&) noexcept = default;
  ~Array() = default;

  operator const DLTensor&() const { return tensor_; }

 private:
  std::vector<int64_t> shape_;
  DLTensor tensor_{};
};

/// Built functions, which any number of threads may call. Copies are cheap.
class STRATIR_API Module {
 public:
  /// `target` is spelled as in Python: "cpu", "cuda -arch=sm_90". `device` is as for `stratir_load`.
  [[nodiscard]] static Module build(const Program& program, std::string_view target = "cpu",
                                    int device = STRATIR_ANY_DEVICE);
  [[nodiscard]] static Module load(const std::string& path, int device = STRATIR_ANY_DEVICE);
  void save(const std::string& path) const;

  /// The generated code of all kernels.
  [[nodiscard]] std::string source() const;
  /// For the functions of runtime.h, which this library also has. It must not be freed.
  [[nodiscard]] const StratirModule* handle() const;

  /// Calls "main" or the only function. An argument is an `Array`, a `DLTensor`, a number or a `StratirValue`.
  template <class... Arguments>
  StratirValue operator()(const Arguments&... arguments) const {
    return invoke(nullptr, {value_of(arguments)...});
  }
  template <class... Arguments>
  StratirValue call(const std::string& function, const Arguments&... arguments) const {
    return invoke(function.c_str(), {value_of(arguments)...});
  }

 private:
  friend Internals;
  Module() = default;
  StratirValue invoke(const char* function, std::initializer_list<StratirValue> arguments) const;

  static StratirValue value_of(const StratirValue& value) { return value; }
  static StratirValue value_of(const DLTensor& tensor) { return stratir_tensor(&tensor); }
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  static StratirValue value_of(T number) {
    if (std::is_floating_point_v<T>) return stratir_float(static_cast<double>(number));
    return std::is_signed_v<T> ? stratir_int(static_cast<int64_t>(number))
                               : stratir_uint(static_cast<uint64_t>(number));
  }

  std::shared_ptr<const void> built_;
  std::shared_ptr<const StratirModule> handle_;
};

}  // namespace stratir
