#pragma once
#include <string>

#include "runtime/program.h"

namespace stratir::runtime {

/// A shared library: the one that was saved, or else from the cache, or else from the system's C compiler.
[[nodiscard]] Image image_for_cpu(const Program& program);

/// Why this CPU cannot run the image, as "built for ...". Empty if it can.
[[nodiscard]] std::string misfit_with_cpu(const Image& image);

}  // namespace stratir::runtime
