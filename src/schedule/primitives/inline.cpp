#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

const Store& only_store(const Site& block) {
  if (block.block()->body.as<Store>() && (block.writes().size() != 1 || !block.block()->matches.empty()))
    refuse(block, cat(block, " must write one buffer, and use no views"));
  const Store& store = require_single_store(block);
  if (!block.block()->buffers.empty() || block.block()->init)
    refuse(block, cat("the body of ", block, " is not a single store"));
  return store;
}

void require_temporary(const Site& producer, const Buffer& buffer) {
  const Site& scope = producer.scope();
  if (!allocates(scope, buffer))
    refuse(producer, cat("'", buffer->name, "' is a result of ", scope, ", so it must still be written"));
  if (uses_pointer(scope.block()->body, buffer) || is_matched(scope.block()->body, buffer)) {
    refuse(producer, cat("'", buffer->name, "' is reached through a pointer or a view"));
  }
  for_each_access(scope.stmt, [&](const Access& access) {
    if (access.buffer != buffer) return;
    for (const Expr& index : access.indices) {
      if (index.dtype().is_vector()) refuse(producer, cat("'", buffer->name, "' is accessed by vectors"));
      if (index.has_effect()) refuse(producer, cat("the index ", index, " of '", buffer->name, "' has effects"));
    }
  });
}

/// Gives the axes of a block from the indices of one of its accesses.
class Inverse {
 public:
  Inverse(const Site& block, const Buffer& buffer, Exprs indices, const Exprs& needed, Facts& facts)
      : axes_(iterators_of(*block.block())),
        indices_(std::move(indices)),
        map_(IterMap::detect(indices_, axes_, {}, facts)) {
    const auto is_known = [&](const Iterator& axis) {
      return map_->determines(axis.var) ||
             std::none_of(needed.begin(), needed.end(), [&](const Expr& expr) { return uses(expr, axis.var); });
    };
    if (!map_ || !std::all_of(axes_.begin(), axes_.end(), is_known)) {
      refuse(block, cat("the axes of ", block, " cannot be told from the indices of ", buffer->name, "[",
                        join(indices_), "]"));
    }
  }

  [[nodiscard]] Substitution at(const Exprs& point) const {
    Substitution values = map_->inverse(point);
    for (size_t i = 0; i < indices_.size(); ++i) {
      if (uses_any(indices_[i], axes_) && indices_[i].as<Variable>()) values[indices_[i].as_var()] = point[i];
    }
    return values;
  }

  [[nodiscard]] const IterMap& map() const { return *map_; }

 private:
  Iterators axes_;
  Exprs indices_;
  std::optional<IterMap> map_;
};

/// Drops a buffer from its scope, and infers again the regions of the blocks that named it.
void drop_buffer(Program& program, const Site& scope, const Buffer& buffer, FunctionRef<Stmt(const Stmt&)> change) {
  program.update_block(scope, [&](Block& home) {
    std::erase(home.buffers, buffer);
    home.body = infer_again(program.tree(), change(home.body), buffer);
  });
}

/// The one buffer that a block reads and another in its scope writes. Those that are finished before the loops of
/// `producer` begin do not count.
Buffer only_input(const Site& block, const Site* producer) {
  Buffer found;
  for (const Region& read : block.reads()) {
    const Sites writers = writers_of(block.scope(), read.buffer);
    if (read.buffer == found || writers.empty()) continue;
    if (producer && writers.back()->order < producer->below(block.scope()).order) continue;
    if (producer && writers[0] != producer)
      refuse(*writers[0], cat(*writers[0], " writes '", read.buffer->name, "' too late for ", *producer));
    if (found)
      refuse(block, cat(block, " reads both '", found->name, "' and '", read.buffer->name, "' from other blocks"));
    found = read.buffer;
  }
  if (!found) refuse(block, cat(block, " reads nothing that another block writes"));
  return found;
}

