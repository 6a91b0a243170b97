#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Refuses a race that happens whatever the data are: between the threads of a block inside one statement, between
/// blocks, and between the iterations of a parallel loop. It refuses only what it has found an example of, and the
/// sanitizer finds the others when they happen. Level: loops.
///
///     for t in threads: S[t] = S[t + 1]        for i in parallel: total[0] += X[i]
void check_races(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
