#pragma once
#include <string>
#include <vector>

#include "schedule/argument.h"

namespace stratir::schedule {

/// One call of a primitive, with an argument for each of its parameters. What a `sample_` call chose is its last.
struct Instruction {
  std::string name;
  Arguments arguments;
  Handles results;

  [[nodiscard]] bool has_decision() const { return name.starts_with("sample_"); }
};
using Trace = std::vector<Instruction>;

/// "l1, l2 = sch.split(loop=l0, factors=[None, 8])". Arguments that have their default are left out.
[[nodiscard]] std::string to_python(const Instruction& instruction);

inline constexpr int trace_format_version = 1;
[[nodiscard]] Value to_json(const Trace& trace);
/// Raises a `ScheduleError` for anything that `to_json` of this or an earlier version does not give.
[[nodiscard]] Trace trace_from_json(const Value& json);

}  // namespace stratir::schedule
