#include <algorithm>
#include <unordered_set>

#include "arith/reduction.h"
#include "ir/jumps.h"
#include "ir/kernel.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/dependence.h"
#include "schedule/primitives/building.h"
#include "schedule/primitives/distribute_loops.h"
#include "schedule/primitives/lift_definitions.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Passing a buffer on to a call does not count.
bool loads_or_stores(const Stmt& stmt) {
  bool found = false;
  for_each_access(stmt, [&](const Access& access) { found = found || access.kind != Access::Kind::address; });
  return found || any_expr(stmt, [](const Expr& expr) {
           return expr.as<Call>() && info_of(expr.get<Call>().intrinsic).group == IntrinsicInfo::Group::atomic;
         });
}

/// Whether the statements that follow could not stand in blocks of their own.
bool binds_later_items(const Stmt& item) {
  if (const auto* let = item.as<Let>()) return let->value.reads_memory();
  if (const auto* allocate = item.as<Allocate>()) return allocate->buffer->scope != Scope::global;
  return !item.as<Return>() && any_stmt(item, [](const Stmt& part) { return part.as<Return>() != nullptr; });
}

/// Whether it declares a view of memory that is neither a tensor parameter nor its own, which no region could name.
bool has_stray_view(const Stmt& body, const Function& function) {
  std::unordered_set<Var> known;
  for (const Param& param : function.params) {
    if (param.buffer) known.insert(param.var);
  }
  return any_stmt(body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>()) known.insert(allocate->buffer->data);
    return stmt.as<View>() && !known.contains(stmt.get<View>().buffer->data);
  });
}

/// Loops that each hold only the next, and whose bounds are the same in all trips.
struct LoopChain {
  explicit LoopChain(Stmt outermost) : body(std::move(outermost)) {
    while (const auto* loop = body.as<For>()) {
      const auto is_known = [&](const For& outer) {
        return uses(loop->min, outer.var) || uses(loop->extent, outer.var);
      };
      if (is_thread_loop(body) || header_reads_memory(body) || jumps_out(loop->body) ||
          std::any_of(loops.begin(), loops.end(), is_known))
        break;
      loops.push_back(*loop);
      body = loops.back().body;
    }
  }
  std::vector<For> loops;
  Stmt body;
};

/// One box around the places that an update in place reads would hide that they lie apart from what it writes.
void read_single_elements(Block& block) {
  const auto* store = block.body.as<Store>();
  if (!store || block.init || store->value.dtype().is_vector() || uses_pointer(block.body, store->buffer)) return;
  std::erase_if(block.reads, [&](const Region& read) { return read.buffer == store->buffer; });
  for_each_access(block.body, [&](const Access& access) {
    if (access.kind != Access::Kind::load || access.buffer != store->buffer) return;
    const bool is_known = std::none_of(access.indices.begin(), access.indices.end(),
                                       [](const Expr& index) { return index.reads_memory(); });
    block.reads.push_back({access.buffer, is_known ? box_of(access.indices) : box_of(access.buffer)});
  });
}

/// The block in `nest` if it has one store to the whole of a buffer, at its spatial axes.
const Block* whole_writer(const Stmt& nest) {
  const Stmt* inner = &nest;
  while (inner->as<For>()) inner = &inner->get<For>().body;
  const auto* block = inner->as<Block>();
  const auto* store = block && !block->init && !block->predicate ? block->body.as<Store>() : nullptr;
  if (!store || iterators_of(*block, AxisKind::spatial).size() > store->indices.size()) return nullptr;
  Iterators unused = iterators_of(*block, AxisKind::spatial);
  for (size_t i = 0; i < store->indices.size(); ++i) {
    const auto fills_it = [&](const Iterator& axis) {
      return axis.var.same_as(store->indices[i]) && equal(axis.range.extent, store->buffer->shape[i]);
    };
    if (std::erase_if(unused, fills_it) == 0 &&
        !(is_integer(store->indices[i], 0) && is_integer(store->buffer->shape[i], 1)))
      return nullptr;
  }
  return unused.empty() ? block : nullptr;
}

