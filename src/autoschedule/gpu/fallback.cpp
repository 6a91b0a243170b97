#include "autoschedule/gpu/fallback.h"

#include <algorithm>

#include "autoschedule/gpu/threads.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/visit.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule::gpu {
namespace {

using namespace ir;

constexpr int64_t fallback_threads = 128;
/// With fewer independent trips than this, one thread is faster than a launch for each step of a loop.
constexpr int64_t least_trips_for_a_launch = 32;

bool touches_tensor_on_host(const Stmt& stmt) {
  if (is_thread_loop(stmt)) return false;
  bool found = stmt.as<Store>() && stmt.get<Store>().buffer->scope != Scope::local;
  const auto is_access = [](const Expr& expr) {
    const auto* call = expr.as<Call>();
    return (expr.as<Load>() && expr.get<Load>().buffer->scope != Scope::local) ||
           (call && info_of(call->intrinsic).group == IntrinsicInfo::Group::atomic);
  };
  for_each_child(
      stmt, [&](const Expr& part) { found = found || any_expr(part, is_access); },
      [&](const Stmt& child) { found = found || touches_tensor_on_host(child); });
  return found;
}

/// A block without axes or blocks in it only hides plain statements, as that of `te.extern` does.
bool has_plain_work(const Site& root) {
  const Sites leaves = root.leaves();
  return leaves.empty() || std::ranges::any_of(leaves, [](const Site* leaf) {
           if (leaf->block())
             return leaf->block()->axes.empty() && leaf->children().empty() && leaf->parent->block() &&
                    !leaf->block()->body.as<Store>();
           return std::ranges::none_of(leaf->loops(), [](const Site* loop) { return is_thread_loop(loop->stmt); });
         });
}

/// `infer_blocks` gives it loops of its own, if it can.
bool is_reduction_in_common_loops(const Site* leaf) {
  const Site& top = leaf->below(leaf->scope());
  return leaf->block() && schedule::has_axis(*leaf->block(), AxisKind::reduce) && top.leaves().size() > 1 &&
         !any_stmt(top.stmt, &is_thread_loop);
}

/// Whether it is used by one outermost statement alone, or by any that already has threads.
bool stays_in_one_kernel(const Site& root, const Buffer& buffer) {
  Sites users = schedule::readers_of(root, buffer);
  for (const Site* writer : schedule::writers_of(root, buffer)) users.push_back(writer);
  const auto top = [&](const Site* leaf) { return &leaf->below(root); };
  if (std::ranges::any_of(users, [&](const Site* user) { return any_stmt(top(user)->stmt, &is_thread_loop); }))
    return true;
  return buffer->scope == Scope::local &&
         std::ranges::all_of(users, [&](const Site* user) { return top(user) == top(users[0]); });
}

bool calls_function(const Stmt& stmt, const std::string& key) {
  return any_expr(stmt, [&](const Expr& expr) {
    return expr.as<Call>() && expr.get<Call>().intrinsic == Intrinsic::call_function && expr.get<Call>().name == key;
  });
}

void drop_pragmas(Scheduler& sch) {
  Sites loops;
  for (const Site& site : sch.tree().sites()) {
    if (site.loop() && !site.loop()->annotations.empty() && !any_stmt(site.below(*sch.root()).stmt, &is_thread_loop))
      loops.push_back(&site);
  }
  for (const Handle& loop : sch.handles(loops)) {
    for (const Dict::Entry& entry : Dict(sch.loop(loop).annotations)) {
      if (entry.key.starts_with("pragma_")) sch.apply("unannotate", {loop, Value(entry.key)});
    }
  }
}

class LoopBinder {
 public:
  explicit LoopBinder(Scheduler& sch) : sch_(sch) {}

  void bind_children(const Handle& parent) {
    Sites children = sch_.site(parent).children();
    std::erase_if(children, [](const Site* child) { return !child->loop() && !child->block(); });
    for (const Handle& child : sch_.handles(children)) bind(child);
  }

 private:
  void bind(const Handle& top) {
    const Site& site = sch_.site(top);
    if (is_thread_loop(site.stmt) || !(touches_tensor_on_host(site.stmt) || writes_anything(site))) return;
    if (any_stmt(site.stmt, &is_thread_loop)) return bind_children(top);
    if (site.loop() && bind_independent_loops(top)) return;
    if (can_stay_on_host(sch_.site(top)) && has_wide_loop_inside(top)) return bind_children(top);
    sch_.attempt([&] { sch_.bind(sch_.add_unit_loop(top), "threadIdx.x"); });
  }

  static bool writes_anything(const Site& site) {
    return any_stmt(site.stmt, [](const Stmt& stmt) { return stmt.as<Store>() != nullptr; });
  }

  /// Tries the primitives, and takes them back.
  bool would_succeed(FunctionRef<void()> primitives) {
    bool succeeds = false;
    sch_.attempt([&] {
      primitives();
      succeeds = true;
      Scheduler::decline("it was only a trial");
    });
    return succeeds;
  }

  bool is_independent(const Handle& loop) {
    return !sch_.extent(loop).reads_memory() && would_succeed([&] { sch_.bind(loop, "blockIdx.x"); });
  }

  Handles chain_from(const Handle& top) {
    Sites chain{&sch_.site(top)};
    while (chain.back()->next && chain.back()->next->loop() && chain.back()->holds_only(*chain.back()->next))
      chain.push_back(chain.back()->next);
    return sch_.handles(chain);
  }

