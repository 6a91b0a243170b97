#include "autoschedule/gpu/row_kernel.h"

#include <algorithm>

#include "autoschedule/gpu/fusion.h"
#include "autoschedule/gpu/row_plan.h"
#include "autoschedule/gpu/threads.h"
#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "support/numbers.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

/// Fewer rows than this leave most of a device idle, which matters once a row is too long to hold.
constexpr int64_t few_rows = 128;
constexpr int64_t long_row = int64_t{1} << 16;
constexpr int64_t most_window_values = 96;

RowStages row_stages_of(Scheduler& sch, const RowGroup& group) {
  RowStages stages;
  for (const RowGroup::Member& member : group.members) stages.push_back(row_stage_of(sch, member));
  return stages;
}

Handles blocks_of(const RowGroup& group) {
  Handles blocks;
  for (const RowGroup::Member& member : group.members) blocks.push_back(member.block);
  return blocks;
}

class RowKernel {
 public:
  RowKernel(Scheduler& sch, RowGroup group, RowPlan plan)
      : sch_(sch), group_(std::move(group)), plan_(std::move(plan)) {}

  void build(const RowStages& given, const std::vector<HeldBuffer>& held) {
    for (const HeldBuffer& one : held) hold(one);
    if (plan_.column_threads == 1) {
      for (const RowStage& stage : given) accumulate_in_registers(stage, held);
    }
    std::ranges::sort(group_.members, {},
                      [&](const RowGroup::Member& member) { return sch_.site(member.block).order; });
    const RowStages stages = row_stages_of(sch_, group_);
    std::vector<StageLoops> loops;
    Handles innermost_rows;
    for (const RowStage& stage : stages) innermost_rows.push_back(loops.emplace_back(arrange(stage)).rows.back());
    if (stages.size() > 1) sch_.apply("merge", {Scheduler::list(innermost_rows)});
    Handles rows = sch_.loops(stages[0].nest.block);
    rows.resize(loops[0].rows.size());
    // Once a stage has two forms that write the same rows, it is harder to prove that rows are independent.
    const bool rows_go_first = plan_.head_lanes > 1;
    if (rows_go_first) bind_rows(rows);
    for (size_t i = 0; i < stages.size(); ++i) bind_columns(stages[i], loops[i]);
    for (const RowStage& stage : stages) {
      if (plan_.window && plan_.column_threads == 1 && stage.reduces())
        copy_to_registers(stage.nest.block, plan_.window, rows.back(), most_window_values,
                          plan_.tiles[plan_.order.back()] > 1);
    }
    if (!rows_go_first) bind_rows(rows);
  }

 private:
  struct StageLoops {
    Handles rows;
    Handles columns;
    Handles tiles;
  };

  /// A copy has an axis for each dimension of its buffer.
  void add_copy(const Handle& copy, const std::vector<int>& row_dimensions) {
    group_.members.push_back({copy, row_dimensions});
  }

  void hold(const HeldBuffer& held) {
    const bool is_row = !held.column_dimensions.empty();
    if (is_row && plan_.home == RowPlan::Home::memory) return;
    const char* scope = is_row && plan_.is_in_shared() ? "shared.dyn" : "local";
    const Argument name = Value(held.buffer->name);
    sch_.attempt([&] {
      if (held.is_updated || (is_row && plan_.head > 0)) return hold_by_rows(held, scope);
      Handle writer = held.writer, copy;
      if (!writer) {
        writer = copy = sch_.cache_read(held.readers[0], name, scope, held.readers);
      } else if (is_private(sch_, held.buffer, blocks_of(group_))) {
        sch_.apply("set_scope", {writer, name, scope});
      } else {
        copy = sch_.apply("cache_write", {writer, name, scope, Scheduler::list(held.readers)})[0];
      }
      if (held.column_dimensions.size() > 1) flatten_columns(writer, held);
      if (copy) add_copy(copy, held.row_dimensions);
    });
  }

  void hold_by_rows(const HeldBuffer& held, const char* scope) {
    const std::vector<int>& columns = held.column_dimensions;
    const Handles others(held.readers.begin() + (held.writer ? 0 : 1), held.readers.end());
    const Handles copies =
        sch_.apply("cache_rows", {held.writer ? held.writer : held.readers[0], Value(held.buffer->name), scope,
                                  Arguments(columns.begin(), columns.end()), Scheduler::list(others), plan_.head});
    std::vector<int> rows = held.row_dimensions;
    for (int& row : rows)
      row -= static_cast<int>(std::count_if(columns.begin(), columns.end() - 1, [&](int one) { return one < row; }));
    for (const Handle& copy : copies) add_copy(copy, rows);
  }