/// `update` with the constant that `start` fills its result with as its init, or null.
Stmt with_start(const Stmt& start, const Stmt& update) {
  const Block *filler = whole_writer(start), *reduction = whole_writer(update);
  if (!filler || !reduction || !has_axis(*reduction, AxisKind::reduce)) return {};
  const Store &fill = filler->body.get<Store>(), &result = reduction->body.get<Store>();
  const Iterators terms = iterators_of(*reduction, AxisKind::reduce);
  const auto may_be_empty = [](const Iterator& axis) { return as_integer(axis.range.extent).value_or(0) < 1; };
  if (fill.buffer != result.buffer || fill.value.reads_memory() || !variables_of(fill.value).empty() ||
      filler->axes.size() != iterators_of(*filler, AxisKind::spatial).size() ||
      std::any_of(terms.begin(), terms.end(), may_be_empty))
    return {};
  return rewrite_stmts(update, [&](const Stmt& stmt) {
    if (!stmt.as<Block>()) return stmt;
    Block block = stmt.get<Block>();
    block.init = store(result.buffer, result.indices, fill.value, filler->body.span());
    std::erase_if(block.reads, [&](const Region& read) { return read.buffer == result.buffer; });
    return Stmt(std::move(block), stmt.span());
  });
}

/// Turns the branches around an addition into a condition on its term, so that the loops between them form one chain.
/// Null if the statement is anything else.
Stmt sink_conditions(const Stmt& stmt, const Expr& condition = {}) {
  if (items_of(stmt).size() > 1) {
    const Stmt last = without_definitions(stmt);
    return last ? sink_conditions(last, condition) : Stmt();
  }
  if (const auto* branch = stmt.as<If>()) {
    if (branch->else_body || branch->condition.reads_memory() || branch->condition.has_effect()) return {};
    return sink_conditions(branch->then_body, conjoin(condition, branch->condition));
  }
  if (stmt.as<For>()) {
    For loop = stmt.get<For>();
    // Other bounds might be safe to evaluate only under the condition.
    if (condition && !(as_integer(loop.min) && (as_integer(loop.extent) || loop.extent.as_var()))) return {};
    loop.body = sink_conditions(loop.body, condition);
    return loop.body ? Stmt(std::move(loop), stmt.span()) : Stmt();
  }
  const auto* update = stmt.as<Store>();
  const auto* sum = update && !update->predicate ? update->value.as<Binary>() : nullptr;
  if (!sum || sum->op != BinaryOp::add || sum->a.dtype().is_vector()) return {};
  const Expr old = load(update->buffer, update->indices);
  if (!equal(sum->a, old) && !equal(sum->b, old)) return {};
  if (!condition) return stmt;
  const Expr& term = equal(sum->a, old) ? sum->b : sum->a;
  return store(update->buffer, update->indices, old + if_then_else(condition, term, constant(term.dtype(), 0)),
               stmt.span());
}

/// The same within a reduction whose init stores the result in any case.
Stmt sink_conditions_in_block(const Stmt& stmt) {
  const auto* old = stmt.as<Block>();
  const auto* start = old && old->init && old->body.as<If>() ? old->init.as<Store>() : nullptr;
  const Stmt sunk = start && !start->predicate && !has_block(old->body) ? sink_conditions(old->body) : Stmt();
  const auto* update = sunk ? sunk.as<Store>() : nullptr;
  if (!update || update->buffer != start->buffer || !equal(update->indices, start->indices)) return stmt;
  Block block = *old;
  block.body = sunk;
  return Stmt(std::move(block), stmt.span());
}

class BlockFinder {
 public:
  explicit BlockFinder(Program& program) : program_(program) {
    for (const Site& site : program.tree().sites()) {
      if (site.block()) names_.push_back(site.block()->name);
    }
  }

  Stmt convert(const Stmt& body) {
    const auto items = items_of(body);
    Stmts done, pending;
    const auto flush = [&] {
      if (!pending.empty()) done.push_back(make_block({}, {}, sequence(std::exchange(pending, {})), {}));
    };
    for (auto item = items.begin(); item != items.end(); ++item) {
      const Stmt rest = binds_later_items(*item) ? sequence(Stmts(item, items.end())) : Stmt();
      if (rest && loads_or_stores(rest) && !any_stmt(rest, &is_thread_loop)) {
        pending.push_back(rest);
        break;
      }
      const Stmt converted = convert_item(*item);
      if (!converted) {
        pending.push_back(*item);
        continue;
      }
      flush();
      const bool are_new = !done.empty() && !has_block(*item) && !has_block(*(item - 1));
      const Stmt started = are_new ? with_start(done.back(), converted) : Stmt();
      (started ? done.back() : done.emplace_back()) = started ? started : converted;
    }
    flush();
    return sequence(std::move(done));
  }

