#include "autoschedule/cpu/rules.h"

#include "autoschedule/inlining.h"

namespace stratir::autoschedule::cpu {

void schedule_function(Scheduler& sch) { inline_stages(sch); }

}  // namespace stratir::autoschedule::cpu