  /// Threads share the fused columns out, so a thread's part is regular only along those.
  void flatten_columns(const Handle& writer, const HeldBuffer& held) {
    std::vector<ir::Var> params;
    for (const ir::Expr& size : held.buffer->shape) params.emplace_back(cat("i", params.size()), size.dtype());
    Arguments layout;
    ir::Expr column;
    for (const int dimension : held.column_dimensions)
      column = column ? column * held.buffer->shape[dimension] + params[dimension] : params[dimension];
    for (int dimension = 0; dimension < std::ssize(params); ++dimension) {
      if (std::ranges::count(held.column_dimensions, dimension) == 0) layout.emplace_back(params[dimension]);
    }
    layout.emplace_back(column);
    sch_.apply("transform_layout", {writer, Arguments{"write", 0}, Argument(params, std::move(layout))});
  }

  /// A reduction across threads does so by itself.
  void accumulate_in_registers(const RowStage& stage, const std::vector<HeldBuffer>& held) {
    for (const Stream& result : stage.nest.streams) {
      if (!stage.reduces() || !result.is_store || std::ranges::count(held, result.buffer, &HeldBuffer::buffer) > 0)
        continue;
      if (std::ranges::any_of(sch_.consumers(stage.nest.block), [&](const Handle& reader) {
            return std::ranges::count(group_.members, reader, &RowGroup::Member::block) > 0 &&
                   schedule::find_region(sch_.site(reader).reads(), result.buffer);
          }))
        continue;
      sch_.attempt([&] {
        std::vector<int> dimensions;
        for (const int row : stage.rows) {
          const int dimension = dimensions.emplace_back(result.dimension_of(stage.nest.axes[row].var));
          if (dimension < 0 || !result.indices[dimension].as_var()) Scheduler::decline("a row has no index of its own");
        }
        const Handle copy = sch_.cache_write(stage.nest.block, Value(result.buffer->name), "local");
        const Nest back = nest_of(sch_, copy);
        if (back.size_of(back.axes_along(back.store(), false)) != stage.nest.size_of(stage.rows))
          Scheduler::decline("the rows are not the whole result");
        add_copy(copy, dimensions);
      });
    }
  }

  /// Puts the row loops outermost, and a thread's own rows innermost.
  StageLoops arrange(const RowStage& stage) {
    StageLoops loops{.rows = {}, .columns = stage.nest.loops_of(stage.columns), .tiles = {}};
    for (const int row : plan_.order) {
      Handle& loop = loops.rows.emplace_back(stage.nest.axes[stage.rows[row]].loop);
      if (plan_.tiles[row] > 1) std::tie(loop, loops.tiles.emplace_back()) = sch_.split(loop, plan_.tiles[row]);
    }
    if (loops.rows.empty()) {
      const Handles own = sch_.loops(stage.nest.block);
      loops.rows.push_back(sch_.add_unit_loop(own.empty() ? stage.nest.block : own[0]));
    }
    Handles order;
    for (const Handles* part :
         {&std::as_const(loops.rows), &stage.nest.units, &std::as_const(loops.columns), &std::as_const(loops.tiles)})
      order.insert(order.end(), part->begin(), part->end());
    sch_.reorder(order);
    return loops;
  }

  void finish_tiles(const Handles& tiles) {
    for (const Handle& tile : tiles) {
      const bool is_vector = plan_.rows_are_fast && tile == tiles.back() && plan_.tiles[plan_.order.back()] > 1;
      is_vector ? sch_.vectorize(tile) : sch_.unroll(tile);
    }
  }

  void bind_columns(const RowStage& stage, const StageLoops& loops) {
    const int64_t size = stage.nest.size_of(stage.columns);
    const bool is_constant = stage.nest.has_constant_size(stage.columns);
    const bool is_written_out = is_constant && size <= plan_.steps * plan_.column_lanes * plan_.column_threads;
    if (loops.columns.empty() || (plan_.column_threads == 1 && plan_.rows_are_fast && is_written_out)) {
      for (const Handle& loop : loops.columns) sch_.unroll(loop);
      return finish_tiles(loops.tiles);
    }
    // A copy of the terms by vectors would load from memory also what the head holds.
    const int64_t lanes = plan_.head > 0 && stage.reduces() ? 1 : plan_.column_lanes;
    const int64_t steps =
        is_written_out ? ceil_div(size, plan_.column_threads * lanes) : std::min<int64_t>(plan_.steps, 8);
    const Handle all = sch_.fuse(loops.columns);
    if (plan_.head_lanes > 1 && !stage.reduces()) {
      sch_.attempt([&] {
        const ir::Expr is_aligned = ir::eq(ir::floormod(plan_.row_length, plan_.head_lanes), 0);
        share_columns(stage, loops, sch_.apply("copy_loop_for", {all, is_aligned})[0], std::min<int64_t>(steps, 2),
                      plan_.head_lanes);
      });
    }
    share_columns(stage, loops, all, steps, lanes);
  }

