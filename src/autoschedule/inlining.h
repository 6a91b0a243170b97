#pragma once
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule {

struct InlineOptions {
  /// What it costs to store an element and load it again, in the units of `cost_of`. A block is inlined where the work
  /// that would be repeated is no more than this.
  double round_trip = 8;
  /// Otherwise a contraction's own producers stay, each with its whole chain inlined into it.
  bool into_contractions = false;
  /// Has the last word, given a block and all its consumers. It may be left out.
  FunctionRef<bool(const Site& producer, const Sites& consumers)> allows{};
};

/// Inlines the untouched elementwise blocks that are worth it, in program order. One that is read once always is. An
/// `exp` that is read twice stays, as do the first of two stencils and a value that is broadcast along a row.
void inline_stages(Scheduler& sch, const InlineOptions& options = {});

}  // namespace stratir::autoschedule