  bool bind_independent_loops(const Handle& top) {
    Handles independent, others;
    for (const Handle& loop : chain_from(top)) {
      const auto is_outermost = [&] {
        Handles order{loop};
        order.insert(order.end(), others.begin(), others.end());
        return sch_.attempt([&] { sch_.reorder(order); });
      };
      (is_independent(loop) && is_outermost() ? independent : others).push_back(loop);
    }
    if (std::ranges::all_of(independent, [&](const Handle& loop) { return is_integer(sch_.extent(loop), 1); })) {
      if (!others.empty() || independent.empty() || has_wide_loop_inside(independent.back())) return false;
    }
    for (; !independent.empty(); independent.pop_back()) {
      const int64_t threads = suits_threads(sch_.site(independent.back())) ? fallback_threads : 1;
      if (sch_.attempt([&] { bind_to_grid(sch_, independent, threads); })) return true;
      if (independent.size() == 1) return sch_.attempt([&] { sch_.bind(independent[0], "blockIdx.x"); });
    }
    return false;
  }

  /// Blocks each get a copy of what their trips would share, and the threads of one block do not.
  static bool suits_threads(const Site& loop) {
    const auto declares_shared = [](const Stmt& stmt) {
      const auto is_common = [](const Buffer& buffer) {
        return buffer->scope != Scope::global && buffer->scope != Scope::local;
      };
      if (const auto* block = stmt.as<Block>()) return std::ranges::any_of(block->buffers, is_common);
      return stmt.as<Allocate>() && is_common(stmt.get<Allocate>().buffer);
    };
    const Sites leaves = loop.leaves();
    const auto may_repeat_its_sums = [&](const Site* leaf) {
      const auto is_bound_to_loop = [&](const BlockAxis& axis) { return axis.value.same_as(loop.loop()->var); };
      return schedule::is_accumulation(*leaf) && !schedule::is_output(*leaf) &&
             std::ranges::none_of(leaf->block()->axes, is_bound_to_loop);
    };
    return !any_stmt(loop.stmt, declares_shared) &&
           (leaves.size() == 1 || std::ranges::none_of(leaves, may_repeat_its_sums));
  }

  static bool can_stay_on_host(const Site& site) {
    const auto is_global = [](const Region& region) { return region.buffer->scope == Scope::global; };
    if (site.loop() ? site.loop()->extent.reads_memory() || site.loop()->min.reads_memory()
                    : site.block()->init || (site.block()->predicate && site.block()->predicate.reads_memory()))
      return false;
    const Sites leaves = site.leaves();
    return !leaves.empty() && std::ranges::all_of(leaves, [&](const Site* leaf) {
      return leaf->block() ? std::ranges::all_of(leaf->writes(), is_global) : !touches_tensor_on_host(leaf->stmt);
    });
  }

  bool has_wide_loop_inside(const Handle& top) {
    Sites loops;
    const Site& outer = sch_.site(top);
    for (const Site* site = outer.next; site && outer.holds(*site); site = site->next) {
      if (site->loop() && schedule::has_block(site->stmt)) loops.push_back(site);
    }
    int64_t trips = 1;
    for (const Handle& loop : sch_.handles(loops)) {
      if (trips < least_trips_for_a_launch && is_independent(loop))
        trips *= std::max<int64_t>(as_integer(sch_.extent(loop)).value_or(assumed_size), 1);
    }
    return trips >= least_trips_for_a_launch;
  }

  Scheduler& sch_;
};

}  // namespace

bool has_host_work(const Function& function) { return touches_tensor_on_host(function.body); }

bool runs_inside_kernels(const Module& module, const Module::Entry& callee) {
  std::vector<const Module::Entry*> reached{&callee};
  for (size_t i = 0; i < reached.size() && reached[i]->function.is_private; ++i) {
    for (const Module::Entry& caller : module.functions) {
      const Stmt& body = caller.function.body;
      for (const Stmt& item :
           items_of(body.as<Block>() && body.get<Block>().axes.empty() ? body.get<Block>().body : body)) {
        if (!calls_function(item, reached[i]->key)) continue;
        if (touches_tensor_on_host(item) || any_stmt(item, &is_thread_loop)) return true;
        if (caller.function.is_private && std::ranges::count(reached, &caller) == 0) reached.push_back(&caller);
      }
    }
  }
  return false;
}

void prepare_for_kernels(Scheduler& sch) {
  if (!sch.root() || has_plain_work(*sch.root()) ||
      std::ranges::any_of(sch.root()->leaves(), is_reduction_in_common_loops))
    sch.apply("infer_blocks", {});
  sch.attempt([&] { drop_pragmas(sch); });
  for (const Buffer& buffer : std::vector(sch.root()->block()->buffers)) {
    if (buffer->scope == Scope::global || stays_in_one_kernel(*sch.root(), buffer)) continue;
    const Sites writers = schedule::writers_of(*sch.root(), buffer);
    if (writers.empty() || !writers[0]->block()) continue;
    const Handle writer = sch.handle(*writers[0]);
    sch.attempt([&] { sch.apply("set_scope", {writer, Value(buffer->name), "global"}); });
  }
}

void bind_remaining_loops(Scheduler& sch) {
  if (has_host_work(sch.function())) LoopBinder(sch).bind_children(sch.handle(*sch.root()));
}

}  // namespace stratir::autoschedule::gpu