  void share_columns(const RowStage& stage, const StageLoops& loops, const Handle& all, int64_t steps, int64_t lanes) {
    const int64_t threads = plan_.column_threads;
    Handle thread, turn, step, lane;
    if (plan_.keeps_order) {
      const Handles parts = sch_.split_into(all, {threads, Argument()});
      std::tie(thread, turn) = std::tie(parts[0], parts[1]);
    } else {
      const Handles parts = sch_.split_into(all, {Argument(), steps, threads, lanes});
      std::tie(turn, step, thread, lane) = std::tie(parts[0], parts[1], parts[2], parts[3]);
      Handles order{thread, turn, step};
      order.insert(order.end(), loops.tiles.begin(), loops.tiles.end());
      order.insert(plan_.rows_are_fast ? order.begin() + 3 : order.end(), lane);
      sch_.reorder(order);
    }
    if (!plan_.rows_are_fast && stage.reduces() && lanes > 1) load_by_vectors(stage, step);
    if (threads > 1) sch_.bind(thread, plan_.rows_are_fast ? "threadIdx.y" : "threadIdx.x");
    if (step && steps > 1) sch_.unroll(step);
    finish_tiles(loops.tiles);
    if (lanes > 1) stage.reduces() || plan_.rows_are_fast ? sch_.unroll(lane) : sch_.vectorize(lane);
  }

  /// Its vectors lie along the columns, or along a thread's own rows, as in a matrix of few columns.
  [[nodiscard]] int64_t lanes_in_a_step(const RowStage& stage, const Stream& stream) const {
    const Nest& nest = stage.nest;
    const auto row = std::ranges::find(stage.rows, stream.fast);
    if (row == stage.rows.end())
      return nest.aligned_lanes(stream, stage.columns, std::max<int64_t>(plan_.column_lanes / stream.pack, 1));
    if (!stream.uses(nest.axes[stage.columns.back()].var)) return 1;
    return nest.aligned_lanes(stream, {stream.fast}, power_of_two_below(plan_.tiles[row - stage.rows.begin()]));
  }

  /// The terms of a reduction are added one by one, so they pass through registers.
  void load_by_vectors(const RowStage& stage, const Handle& step) {
    for (const Stream& stream : stage.nest.streams) {
      if (stream.is_store || !stream.is_alone || stream.buffer->scope == ir::Scope::local ||
          std::ranges::any_of(stream.indices, &ir::Expr::reads_memory))
        continue;
      if (lanes_in_a_step(stage, stream) == 1) continue;
      int64_t values = std::max<int64_t>(plan_.column_lanes / stream.pack, 1);
      for (const int64_t tile : plan_.tiles) values *= tile;
      copy_to_registers(stage.nest.block, stream.buffer, step, values, true);
    }
  }

  /// Does nothing unless what the block reads in one trip of `loop` is a box of at most that many values.
  void copy_to_registers(const Handle& block, const ir::Buffer& buffer, const Handle& loop, int64_t most_values,
                         bool by_vectors) {
    sch_.attempt([&] {
      const Handle copy = sch_.cache_read(block, Value(buffer->name), "local", {block});
      sch_.compute_at(copy, loop);
      const Handles loops = loops_below(sch_, copy, loop);
      int64_t values = 1;
      for (const Handle& inner : loops) {
        values *= std::min(ir::as_integer(sch_.extent(inner)).value_or(INT64_MAX), most_values + 1);
        if (values > most_values) Scheduler::decline("a thread's part of the buffer is no small box");
      }
      for (const Handle& inner : loops) by_vectors&& inner == loops.back() ? sch_.vectorize(inner) : sch_.unroll(inner);
    });
  }

  void bind_rows(const Handles& rows) {
    Handle grid = sch_.fuse(rows);
    if (plan_.row_threads > 1) {
      Handle thread;
      std::tie(grid, thread) = sch_.split(grid, plan_.row_threads);
      sch_.bind(thread, plan_.rows_are_fast || plan_.column_threads == 1 ? "threadIdx.x" : "threadIdx.y");
    }
    sch_.bind(grid, "blockIdx.x");
  }

