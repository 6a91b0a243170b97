#pragma once
#include "bindings/areas.h"
#include "driver/build.h"

/// The data behind `stratir.explain`, as dicts and lists.
namespace stratir::bindings {

/// `arguments` is a tuple, or None to make them up.
[[nodiscard]] nb::dict explain_function(const driver::BuiltModule& built, size_t plan, nb::handle arguments,
                                        int64_t count_budget, bool asks_compiler);
/// Pairs of a pass and the script after it. The first has no name, and is the function as it was written.
[[nodiscard]] nb::list stages_of(const driver::BuiltModule& built, size_t plan);

}  // namespace stratir::bindings