  std::vector<Buffer> new_buffers;

 private:
  /// Null if nothing is known of the statement but that it runs in order.
  Stmt convert_item(const Stmt& item) {
    if (!loads_or_stores(item) || any_stmt(item, &is_thread_loop)) return item;
    if (item.as<Block>()) return convert_inside(item);
    if (header_reads_memory(item) || item.as<While>() || item.as<Store>()) return {};
    if (item.as<For>()) return has_block(item) ? part_blocks(item) : convert_loops(item);
    if (const auto* branch = item.as<If>()) {
      const Stmt otherwise = branch->else_body ? convert(branch->else_body) : Stmt();
      return Stmt(If{branch->condition, convert(branch->then_body), otherwise}, item.span());
    }
    if (!item.as<Attribute>()) return {};
    Attribute attribute = item.get<Attribute>();
    attribute.body = convert(attribute.body);
    return Stmt(std::move(attribute), item.span());
  }

  /// A block without axes may hold nothing but plain loops. Its views must not hide that two buffers are one.
  Stmt convert_inside(const Stmt& item) {
    Block block = item.get<Block>();
    const auto is_second_view = [&](const Match& match) {
      const auto is_twin = [&](const Match& other) { return other.source.buffer->data == match.source.buffer->data; };
      return touches(block.body, match.source.buffer) ||
             std::count_if(block.matches.begin(), block.matches.end(), is_twin) > 1;
    };
    if (!block.axes.empty() || block.init || has_block(block.body) ||
        std::any_of(block.matches.begin(), block.matches.end(), is_second_view))
      return item;
    block.body = convert(block.body);
    return any_stmt(block.body, &has_axes) ? Stmt(std::move(block), item.span()) : item;
  }

  static bool has_axes(const Stmt& stmt) { return stmt.as<Block>() && !stmt.get<Block>().axes.empty(); }

  Stmt convert_loops(const Stmt& outermost) {
    const LoopChain chain(outermost);
    if (chain.loops.empty() || has_barrier(chain.body)) return {};
    std::vector<For> spatial, ordered;
    const std::vector<bool> is_free = find_independent(chain);
    for (size_t i = 0; i < chain.loops.size(); ++i) (is_free[i] ? spatial : ordered).push_back(chain.loops[i]);
    if (Stmt reduction = ordered_loops_.empty() ? as_reduction(spatial, ordered, chain.body) : Stmt()) return reduction;
    if (Stmt apart = ordered_loops_.empty() && ordered.empty() ? convert_apart(spatial, chain.body) : Stmt())
      return apart;
    if (!spatial.empty()) return make_block(spatial, {}, nest(ordered, chain.body), {});
    For loop = outermost.get<For>();
    ordered_loops_.push_back({loop.var, {loop.min, loop.extent}});
    loop.body = convert(loop.body);
    ordered_loops_.pop_back();
    return any_stmt(loop.body, &has_axes) ? Stmt(std::move(loop), outermost.span()) : Stmt();
  }

  /// A reduction may share its loops with the blocks that start it or use it. Loops that are scheduled stay.
  Stmt part_blocks(const Stmt& outermost) {
    const auto is_scheduled = [](const Stmt& stmt) {
      if (const auto* loop = stmt.as<For>()) return loop->loop_kind != LoopKind::serial || !loop->annotations.empty();
      const auto is_computed = [](const BlockAxis& axis) { return !axis.value.as_var(); };
      return stmt.as<Block>() && std::ranges::any_of(stmt.get<Block>().axes, is_computed);
    };
    const LoopChain chain(outermost);
    if (!ordered_loops_.empty() || chain.loops.empty() || items_of(chain.body).size() < 2 ||
        any_stmt(outermost, is_scheduled) || std::ranges::count(find_independent(chain), false) > 0)
      return outermost;
    const Stmt apart = convert_apart(chain.loops, chain.body);
    return apart ? apart : outermost;
  }