  Scheduler& sch_;
  RowGroup group_;
  RowPlan plan_;
};

/// A value that no row can hold is cheaper to compute again than to store. Gives whether any block is gone.
bool inline_whole_rows(Scheduler& sch, RowGroup& group, const std::vector<HeldBuffer>& held) {
  const size_t before = group.members.size();
  for (const HeldBuffer& one : held) {
    if (!one.writer || one.column_dimensions.empty() || !is_private(sch, one.buffer, blocks_of(group))) continue;
    if (!sch.attempt([&] { sch.compute_inline(one.writer); })) continue;
    std::erase_if(group.members, [&](const RowGroup::Member& member) { return member.block == one.writer; });
  }
  return group.members.size() < before;
}

void schedule_rows(Scheduler& sch, RowGroup group, RowPhase phase);

/// Leaves the first stage to combine the parts that a kernel before it computes.
void reduce_in_parts(Scheduler& sch, const RowGroup& group, const RowStage& stage, const RowPlan& plan) {
  Handles order = stage.nest.units;
  for (const std::vector<int>* axes : {&stage.rows, &stage.columns}) {
    for (const Handle& loop : stage.nest.loops_of(*axes)) order.push_back(loop);
  }
  sch.reorder(order);
  const Handle all = sch.fuse(stage.nest.loops_of(stage.columns));
  const int64_t turn = plan.column_threads * plan.column_lanes * std::min<int64_t>(plan.steps, 4);
  const auto size = ir::as_integer(sch.extent(all));
  // Parts of a symbolic row take turns, so that a short row still has many of them at work.
  const Handle part = size ? sch.split(all, round_up(ceil_div(*size, plan.parts), turn)).first
                           : sch.split_into(all, {Argument(), plan.parts, turn})[1];
  const Handle partial = sch.rfactor(part, plan.rows_are_fast ? 0 : -1);
  RowGroup first{{{partial, {}}}, {}};
  const Nest nest = nest_of(sch, partial);
  first.members[0].axes = nest.axes_along(nest.store(), false);
  schedule_rows(sch, first, RowPhase::parts);
  // The part is now the block's first axis, and its spatial axes follow.
  RowGroup rest = group;
  for (int& axis : rest.members[0].axes) {
    axis = 1 + static_cast<int>(std::count_if(stage.nest.axes.begin(), stage.nest.axes.begin() + axis,
                                              [](const Nest::Axis& other) { return !other.reduces; }));
  }
  schedule_rows(sch, rest, RowPhase::combine);
}

void schedule_rows(Scheduler& sch, RowGroup group, RowPhase phase) {
  const RowStages stages = row_stages_of(sch, group);
  const auto has_columns = [](const RowStage& stage) { return !stage.columns.empty(); };
  const auto is_long = [](const RowStage& stage) {
    return stage.nest.size_of(stage.rows) < few_rows && stage.nest.size_of(stage.columns) > long_row;
  };
  const bool is_one_reduction = stages[0].reduces() && std::none_of(stages.begin() + 1, stages.end(), has_columns);
  if (std::ranges::none_of(stages, &RowStage::reduces) && std::ranges::any_of(stages, has_columns))
    Scheduler::decline("its blocks would leave their columns to one thread");
  if (!is_one_reduction && std::ranges::any_of(stages, is_long)) Scheduler::decline("its rows are few and long");
  if (!fits_one_kernel(sch, blocks_of(group))) Scheduler::decline("it has too many buffers for one kernel");

  const std::vector<HeldBuffer> held = find_held_buffers(stages);
  const RowPlan plan = plan_rows(sch, stages, held, phase);
  if ((plan.home == RowPlan::Home::memory || plan.head > 0) && inline_whole_rows(sch, group, held))
    return schedule_rows(sch, group, phase);
  const auto is_wide = [](const RowStage& stage) {
    return !stage.reduces() &&
           stage.nest.size_of(stage.columns) > std::max<int64_t>(stage.nest.size_of(stage.rows), 64);
  };
  if (plan.column_threads == 1 && std::ranges::any_of(stages, is_wide)) Scheduler::decline("its threads are too few");
  if (plan.parts > 1 && sch.attempt([&] { reduce_in_parts(sch, group, stages[0], plan); })) return;
  RowKernel(sch, group, plan).build(stages, held);
}

}  // namespace

void schedule_row_group(Scheduler& sch, const RowGroup& group) { schedule_rows(sch, group, RowPhase::whole); }

}  // namespace stratir::autoschedule::gpu
