#include "autoschedule/gpu/tensor_core.h"

#include <algorithm>

#include "autoschedule/gpu/fusion.h"
#include "autoschedule/gpu/matrix_form.h"
#include "autoschedule/gpu/nest.h"
#include "autoschedule/gpu/tensor_core_tile.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/matrix.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

using Role = Contraction::Role;

/// An operand that this many rows or columns of the result read is worth a kernel that packs it first.
constexpr int64_t many_readers = 1024;
/// Blocks go down this many rows of tiles before they move right, so that neighbours share operands in L2.
constexpr int64_t rows_in_a_band = 8;

DType type_before_widening(const ir::Expr& value) {
  const auto* cast = value.as<ir::Cast>();
  return cast && cast->value.dtype().bits < cast->dtype.bits ? type_before_widening(cast->value) : value.dtype();
}

bool suits_tensor_cores(const Contraction& contraction, const Target& target) {
  const DType left = type_before_widening(contraction.left.value),
              right = type_before_widening(contraction.right.value);
  return left.bits < 32 && !ir::mma_shapes(left, right, contraction.output.buffer->dtype).empty() &&
         !contraction.scale && (left != dtypes::bf16 || target.tensor_cores >= 80);
}

bool is_load_or_padding(const ir::Expr& value) {
  const auto* choice = value.as<ir::Select>();
  return choice ? ir::equal(choice->if_false, ir::constant(value.dtype(), 0)) && is_load_or_padding(choice->if_true)
                : value.as<ir::Load>() != nullptr;
}

std::string short_name(DType dtype) {
  return cat(dtype == dtypes::bf16 ? "bf" : dtype.is_float() ? "f" : dtype.is_signed() ? "s" : "u", dtype.bits);
}

TensorCoreProblem problem_of(const Contraction& contraction) {
  // Small tiles starve tensor cores, so a symbolic side is taken to be longer than it is for register tiles.
  const auto side = [&](Role role, int64_t symbolic) {
    return std::clamp<int64_t>(contraction.size_of(role, symbolic), 1, 1 << 20);
  };
  return {side_of(contraction, Role::batch),
          side(Role::row, 512),
          side(Role::column, 2048),
          side_of(contraction, Role::sum),
          type_before_widening(contraction.left.value).bytes(),
          contraction.output.buffer->dtype.bytes(),
          true};
}

class TensorCoreTiler {
 public:
  TensorCoreTiler(Scheduler& sch, const Handle& block, const Contraction& contraction)
      : sch_(sch),
        block_(block),
        contraction_(contraction),
        problem_(problem_of(contraction)),
        fragment_depth_(32 / problem_.operand_bytes) {}

  void run() {
    sch_.reorder(loops_of_axes(sch_, block_));
    const bool has_batch = fuse_roles(sch_, block_, contraction_);
    Factor left = stage_factor(true, has_batch), right = stage_factor(false, has_batch);
    const Handle result = sch_.apply("reindex", {block_, Arguments{"write", 0}})[0];
    fuse_epilogue(sch_, result, {block_, left.copy, right.copy});
    const int64_t result_lanes = lanes_of(result, true);
    problem_.copies_are_async = left.is_async && right.is_async;
    tile_ = choose_tensor_core_tile(sch_, block_, problem_);
    Arguments multiples{tile_.depth, tile_.rows, tile_.columns};
    if (has_batch) multiples.insert(multiples.begin(), 1);
    pad_tiles(sch_, block_, std::move(multiples), left.copy, right.copy, result);

    const Handles loops = sch_.loops(block_);
    const auto cut = [&](const Handle& loop, int64_t size, int64_t of_warp) {
      return sch_.split_into(loop, {Argument(), size / of_warp, of_warp / fragment_side, fragment_side});
    };
    const Handles k = sch_.split_into(loops.end()[-3], {Argument(), tile_.depth / fragment_depth_, fragment_depth_});
    const Handles m = cut(loops.end()[-2], tile_.rows, tile_.warp_rows),
                  n = cut(loops.back(), tile_.columns, tile_.warp_columns);
    sch_.reorder({m[0], n[0], m[1], n[1], k[0], k[1], m[2], n[2], m[3], n[3], k[2]});
    const Handle warp = sch_.fuse({m[1], n[1]});
    sch_.bind(warp, "threadIdx.y");

    fetch(left, k[0], k[1]);
    fetch(right, k[0], k[1]);
    sch_.set_scope(block_, 0, "shared.dyn");
    const Handle spill = sch_.cache_write(block_, 0, "wmma.accumulator");
    sch_.reverse_compute_at(spill, warp, true);
    sch_.reverse_compute_at(result, n[0], true);
    copy_together(result, result_lanes);
    bind_blocks(has_batch ? Handles{loops[0]} : Handles(), m[0], n[0]);

    const Handle start = sch_.decompose_reduction(block_, k[0]);
    const std::string shape = cat("16x16x", fragment_depth_, '_'), sum = short_name(contraction_.output.buffer->dtype);
    for (const Handle& loop : {m[2], n[2], sch_.loops(start).end()[-4], sch_.loops(start).end()[-3]}) sch_.unroll(loop);
    tensorize(sch_.loops(start).end()[-2], cat("wmma_fill_", shape, sum));
    for (const Factor* factor : {&left, &right}) {
      const bool is_transposed = factor->is_left != factor->runs_along_sum;
      tensorize(cut_fragments(factor->load, factor->runs_along_sum ? fragment_side : fragment_depth_,
                              factor->runs_along_sum ? fragment_depth_ : fragment_side),
                cat("wmma_load_", shape, short_name(factor->dtype), factor->is_left ? "_a" : "_b",
                    is_transposed ? "_trans" : "", "_shared_dyn"));
    }
    tensorize(m[3], cat("wmma_sync_", shape, short_name(left.dtype), short_name(right.dtype), sum,
                        left.runs_along_sum ? "" : "_trans_a", right.runs_along_sum ? "_trans_b" : ""));
    tensorize(cut_fragments(spill, fragment_side, fragment_side), cat("wmma_store_", shape, sum, "_shared_dyn"));
    pipeline(k[0], k[1], left, right);
  }

