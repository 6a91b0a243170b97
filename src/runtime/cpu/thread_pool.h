#pragma once
#include "runtime/kernel_abi.h"

namespace stratir::runtime {

/// What compiled code is given. Its `parallel_for` runs on a pool of threads that starts on first need, and again after
/// a fork. A loop that finds the pool busy, because it is nested or another thread came first, runs on its own thread.
[[nodiscard]] const HostServices& host_services();

}  // namespace stratir::runtime
