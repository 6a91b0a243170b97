#include "autoschedule/gpu/matmul.h"

#include <algorithm>

#include "autoschedule/gpu/fusion.h"
#include "autoschedule/gpu/matrix_form.h"
#include "autoschedule/gpu/nest.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::autoschedule::gpu {
namespace {

using Role = Contraction::Role;

/// One side of a block's tile: `threads` each take `pieces` vectors of `lanes`, which lie a whole row of threads apart.
struct TileSide {
  explicit TileSide(int64_t length)
      : size(length),
        threads(length >= 64 ? 16 : 8),
        lanes(std::min<int64_t>(length / threads, 4)),
        pieces(length / threads / lanes) {}
  int64_t size;
  int64_t threads;
  int64_t lanes;
  int64_t pieces;
};

struct MatmulTile {
  TileSide rows;
  TileSide columns;
  int64_t depth;
  bool is_pipelined;
};

class MatmulTiler {
 public:
  MatmulTiler(Scheduler& sch, const Handle& block, const Contraction& contraction)
      : sch_(sch), block_(block), contraction_(contraction), bytes_(contraction.output.buffer->dtype.bytes()) {}

  [[nodiscard]] int64_t count_blocks(int64_t rows, int64_t columns) const {
    return ceil_div(side_of(contraction_, Role::row), rows) * ceil_div(side_of(contraction_, Role::column), columns) *
           side_of(contraction_, Role::batch);
  }

  void run() {
    const MatmulTile tile = choose_tile();
    const bool has_batch = fuse_roles(sch_, block_, contraction_);
    const int sum = has_batch ? 1 : 0;
    const auto cache_operand = [&](int side) {
      Arguments axes{sum, side};
      if (has_batch) axes.insert(axes.begin(), 0);
      return sch_.apply("cache_term", {block_, std::move(axes)})[0];
    };
    Handle left = cache_operand(sum + 1), right = cache_operand(sum + 2);
    const Handle result = sch_.apply("reindex", {block_, Arguments{"write", 0}})[0];
    fuse_producers(sch_, left, {block_, right, result});
    fuse_producers(sch_, right, {block_, left, result});
    fuse_epilogue(sch_, result, {block_, left, right});
    Arguments multiples{tile.depth, tile.rows.size, tile.columns.size};
    if (has_batch) multiples.insert(multiples.begin(), 1);
    pad_tiles(sch_, block_, std::move(multiples), left, right, result);
    const Fetch left_fetch = plan_fetch(left), right_fetch = plan_fetch(right);

    const Handles outputs = sch_.loops(result);
    const auto cut = [&](const Handle& loop, const TileSide& side) {
      return sch_.split_into(loop, {Argument(), side.pieces, side.threads, side.lanes});
    };
    const Handles y = cut(outputs[sum], tile.rows), x = cut(outputs[sum + 1], tile.columns);
    sch_.reorder({y[0], x[0], y[1], x[1], y[2], x[2], y[3], x[3]});
    sch_.set_scope(block_, 0, "local");
    sch_.compute_at(block_, x[2], true);
    if (tile.rows.pieces > 1) sch_.bind(y[1], "vthread.y");
    if (tile.columns.pieces > 1) sch_.bind(x[1], "vthread.x");
    sch_.bind(y[2], "threadIdx.y");
    sch_.bind(x[2], "threadIdx.x");
    write_out(sch_, {y[3], x[3]});

    const Handles inner = inner_loops(sch_, block_, 3);
    const auto [stage, step] = sch_.split(inner[0], tile.depth);
    const BlockShape shape{tile.columns.threads, tile.rows.threads};
    fetch(left, left_fetch, stage, step, shape);
    fetch(right, right_fetch, stage, step, shape);
    sch_.unroll(step);
    sch_.unroll(inner[1]);
    sch_.unroll(inner[2]);
    sch_.bind(sch_.fuse(has_batch ? Handles{outputs[0], y[0], x[0]} : Handles{y[0], x[0]}), "blockIdx.x");
    sch_.decompose_reduction(block_, stage);
    if (tile.is_pipelined) fetch_ahead(stage, {left, right});
  }

 private:
  [[nodiscard]] bool fits(int64_t rows, int64_t columns, int64_t depth) const {
    return TileSide(rows).threads * TileSide(columns).threads <= most_threads(sch_.target()) &&
           (rows + columns) * depth * bytes_ <= sch_.target().max_shared_bytes &&
           rows * columns * bytes_ <= 128 * 128 * 4;
  }