 private:
  struct Factor {
    bool is_left;
    DType dtype;
    bool runs_along_sum = true;  ///< In shared memory, and mostly in its source too.
    bool is_packed = false;      ///< A kernel of its own writes it out first, padded and aligned.
    bool is_async = false;
    int64_t lanes = 1;
    Handle copy{};
    Handle load{};
  };

  /// Gives one operand a block that computes it as a matrix.
  Factor stage_factor(bool is_left, bool has_batch) {
    const Contraction::Operand& operand = is_left ? contraction_.left : contraction_.right;
    Factor factor{is_left, type_before_widening(operand.value)};
    const int bytes = factor.dtype.bytes();
    factor.runs_along_sum = operand.contiguous < 0 || contraction_.axes[operand.contiguous].role == Role::sum;
    // No instruction transposes bytes, and cp.async moves only aligned words that it need not convert.
    const bool is_awkward = !operand.is_plain || operand.buffer->dtype != factor.dtype ||
                            (bytes == 1 && !factor.runs_along_sum) || operand.contiguous < 0 ||
                            dividing_lanes(operand.buffer->shape.back(), 8) * bytes < 8;
    if (is_awkward && !contraction_.is_convolution()) {
      const bool pays = side_of(contraction_, is_left ? Role::column : Role::row) >= many_readers;
      factor.is_packed = sch_.choose(block_, is_left ? "pack_left" : "pack_right", {0, 1}, pays ? 1 : 0) == 1;
    }
    if (factor.is_packed && bytes == 1) factor.runs_along_sum = true;

    const int sum = has_batch ? 1 : 0, side = sum + (is_left ? 1 : 2);
    Arguments axes = factor.runs_along_sum ? Arguments{side, sum} : Arguments{sum, side};
    if (has_batch) axes.insert(axes.begin(), 0);
    factor.copy = sch_.apply("cache_term", {block_, std::move(axes), true})[0];
    factor.lanes = factor.is_packed ? ir::matrix_row_bytes / bytes : lanes_of(factor.copy, false);
    const bool is_plain_copy =
        factor.is_packed || is_load_or_padding(sch_.block(factor.copy).body.get<ir::Store>().value);
    factor.is_async = sch_.target().has_async_copy && is_plain_copy && factor.lanes * bytes >= 4;
    return factor;
  }

  /// How many neighbours along its last axis a block can move at once, to or from global memory.
  [[nodiscard]] int64_t lanes_of(const Handle& copy, bool stores) const {
    const Nest nest = nest_of(sch_, copy);
    const auto stream = std::ranges::find(nest.streams, stores, &Stream::is_store);
    if (stream == nest.streams.end()) return 1;
    const int64_t words = nest.aligned_lanes(*stream, {static_cast<int>(nest.axes.size()) - 1},
                                             widest_lanes(sch_.target(), stream->buffer));
    const int64_t most = stores ? fragment_side : ir::matrix_row_bytes / problem_.operand_bytes;
    return power_of_two_below(std::min(words * stream->pack, most));
  }

