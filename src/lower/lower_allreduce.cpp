#include "lower/lower_allreduce.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"
#include "lower/reduction_steps.h"
#include "memory/kernels.h"
#include "memory/lifetimes.h"
#include "support/error.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

constexpr int mask_bits = 32;
/// How many values a thread combines in one pass over shared memory.
constexpr int64_t radix = 16;
/// From this many warps on, a second round of shuffles costs less than reading all their results.
constexpr int64_t min_parts_to_shuffle = 8;

/// A position among `count`, built up from the axes that vary fastest.
struct Position {
  Expr index = integer(0);
  Expr count = integer(1);

  void add(const Expr& outer_index, const Expr& outer_count) {
    index = index + outer_index * count;
    count = count * outer_count;
  }
};

/// How the threads of a block fall into the groups that are reduced.
struct Geometry {
  Geometry(const Kernel& kernel, const Exprs& threads) {
    bool is_in_run = true;
    for (const ThreadAxis name : {ThreadAxis::thread_x, ThreadAxis::thread_y, ThreadAxis::thread_z}) {
      const Kernel::Axis* axis = kernel.find(name);
      if (!axis || is_integer(axis->extent, 1)) continue;
      const bool is_reduced =
          std::any_of(threads.begin(), threads.end(), [&](const Expr& var) { return var.same_as(axis->var); });
      is_in_run = is_in_run && is_reduced;
      const Expr index = cast(dtypes::i32, axis->var), extent = cast(dtypes::i32, axis->extent);
      thread.add(index, extent);
      (is_in_run ? run : is_reduced ? apart : group).add(index, extent);
    }
  }

  Position thread;  ///< In the block. Consecutive ones make up a warp.
  Position run;     ///< Among the consecutive threads of a group.
  Position apart;   ///< Among the runs of a group.
  Position group;
};

class AllreduceWriter {
 public:
  AllreduceWriter(const Stmt& stmt, const Kernel& kernel, const Target& target, arith::Analyzer& analyzer)
      : reduce_(stmt.get<Allreduce>()),
        span_(stmt.span()),
        at_(kernel, reduce_.threads),
        target_(target),
        analyzer_(analyzer),
        warp_(target.warp_size) {}

  Stmt write() {
    const bool is_in_place = start();
    const int64_t run = as_integer(at_.run.count).value_or(0);
    if (warp_ > 1 && run > 1 && (run % warp_ == 0 || (run < warp_ && is_power_of_two(run)))) {
      const int64_t width = std::min(run, warp_);
      butterfly(width, width);
      through_shared(width);
    } else if (warp_ > 1 && run != 1 && is_integer(at_.apart.count, 1)) {
      across_ragged_warps();
    } else {
      through_shared(1);
    }
    if (!is_in_place) steps_.push_back(assign(reduce_.destinations, own_, span_));
    return sequence(std::move(steps_));
  }

 private:
  /// Gives each thread its own value. The destinations serve for that unless something else is read from them.
  bool start() {
    const Expr condition = reduce_.condition ? reduce_.condition : boolean(true);
    std::unordered_map<Var, int> accesses;
    for_each_access(Stmt(reduce_), [&](const Access& access) { ++accesses[access.buffer->data]; });
    bool is_in_place = true;
    for (size_t at = 0; at < reduce_.values.size(); ++at) {
      const auto& place = reduce_.destinations[at].get<Address>();
      is_in_place &= accesses[place.buffer->data] == 1 && place.buffer->dtype == reduce_.values[at].dtype();
      own_.push_back(load(place.buffer, place.indices, span_));
    }
    if (!is_in_place) own_ = declare_scalars("own", reduce_.values, steps_, span_);
    const Stmt given = assign(own_, reduce_.values, span_);
    steps_.push_back(is_integer(condition, 1)
                         ? given
                         : Stmt(If{condition, given, assign(own_, reduce_.reducer.identity, span_)}, span_));
    return is_in_place;
  }

  Exprs shuffled(Intrinsic kind, const Expr& mask, const Expr& lane, int64_t width) {
    Exprs values;
    for (const Expr& value : own_)
      values.push_back(call(kind, {mask, value, lane, integer(width), integer(warp_)}, span_));
    return bind_values("other", values, steps_, span_);
  }

  [[nodiscard]] Stmt absorb(const Exprs& values) const {
    return assign_combined(own_, reduce_.reducer, own_, values, span_);
  }