  MatmulTile choose_tile() {
    const std::vector<int64_t> sizes = powers_of_two(8, 128);
    int64_t rows = 0, columns = 0;
    std::tie(rows, columns) =
        fastest_tile(sizes, 48, [&](int64_t a, int64_t b) { return fits(a, b, 8) ? count_blocks(a, b) : 0; });
    rows = choose_possible(sch_, block_, "tile_rows", sizes, rows,
                           [&](int64_t option) { return fits(option, columns, 8); });
    columns = choose_possible(sch_, block_, "tile_columns", sizes, columns,
                              [&](int64_t option) { return fits(rows, option, 8); });
    const int64_t usual = side_of(contraction_, Role::sum) <= 8 || rows * columns > 64 * 128 ? 8 : 16;
    const int64_t depth = choose_possible(sch_, block_, "tile_depth", {8, 16, 32}, usual,
                                          [&](int64_t option) { return fits(rows, columns, option); });
    const int64_t stages = side_of(contraction_, Role::sum) / depth;
    const bool is_pipelined = stages >= 2 && fits(rows, columns, 2 * depth) &&
                              sch_.choose(block_, "pipeline", {0, 1}, stages >= 8 ? 1 : 0) == 1;
    return {TileSide(rows), TileSide(columns), depth, is_pipelined};
  }

  struct Fetch {
    bool runs_along_sum;
    int64_t lanes;
  };

  [[nodiscard]] Fetch plan_fetch(const Handle& copy) const {
    const Nest nest = nest_of(sch_, copy);
    const auto source = std::ranges::find(nest.streams, false, &Stream::is_store);
    const int sum = static_cast<int>(nest.axes.size()) - 2;
    if (source == nest.streams.end() || source->fast < sum) return {false, 1};
    const int64_t words = nest.aligned_lanes(*source, {source->fast}, widest_lanes(sch_.target(), source->buffer));
    return {source->fast == sum, power_of_two_below(std::min<int64_t>(words * source->pack, 16))};
  }

  /// All threads fetch a tile into shared memory at each `stage`, and their own values at each `step`.
  void fetch(const Handle& copy, const Fetch& plan, const Handle& stage, const Handle& step, BlockShape shape) {
    sch_.set_scope(copy, 0, "shared");
    const Handle own = sch_.cache_read(block_, Value(sch_.block(copy).writes[0].buffer->name), "local");
    sch_.compute_at(own, step);
    write_out(sch_, loops_below(sch_, own, step));
    sch_.compute_at(copy, stage, true);
    Handles loops = inner_loops(sch_, copy, 2);
    if (plan.runs_along_sum) std::swap(loops[0], loops[1]);
    sch_.reorder(loops);
    const int64_t length = *ir::as_integer(sch_.extent(loops[1])),
                  count = length * *ir::as_integer(sch_.extent(loops[0]));
    share_among_threads(sch_, loops, shape,
                        std::clamp<int64_t>(std::min(count / (shape.x * shape.y), length), 1, plan.lanes));
  }

  /// The loads of the next tiles go to registers before the products, and on to a second buffer after them.
  void fetch_ahead(const Handle& stage, const Handles& copies) {
    for (const Handle& copy : copies) {
      sch_.annotate(copy, "tir.manifest_shared_memory_local_stage", 1);
      sch_.annotate(copy, "double_buffer_scope", 0);
    }
    sch_.annotate(stage, "software_pipeline_stage", Arguments{0, 0, 0, 0, 1});
    sch_.annotate(stage, "software_pipeline_order", Arguments{0, 3, 1, 4, 2});
  }

  Scheduler& sch_;
  Handle block_;
  const Contraction& contraction_;
  int bytes_;
};

}  // namespace

bool schedule_matmul(Scheduler& sch, const Handle& block, const Contraction& contraction) {
  if (is_thin(sch, contraction)) return false;
  const auto tile = [&](const Handle& part, const Contraction& found) { MatmulTiler(sch, part, found).run(); };
  return split_long_sum(sch, block, contraction, MatmulTiler(sch, block, contraction).count_blocks(64, 64), tile) ||
         sch.attempt([&] {
           sch.reorder(loops_of_axes(sch, block));
           tile(block, contraction);
         });
}

}  // namespace stratir::autoschedule::gpu
