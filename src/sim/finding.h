#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace stratir::sim {

/// Who did something, and where in the script.
struct Actor {
  Span span{};
  std::string action{};    ///< "reads", "writes", "waits".
  bool in_kernel = false;  ///< Without it, `block` and `thread` say nothing.
  std::array<int64_t, 3> block{};
  std::array<int64_t, 3> thread{};
};

/// One fault that a run met.
struct Finding {
  enum class Kind : uint8_t {
    race,
    out_of_bounds,
    unwritten_read,
    copy_in_flight,
    misaligned_access,
    divergent_barrier,
    absent_lane,
    division_by_zero,
    oversized_shift,
    cast_out_of_range,
    endless_loop,
  };

  Kind kind{};
  std::string cause{};   ///< One line, with all the numbers.
  std::string buffer{};  ///< Empty where no buffer is involved.
  std::vector<int64_t> index{};
  Actor actor{};
  std::optional<Actor> other{};  ///< The other side of a conflict.
  std::string help{};
};

/// The enumerator's own name, such as "out_of_bounds".
[[nodiscard]] std::string_view name_of(Finding::Kind kind);
/// The finding with its source lines shown.
[[nodiscard]] Error to_error(const Finding& finding);

}  // namespace stratir::sim
