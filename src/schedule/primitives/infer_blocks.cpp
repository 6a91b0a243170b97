#include <algorithm>

#include "arith/reduction.h"
#include "ir/jumps.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "schedule/analysis/dependence.h"
#include "schedule/primitives/building.h"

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

bool header_reads_memory(const Stmt& stmt) {
  bool reads = false;
  for_each_child(stmt, [&](const Expr& part) { reads = reads || part.reads_memory(); }, {});
  return reads;
}

/// Whether the statements that follow could not stand in blocks of their own.
bool binds_later_items(const Stmt& item) {
  if (const auto* let = item.as<Let>()) return let->value.reads_memory();
  if (const auto* allocate = item.as<Allocate>()) return allocate->buffer->scope != Scope::global;
  return !item.as<Return>() && any_stmt(item, [](const Stmt& part) { return part.as<Return>() != nullptr; });
}

bool overwrites(const Stmt& stmt, const Buffer& cell) {
  const auto* store = stmt.as<Store>();
  return store && store->buffer == cell && !store->predicate && !touches(Stmt(Evaluate{store->value}), cell);
}

/// Moves the declaration of a scalar to just before the store that starts each use of it. Null if there is none.
Stmt sink_scalar(const Stmt& allocation, const Stmt& body) {
  const Buffer& cell = allocation.get<Allocate>().buffer;
  Stmts items(items_of(body).begin(), items_of(body).end());
  const auto is_user = [&](const Stmt& item) { return touches(item, cell); };
  const auto first = std::find_if(items.begin(), items.end(), is_user);
  if (first == items.end()) return {};
  if (overwrites(*first, cell)) {
    *first = sequence({allocation, *first});
    return sequence(std::move(items));
  }
  if (!first->as<For>() || header_reads_memory(*first) || std::any_of(first + 1, items.end(), is_user)) return {};
  For loop = first->get<For>();
  loop.body = sink_scalar(allocation, loop.body);
  if (!loop.body) return {};
  *first = Stmt(std::move(loop), first->span());
  return sequence(std::move(items));
}

/// The function's outermost definitions become the root's buffers, or give way to their values.
class DefinitionLifter {
 public:
  explicit DefinitionLifter(Block& root) : root_(root), rest_(root.body) {}

  void run() {
    while (!items_of(rest_).empty()) {
      const auto items = items_of(rest_);
      const Stmt item = items.front();
      rest_ = sequence(Stmts(items.begin() + 1, items.end()));
      const bool is_gone = item.as<Let>() ? lift_binding(item) : item.as<Allocate>() && lift_allocation(item);
      if (!is_gone) done_.push_back(item);
    }
    root_.body = sequence(std::move(done_));
  }

 private:
  bool lift_binding(const Stmt& item) {
    const auto& [var, value] = item.get<Let>();
    const bool sizes_memory = any_stmt(rest_, [&](const Stmt& part) {
      return (part.as<Allocate>() || part.as<View>()) && uses(part, item.get<Let>().var);
    });
    if (var.dtype().is_handle() || (value.reads_memory() && sizes_memory)) {
      keeps_names_ = true;
      return false;
    }
    if (!value.reads_memory()) {
      rest_ = substitute(rest_, {{var, value}});
      return true;
    }
    const Buffer& cell = root_.buffers.emplace_back(scalar_buffer(var->name, var.dtype(), item.span()));
    done_.push_back(store(cell, {integer(0)}, value, item.span()));
    rest_ = substitute(rest_, {{var, load(cell, {integer(0)}, item.span())}});
    return true;
  }

  bool lift_allocation(const Stmt& item) {
    const Buffer& buffer = item.get<Allocate>().buffer;
    if (keeps_names_ || header_reads_memory(item) || uses_pointer(rest_, buffer)) return false;
    if (buffer->scope == Scope::local && is_integer(flat_size(buffer), 1)) {
      if (replace_constant(buffer)) return true;
      const Stmt sunk = sink_scalar(item, rest_);
      const auto is_item = [&](const Stmt& other) { return other.same_as(item); };
      if (sunk && std::none_of(items_of(sunk).begin(), items_of(sunk).end(), is_item)) {
        rest_ = sunk;
        return true;
      }
    }
    root_.buffers.push_back(buffer);
    return true;
  }

  /// A scalar that is assigned once, straight away, and from sizes alone.
  bool replace_constant(const Buffer& cell) {
    const auto items = items_of(rest_);
    if (items.empty() || !overwrites(items.front(), cell)) return false;
    const Expr value = items.front().get<Store>().value;
    const Stmt later = sequence(Stmts(items.begin() + 1, items.end()));
    const auto assigns = [&](const Stmt& part) { return part.as<Store>() && part.get<Store>().buffer == cell; };
    if (value.reads_memory() || any_stmt(later, assigns) || has_block(later)) return false;
    rest_ = rewrite_exprs(
        later, [&](const Expr& expr) { return expr.as<Load>() && expr.get<Load>().buffer == cell ? value : expr; });
    return true;
  }

  Block& root_;
  Stmt rest_;
  Stmts done_;
  bool keeps_names_ = false;
};