  Expr named(std::string_view name, const Expr& value) {
    const Expr simple = analyzer_.simplify_index(value);
    return simple.as<IntLiteral>() || simple.as_var() ? simple : bind_values(name, {simple}, steps_, span_).front();
  }

  /// Only the lanes of the thread's own group, so that other groups may be elsewhere in the program.
  Expr mask_of(const Expr& first_thread, const Expr& lanes) {
    const Expr all = constant(dtypes::u32, -1);
    if (warp_ > mask_bits) return all;
    const auto bits = [&](const Expr& count) { return cast(dtypes::u32, analyzer_.simplify_index(count)); };
    const Expr mask = binary(BinaryOp::shift_left, binary(BinaryOp::shift_right, all, bits(mask_bits - lanes)),
                             bits(floormod(first_thread, warp_)));
    return mask.as<IntLiteral>() ? mask : bind_values("mask", {mask}, steps_, span_).front();
  }

  /// Repeats the steps that `add_steps` gives, for the distances 1, 2, 4 and so on that are less than `width`.
  void for_each_distance(int64_t width, FunctionRef<void(const Expr&)> add_steps) {
    const Var step("step");
    Stmts before = std::exchange(steps_, {});
    add_steps(binary(BinaryOp::shift_left, integer(1), step));
    const Expr count = integer(std::bit_width(static_cast<uint64_t>(width - 1)));
    before.push_back(loop(step, count, sequence(std::move(steps_)), LoopKind::unrolled, span_));
    steps_ = std::move(before);
  }

  /// Each aligned set of `width` lanes ends with its total in all of them. Aligned sets of `together` lanes run it.
  void butterfly(int64_t width, int64_t together) {
    const Expr mask = mask_of(floordiv(at_.thread.index, together) * together, integer(together));
    for_each_distance(width, [&](const Expr& distance) {
      const Exprs others = shuffled(Intrinsic::shuffle_xor, mask, distance, width);
      steps_.push_back(absorb(others));
    });
    // Each lane has met the values in another order. Where that may break a tie, the first lane decides.
    const bool is_last_step = !scratch_.empty() || (is_integer(at_.apart.count, 1) && is_integer(at_.run.count, width));
    if (is_last_step && !is_plain(reduce_.reducer)) take_from_first_lane(mask, width);
  }

  void take_from_first_lane(const Expr& mask, int64_t width) {
    const Exprs totals = shuffled(Intrinsic::shuffle, mask, integer(0), width);
    steps_.push_back(assign(own_, totals, span_));
  }

  /// A run need not start or end with a warp. Its lanes in each warp are a piece, whose total goes to the first lane.
  void across_ragged_warps() {
    const Expr &thread = at_.thread.index, &run = at_.run.count, &row = at_.group.index;
    const Expr warp = floordiv(thread, warp_), start = row * run;
    const Expr first = named("first", max(start, warp * warp_)),
               end = named("end", min(start + run, (warp + 1) * warp_));
    const Expr mask = mask_of(first, end - first);
    for_each_distance(std::min(warp_, most(run)), [&](const Expr& distance) {
      const Exprs others = shuffled(Intrinsic::shuffle, mask, floormod(min(thread + distance, end - 1), warp_), warp_);
      steps_.push_back(guard(lt(thread + distance, end), absorb(others), span_));
    });
    if (is_integer(at_.group.count, 1) && most(run) <= warp_) return take_from_first_lane(mask, warp_);
    // Each piece starts a warp or a row, so their sum tells the pieces apart.
    declare_scratch(integer(ceil_div(most(at_.thread.count), warp_) + most(at_.group.count) - 1), true);
    steps_.push_back(guard(eq(thread, first), assign(scratch_at(warp + row), own_, span_), span_));
    const Expr first_warp = floordiv(start, warp_);
    gather(
        named("pieces", floordiv(start + run - 1, warp_) - first_warp + 1),
        [&](const Expr& piece) { return first_warp + row + piece; }, true);
  }

