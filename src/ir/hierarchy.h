#pragma once
#include <cstdint>
#include <string_view>

namespace stratir::ir {

/// Where a buffer lives.
enum class Scope : uint8_t { global, shared, shared_dynamic, warp, local, matrix_a, matrix_b, accumulator };

/// Who has a copy of a buffer, from the widest owner to the narrowest.
enum class Owner : uint8_t { grid, block, warp, thread };

enum class ThreadAxis : uint8_t {
  block_x,
  block_y,
  block_z,
  thread_x,
  thread_y,
  thread_z,
  virtual_x,
  virtual_y,
  virtual_z,
  virtual_any,  ///< Plain "vthread": each such loop is an axis of its own.
};

[[nodiscard]] Owner owner_of(Scope scope);
[[nodiscard]] constexpr bool is_shared(Scope scope) { return scope == Scope::shared || scope == Scope::shared_dynamic; }

[[nodiscard]] constexpr bool is_block_axis(ThreadAxis axis) { return axis <= ThreadAxis::block_z; }
[[nodiscard]] constexpr bool is_virtual_axis(ThreadAxis axis) { return axis >= ThreadAxis::virtual_x; }
[[nodiscard]] constexpr bool is_thread_axis(ThreadAxis axis) { return !is_block_axis(axis) && !is_virtual_axis(axis); }
/// 0 for x, 1 for y and 2 for z.
[[nodiscard]] constexpr int dimension_of(ThreadAxis axis) { return static_cast<int>(axis) % 3; }

/// The names that scripts use: "shared.dyn", "threadIdx.x".
[[nodiscard]] std::string_view name_of(Scope scope);
[[nodiscard]] std::string_view name_of(ThreadAxis axis);
/// An unknown name is an error that lists the known ones.
[[nodiscard]] Scope parse_scope(std::string_view name);
[[nodiscard]] ThreadAxis parse_thread_axis(std::string_view name);

}  // namespace stratir::ir
