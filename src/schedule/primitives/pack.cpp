#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Stages what a block touches within a loop in a buffer that has one axis for each of the loops from there inwards.
class Packer {
 public:
  Packer(Program& program, const Site& site, const Site& loop)
      : program_(program), site_(site), loop_(loop), block_(*site.block()), loops_(site.loops()) {
    if (!loop.holds(site) || &loop.scope() != &site.scope())
      refuse(loop, cat(loop, " is not one of the loops of ", site));
    require_self_contained(site);
    require_single_store(site);
    if (!is_elementwise(site) && !is_accumulation(site))
      refuse(site, cat("the runs of ", site, " may depend on their order"));
    if (block_.predicate && block_.predicate.reads_memory())
      refuse(site, cat("the predicate of ", site, " reads memory"));
    check_loops();
    bind_axes_to_loops();
  }

  Place pack_read(const Buffer& source, const Site* innermost) {
    if (!writers_of(loop_, source).empty()) refuse(site_, cat("'", source->name, "' is written within ", loop_));
    const Expr value = block_.body.get<Store>().value;
    const Expr read = choose_load(value, source);
    choose_packed_loops(read.get<Load>().indices);
    if (innermost) put_last(*innermost);
    find_operand(value, read, is_accumulation(site_));
    const Buffer packed = make_buffer(source, operand_.dtype());
    block_.body = rewrite_exprs(block_.body, [&](const Expr& expr) {
      return equal(expr, operand_) ? load(packed, position_, expr.span()) : expr;
    });
    return finish(packed, store(packed, position_, operand_, span()), false);
  }

  Place pack_write(const Buffer& result, const Site* innermost) {
    const Exprs indices = substitute(only_indices(site_, result), new_axes_);
    require_finished_result(result);
    for (const Expr& index : indices) {
      if (may_change_within(index, loop_))
        refuse(site_, cat("the index ", index, " of '", result->name, "' may change within ", loop_));
    }
    choose_packed_loops(indices);
    const Buffer packed = make_buffer(result, result->dtype);
    for (Stmt* part : {&block_.init, &block_.body}) {
      if (!*part) continue;
      *part = rewrite_accesses(*part, [&](Buffer& buffer, Exprs& at) {
        if (buffer == result) std::tie(buffer, at) = std::tie(packed, position_);
      });
    }
    const Stmt copy = store(result, indices, load(packed, position_, span()), span());
    if (innermost) put_last(*innermost);
    return finish(packed, copy, true);
  }

 private:
  [[nodiscard]] const Span& span() const { return site_.stmt.span(); }

  void check_loops() const {
    const Iterators all = iterators_of(loops_);
    for (const Site* loop : loops_) {
      const For& header = *loop->loop();
      if (!is_integer(header.min, 0) || header.extent.reads_memory() || uses_any(header.extent, all))
        refuse(*loop, cat(*loop, " must start at 0, and its extent must not depend on other loops or on memory"));
      if (loop_.holds(*loop) && header.loop_kind == LoopKind::thread)
        refuse(*loop, cat(*loop, " is bound to threads, which cannot share a local buffer"), "use cache_read");
      if (runs_over(block_, AxisKind::reduce, *loop) && runs_over(block_, AxisKind::spatial, *loop))
        refuse(*loop, cat("both a spatial and a reduce axis of ", site_, " run over ", *loop));
    }
    require_no_jumps(loop_);
  }

  /// The init must run in the first trip of the reduce loops, and in no other.
  void require_plain_reduction() const {
    Facts facts(program_.tree(), site_.scope());
    const auto map = map_bindings(*site_.block(), iterators_of(loops_), facts);
    if (!map || !map->is_injective()) refuse(site_, cat("several trips of its loops may run ", site_, " for one term"));
    const Substitution first_trip = at_start(iterators_of(loops_));
    for (const BlockAxis& axis : block_.axes) {
      if (axis.axis_kind == AxisKind::reduce && !facts.same(substitute(axis.value, first_trip), axis.domain.min))
        refuse(site_, cat("the reduce axis '", axis.var->name, "' does not start in the first trip of its loops"));
    }
  }