/// When the consumer would have run, given the values of its axes over the producer's loops.
Expr consumer_condition(const Tree& tree, const Site& consumer, const Site& producer, const Exprs& loaded,
                        const Inverse& inverse, const Exprs& stored) {
  Facts facts(tree, *producer.parent);
  const auto instances = Trip{tree, consumer.scope(), facts}.instances(consumer);
  if (!instances)
    refuse(consumer, cat("the values of the axes for which ", consumer, " runs are not known to be a box"));
  for (const Expr& part : conjuncts(producer.block()->predicate)) facts.assume(part);
  const Substitution bindings = bindings_of(producer);
  for (const BlockAxis& axis : producer.block()->axes) {
    facts.assume(is_inside({axis.value}, {axis.domain}));
  }
  Exprs point;
  for (const Expr& index : stored) point.push_back(substitute(index, bindings));
  const Substitution values = inverse.at(point);
  Expr condition = instances->condition;
  const auto require = [&](const Expr& part) {
    condition = conjoin(condition, part);
    if (part) facts.assume(part);
  };
  for (size_t i = 0; i < instances->box.size(); ++i) {
    const BlockAxis& axis = consumer.block()->axes[i];
    require(facts.unless_proven_within(values.at(axis.var), axis.domain));
    require(facts.unless_proven_within(values.at(axis.var), instances->box[i]));
  }
  // The consumer may skip elements, as with B[2 * i] or B[0, i].
  for (size_t i = 0; i < loaded.size(); ++i) {
    const IterMap::Sum& sum = inverse.map().sums()[i];
    const bool is_onto = inverse.map().is_exact() && !sum.digits.empty() && is_integer(sum.digits[0].scale, 1) &&
                         is_integer(sum.base, 0) && facts.prove(lt(point[i], sum.digits[0].extent));
    if (!is_onto) require(facts.unless_proven(eq(facts.tidy(substitute(loaded[i], values)), facts.tidy(point[i]))));
  }
  return condition;
}

/// The block's predicate and `condition`, without the parts of the first that the second implies.
Expr narrowed(const Tree& tree, const Site& block, const Expr& condition) {
  if (!condition) return block.block()->predicate;
  Facts facts(tree, *block.parent);
  facts.assume(condition);
  return conjoin(facts.unless_proven(block.block()->predicate), condition);
}

}  // namespace

void compute_inline(Program& program, const Site& block) {
  const Site& scope = block.scope();
  if (block.block()->init) refuse(block, cat(block, " is a reduction"));
  const Store& store = only_store(block);
  require_pipeline(program, scope);
  require_complete(block);
  require_self_contained(block);
  require_temporary(block, store.buffer);
  Facts facts(program.tree(), scope);
  const Inverse inverse(block, store.buffer, store.indices, {store.value}, facts);

  program.remove(block);
  drop_buffer(program, scope, store.buffer, [&](const Stmt& body) {
    return rewrite_exprs(body, [&](const Expr& expr) {
      const auto* load = expr.as<Load>();
      return load && load->buffer == store.buffer ? substitute(store.value, inverse.at(load->indices)) : expr;
    });
  });
}

void reverse_compute_inline(Program& program, const Site& block, const Site* chosen) {
  const Site& scope = block.scope();
  if (chosen && &chosen->scope() != &scope) refuse(*chosen, cat(*chosen, " and ", block, " are in different blocks"));
  only_store(block);
  require_pipeline(program, scope);
  require_complete(block);
  require_self_contained(block);
  const Buffer input = only_input(block, chosen);
  const Site& producer = *writers_of(scope, input)[0];
  if (!producer.block()) refuse(producer, cat(producer, " writes '", input->name, "' outside a block"));
  if (producer.block()->init) refuse(producer, cat(producer, " is a reduction"), "use reverse_compute_at");
  require_complete(producer);
  const Store& produced = only_store(producer);
  require_temporary(producer, input);
  for (const Site* reader : readers_of(scope, input)) {
    if (reader != &block) refuse(*reader, cat(*reader, " reads '", input->name, "' too"));
  }

  const Exprs loaded = only_indices(block, input);
  Facts facts(program.tree(), block);
  const Inverse inverse(block, input, loaded, vars_of(iterators_of(*block.block())), facts);
  if (!facts.prove(is_inside(loaded, box_of(input)))) {
    refuse(block, cat(block, " also runs where ", input->name, "[", join(loaded), "] lies outside the buffer"));
  }
  const Expr condition = consumer_condition(program.tree(), block, producer, loaded, inverse, produced.indices);
  const Var element("element", produced.value.dtype());
  const Stmt body = rewrite_exprs(block.block()->body, [&](const Expr& expr) {
    return expr.as<Load>() && expr.get<Load>().buffer == input ? element : expr;
  });
  Substitution values = inverse.at(produced.indices);
  values[element] = produced.value;
  program.update_block(producer, [&](Block& fused) {
    fused.body = substitute(body, values);
    fused.predicate = narrowed(program.tree(), producer, condition);
  });
  program.remove(block);
  drop_buffer(program, scope, input, [](const Stmt& all) { return all; });
}

}  // namespace stratir::schedule
