#pragma once
#include <string>

#include "ir/printer.h"
#include "schedule/tree.h"
#include "support/error.h"

namespace stratir::schedule {

/// Why a primitive cannot be applied. `Schedule` adds its name and what it was given, and raises a `ScheduleError`.
struct Refusal {
  Span span;
  std::string reason;
  std::string help;

  /// The `ScheduleError` that says `what` is refused. It points at `fallback` if this has no line.
  [[nodiscard]] Error to_error(std::string_view what, const Span& fallback) const {
    return Error(span ? span : fallback, cat(what, " is refused: ", reason)).help(help).of_kind(Error::Kind::schedule);
  }
};

[[noreturn]] inline void refuse(const Site& at, std::string reason, std::string help = {}) {
  throw Refusal{at.stmt.span(), std::move(reason), std::move(help)};
}

[[noreturn]] inline void refuse(std::string reason, std::string help = {}) {
  throw Refusal{{}, std::move(reason), std::move(help)};
}

}  // namespace stratir::schedule
