#pragma once
#include <nanobind/nanobind.h>

/// Each area of the extension module has a file of its own.
namespace stratir::bindings {

namespace nb = nanobind;

void bind_errors(nb::module_& module);
void bind_script(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_modules(nb::module_& module);
void bind_simulator(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_schedule(nb::module_& module);
void bind_autoschedule(nb::module_& module);
void bind_passes(nb::module_& module);
void bind_ir_nodes(nb::module_& module);
void bind_ir_functions(nb::module_& module);
void bind_ir_fields(nb::module_& module);
void bind_ir_makers(nb::module_& module);
void bind_ir_walks(nb::module_& module);
void bind_te(nb::module_& module);
void bind_compat_passes(nb::module_& module);

}  // namespace stratir::bindings
