#pragma once
#include "memory/placement/footprint.h"

/// Two ways to prove that a loop carries no value through a buffer.
namespace stratir::memory {

/// Whether the trips of `loop`, which holds all the uses, touch different elements.
[[nodiscard]] bool trips_are_disjoint(Footprints& footprints, const Temporary& temporary, const Frame& loop);

/// The depth of the deepest frame in each of whose trips every element that is read has been written before, by the
/// same owner. Negative where none is proven. `owner_axes` are those of the buffer's `Home`.
[[nodiscard]] int depth_of_self_contained_trips(Footprints& footprints, const Temporary& temporary, AxisSet owner_axes);

}  // namespace stratir::memory
