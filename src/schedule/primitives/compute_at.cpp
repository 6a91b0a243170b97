#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Finds values of a block's axes that include all for which it touches some boxes.
class DomainSolver {
 public:
  DomainSolver(const Block& block, Facts& facts) : axes_(iterators_of(block)), facts_(facts), domain_(axes_.size()) {}

  void add(const Box& touched, const Box& wanted) {
    Box found(axes_.size());
    is_exact_ = copy_plain_axes(touched, wanted, found) && !has_added_;
    has_added_ = true;
    if (!is_exact_ && !solve_by_inverse(touched, wanted, found)) {
      for (size_t axis = 0; axis < touched.size(); ++axis) {
        const Range& range = wanted[axis];
        solve(touched[axis].min, range.min - (touched[axis].extent - 1), range.min + range.extent - 1, found);
      }
    }
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Range& range = found[i].min ? found[i] : axes_[i].range;
      domain_[i] = domain_[i].min ? hull(domain_[i], range, facts_) : range;
    }
  }

  [[nodiscard]] Range domain(size_t axis) const { return domain_[axis].min ? domain_[axis] : axes_[axis].range; }

  /// Whether the block touches nothing but what was wanted.
  [[nodiscard]] bool is_exact() const { return is_exact_; }

 private:
  /// The usual case, in which each index is an axis of its own.
  bool copy_plain_axes(const Box& touched, const Box& wanted, Box& found) const {
    size_t copied = 0;
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t axis = 0; axis < touched.size() && !found[i].min; ++axis) {
        if (!axes_[i].var.same_as(touched[axis].min) || !is_integer(touched[axis].extent, 1)) continue;
        found[i] = wanted[axis];
        ++copied;
      }
    }
    return copied == touched.size();
  }

  bool solve_by_inverse(const Box& touched, const Box& wanted, Box& found) {
    const auto is_plain = [](const Range& range) { return range.min.as<Variable>() || range.min.as<IntLiteral>(); };
    if (!is_point(touched) || std::all_of(touched.begin(), touched.end(), is_plain)) return false;
    const auto map = IterMap::detect(first_corner(touched), axes_, {}, facts_);
    if (!map) return false;
    const Iterators offsets = make_iterators("offset", extents_of(wanted));
    const Facts::Scope scope(facts_);
    facts_.bind(offsets);
    Exprs point = first_corner(wanted);
    for (size_t axis = 0; axis < point.size(); ++axis) point[axis] = point[axis] + offsets[axis].var;
    const Substitution inverse = map->inverse(point);
    for (size_t i = 0; i < axes_.size(); ++i) {
      const auto value = inverse.find(axes_[i].var);
      if (value != inverse.end()) found[i] = relax(box_of({facts_.tidy(value->second)})[0], offsets, facts_);
    }
    return map->is_injective();
  }

  /// Narrows the axes of `index`, which lies from `first` to `last`.
  void solve(const Expr& index, const Expr& first, const Expr& last, Box& found) {
    if (uses_any(first, axes_) || index.reads_memory()) return;
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (!axes_[i].var.same_as(index)) continue;
      const Expr begin = facts_.tidy(first);
      if (!found[i].min) found[i] = {begin, facts_.tidy(facts_.tidy(last) + 1 - begin)};
      return;
    }
    const auto* node = index.as<Binary>();
    if (!node || uses_any(node->a, axes_) == uses_any(node->b, axes_)) return;
    const bool is_left = uses_any(node->a, axes_);
    const Expr& part = is_left ? node->a : node->b;
    const Expr& other = is_left ? node->b : node->a;
    if (node->op == BinaryOp::add) return solve(part, first - other, last - other, found);
    if (node->op == BinaryOp::sub) {
      return is_left ? solve(part, first + other, last + other, found)
                     : solve(part, other - last, other - first, found);
    }
    if (!facts_.at_most(integer(1), other)) return;
    if (node->op == BinaryOp::mul) return solve(part, floordiv(first + other - 1, other), floordiv(last, other), found);
    if (node->op == BinaryOp::floor_div && is_left) solve(part, first * other, last * other + other - 1, found);
  }

  Iterators axes_;
  Facts& facts_;
  Box domain_;
  bool has_added_ = false;
  bool is_exact_ = false;
};