/// Loops that each hold only the next, and whose bounds are the same in all trips.
struct LoopChain {
  explicit LoopChain(Stmt outermost) : body(std::move(outermost)) {
    while (const auto* loop = body.as<For>()) {
      const auto is_known = [&](const For& outer) {
        return uses(loop->min, outer.var) || uses(loop->extent, outer.var);
      };
      if (is_thread_loop(body) || header_reads_memory(body) || std::any_of(loops.begin(), loops.end(), is_known)) break;
      loops.push_back(*loop);
      body = loops.back().body;
    }
  }
  std::vector<For> loops;
  Stmt body;
};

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
      if (converted) flush();
      (converted ? done : pending).push_back(converted ? converted : *item);
    }
    flush();
    return sequence(std::move(done));
  }

 private:
  /// Null if nothing is known of the statement but that it runs in order.
  Stmt convert_item(const Stmt& item) {
    if (item.as<Block>() || !loads_or_stores(item) || any_stmt(item, &is_thread_loop)) return item;
    if (header_reads_memory(item) || item.as<While>() || item.as<Store>()) return {};
    if (item.as<For>()) return has_block(item) ? item : convert_loops(item);
    if (const auto* branch = item.as<If>()) {
      const Stmt otherwise = branch->else_body ? convert(branch->else_body) : Stmt();
      return Stmt(If{branch->condition, convert(branch->then_body), otherwise}, item.span());
    }
    if (!item.as<Attribute>()) return {};
    Attribute attribute = item.get<Attribute>();
    attribute.body = convert(attribute.body);
    return Stmt(std::move(attribute), item.span());
  }

  Stmt convert_loops(const Stmt& outermost) {
    const LoopChain chain(outermost);
    if (jumps_out(chain.body) || has_barrier(chain.body)) return {};
    std::vector<For> spatial, ordered;
    const std::vector<bool> is_free = find_independent(chain);
    for (size_t i = 0; i < chain.loops.size(); ++i) (is_free[i] ? spatial : ordered).push_back(chain.loops[i]);
    if (Stmt reduction = as_reduction(spatial, ordered, chain.body)) return reduction;
    if (!spatial.empty()) return make_block(spatial, {}, nest(ordered, chain.body), {});
    For loop = outermost.get<For>();
    loop.body = convert(loop.body);
    const auto has_axes = [](const Stmt& part) { return part.as<Block>() && !part.get<Block>().axes.empty(); };
    return any_stmt(loop.body, has_axes) ? Stmt(std::move(loop), outermost.span()) : Stmt();
  }

  /// Whether two trips that differ in a loop never meet in memory, whatever the other loops do.
  std::vector<bool> find_independent(const LoopChain& chain) const {
    const Stmt probe(Block{.name = "probe", .body = chain.body});
    const Stmt root(Block{.name = "root", .body = nest(chain.loops, probe)});
    const Program alone(program_.tree().function().with_body(root));
    const Site& top = alone.tree().sites().front();
    const Site& leaf = *top.leaves().front();
    const bool calls_out = any_expr(chain.body, [](const Expr& expr) { return expr.has_effect(); });
    std::vector<bool> is_free;
    for (const For& loop : chain.loops) {
      const auto differs = [&](const Substitution& second) { return ne(loop.var, second.at(loop.var)); };
      is_free.push_back(!calls_out && !find_conflict(alone.tree(), top, leaf, leaf, differs));
    }
    return is_free;
  }

  /// Takes an update of one element, alone, after `if k == 0: start`, or in loops of its own after the start.
  Stmt as_reduction(const std::vector<For>& spatial, std::vector<For> reducing, const Stmt& body) {
    const auto items = items_of(body);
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
    const auto* store = update.as<Store>();
    if (reducing.empty() || !store || (init && !init.as<Store>())) return {};
    const auto moves_result = [&](const For& loop) {
      return uses(load(store->buffer, store->indices), loop.var) || uses(init, loop.var);
    };
    if (std::any_of(reducing.begin(), reducing.end(), moves_result) || store->value.has_effect() ||
        !arith::match_reduction(Block{.name = "", .init = init, .body = update}))
      return {};
    return make_block(spatial, reducing, update, init);
  }

  Stmt make_block(const std::vector<For>& spatial, const std::vector<For>& reducing, const Stmt& body,
                  const Stmt& init) {
    Block block{.name = fresh_name(body)};
    Iterators loops;
    Substitution values;
    for (const auto& [headers, kind] :
         {std::pair(&spatial, AxisKind::spatial), std::pair(&reducing, AxisKind::reduce)}) {
      for (const For& loop : *headers) {
        const Var axis("v" + loop.var->name, loop.var.dtype(), loop.var.span());
        loops.push_back({loop.var, from_zero(loop.extent)});
        block.axes.push_back({axis, kind, from_zero(loop.extent), loop.var});
        values[loop.var] = loop.min + axis;
      }
    }
    block.init = substitute(init, values);
    block.body = substitute(body, values);
    program_.number(block);
    return nest(loops, Stmt(program_.tree().with_inferred_regions(std::move(block)), items_of(body).front().span()));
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
  std::vector<std::string> names_{"root"};
};

}  // namespace

void infer_blocks(Program& program) {
  const Stmt& old = program.tree().function().body;
  Block root = old.as<Block>() ? old.get<Block>() : Block{.name = "root", .body = old};
  if (!old.as<Block>()) program.number(root);
  DefinitionLifter(root).run();
  root.body = BlockFinder(program).convert(root.body);
  program.start_again(Stmt(std::move(root), old.span()));
}

}  // namespace stratir::schedule
