#include "autoschedule/autoschedule.h"

#include "autoschedule/patterns.h"
#include "bindings/convert.h"
#include "bindings/devices.h"
#include "driver/build.h"
#include "driver/devices.h"

namespace stratir::bindings {
namespace {

nb::tuple run_autoschedule(const ir::Module& module, nb::handle given_target, nb::handle given_choices) {
  const Target wanted = given_target.is_none() ? driver::default_target(module) : to_target(given_target);
  autoschedule::Knobs::Choices choices;
  for (const Dict::Entry& entry : to_dict(given_choices)) choices.emplace_back(entry.key, entry.value.integer());
  autoschedule::Knobs knobs(std::move(choices));
  const schedule::Schedule result = autoschedule::autoschedule(module, driver::target_for_schedules(wanted), knobs);
  nb::list asked;
  for (const autoschedule::Knobs::Knob& knob : knobs.asked()) {
    nb::list options;
    for (const int64_t option : knob.options) options.append(option);
    asked.append(nb::make_tuple(to_str(knob.name), options, knob.chosen));
  }
  return nb::make_tuple(schedule::Schedule(result), asked);
}

}  // namespace

void bind_autoschedule(nb::module_& module) {
  module.def("autoschedule", run_autoschedule, nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("_patterns_of", [](const ir::Function& function) {
    nb::list names;
    for (const std::string_view name : autoschedule::patterns_of(function)) names.append(to_str(name));
    return names;
  });
}

}  // namespace stratir::bindings
