#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/plan.h"

namespace stratir::runtime {

class Device;

/// An array that belongs to the caller.
struct TensorView {
  void* data = nullptr;  ///< The first element, or a handle of `device`.
  DType dtype;           ///< Void for one that no program can have.
  bool is_read_only = false;
  bool strides_are_bytes = false;
  std::span<const int64_t> shape{};
  const int64_t* strides = nullptr;  ///< Null for dense rows.
  /// Null for the host's memory, and for a device's memory that another library owns.
  Device* device = nullptr;
  std::string_view foreign_kind{};  ///< For the second of those, the kind of device.
  int foreign_index = 0;

  [[nodiscard]] bool is_on_host() const { return !device && foreign_kind.empty(); }
  [[nodiscard]] int64_t byte_stride(size_t axis) const;
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool is_dense() const;
};

struct Argument {
  enum class Kind : uint8_t { other, none, integer, large_unsigned, real, tensor };

  Kind kind = Kind::other;
  Number number{};
  TensorView tensor{};
  /// For messages: what an argument of the kind `other` is, or the name of a dtype that is void.
  const char* description = "";
  /// Set by `bind_arguments`: the bytes from the first element to the end of the last, and those before the first
  /// that the parameter's offset stands for.
  int64_t bytes = 0;
  int64_t leading_bytes = 0;
  /// For an array on CUDA whose owner orders all use of it on one stream: that stream. The call then does not wait.
  std::optional<void*> stream{};
};

/// Checks the arguments against the plan's parameters, and sets the variables of scalars and of symbolic sizes.
/// Any misfit is an `Error` that names the parameter. Gives whether a written argument overlaps another.
[[nodiscard]] bool bind_arguments(const Plan& plan, std::span<Argument> arguments, Number* variables);

/// Whether the memory of two arguments that are bound has a byte in common.
[[nodiscard]] bool overlap(const Argument& a, const Argument& b);

/// Raises the error for an argument that does not fit. `problem` goes on from "parameter 'A' of 'main' ".
[[noreturn]] void refuse_argument(const Plan& plan, size_t index, std::string_view problem, std::string help = {});

[[noreturn]] void refuse_overlap(const Plan& plan, size_t written, size_t other, std::string_view reason);

/// "(3, 4)", as Python writes a tuple.
[[nodiscard]] std::string shape_text(std::span<const int64_t> shape);

}  // namespace stratir::runtime