  /// The packed buffer is indexed by loops, which a block can name only through axes of their own.
  void bind_axes_to_loops() {
    std::vector<BlockAxis> axes;
    Substitution of_loops;
    bool is_bound_so = true;
    for (const Site* loop : loops_) {
      const For& header = *loop->loop();
      const bool reduces = runs_over(block_, AxisKind::reduce, *loop);
      if (!reduces && !runs_over(block_, AxisKind::spatial, *loop)) continue;
      const Var axis("v_" + header.var->name, header.var.dtype());
      is_bound_so = is_bound_so && axes.size() < block_.axes.size() &&
                    block_.axes[axes.size()].value.same_as(header.var) &&
                    equal(block_.axes[axes.size()].domain.min, header.min);
      axes.push_back({axis, reduces ? AxisKind::reduce : AxisKind::spatial, from_zero(header.extent), header.var});
      of_loops[header.var] = axis;
      axis_loops_.push_back(loop);
    }
    if (is_accumulation(site_) && !(is_bound_so && axes.size() == block_.axes.size())) require_plain_reduction();
    const Iterators outside = iterators_of(site_.scope().loops(&program_.tree().sites().front()));
    for (const BlockAxis& axis : block_.axes) {
      if (uses_any(axis.value, outside))
        refuse(site_, cat("the axis '", axis.var->name, "' is bound to a loop outside ", site_.scope()));
      if (axis.value.reads_memory()) refuse(site_, cat("the axis '", axis.var->name, "' is bound to a load"));
      new_axes_[axis.var] = substitute(axis.value, of_loops);
    }
    block_.axes = std::move(axes);
    block_.body = substitute(block_.body, new_axes_);
    if (block_.init) block_.init = substitute(block_.init, new_axes_);
  }

  /// Of several loads, as in `X[i, k] * X[j, k]`, the one that the innermost loop moves.
  [[nodiscard]] Expr choose_load(const Expr& value, const Buffer& source) const {
    Exprs loads;
    for_each_expr(value, [&](const Expr& part) {
      const auto is_same = [&](const Expr& known) { return equal(known, part); };
      if (part.as<Load>() && part.get<Load>().buffer == source && std::ranges::none_of(loads, is_same))
        loads.push_back(part);
    });
    if (loads.size() > 1 && !block_.axes.empty())
      std::erase_if(loads, [&](const Expr& read) { return !uses(read, block_.axes.back().var); });
    if (loads.size() != 1 || loads[0].dtype().is_vector())
      refuse(site_, cat("the value that ", site_, " stores does not read just one element of '", source->name, "'"));
    return loads[0];
  }

  void choose_packed_loops(const Exprs& indices) {
    for (size_t i = 0; i < block_.axes.size(); ++i) {
      const BlockAxis& axis = block_.axes[i];
      if (!loop_.holds(*axis_loops_[i])) continue;
      if (std::none_of(indices.begin(), indices.end(), [&](const Expr& index) { return uses(index, axis.var); })) {
        other_axes_.push_back({axis.var, axis.domain});
        continue;
      }
      packed_loops_.push_back(axis_loops_[i]);
      position_.push_back(axis.var);
    }
  }

  void put_last(const Site& loop) {
    const auto at = std::ranges::find(packed_loops_, &loop) - packed_loops_.begin();
    if (at == std::ssize(packed_loops_)) refuse(loop, cat(loop, " is not one of the loops that are packed"));
    std::rotate(packed_loops_.begin() + at, packed_loops_.begin() + at + 1, packed_loops_.end());
    std::rotate(position_.begin() + at, position_.begin() + at + 1, position_.end());
  }

  [[nodiscard]] bool can_compute_ahead(const Expr& expr) const {
    return !uses_any(expr, other_axes_) && !may_change_within(expr, loop_) && !any_expr(expr, [&](const Expr& part) {
      return part.dtype().is_handle() || (part.as_var() && program_.tree().defines_within(part.as_var(), loop_));
    });
  }

  /// The largest part of `expr` around the load that the packed loops alone decide. It stops short of a reduction's
  /// whole term, which would leave the block nothing to multiply.
  void find_operand(const Expr& expr, const Expr& read, bool is_term) {
    const Buffer& source = read.get<Load>().buffer;
    const auto is_source = [&](const Expr& part) { return equal(part, read); };
    if (!any_expr(expr, is_source)) return;
    const auto* pair = expr.as<Binary>();
    const bool is_product = pair && pair->op == BinaryOp::mul && pair->a.reads_memory() && pair->b.reads_memory();
    if (!(is_term && is_product) && can_compute_ahead(expr)) {
      if (operand_ && !equal(operand_, expr)) refuse(site_, cat(site_, " uses '", source->name, "' in several ways"));
      operand_ = expr;
      return;
    }
    if (is_source(expr) || (expr.as<Select>() && expr.get<Select>().lazy) || (pair && is_logical(pair->op)))
      refuse(site_, cat("what ", site_, " reads of '", source->name, "' is not known before ", loop_));
    for_each_child(expr, [&](const Expr& child) { find_operand(child, read, is_term && !is_product); });
  }

