#pragma once
#include <string_view>
#include <vector>

#include "runtime/device.h"
#include "target/target.h"

namespace stratir::driver {

/// Takes a kind of target, or "sim". A kind that STRATIR_SIMULATE lists gives the simulator in its place.
/// A missing device is an `Error` that says what to install.
[[nodiscard]] runtime::Device& find_device(std::string_view kind, int index = 0);

/// All that `find_device` would give, of every kind of target.
[[nodiscard]] std::vector<runtime::Device*> list_devices();

/// `target` with the facts of `device` under the user's options. A null device stands for the first of the target's
/// kind. Without one, or for the simulator, the target keeps its defaults.
[[nodiscard]] Target fit_to_device(const Target& target, const runtime::Device* device);
/// Fitted to the default device. For shaders and OpenCL it also keeps to its own limits, so that the simulator and a
/// browser take the schedule too.
[[nodiscard]] Target target_for_schedules(const Target& wanted);
/// The options from which that target is made.
[[nodiscard]] Dict fitted_options(const Target& target, const runtime::Device* device);

/// Refuses a device that cannot run code for `target`.
void check_device(const runtime::Device& device, const Target& target);

}  // namespace stratir::driver