  /// A reduction among the statements of a trip is worth a block of its own. Null if there is none.
  Stmt convert_apart(const std::vector<For>& loops, const Stmt& body) {
    // The buffers go to the root, where only the function's own sizes are known.
    const auto sizes_loops = [&](const Stmt& stmt) {
      const auto needs_it = [&](const For& loop) { return uses(loop.extent, stmt.get<Let>().var); };
      return stmt.as<Let>() && std::ranges::any_of(loops, needs_it);
    };
    const auto is_size = [](const For& loop) { return loop.extent.as<Variable>() || as_integer(loop.extent) > 0; };
    const auto apart = std::ranges::all_of(loops, is_size) ? distribute_loops(loops, body) : std::nullopt;
    if (!apart || any_stmt(program_.tree().function().body, sizes_loops)) return {};
    const size_t named = names_.size();
    const Stmt blocks = convert(apart->nests);
    const auto reduces = [](const Stmt& stmt) {
      return stmt.as<Block>() && has_axis(stmt.get<Block>(), AxisKind::reduce);
    };
    if (!any_stmt(blocks, reduces)) {
      names_.resize(named);
      return {};
    }
    new_buffers.insert(new_buffers.end(), apart->buffers.begin(), apart->buffers.end());
    return blocks;
  }

  /// Whether two trips that differ in a loop never meet in memory, whatever the other loops do.
  std::vector<bool> find_independent(const LoopChain& chain) const {
    Block probe = program_.tree().with_inferred_regions({.name = "probe", .body = chain.body});
    read_single_elements(probe);
    const Stmt root(Block{.name = "root", .body = nest(chain.loops, Stmt(std::move(probe)))});
    const Program alone(program_.tree().function().with_body(root));
    const Site& top = alone.tree().sites().front();
    const Site& leaf = *top.leaves().front();
    const bool is_opaque = has_effects(chain.body) || has_stray_view(chain.body, alone.tree().function());
    std::vector<bool> is_free;
    for (const For& loop : chain.loops) {
      const auto differs = [&](const Substitution& second) { return ne(loop.var, second.at(loop.var)); };
      is_free.push_back(!is_opaque && !find_conflict(alone.tree(), top, leaf, leaf, differs));
    }
    return is_free;
  }

  /// Takes an update of one element, alone, after `if k == 0: start`, or in loops of its own after the start.
  Stmt as_reduction(const std::vector<For>& spatial, std::vector<For> reducing, const Stmt& body) {
    const Stmt bare = reducing.empty() || body.as<Store>() ? Stmt() : without_branches(spatial, reducing, body, {});
    const auto items = items_of(bare ? bare : body);
    if (items.empty() || items.size() > 2) return {};
    Stmt init = items.size() == 2 ? items[0] : Stmt(), update = items.back();
    arith::Analyzer analyzer(program_.tree().function());
    if (init && reducing.empty()) {
      LoopChain inner(update);
      reducing = std::move(inner.loops);
      update = inner.body;
      for (const For& loop : reducing) {
        const auto varies = [&](const For& outer) { return uses(loop.min, outer.var) || uses(loop.extent, outer.var); };
        // A block's init does not run if there is no term.
        if (!analyzer.prove(gt(loop.extent, 0)) || std::any_of(spatial.begin(), spatial.end(), varies)) return {};
      }
    } else if (init) {
      const auto* branch = init.as<If>();
      if (!branch || branch->else_body) return {};
      Expr is_first;
      for (const For& loop : reducing) {
        analyzer.bind(loop.var, {loop.min, loop.extent});
        is_first = logical_and(is_first, eq(loop.var, loop.min));
      }
      if (analyzer.may_hold({is_first, logical_not(branch->condition)}) ||
          analyzer.may_hold({logical_not(is_first), branch->condition}))
        return {};
      init = Stmt(branch->then_body);
    }
    if (init && !reducing.empty() && !update.as<Store>()) update = without_branches(spatial, reducing, update, init);
    const auto* store = update ? update.as<Store>() : nullptr;
    if (reducing.empty() || !store || (init && !init.as<Store>())) return {};
    const auto moves_result = [&](const For& loop) {
      return uses(load(store->buffer, store->indices), loop.var) || uses(init, loop.var);
    };
    if (std::any_of(reducing.begin(), reducing.end(), moves_result) || store->value.has_effect() ||
        !arith::match_reduction(Block{.name = "", .init = init, .body = update}))
      return {};
    return make_block(spatial, reducing, update, init);
  }

