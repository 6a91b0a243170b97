#pragma once
#include "schedule/step.h"

/// Each takes the decision that it is given, or else draws one. It records the decision, and gives the results.
namespace stratir::schedule {

/// What `sample_compute_location` gives in place of a loop.
inline constexpr int64_t location_at_root = -1;
inline constexpr int64_t location_inlined = -2;

void sample_categorical(Step& step);
void sample_perfect_tile(Step& step);
void sample_partitioned_tile(Step& step);
void sample_compute_location(Step& step);

}  // namespace stratir::schedule
