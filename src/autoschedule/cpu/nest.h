#pragma once
#include <vector>

#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::cpu {

/// The step of an access that moves irregularly, as under `//` or a load.
inline constexpr int64_t irregular_step = int64_t{1} << 60;

/// A loop, and how the accesses of its block move along it. Symbolic sizes are guessed, so these only guide choices.
struct Dim {
  Handle loop;
  int64_t size = 1;
  bool is_constant = true;
  bool reduces = false;
  bool is_in_values = false;     ///< Its variable is used outside indices too.
  int64_t period = 0;            ///< A constant that an index divides it by.
  int row = -1;                  ///< Which of a group's row axes it is.
  std::vector<int64_t> steps{};  ///< In elements, for each access. The first is the store.
};

/// The loops that hold one block and nothing else.
struct Nest {
  Handle block;
  std::vector<Dim> dims;  ///< In the order in which they should run. The last is the one for vectors.
  Handles outer;          ///< Loops that are settled, and stay outermost.
  Handles units;          ///< Loops of one trip.
  size_t main = 0;        ///< The access that touches the most memory.
  int lanes = 1;          ///< Of its widest values in one register.
  int64_t cost = 0;
  bool reduces = false;
  bool is_associative = false;
  bool takes_any_order = false;  ///< Of its terms.
  bool has_plain_sums = false;   ///< The back end gives such a reduction its vector accumulators by itself.
  bool has_guarded_loads = false;
  bool has_neighbours = false;  ///< It reads one buffer at several places.

  [[nodiscard]] double instances() const;
  [[nodiscard]] double terms() const;  ///< For each result.
  [[nodiscard]] bool is_constant() const;
  /// Whether each lane of a reduction walks a row of its own, since its terms must come in order or are few.
  [[nodiscard]] bool gathers_rows() const;
  /// A guess at the time on one core.
  [[nodiscard]] double cycles() const;
};

/// Reads the block's own loops, and sorts them: by their steps in memory, and then the best for vectors last.
[[nodiscard]] Nest read_nest(Scheduler& sch, const Handle& block);

/// Puts the loops in the nest's order, inside `outer`, which are loops of the same block.
void arrange(Scheduler& sch, const Nest& nest, Handles outer = {});

/// Fuses the last loops for as long as memory runs on from one into the next, but none of the first `keep`.
void fuse_last_run(Scheduler& sch, Nest& nest, size_t keep = 0);

/// Splits a loop. The inner part takes its place in the nest, and the outer one is given back.
Dim split_dim(Scheduler& sch, Dim& dim, int64_t factor);

/// A multiple of `unit` of about `most` at the largest, which divides the loop if one nearly as large does.
[[nodiscard]] int64_t tile_size(const Dim& dim, int64_t most, int64_t unit = 1);

}  // namespace stratir::autoschedule::cpu