/// Takes a block out of its loops, and gives it new ones within another.
class Move {
 public:
  Move(Program& program, const Site& block, const Site& loop)
      : program_(program), block_(block), loop_(loop), facts_(program.tree(), loop), solver_(*block.block(), facts_) {
    if (&loop.scope() != &block.scope())
      refuse(loop, cat(loop, " is in ", loop.scope(), ", and ", block, " in ", block.scope()));
    if (loop.holds(block)) refuse(loop, cat(block, " is inside ", loop, " already"));
    require_pipeline(program, block.scope());
    require_complete_or_reduction(block);
    require_self_contained(block);
    require_no_shared_leftovers();
    for (const BlockAxis& axis : block.block()->axes) bounds_.push_back(axis.domain);
  }

  /// Gives the block all that its consumers read in one trip.
  void serve_consumers() {
    if (is_output(block_))
      refuse(block_, cat(block_, " writes a result of ", block_.scope()), "use reverse_compute_at");
    const Sites consumers = require_within(consumers_of(block_), "reads its result");
    if (consumers.empty() && !producers_of(block_).empty()) refuse(block_, cat("nothing reads the result of ", block_));
    const Trip trip{program_.tree(), loop_, facts_, true};
    for (const Region& write : block_.writes()) {
      std::optional<Box> wanted;
      for (const Site* consumer : consumers) {
        for (const Region& read : consumer->reads()) {
          if (read.buffer->data != write.buffer->data) continue;
          const Box box = read.buffer == write.buffer ? trip.upper_bound(*consumer, read) : box_of(write.buffer);
          for (size_t axis = 0; wanted && axis < box.size(); ++axis)
            (*wanted)[axis] = hull((*wanted)[axis], box[axis], facts_);
          if (!wanted) wanted = box;
        }
      }
      if (wanted) solver_.add(write.ranges, *wanted);
    }
    // A predicate that is more than a guard may be what keeps the block's own reads in bounds.
    if (has_real_predicate()) keep_instances();
  }

  /// Runs the block on all that its producers write in one trip.
  void follow_producers() {
    for (const auto* regions : {&block_.reads(), &block_.writes()}) {
      for (const Region& region : *regions) require_lasting(block_, region.buffer);
    }
    const Sites producers = require_within(producers_of(block_), "writes its input");
    if (producers.empty()) refuse(block_, cat("no block writes an input of ", block_), "use compute_at");
    const Trip trip{program_.tree(), loop_, facts_};
    for (const Site* producer : producers) {
      for (const Region& read : block_.reads()) {
        const Region* write = find_region(producer->writes(), read.buffer);
        if (!write) continue;
        const auto written = write->buffer == read.buffer ? trip.exactly(*producer, *write) : std::nullopt;
        if (!written) {
          refuse(*producer, cat("what ", *producer, " writes of '", read.buffer->name, "' in one trip of ", loop_,
                                " is not known to be a box"));
        }
        solver_.add(without_padded_axes(read), written->box);
        if (!equal(predicate_, written->condition)) predicate_ = logical_and(predicate_, written->condition);
      }
    }
    keep_instances();
  }

  [[nodiscard]] bool is_exact() const { return solver_.is_exact(); }

  void finish(bool keep_unit_loops, int64_t index) {
    const size_t slot = choose_slot(index);
    Block block = *block_.block();
    block.predicate = predicate_;
    Iterators loops;
    for (size_t i = 0; i < block.axes.size(); ++i) {
      const Range range = clip(solver_.domain(i), bounds_[i], facts_);
      Expr value = range.min;
      if (keep_unit_loops || !is_integer(range.extent, 1)) {
        loops.push_back(
            make_iterator(cat("ax", loops.size()), from_zero(cast(block.axes[i].var.dtype(), range.extent))));
        facts_.bind(loops.back().var, loops.back().range);
        value = value + loops.back().var;
      }
      block.axes[i].value = cast(block.axes[i].var.dtype(), value);
      if (!equal(range.min, bounds_[i].min) || !equal(range.extent, bounds_[i].extent))
        block.predicate = conjoin(block.predicate, facts_.unless_proven_within(value, bounds_[i]));
    }
    Substitution values;
    for (const BlockAxis& axis : block.axes) values[axis.var] = axis.value;
    block.predicate = conjoin(block.predicate, facts_.unless_proven(substitute(on_axes_, values)));
    program_.insert(loop_, slot, nest(loops, Stmt(std::move(block), block_.stmt.span())));
    program_.remove(block_);
  }