  /// The block copies a tile into shared memory at each `stage`, and each warp loads its fragments at each `step`.
  void fetch(Factor& factor, const Handle& stage, const Handle& step) {
    const auto written = [&] { return Value(sch_.block(factor.copy).writes[0].buffer->name); };
    if (factor.is_packed) {
      factor.copy = sch_.cache_read(block_, written(), "shared.dyn");
    } else {
      sch_.set_scope(factor.copy, 0, "shared.dyn");
    }
    factor.load = sch_.cache_read(block_, written(), factor.is_left ? "wmma.matrix_a" : "wmma.matrix_b");
    sch_.compute_at(factor.load, step, true);
    sch_.compute_at(factor.copy, stage, true);
    copy_together(factor.copy, factor.lanes);
  }

  void copy_together(const Handle& copy, int64_t lanes) {
    share_among_threads(sch_, inner_loops(sch_, copy, 2), {ir::threads_per_warp, tile_.warps()}, lanes);
  }

  void bind_blocks(Handles loops, const Handle& rows, const Handle& columns) {
    const auto band_of = [&](const Handle& loop) {
      const int64_t count = ir::as_integer(sch_.extent(loop)).value_or(1);
      int64_t band = std::clamp<int64_t>(count, 1, rows_in_a_band * 2);
      while (count % band != 0 || (band > rows_in_a_band && count % rows_in_a_band == 0)) --band;
      return band;
    };
    const bool goes_down = band_of(rows) > 1;
    const Handle &banded = goes_down ? rows : columns, &other = goes_down ? columns : rows;
    const auto [band, within] = sch_.split(banded, band_of(banded));
    sch_.reorder({band, other, within});
    loops.insert(loops.end(), {band, other, within});
    sch_.bind(sch_.fuse(loops), "blockIdx.x");
  }

  /// Gives the loop that starts one fragment of a copy.
  Handle cut_fragments(const Handle& copy, int64_t rows, int64_t columns) {
    const Handles loops = inner_loops(sch_, copy, 2);
    const auto [down, row] = sch_.split(loops[0], rows);
    const auto [across, column] = sch_.split(loops[1], columns);
    sch_.reorder({down, across, row, column});
    sch_.unroll(down);
    sch_.unroll(across);
    return row;
  }

  void tensorize(const Handle& loop, const std::string& name) { sch_.apply("tensorize", {loop, Value(name)}); }

  /// A round starts the copies of a later stage, multiplies all but the last fragments of this one, meets the other
  /// warps, and loads the next stage's first fragments while it multiplies those.
  void pipeline(const Handle& stage, const Handle& step, const Factor& left, const Factor& right) {
    if (ir::is_integer(sch_.extent(stage), 1)) return sch_.unroll(step);
    sch_.annotate(step, "software_pipeline_stage", Arguments{0, 0, 1});
    sch_.annotate(step, "software_pipeline_order", Arguments{0, 1, 2});
    Arguments order;
    int puts = 0;
    for (const Factor* factor : {&left, &right}) {
      order.emplace_back(factor->is_left ? 0 : 1);
      if (factor->is_async) continue;
      sch_.annotate(factor->copy, "manifest_shared_memory_local_stage", 1);
      order.emplace_back(3 + puts++);
    }
    Arguments stages(order.size(), Argument(0));
    stages.insert(stages.end(), {tile_.stages - 2, tile_.stages - 1, tile_.stages - 1});
    order.insert(order.end(), {3 + puts, 2, 4 + puts});
    sch_.annotate(stage, "software_pipeline_stage", std::move(stages));
    sch_.annotate(stage, "software_pipeline_order", std::move(order));
    if (puts < 2) sch_.annotate(stage, "software_pipeline_async_stages", Arguments{0});
  }

  Scheduler& sch_;
  Handle block_;
  const Contraction& contraction_;
  TensorCoreProblem problem_;
  int64_t fragment_depth_;
  TensorCoreTile tile_{};
};

}  // namespace

bool schedule_on_tensor_cores(Scheduler& sch, const Handle& block, const Contraction& given) {
  if (side_of(given, Role::sum) < fragment_side || is_thin(sch, given)) return false;
  return sch.attempt([&] {
    // A producer may widen or transpose an operand, so it counts as a part of it.
    fuse_producers(sch, block, {});
    const std::optional<Contraction> contraction = match_contraction(sch.block(block));
    if (!contraction || !suits_tensor_cores(*contraction, sch.target()) || !contraction->starts_at_zero ||
        sch.choose(block, "tensor_cores", {0, 1}, 1) == 0) {
      Scheduler::decline("it is not for tensor cores");
    }
    const auto tile = [&](const Handle& part, const Contraction& found) { TensorCoreTiler(sch, part, found).run(); };
    if (!split_long_sum(sch, block, *contraction, problem_of(*contraction).count_blocks(64, 64), tile))
      tile(block, *contraction);
  });
}

}  // namespace stratir::autoschedule::gpu
