#include "schedule/analysis/dataflow.h"

#include <algorithm>
#include <unordered_map>

#include "ir/build.h"
#include "schedule/analysis/regions.h"
#include "schedule/refusal.h"

namespace stratir::schedule {
namespace {

using namespace ir;

bool writes_what_it_touches(const Site& writer, const Site& other) {
  return std::any_of(writer.writes().begin(), writer.writes().end(), [&](const Region& write) {
    return find_region(other.reads(), write.buffer) || find_region(other.writes(), write.buffer);
  });
}

bool starts_with_load(const Stmt& stmt, const Buffer& buffer) {
  std::optional<Access::Kind> first;
  for_each_access(stmt, [&](const Access& access) {
    if (!first && access.buffer == buffer) first = access.kind;
  });
  return first == Access::Kind::load;
}

void require_only_writer(const Site& block) {
  for (const Region& write : block.writes()) {
    for (const Site* other : writers_of(block.scope(), write.buffer)) {
      if (other != &block) refuse(*other, cat(*other, " writes '", write.buffer->name, "' as well as ", block));
    }
  }
}

bool is_covered(const Tree& tree, const Site& leaf, const Region& read, const Sites& writers) {
  if (writers.empty() || writers[0]->order >= leaf.order) return true;
  Exprs point, conditions;
  for (const Expr& size : read.buffer->shape) point.push_back(Var("index", size.dtype()));
  for (const Site* writer : writers) {
    if (writer->order >= leaf.order) break;
    const Site& top = writer->common_ancestor(leaf);
    Facts facts(tree, top);
    for (const Region& write : writer->writes()) {
      const auto written =
          write.buffer == read.buffer ? Trip{tree, top, facts, true}.exactly(*writer, write) : std::nullopt;
      if (!written) continue;
      if (written->is_whole(read.buffer, facts)) return true;
      conditions.push_back(logical_not(logical_and(written->condition, is_inside(point, written->box))));
    }
  }
  Facts facts(tree, *leaf.parent);
  const Box whole = box_of(read.buffer);
  for (size_t axis = 0; axis < point.size(); ++axis) facts.bind(point[axis].as_var(), whole[axis]);
  conditions.push_back(is_inside(point, substitute(read.ranges, bindings_of(leaf))));
  if (predicate_of(leaf)) conditions.push_back(predicate_of(leaf));
  return !facts.may_hold(conditions);
}

std::unordered_map<Var, Sites> writers_by_memory(const Sites& leaves) {
  std::unordered_map<Var, Sites> writers;
  for (const Site* leaf : leaves) {
    for (const Region& write : leaf->writes()) writers[write.buffer->data].push_back(leaf);
  }
  return writers;
}

}  // namespace

const Region* find_region(const std::vector<Region>& regions, const Buffer& buffer) {
  for (const Region& region : regions) {
    if (region.buffer->data == buffer->data) return &region;
  }
  return nullptr;
}

Sites writers_of(const Site& within, const Buffer& buffer) {
  Sites leaves = within.leaves();
  std::erase_if(leaves, [&](const Site* leaf) { return !find_region(leaf->writes(), buffer); });
  return leaves;
}

Sites readers_of(const Site& within, const Buffer& buffer) {
  Sites leaves = within.leaves();
  std::erase_if(leaves, [&](const Site* leaf) { return !find_region(leaf->reads(), buffer); });
  return leaves;
}

bool may_change_within(const Expr& expr, const Site& loop) {
  return expr.reads_memory() && any_expr(expr, [&](const Expr& part) {
           return part.as<Load>() && !writers_of(loop, part.get<Load>().buffer).empty();
         });
}

Sites producers_of(const Site& leaf) {
  Sites leaves = leaf.parent ? leaf.scope().leaves() : Sites();
  std::erase_if(leaves,
                [&](const Site* other) { return other->order >= leaf.order || !writes_what_it_touches(*other, leaf); });
  return leaves;
}

Sites consumers_of(const Site& leaf) {
  Sites leaves = leaf.parent ? leaf.scope().leaves() : Sites();
  std::erase_if(leaves,
                [&](const Site* other) { return other->order <= leaf.order || !writes_what_it_touches(leaf, *other); });
  return leaves;
}

bool allocates(const Site& block, const Buffer& buffer) {
  const auto& buffers = block.block()->buffers;
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end();
}

bool is_output(const Site& leaf) {
  return std::any_of(leaf.writes().begin(), leaf.writes().end(),
                     [&](const Region& write) { return !allocates(leaf.scope(), write.buffer); });
}

bool has_axis(const Block& block, AxisKind kind) {
  return std::any_of(block.axes.begin(), block.axes.end(),
                     [&](const BlockAxis& axis) { return axis.axis_kind == kind; });
}

bool stores_on_all_paths(const Stmt& stmt, const Buffer& buffer) {
  if (!stmt) return false;
  if (const auto* branch = stmt.as<If>()) {
    return stores_on_all_paths(branch->then_body, buffer) && stores_on_all_paths(branch->else_body, buffer);
  }
  bool found = stmt.as<Store>() && stmt.get<Store>().buffer == buffer;
  for_each_child(stmt, {}, [&](const Stmt& child) { found = found || stores_on_all_paths(child, buffer); });
  return found;
}

bool init_keeps_result(const Block& block) {
  if (!block.init) return false;
  const auto is_result = [&](const Expr& expr) {
    return expr.as<Load>() && find_region(block.writes, expr.get<Load>().buffer);
  };
  if (any_expr(block.init, is_result)) return true;
  // What an init does through a pointer or a view is taken on trust.
  const auto has_views = [](const Stmt& stmt) { return stmt.as<Block>() && !stmt.get<Block>().matches.empty(); };
  if (!block.matches.empty() || has_effects(block.init) || any_stmt(block.init, has_views)) return false;
  return std::any_of(block.writes.begin(), block.writes.end(), [&](const Region& write) {
    return !stores_on_all_paths(block.init, write.buffer) && starts_with_load(block.body, write.buffer);
  });
}

bool is_elementwise(const Site& leaf) {
  const Block* block = leaf.block();
  return block && !has_axis(*block, AxisKind::reduce) && !has_axis(*block, AxisKind::scan) &&
         !has_axis(*block, AxisKind::opaque) &&
         std::none_of(leaf.writes().begin(), leaf.writes().end(),
                      [&](const Region& write) { return find_region(leaf.reads(), write.buffer); });
}

bool is_accumulation(const Site& leaf) {
  const Block* block = leaf.block();
  if (!block || has_axis(*block, AxisKind::scan) || has_axis(*block, AxisKind::opaque)) return false;
  if (!block->init && !has_axis(*block, AxisKind::reduce)) return false;
  const Iterators reduced = iterators_of(*block, AxisKind::reduce);
  const auto is_reduced = [&](const Range& range) {
    return uses_any(range.min, reduced) || uses_any(range.extent, reduced);
  };
  return std::none_of(leaf.writes().begin(), leaf.writes().end(), [&](const Region& write) {
    return std::any_of(write.ranges.begin(), write.ranges.end(), is_reduced);
  });
}

void require_complete(const Site& block) {
  for (const BlockAxis& axis : block.block()->axes) {
    if (axis.axis_kind != AxisKind::spatial)
      refuse(block, cat("the axis '", axis.var->name, "' of ", block, " is not spatial"));
  }
  if (!is_elementwise(block)) refuse(block, cat(block, " reads a buffer that it writes"));
  require_only_writer(block);
}

void require_reduction(const Site& block) {
  if (!block.block()->init) refuse(block, cat(block, " is no reduction, since it has no init"));
  if (!is_accumulation(block)) {
    refuse(block,
           cat(block, " is no reduction: its axes must be spatial or reduce, and only the first may index its result"));
  }
  require_only_writer(block);
}

void require_complete_or_reduction(const Site& block) {
  block.block()->init ? require_reduction(block) : require_complete(block);
  if (init_keeps_result(*block.block()))
    refuse(block, cat("the init of ", block, " reads its result, or may leave it as it was"));
}

void require_lasting(const Site& block, const Buffer& buffer) {
  for (const Site* loop : block.loops()) {
    for (const Site* item : loop->children()) {
      const auto* allocate = item->stmt.as<Allocate>();
      if (!allocate || allocate->buffer->data != buffer->data) continue;
      refuse(block, cat("'", buffer->name, "' is made anew in each trip of ", *loop),
             "apply this before pack_read and pack_write, or allocate it with T.sblock_alloc_buffer");
    }
  }
}

void require_self_contained(const Site& block) {
  if (block.guarded) refuse(block, cat(block, " stands under a condition"), "write the condition with T.where");
  const Iterators loops = iterators_of(block.loops());
  const auto is_loop = [&](const Expr& expr) { return expr.as<Variable>() && uses_any(expr, loops); };
  if (any_expr(block.block()->body, is_loop))
    refuse(block, cat(block, " uses the variables of its loops in place of axes"));
}

bool is_covered(const Tree& tree, const Site& leaf, const Region& read) {
  return is_covered(tree, leaf, read, writers_of(leaf.scope(), read.buffer));
}

bool reads_old_value(const Tree& tree, const Site& block, const Buffer& buffer) {
  if (block.block()->init) {
    if (init_keeps_result(*block.block())) return true;
    Facts facts(tree, block.scope());
    const Substitution first_trip = at_start(iterators_of(block.loops()));
    return std::any_of(block.block()->axes.begin(), block.block()->axes.end(), [&](const BlockAxis& axis) {
      return axis.axis_kind == AxisKind::reduce && !facts.at_most(substitute(axis.value, first_trip), axis.domain.min);
    });
  }
  if (block.children().empty()) return find_region(block.reads(), buffer);
  const Sites readers = readers_of(block, buffer), writers = writers_of(block, buffer);
  return std::any_of(readers.begin(), readers.end(), [&](const Site* reader) {
    return writers.empty() || writers[0]->order >= reader->order ||
           !is_covered(tree, *reader, *find_region(reader->reads(), buffer));
  });
}

std::optional<Read> find_uncovered_read(const Tree& tree, const Site& scope) {
  const Sites leaves = scope.leaves();
  auto writers = writers_by_memory(leaves);
  for (const Site* leaf : leaves) {
    for (const Region& read : leaf->reads()) {
      if (!is_covered(tree, *leaf, read, writers[read.buffer->data])) return Read{leaf, read.buffer};
    }
  }
  return std::nullopt;
}

void require_pipeline(Program& program, const Site& scope) {
  const Sites leaves = scope.leaves();
  using Write = std::pair<const void*, const Site*>;
  std::vector<Write> writes;  // By memory, and then the latest first.
  writes.reserve(leaves.size());
  for (const Site* leaf : leaves) {
    for (const Region& write : leaf->writes()) writes.emplace_back(write.buffer->data.node(), leaf);
  }
  const auto by_memory = [](const Write& a, const Write& b) { return std::less()(a.first, b.first); };
  std::sort(writes.begin(), writes.end(), [&](const Write& a, const Write& b) {
    return a.first == b.first ? a.second->order > b.second->order : by_memory(a, b);
  });
  for (const Site* leaf : leaves) {
    for (const Region& read : leaf->reads()) {
      const Write wanted{read.buffer->data.node(), nullptr};
      const auto last = std::lower_bound(writes.begin(), writes.end(), wanted, by_memory);
      if (last == writes.end() || last->first != wanted.first || last->second->order <= leaf->order) continue;
      refuse(*last->second, cat(*last->second, " overwrites '", read.buffer->name, "' after ", *leaf, " has read it"));
    }
  }
  if (program.was_covered(scope)) return;
  if (const auto read = find_uncovered_read(program.tree(), scope)) {
    refuse(*read->leaf,
           cat(*read->leaf, " may read a part of '", read->buffer->name, "' that is not written for it just before"));
  }
}

}  // namespace stratir::schedule
