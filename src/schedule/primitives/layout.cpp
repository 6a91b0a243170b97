#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// An index map over a box that starts at zero.
class Mapping {
 public:
  Mapping(const IndexMap& layout, const Iterators& inputs, Facts& facts) : inputs_(inputs), facts_(facts) {
    const Facts::Scope scope(facts);
    facts.bind(inputs);
    results_ = layout(vars_of(inputs));
    for (const Expr& index : results_) {
      if (!index.dtype().is_integer() || index.dtype().is_vector())
        refuse(cat("the index map gives ", index, ", which is no integer"));
    }
    map_ = IterMap::detect(results_, inputs, {}, facts);
    for (size_t i = 0; i < results_.size(); ++i) {
      const Range range = relax(box_of({results_[i]})[0], inputs, facts);
      if (!range.min || !facts.at_most(integer(0), range.min))
        refuse(cat("the index ", results_[i], " may be negative, or has no bound"));
      const auto* remainder = results_[i].as<Binary>();
      const bool is_tile = remainder && remainder->op == BinaryOp::floor_mod && !uses_any(remainder->b, inputs);
      shape_.push_back(is_tile ? remainder->b : facts.tidy(range.min + range.extent));
    }
  }

  [[nodiscard]] const Exprs& shape() const { return shape_; }
  [[nodiscard]] const Exprs& results() const { return results_; }

  void require_injective() const {
    if (!map_ || !map_->is_injective())
      refuse(cat("the index map gives (", join(results_), "), which is not known to keep different indices apart"));
  }

  [[nodiscard]] bool has_padding() const {
    Exprs extents;
    for (const Iterator& input : inputs_) extents.push_back(input.range.extent);
    return !facts_.same(product(extents), product(shape_));
  }

  [[nodiscard]] Substitution inverse(const Iterators& outputs) const { return map_->inverse(vars_of(outputs)); }

  /// Whether a place in the new shape has an index that maps to it. `facts` knows `outputs`.
  [[nodiscard]] Expr is_used(const Iterators& outputs) const {
    const Substitution values = inverse(outputs);
    Expr condition;
    for (const auto& [var, range] : inputs_)
      condition = logical_and(condition, facts_.unless_proven_within(values.at(var), range));
    for (size_t i = 0; i < results_.size(); ++i) {
      condition = logical_and(condition,
                              facts_.unless_proven(eq(facts_.tidy(substitute(results_[i], values)), outputs[i].var)));
    }
    return condition ? condition : boolean(true);
  }

 private:
  Iterators inputs_;
  Facts& facts_;
  Exprs results_;
  Exprs shape_;
  std::optional<IterMap> map_;
};

/// Simplifies the indices of a buffer, or of all buffers, with the ranges of the loops and axes around them.
class IndexTidier final : public Rewriter {
 public:
  IndexTidier(Facts& facts, FunctionRef<void(Buffer&, Exprs&)> change) : facts_(facts), change_(change) {}

 private:
  Expr visit(const Expr& expr) override {
    const Expr inner = descend(expr);
    return inner.as<Load>() ? changed(inner.get<Load>(), inner) : inner;
  }
  Stmt visit(const Stmt& stmt) override {
    const Stmt inner = descend(stmt);
    return inner.as<Store>() ? changed(inner.get<Store>(), inner) : inner;
  }
  Stmt visit_body(const Stmt& body, const For& loop) override {
    return within({{loop.var, {loop.min, loop.extent}}}, body);
  }
  Stmt visit_body(const Stmt& body, const Block& block) override { return within(iterators_of(block), body); }

  Stmt within(Iterators iterators, const Stmt& body) {
    // An axis with one value keeps its name in the indices.
    std::erase_if(iterators, [](const Iterator& iterator) { return is_integer(iterator.range.extent, 1); });
    const Facts::Scope scope(facts_);
    facts_.bind(iterators);
    return visit(body);
  }

  template <class Fields, class Node>
  Node changed(Fields access, const Node& node) {
    change_(access.buffer, access.indices);
    return Node(std::move(access), node.span());
  }

  Facts& facts_;
  FunctionRef<void(Buffer&, Exprs&)> change_;
};