  void require_finished_result(const Buffer& result) const {
    for (const Site* other : loop_.leaves()) {
      if (other != &site_ && (find_region(other->reads(), result) || find_region(other->writes(), result)))
        refuse(*other, cat(*other, " touches '", result->name, "' within ", loop_));
    }
    if (block_.init ? init_keeps_result(*site_.block()) : !is_elementwise(site_))
      refuse(site_, cat(site_, " also reads what '", result->name, "' held before"));
    for (const Site* outer : loop_.loops()) {
      if (runs_over(block_, AxisKind::reduce, *outer))
        refuse(*outer, cat("a reduce axis of ", site_, " runs over ", *outer, ", which is outside ", loop_));
    }
  }

  [[nodiscard]] Buffer make_buffer(const Buffer& model, DType dtype) const {
    Exprs shape;
    for (const Site* loop : packed_loops_) shape.push_back(loop->loop()->extent);
    return Buffer({model->name + "_packed", dtype, std::move(shape), Scope::local});
  }

  /// The parts of the block's predicate that say which places of the packed buffer it touches.
  [[nodiscard]] Expr copy_condition(const Stmt& copy, bool is_write) const {
    Sites others = site_.loops(loop_.parent);
    std::erase_if(others, [&](const Site* loop) { return std::ranges::count(packed_loops_, loop) > 0; });
    const Iterators dropped = iterators_of(others), packed = iterators_of(packed_loops_);
    Facts outside(program_.tree(), *loop_.parent);
    Expr condition;
    for (const Expr& part : conjuncts(block_.predicate)) {
      if (!uses_any(part, dropped)) {
        condition = conjoin(condition, part);
        continue;
      }
      if (uses_any(part, packed))
        refuse(site_, cat("the condition ", part, " is on both the loops that are packed and others"));
      // To read more than the block does no harm, unless the condition is what keeps the index in bounds.
      const auto may_guard = [&](const BlockAxis& axis) {
        return uses(copy, axis.var) && uses(part, axis.value.as_var());
      };
      if (!is_write && std::ranges::none_of(block_.axes, may_guard)) continue;
      Facts facts(program_.tree(), *site_.parent);
      const Expr at_first = substitute(part, at_start(dropped));
      if (facts.may_hold({part, logical_not(at_first)}))
        refuse(site_, cat("the condition ", part, " may skip the first term of ", site_));
      condition = conjoin(condition, outside.unless_proven(at_first));
    }
    // A reduction with no terms writes nothing.
    for (const Iterator& loop : is_write ? dropped : Iterators())
      condition = conjoin(condition, outside.unless_proven_lt(integer(0), loop.range.extent));
    return condition;
  }

  Place finish(const Buffer& packed, const Stmt& copy, bool is_write) {
    Substitution values;
    std::vector<For> headers;
    for (const Site* loop : packed_loops_) {
      headers.push_back(copy_header(*loop->loop(), cat("ax", headers.size()), values));
      headers.back().annotations = {};
    }
    Block stage{.name = packed->name, .predicate = copy_condition(copy, is_write), .body = copy};
    Substitution of_loops;
    for (const BlockAxis& axis : block_.axes) {
      if (!uses(copy, axis.var) && !(stage.predicate && uses(stage.predicate, axis.value.as_var()))) continue;
      stage.axes.push_back({axis.var, AxisKind::spatial, axis.domain, axis.value});
      of_loops[axis.value.as_var()] = axis.var;
    }
    // As a branch it lets the copy's loops be reordered. As a predicate it lets a consumer be inlined.
    const Expr over_axes = substitute(stage.predicate, of_loops);
    if (!is_write && over_axes && !uses_any(over_axes, iterators_of(loops_))) {
      stage.body = guard(over_axes, copy);
      stage.predicate = {};
    }
    const Tree& tree = program_.tree();
    stage = tree.with_inferred_regions(std::move(stage));
    const Place place = program_.number(stage);
    const Stmt copies = nest(std::move(headers), renew_definitions(Stmt(std::move(stage), span()), values));
    program_.replace(site_, Stmt(tree.with_inferred_regions(block_), span()));
    insert_before(program_, loop_, Stmt(Allocate{packed}, span()));
    (is_write ? insert_after : insert_before)(program_, loop_, copies);
    return place;
  }

  Program& program_;
  const Site& site_;
  const Site& loop_;
  Block block_;  ///< With one axis for each loop.
  Sites loops_;
  Sites axis_loops_;       ///< The loop of each new axis.
  Substitution new_axes_;  ///< The old axes, over the new ones.
  Sites packed_loops_;
  Exprs position_;        ///< The axes of the packed loops.
  Iterators other_axes_;  ///< Those of the other loops within `loop_`.
  Expr operand_;
};

}  // namespace

Place pack_read(Program& program, const Site& block, const Buffer& read, const Site& loop, const Site* innermost) {
  return Packer(program, block, loop).pack_read(read, innermost);
}

Place pack_write(Program& program, const Site& block, const Buffer& written, const Site& loop, const Site* innermost) {
  return Packer(program, block, loop).pack_write(written, innermost);
}

}  // namespace stratir::schedule