 private:
  Sites require_within(Sites others, const char* relation) const {
    for (const Site* other : others) {
      if (!loop_.holds(*other)) refuse(*other, cat(*other, " ", relation, ", and is not inside ", loop_));
    }
    return others;
  }

  /// Where a guarded read can lie outside its buffer, no trip of a producer would call for that instance of the block.
  /// Such an axis counts as read in full, so that it narrows nothing.
  Box without_padded_axes(const Region& read) const {
    const auto is_guard = [](const Expr& expr) {
      return expr.as<Select>() || (expr.as<Binary>() && is_logical(expr.get<Binary>().op));
    };
    const auto is_branch = [](const Stmt& stmt) { return stmt.as<If>() || stmt.as<While>(); };
    Box box = read.ranges;
    if (!any_expr(block_.block()->body, is_guard) && !any_stmt(block_.block()->body, is_branch)) return box;
    Facts facts(program_.tree(), block_);
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const Expr& extent = read.buffer->shape[axis];
      const Expr is_outside = logical_or(le(box[axis].min + box[axis].extent, 0), ge(box[axis].min, extent));
      if (facts.may_hold({is_outside})) box[axis] = from_zero(extent);
    }
    return box;
  }

  /// What stays behind in a loop whose trips run at once no longer has a buffer for each trip.
  void require_no_shared_leftovers() const {
    for (const Site* left : block_.loops()) {
      if (left->holds(loop_) || !runs_at_once(*left)) continue;
      for (const Site* producer : producers_of(block_)) {
        if (!left->holds(*producer) || !producer->block()) continue;
        Facts facts(program_.tree(), block_.scope());
        const auto map = map_bindings(*producer->block(), iterators_of(producer->loops()), facts);
        if (map && map->determines(left->loop()->var)) continue;
        refuse(*producer,
               cat(*producer, " would stay in ", *left, ", whose trips run at once and may compute the same element"));
      }
    }
  }

  bool has_real_predicate() const {
    if (!block_.block()->predicate) return false;
    Facts facts(program_.tree(), *block_.parent);
    return facts.may_hold({is_inside(values_of(*block_.block()), bounds_), logical_not(block_.block()->predicate)});
  }

  /// Where the block has run so far, over its axes.
  Expr condition_on_axes() const {
    const Block& block = *block_.block();
    const Iterators loops = iterators_of(block_.loops());
    Facts facts(program_.tree(), block_);
    const auto map = IterMap::detect(values_of(block), loops, {}, facts);
    if (!map || !map->is_injective() || !map->is_dense() || !map->is_exact()) {
      refuse(block_,
             cat("the values of the axes for which ", block_, " runs cannot be told from its loops and its predicate"));
    }
    const Exprs axes = vars_of(iterators_of(block));
    Expr condition;
    for (size_t i = 0; i < axes.size(); ++i) {
      const IterMap::Sum& sum = map->sums()[i];
      condition = conjoin(condition, facts.unless_proven_within(
                                         axes[i], {sum.base, sum.digits.empty() ? integer(1) : sum.digits[0].extent}));
    }
    return conjoin(condition, substitute(block.predicate, map->inverse(axes)));
  }

  /// Keeps the block to the values of its axes for which it has run so far.
  void keep_instances() {
    const Site& scope = block_.scope();
    if (block_.block()->predicate && block_.block()->predicate.reads_memory())
      refuse(block_, cat("the predicate of ", block_, " reads memory"));
    const auto instances = Trip{program_.tree(), scope, facts_}.instances(block_);
    if (!instances) {
      on_axes_ = condition_on_axes();
      return;
    }
    for (size_t i = 0; i < bounds_.size(); ++i) {
      const Range &runs = instances->box[i], domain = bounds_[i];
      if (facts_.same(runs, domain)) continue;
      const Expr begin = facts_.tidy(max(runs.min, domain.min));
      const Expr end = runs.min + runs.extent, limit = domain.min + domain.extent;
      bounds_[i] = {begin, facts_.tidy((facts_.at_most(limit, end) ? limit : min(end, limit)) - begin)};
    }
    predicate_ = logical_and(predicate_, instances->condition);
  }

  size_t choose_slot(int64_t index) const {
    size_t first = 0, last = items_of(loop_.loop()->body).size();
    for (const Site* producer : producers_of(block_)) {
      if (loop_.holds(*producer)) first = std::max(first, producer->below(loop_).slot + 1);
    }
    for (const Site* consumer : consumers_of(block_)) {
      if (loop_.holds(*consumer)) last = std::min(last, consumer->below(loop_).slot);
    }
    if (first > last)
      refuse(loop_, cat("no place in ", loop_, " is after the producers of ", block_, " and before its consumers"));
    if (index == -1) return last;
    if (index == -2) return first;
    if (index < 0 || static_cast<size_t>(index) < first || static_cast<size_t>(index) > last) {
      refuse(loop_, cat("the index must be -1, -2, or from ", first, " to ", last, ", and is ", index));
    }
    return index;
  }

  Program& program_;
  const Site& block_;
  const Site& loop_;
  Facts facts_;
  DomainSolver solver_;
  Box bounds_;
  Expr predicate_;  ///< Over the loops around the new place.
  Expr on_axes_;
};