/// Stores the pad value after the last writer, or else states that the caller has done so.
void add_padding(Program& program, const Site& owner, const Buffer& buffer, const Mapping& mapping,
                 const IndexMap& pad_value, Facts& facts) {
  const Sites writers = writers_of(owner, buffer);
  Stage stage{cat("buffer_", buffer->name, writers.empty() ? "_assumptions" : "_padding"),
              make_iterators("axis", buffer->shape),
              make_iterators("v_axis", buffer->shape),
              {},
              {},
              {}};
  facts.bind(stage.axes);
  const Exprs point = vars_of(stage.axes);
  const Exprs values = pad_value.params.empty() ? pad_value.results : pad_value(point);
  if (values.size() != 1) refuse("the pad value must be one value");
  if (values[0].reads_memory()) refuse("the pad value must not read a buffer");
  const Span& span = buffer->span;
  const Expr value = cast(buffer->dtype, values[0]), is_used = mapping.is_used(stage.axes);
  stage.body =
      writers.empty()
          ? Stmt(Evaluate{call(Intrinsic::assume, {logical_or(is_used, eq(load(buffer, point, span), value))})}, span)
          : guard(logical_not(is_used), store(buffer, point, value, span), span);
  program.insert(owner, writers.empty() ? 0 : writers.back()->below(owner).slot + 1,
                 make_stage(program, std::move(stage), span).first);
}

/// The loops of a block, which must be bound one to each of its axes and hold nothing else.
Sites own_loops(const Site& block, Facts& facts) {
  const Block& fields = *block.block();
  const Sites loops = block.loops();
  bool fits = loops.size() == fields.axes.size() && !fields.predicate && !block.guarded;
  for (size_t i = 0; fits && i < loops.size(); ++i) {
    const For& loop = *loops[i]->loop();
    fits = loops[i]->holds_only(block.below(*loops[i])) && fields.axes[i].value.same_as(loop.var) &&
           is_integer(loop.min, 0) && facts.same(Range{loop.min, loop.extent}, fields.axes[i].domain);
  }
  if (!fits)
    refuse(block, cat(block, " must stand alone in one loop for each of its axes, over its whole domain"),
           "apply this before the loops are changed");
  for (const Site* loop : loops) require_plain_loop(*loop);
  return loops;
}

AxisKind kind_of(const Site& block, const Expr& index) {
  std::optional<AxisKind> kind;
  for (const BlockAxis& axis : block.block()->axes) {
    if (!uses(index, axis.var)) continue;
    if (kind && *kind != axis.axis_kind) refuse(block, cat("the index ", index, " mixes spatial and reduce axes"));
    kind = axis.axis_kind;
  }
  return kind.value_or(AxisKind::spatial);
}

bool is_product_of_loads(const Expr& expr) {
  const auto* product = expr.as<Binary>();
  if (product && product->op == BinaryOp::mul)
    return is_product_of_loads(product->a) && is_product_of_loads(product->b);
  return expr.as<Cast>() ? is_product_of_loads(expr.get<Cast>().value)
                         : expr.as<Load>() || expr.as<IntLiteral>() || expr.as<FloatLiteral>();
}

/// Padded terms of a reduction must add nothing.
void require_zero_terms(const Site& block, const Var& axis) {
  const auto* store = block.block()->body.as<Store>();
  const auto* sum = store ? store->value.as<Binary>() : nullptr;
  if (!sum || sum->op != BinaryOp::add || !equal(sum->a, load(store->buffer, store->indices)) ||
      !is_product_of_loads(sum->b) || !uses(sum->b, axis)) {
    refuse(block,
           cat("zeros along '", axis->name, "' would change the result of ", block, ", which is no sum of products"));
  }
}

void require_whole_result(const Tree& tree, const Site& block, const Region& write, Facts& facts) {
  const auto written = Trip{tree, block.scope(), facts}.exactly(block, write);
  if (!written || !written->is_whole(write.buffer, facts))
    refuse(block, cat(block, " may write only a part of '", write.buffer->name, "'"));
}

