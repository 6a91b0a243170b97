#include "autoschedule/gpu/rules.h"

namespace stratir::autoschedule::gpu {

void schedule_function(Scheduler& sch) {
  for (const Handle& block : sch.blocks()) {
    sch.attempt([&] { sch.bind(sch.handle(sch.site(block).below(*sch.root())), "blockIdx.x"); });
  }
}

}  // namespace stratir::autoschedule::gpu
