#pragma once
#include "ir/rewrite.h"
#include "memory/uniformity.h"
#include "support/function_ref.h"

namespace stratir::memory {

/// Picks the statements at which a group of threads must meet, such as barriers.
using MeetingTest = FunctionRef<bool(const ir::Stmt&)>;

/// Rewrites a kernel so that every thread of the group gets to each meeting.
///
///     if mask[t]:              taken = mask[t]
///         S[t] = x             if taken: S[t] = x
///         barrier        ->    barrier
///         y = S[7 - t]         if taken: y = S[7 - t]
///
/// Jumps that would skip a meeting become flags, and a `for` makes the most trips that any thread needs. A meeting in a
/// ragged loop is an `Error`.
[[nodiscard]] ir::Stmt make_convergent(const ir::Stmt& kernel, MeetingTest is_meeting, Uniformity::Group group);

/// Runs `pass` on a kernel whose threads advance together. If it refuses, it gets a second try, in which the block
/// votes before each trip of the loops that are ragged only because some threads never get there, or leave by a jump.
///
///     if t < n:                     going = t < n
///         while s > 0: ...    ->    while True: going = going and s > 0; (break if no thread is going); if going: ...
[[nodiscard]] ir::Stmt with_votes_if_refused(const ir::Stmt& kernel, ir::StmtMapping pass);

}  // namespace stratir::memory
