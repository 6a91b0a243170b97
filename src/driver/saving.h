#pragma once
#include <memory>
#include <string>

#include "driver/build.h"
#include "runtime/saved/file.h"

namespace stratir::driver {

/// The bytes of a saved module. Beside the compiled code they hold the IR, for the simulator and for reports.
[[nodiscard]] std::string pack(const BuiltModule& built);

/// Writes all of the file or none. For WebGPU, ".mjs" and ".js" give an ES module, and ".wgsl" a shader.
void save(const BuiltModule& built, const std::string& path);

/// `device` is as in `BuildOptions`.
[[nodiscard]] std::shared_ptr<const BuiltModule> restore(runtime::SavedModule saved, runtime::Device* device = nullptr);

}  // namespace stratir::driver
