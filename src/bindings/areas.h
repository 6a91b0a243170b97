#pragma once
#include <nanobind/nanobind.h>

/// Each area of the extension module has a file of its own.
namespace stratir::bindings {

namespace nb = nanobind;

void bind_errors(nb::module_& module);

}  // namespace stratir::bindings
