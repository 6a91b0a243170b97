#pragma once
#include <optional>

#include "bindings/areas.h"
#include "runtime/device.h"
#include "target/target.h"

namespace stratir::bindings {

/// Takes a `Target`, a string such as "cuda -arch=sm_90", or a dict of options.
[[nodiscard]] Target to_target(nb::handle object);
/// Empty for None.
[[nodiscard]] std::optional<Target> to_optional_target(nb::handle object);
/// Takes a `Device`, or a string such as "cuda" or "cuda:1".
[[nodiscard]] runtime::Device& to_device(nb::handle object);
[[nodiscard]] nb::object to_python(runtime::Device& device);

}  // namespace stratir::bindings