/// A larger copy of a buffer that a block indexes by its axes.
Buffer add_padded_copy(Program& program, const Site& block, const Buffer& buffer, const Exprs& shape, bool is_result) {
  const Buffer padded = buffer_like(buffer, buffer->name + "_pad", shape, buffer->scope);
  const Exprs& extents = is_result ? buffer->shape : shape;
  Stage stage{padded->name, make_iterators("i", extents), make_iterators("v", extents), {}, {}, {}};
  const Exprs point = vars_of(stage.axes);
  const Span& span = block.stmt.span();
  Expr inside;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!equal(shape[axis], buffer->shape[axis])) inside = logical_and(inside, lt(point[axis], buffer->shape[axis]));
  }
  stage.body = is_result
                   ? store(buffer, point, load(padded, point, span), span)
                   : store(padded, point,
                           if_then_else(inside, load(buffer, point, span), constant(buffer->dtype, 0), span), span);
  const Stmt copy = make_stage(program, std::move(stage), span).first;
  program.allocate(block.scope(), padded);
  (is_result ? insert_after : insert_before)(program, block.below(block.scope()), copy);
  return padded;
}

}  // namespace

void transform_layout(Program& program, const Site& block, const Buffer& buffer, const IndexMap& layout,
                      const std::optional<IndexMap>& pad_value, bool assume_injective) {
  const Tree& tree = program.tree();
  const Site* owner = find_owner(block, buffer);
  const auto& params = tree.function().params;
  if (!owner &&
      std::none_of(params.begin(), params.end(), [&](const Param& param) { return param.buffer == buffer; })) {
    refuse(block, cat("'", buffer->name, "' is a view of another buffer"));
  }
  if (!owner) owner = &tree.sites().front();
  if (uses_pointer(owner->stmt, buffer) || is_matched(owner->stmt, buffer) || !buffer->strides.empty()) {
    refuse(block, cat("'", buffer->name, "' has strides, or is reached through a pointer or a view"));
  }
  Facts facts(tree, *owner);
  const Mapping mapping(layout, make_iterators("i", buffer->shape), facts);
  if (!assume_injective || pad_value) mapping.require_injective();
  if (!assume_injective && !pad_value && mapping.has_padding()) {
    refuse(block, cat("'", buffer->name, "' would get the shape (", join(mapping.shape()), "), which has padding"),
           "give a pad_value");
  }
  const Buffer changed = buffer.with_shape(mapping.shape());
  const auto change = [&](Buffer& accessed, Exprs& indices) {
    if (accessed != buffer) return;
    if (!indices.empty() && indices.back().dtype().is_vector())
      refuse(block, cat("'", buffer->name, "' is accessed by vectors"));
    accessed = changed;
    indices = layout(indices);
    for (Expr& index : indices) index = facts.tidy(index);
  };
  program.update_block(*owner, [&](Block& home) {
    std::replace(home.buffers.begin(), home.buffers.end(), buffer, changed);
    home.body = infer_again(tree, IndexTidier(facts, change).rewrite(home.body), buffer);
    if (home.init) home.init = infer_again(tree, IndexTidier(facts, change).rewrite(home.init), buffer);
    if (find_region(home.reads, buffer) || find_region(home.writes, buffer)) home = tree.with_inferred_regions(home);
  });
  program.replace_parameter(buffer, changed);
  if (pad_value && mapping.has_padding()) add_padding(program, *owner, changed, mapping, *pad_value, facts);
}

