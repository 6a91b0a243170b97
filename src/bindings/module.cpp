#include "bindings/areas.h"

NB_MODULE(_core, module) {
  using namespace stratir::bindings;
  // Programs often live in globals until the interpreter ends, which is no leak.
  nb::set_leak_warnings(false);
  bind_errors(module);
  bind_devices(module);
  bind_tensors(module);
  bind_modules(module);
  bind_ir_nodes(module);
  bind_ir_functions(module);
  bind_script(module);
  bind_simulator(module);
  bind_explain(module);
  bind_ir_fields(module);
  bind_ir_makers(module);
  bind_ir_walks(module);
  bind_te(module);
  bind_compat_passes(module);
  bind_schedule(module);
  bind_autoschedule(module);
  bind_passes(module);
}
