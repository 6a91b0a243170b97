#include "autoschedule/autoschedule.h"

#include "autoschedule/cpu/rules.h"
#include "autoschedule/gpu/fallback.h"
#include "autoschedule/gpu/rules.h"
#include "ir/verify.h"
#include "support/text.h"

namespace stratir::autoschedule {

schedule::Schedule autoschedule(const ir::Module& module, const Target& target, Knobs& knobs) {
  ir::verify(module);
  schedule::Schedule result(module);
  Scheduler sch(result, target, knobs);
  const std::string first = result.working_on();
  const auto work_on = [&](const std::string& key) {
    if (!key.empty() && key != result.working_on()) sch.apply("work_on", {Value(key)});
  };
  for (const ir::Module::Entry& entry : module.functions) {
    if (entry.function.level != ir::Level::blocks) continue;
    if (target.has_threads && gpu::runs_inside_kernels(module, entry)) continue;
    work_on(entry.key);
    if (module.functions.size() > 1) knobs.set_prefix(cat(entry.key, ":"));
    sch.attempt([&] { (target.has_threads ? gpu::schedule_function : cpu::schedule_function)(sch); });
  }
  work_on(first);
  return result;
}

}  // namespace stratir::autoschedule