void transform_block_layout(Program& program, const Site& block, const IndexMap& layout) {
  Facts facts(program.tree(), block.scope());
  const Sites loops = own_loops(block, facts);
  if (!is_elementwise(block) && !is_accumulation(block))
    refuse(block, cat("the runs of ", block, " may depend on their order"));
  const Mapping mapping(layout, iterators_of(*block.block()), facts);
  mapping.require_injective();
  if (mapping.has_padding())
    refuse(block, cat("the axes would get the extents (", join(mapping.shape()), "), which have padding"));
  const Iterators new_loops = make_iterators("ax", mapping.shape()), axes = make_iterators("v", mapping.shape());
  const Substitution values = mapping.inverse(axes);
  Block changed = *block.block();
  changed.axes.clear();
  for (size_t i = 0; i < axes.size(); ++i) {
    changed.axes.push_back({axes[i].var, kind_of(block, mapping.results()[i]), axes[i].range, new_loops[i].var});
  }
  const auto tidy = [&](Buffer& /*buffer*/, Exprs& indices) {
    for (Expr& index : indices) index = facts.tidy(index);
  };
  const Stmt moved = IndexTidier(facts, tidy).rewrite(substitute(Stmt(std::move(changed), block.stmt.span()), values));
  changed = moved.get<Block>();
  for (auto* regions : {&changed.reads, &changed.writes}) {
    for (Region& region : *regions) {
      for (Range& range : region.ranges) range = facts.tidy(range);
    }
  }
  program.replace(loops.empty() ? block : *loops[0], nest(new_loops, Stmt(std::move(changed), block.stmt.span())));
}

void reorder_axes(Program& program, const Site& block, const std::vector<int64_t>& order) {
  const auto& old = block.block()->axes;
  bool fits = order.size() == old.size();
  for (size_t i = 0; i < old.size(); ++i)
    fits = fits && std::count(order.begin(), order.end(), static_cast<int64_t>(i)) == 1;
  if (!fits) refuse(block, cat("[", join(order), "] is not an order of its ", old.size(), " axes"));
  program.update_block(block, [&](Block& changed) {
    for (size_t i = 0; i < old.size(); ++i) changed.axes[i] = old[order[i]];
  });
}

void pad_einsum(Program& program, const Site& block, const std::vector<int64_t>& padding) {
  Facts facts(program.tree(), block.scope());
  const Sites loops = own_loops(block, facts);
  require_complete_or_reduction(block);
  Block changed = *block.block();
  if (padding.size() != loops.size() ||
      std::any_of(padding.begin(), padding.end(), [](int64_t one) { return one <= 0 || one > INT32_MAX; })) {
    refuse(block,
           cat("it takes a positive multiple for each of the ", loops.size(), " axes, and got [", join(padding), "]"));
  }
  Substitution extents;
  for (size_t i = 0; i < loops.size(); ++i) {
    BlockAxis& axis = changed.axes[i];
    const Expr extent = facts.tidy(floordiv(axis.domain.extent + (padding[i] - 1), padding[i]) * padding[i]);
    if (facts.same(extent, axis.domain.extent)) continue;
    if (axis.axis_kind == AxisKind::reduce) require_zero_terms(block, axis.var);
    extents[axis.var] = axis.domain.extent = extent;
  }
  std::vector<std::pair<Buffer, Buffer>> copies;
  for (const bool is_result : {false, true}) {
    for (const Region& region : is_result ? block.writes() : block.reads()) {
      if (!is_result && find_region(block.writes(), region.buffer)) continue;
      const Exprs indices = only_indices(block, region.buffer);
      Exprs shape = region.buffer->shape;
      for (size_t i = 0; i < indices.size(); ++i) {
        for (const BlockAxis& axis : block.block()->axes) {
          if (!extents.contains(axis.var) || !uses(indices[i], axis.var)) continue;
          if (!indices[i].same_as(axis.var) || !facts.same(shape[i], axis.domain.extent)) {
            refuse(block,
                   cat("'", axis.var->name, "' does not run over just one whole axis of '", region.buffer->name, "'"));
          }
          shape[i] = extents.at(axis.var);
        }
      }
      if (equal(shape, region.buffer->shape)) continue;
      if (is_result) require_whole_result(program.tree(), block, region, facts);
      copies.emplace_back(region.buffer, add_padded_copy(program, block, region.buffer, shape, is_result));
    }
  }
  std::vector<For> headers;
  for (size_t i = 0; i < loops.size(); ++i) {
    headers.push_back(*loops[i]->loop());
    headers.back().extent = cast(headers.back().var.dtype(), changed.axes[i].domain.extent);
  }
  Stmt result = nest(std::move(headers), Stmt(std::move(changed), block.stmt.span()));
  for (const auto& [from, to] : copies) result = redirect(result, from, to);
  program.replace(block.below(block.scope()), result);
}

}  // namespace stratir::schedule
