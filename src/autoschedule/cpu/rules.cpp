#include "autoschedule/cpu/rules.h"

namespace stratir::autoschedule::cpu {

void schedule_function(Scheduler& sch) {
  for (const Handle& block : sch.blocks()) {
    sch.attempt([&] { sch.compute_inline(block); });
  }
}

}  // namespace stratir::autoschedule::cpu
