#pragma once
#include "bindings/areas.h"
#include "runtime/plan.h"

namespace stratir::bindings {

/// What a built function takes and gives, as a `stratir._signature.Signature`.
[[nodiscard]] nb::object describe_signature(const runtime::Plan& plan);

}  // namespace stratir::bindings
