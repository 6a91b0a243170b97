#pragma once
#include <optional>
#include <vector>

#include "ir/rewrite.h"
#include "lower/pipelines/steps.h"

namespace stratir::arith {
class Analyzer;
}

namespace stratir::lower {

struct PipelinePlan {
  /// What a round does at one place.
  struct Slot {
    size_t step = 0;
    /// Before the step, the group of copies with this number must have landed. The round's first commit has the
    /// number 0, and those of earlier rounds count back from there.
    std::optional<int64_t> awaited{};
    int64_t commits_before = 0;           ///< In this round.
    std::vector<ir::Var> async_filled{};  ///< The storages into which the step's copies may land later.
    bool commits = false;                 ///< After the step.
  };
  std::vector<Slot> round;
  int64_t commits = 0;            ///< In each round.
  std::vector<int64_t> versions;  ///< For each allocation, how many trips need a copy at one time.
};

/// Checks that the stages and the order keep the loop's meaning, and raises an `Error` if they may not. The analyzer
/// knows what is around the loop. `other_thread` gives the variables there as another thread of the block has them.
[[nodiscard]] PipelinePlan plan_pipeline(const Pipeline& pipeline, const std::vector<int64_t>& async_stages,
                                         arith::Analyzer& analyzer, const ir::Substitution& other_thread);

}  // namespace stratir::lower