  /// The one store of an addition that stands under conditions, or null. `reducing` gains the loops between them.
  Stmt without_branches(const std::vector<For>& spatial, std::vector<For>& reducing, const Stmt& update,
                        const Stmt& init) const {
    const Stmt sunk = sink_conditions(update);
    if (!sunk) return {};
    const LoopChain all(nest(spatial, nest(reducing, sunk)));
    const auto* store = all.body.as<Store>();
    if (!store) return {};
    const size_t known = spatial.size() + reducing.size();
    arith::Analyzer analyzer(program_.tree().function());
    for (size_t i = 0; i < all.loops.size(); ++i) {
      const For& loop = all.loops[i];
      if (i >= known && init && !analyzer.prove(gt(loop.extent, 0))) return {};
      analyzer.bind(loop.var, {loop.min, loop.extent});
    }
    // The result is now touched where the conditions fail too, so they must not be what keeps it in bounds, or apart.
    const std::vector<bool> is_free = find_independent(all);
    if (std::count(is_free.begin(), is_free.begin() + std::ssize(spatial), false) > 0) return {};
    for (size_t i = 0; i < store->indices.size(); ++i) {
      const Expr& index = store->indices[i];
      if (!analyzer.prove(ge(index, 0)) || !analyzer.prove(lt(index, store->buffer->shape[i]))) return {};
    }
    reducing.insert(reducing.end(), all.loops.begin() + static_cast<ptrdiff_t>(known), all.loops.end());
    return all.body;
  }

  Stmt make_block(const std::vector<For>& spatial, const std::vector<For>& reducing, const Stmt& body,
                  const Stmt& init) {
    Block block{.name = fresh_name(body)};
    Iterators loops;
    Substitution values;
    for (const auto& [var, range] : spatial.empty() && reducing.empty() ? Iterators() : ordered_loops_) {
      block.axes.push_back({Var("v" + var->name, var.dtype(), var.span()), AxisKind::scan, range, var});
      values[var] = block.axes.back().var;
    }
    for (const auto& [headers, kind] :
         {std::pair(&spatial, AxisKind::spatial), std::pair(&reducing, AxisKind::reduce)}) {
      for (const For& loop : *headers) {
        const Var axis("v" + loop.var->name, loop.var.dtype(), loop.var.span());
        loops.push_back({loop.var, from_zero(loop.extent)});
        block.axes.push_back({axis, kind, from_zero(loop.extent), loop.var});
        values[loop.var] = substitute(loop.min, values) + axis;
      }
    }
    block.init = substitute(init, values);
    block.body = substitute(body, values);
    block = program_.tree().with_inferred_regions(std::move(block));
    read_single_elements(block);
    program_.number(block);
    return nest(loops, Stmt(std::move(block), items_of(body).front().span()));
  }

  /// After the buffer that is written last.
  std::string fresh_name(const Stmt& body) {
    std::string stem = "block";
    for_each_access(body, [&](const Access& access) {
      if (access.kind == Access::Kind::store) stem = access.buffer->name;
    });
    std::string name = stem;
    for (int count = 1; std::find(names_.begin(), names_.end(), name) != names_.end(); ++count)
      name = cat(stem, "_", count);
    return names_.emplace_back(std::move(name));
  }

  Program& program_;
  Iterators ordered_loops_;  ///< Those around the statement in hand.
  std::vector<std::string> names_{"root"};
};

}  // namespace

void infer_blocks(Program& program) {
  const Stmt& old = program.tree().function().body;
  Block root = old.as<Block>() ? old.get<Block>() : Block{.name = "root", .body = old};
  if (!old.as<Block>()) program.number(root);
  lift_definitions(root);
  BlockFinder finder(program);
  root.body = finder.convert(rewrite_stmts(root.body, &sink_conditions_in_block));
  root.buffers.insert(root.buffers.end(), finder.new_buffers.begin(), finder.new_buffers.end());
  program.start_again(Stmt(std::move(root), old.span()));
}

}  // namespace stratir::schedule