  /// Combines the totals of the sets of `width` consecutive threads.
  void through_shared(int64_t width) {
    Position part{floordiv(at_.run.index, width), floordiv(at_.run.count, width)};
    part.add(at_.apart.index, at_.apart.count);
    if (is_integer(part.count, 1)) return;
    const Expr slots = part.count * at_.group.count;
    declare_scratch(target_.has_threads ? integer(most(slots)) : slots, width > 1);
    // Neighbouring threads use neighbouring banks.
    const bool groups_are_neighbours = is_integer(at_.run.count, 1);
    const auto slot = [&](const Expr& index) {
      return groups_are_neighbours ? index * at_.group.count + at_.group.index : at_.group.index * part.count + index;
    };
    const Expr leads = width == 1 ? Expr() : eq(floormod(at_.run.index, width), 0);
    const Stmt publish = assign(scratch_at(slot(part.index)), own_, span_);
    steps_.push_back(guard(leads, publish, span_));
    Expr count = part.count;
    while (most(count) > std::max(radix, warp_)) {
      const int64_t kept = ceil_div(most(count), radix);
      Stmts before = std::exchange(steps_, {});
      gather(
          ceildiv(count - part.index, integer(kept)), [&](const Expr& step) { return slot(part.index + step * kept); },
          false);
      steps_.push_back(publish);
      count = analyzer_.simplify_index(min(count, kept));
      before.push_back(guard(logical_and(leads, lt(part.index, count)), sequence(std::move(steps_)), span_));
      steps_ = std::move(before);
    }
    const int64_t parts = as_integer(count).value_or(0);
    if (parts < min_parts_to_shuffle || parts > width || !is_power_of_two(parts)) return gather(count, slot, true);
    steps_.push_back(assign(own_, scratch_at(slot(floormod(at_.run.index, parts))), span_));
    butterfly(parts, width);
  }

  /// Combines `count` slots. The thread already holds the value of the first, unless it must `reload` it.
  void gather(const Expr& count, FunctionRef<Expr(const Expr&)> slot, bool reload) {
    if (reload) steps_.push_back(assign(own_, scratch_at(slot(integer(0))), span_));
    const Var part("part");
    const LoopKind kind = count.as<IntLiteral>() ? LoopKind::unrolled : LoopKind::serial;
    steps_.push_back(loop(part, count - 1, absorb(scratch_at(slot(part + 1))), kind, span_));
  }

  void declare_scratch(const Expr& extent, bool is_small) {
    Dict annotations;
    if (is_small) annotations.set(memory::scratch_key, true);
    for (const Expr& value : own_) {
      scratch_.emplace_back(BufferFields{
          .name = "partials", .dtype = value.dtype(), .shape = {extent}, .scope = Scope::shared, .span = span_});
      steps_.emplace(steps_.begin(), Allocate{scratch_.back(), annotations}, span_);
    }
  }

  [[nodiscard]] Exprs scratch_at(const Expr& index) const {
    Exprs places;
    for (const Buffer& buffer : scratch_) places.push_back(load(buffer, {index}, span_));
    return places;
  }

  /// The greatest value of a number of threads. A launch with more than the target has is refused.
  [[nodiscard]] int64_t most(const Expr& count) const {
    if (const auto known = as_integer(count)) return *known;
    return std::min(analyzer_.bounds(count).max, target_.has_threads ? target_.max_threads_per_block : radix);
  }

  const Allreduce& reduce_;
  Span span_;
  Geometry at_;
  const Target& target_;
  arith::Analyzer& analyzer_;
  int64_t warp_;
  Exprs own_;
  std::vector<Buffer> scratch_;
  Stmts steps_;
};

bool is_allreduce(const Stmt& stmt) { return stmt.as<Allreduce>() != nullptr; }

Stmt lower_in(const Stmt& root, const Kernel& kernel, const Target& target, arith::Analyzer& analyzer) {
  const arith::Analyzer::Scope scope(analyzer);
  for (const Kernel::Axis& axis : kernel.axes) analyzer.bind(axis.var, {constant(axis.var.dtype(), 0), axis.extent});
  return rewrite_stmts(root, [&](const Stmt& stmt) {
    return is_allreduce(stmt) ? arith::simplify(AllreduceWriter(stmt, kernel, target, analyzer).write(), analyzer)
                              : stmt;
  });
}

}  // namespace

Function lower_allreduce(const Function& function, const Target& target) {
  if (!any_stmt(function.body, &is_allreduce)) return function;
  arith::Analyzer analyzer(function);
  const Function lowered = memory::rewrite_kernels(
      function, [&](const Stmt& kernel) { return lower_in(kernel, as_kernel(kernel), target, analyzer); });
  // One that stands outside all thread loops has a single thread.
  return lowered.with_body(lower_in(lowered.body, {}, target, analyzer));
}

}  // namespace stratir::lower