/// A reduction that is spread over the trips of `loop` must see each of its terms once, and the first one first.
void require_single_pass(const Tree& tree, const Site& block, const Site& loop) {
  Facts facts(tree, loop);
  const auto inner = map_bindings(*block.block(), iterators_of(block.loops(&loop)), facts);
  bool is_spread = !inner;
  for (size_t i = 0; inner && i < block.block()->axes.size(); ++i) {
    const BlockAxis& axis = block.block()->axes[i];
    is_spread = is_spread ||
                (axis.axis_kind == AxisKind::reduce && uses_any(inner->sums()[i].base, iterators_of(block.loops())));
  }
  if (!is_spread) return;
  Facts outside(tree, block.scope());
  const auto map = map_bindings(*block.block(), iterators_of(block.loops()), outside);
  if (!map || !map->is_dense() || !map->is_injective()) {
    refuse(block,
           cat("the trips of ", loop, " would give some terms to the reduction of ", block, " twice, or out of order"));
  }
  for (const Site* outer : block.loops()) {
    const For& header = *outer->loop();
    if (!runs_at_once(*outer) || (header.loop_kind == LoopKind::thread && is_thread_axis(header.axis))) continue;
    for (const BlockAxis& axis : block.block()->axes) {
      if (axis.axis_kind == AxisKind::reduce && uses(axis.value, header.var)) {
        refuse(*outer, cat("the reduce axis '", axis.var->name, "' of ", block, " would run over ", *outer,
                           ", whose trips run at once"));
      }
    }
  }
}

}  // namespace

void compute_at(Program& program, const Site& block, const Site& loop, bool keep_unit_loops, int64_t index) {
  Move move(program, block, loop);
  move.serve_consumers();
  move.finish(keep_unit_loops, index);
}

void reverse_compute_at(Program& program, const Site& block, const Site& loop, bool keep_unit_loops, int64_t index) {
  Move move(program, block, loop);
  move.follow_producers();
  move.finish(keep_unit_loops, index);
  if (move.is_exact() && !has_axis(*block.block(), AxisKind::reduce)) return;
  Program after = program;
  after.commit();
  const Tree& tree = after.tree();
  const Site& moved = *tree.find(block.place);
  for (const Region& read : moved.reads()) {
    if (!is_covered(tree, moved, read)) {
      refuse(block,
             cat(block, " would read a part of '", read.buffer->name, "' that another trip of ", loop, " writes"));
    }
  }
  if (has_axis(*moved.block(), AxisKind::reduce)) require_single_pass(tree, moved, *tree.find(loop.place));
  program = after;
}

}  // namespace stratir::schedule
