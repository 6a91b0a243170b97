#include "autoschedule/cpu/sharing.h"

#include <algorithm>

#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/loop_hints.h"
#include "ir/visit.h"
#include "target/cpu_features.h"

namespace stratir::autoschedule::cpu {
namespace {

using namespace ir;

/// About 10 microseconds, which is a few times what it takes to hand a loop to threads that are waiting for one.
constexpr double least_shared_cycles = 24'000;

double rough_cycles(const Stmt& stmt, bool& is_constant) {
  if (const auto* loop = stmt.as<For>()) {
    is_constant &= as_integer(loop->extent).has_value();
    return static_cast<double>(size_of(loop->extent)) * rough_cycles(loop->body, is_constant);
  }
  if (stmt.as<Store>() || stmt.as<Let>()) return static_cast<double>(cost_of(stmt) + 1) / 8;
  double cycles = 0;
  for_each_child(stmt, {}, [&](const Stmt& child) { cycles += rough_cycles(child, is_constant); });
  return cycles;
}

bool can_take_threads(const Stmt& nest) {
  const auto has_threads = [](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    return loop && (loop->loop_kind == LoopKind::parallel || loop->loop_kind == LoopKind::thread);
  };
  const auto is_bound_to_order = [](const Stmt& stmt) {
    return stmt.as<Block>() && !has_free_order(stmt.get<Block>());
  };
  return !any_stmt(nest, has_threads) && !any_stmt(nest, is_bound_to_order) && !has_effects(nest);
}

/// Where the trips of a loop depend on each other, as steps in time do, it tries the loops inside.
void share_outermost(Scheduler& sch, const Handle& loop, bool is_top) {
  const Site& site = sch.site(loop);
  const Sites leaves = site.leaves();
  const auto named = std::ranges::find_if(leaves, [](const Site* leaf) { return leaf->block() != nullptr; });
  if (named == leaves.end() || site.loop()->loop_kind != LoopKind::serial) return;
  bool is_constant = true;
  const double cycles = rough_cycles(site.stmt, is_constant);
  // An innermost loop of symbolic size is mostly short, and is better left to vectors.
  const bool is_innermost = !any_stmt(site.loop()->body, [](const Stmt& stmt) { return stmt.as<For>() != nullptr; });
  if ((is_innermost && !is_constant && !is_top) || !pays_for_threads(sch, sch.handle(**named), cycles, is_constant))
    return;
  Sites nest{&site}, inner = site.children();
  for (Sites next = inner; next.size() == 1 && next[0]->loop() && next[0]->loop()->loop_kind == LoopKind::serial;) {
    nest.push_back(next[0]);
    next = next[0]->children();
  }
  const bool holds_loops =
      any_stmt(nest.back()->loop()->body, [](const Stmt& stmt) { return stmt.as<For>() != nullptr; });
  if (nest.size() > 1 && !holds_loops) nest.pop_back();
  std::erase_if(inner, [](const Site* child) { return !child->loop(); });
  const Handles children = sch.handles(inner);
  if (!is_integer(site.loop()->extent, 1) && share_among_threads(sch, sch.handles(nest))) return;
  for (const Handle& child : children) share_outermost(sch, child, false);
}

}  // namespace

double enough_tasks(const Scheduler& sch) { return std::max(8, 2 * cpu_facts_of(sch.target()).cores); }

bool pays_for_threads(Scheduler& sch, const Handle& block, double cycles, bool is_constant) {
  const bool pays = !is_constant || cycles >= least_shared_cycles;
  const bool is_close = is_constant && cycles > least_shared_cycles / 8 && cycles < least_shared_cycles * 8;
  return is_close ? sch.choose(block, "threads", {0, 1}, pays ? 1 : 0) != 0 : pays;
}

bool has_free_order(const Block& block) {
  for (const BlockAxis& axis : block.axes) {
    if (axis.axis_kind != AxisKind::spatial || is_integer(axis.domain.extent, 1)) continue;
    const auto moves = [&](const Range& range) { return !range.min.reads_memory() && uses(range.min, axis.var); };
    const auto is_apart = [&](const Region& write) { return std::ranges::any_of(write.ranges, moves); };
    if (!std::ranges::all_of(block.writes, is_apart)) return false;
  }
  return !has_effects(block.body) && !has_effects(block.init);
}

bool share_among_threads(Scheduler& sch, const Handles& loops) {
  const auto plenty_of_tasks = static_cast<int64_t>(8 * enough_tasks(sch));
  Handles taken;
  int64_t tasks = 1;
  for (size_t i = 0; i < loops.size() && tasks < plenty_of_tasks; ++i) {
    taken.push_back(loops[i]);
    tasks *= std::min(as_integer(sch.extent(loops[i])).value_or(1), plenty_of_tasks);
  }
  for (; !taken.empty(); taken.pop_back()) {
    if (sch.attempt([&] { sch.parallel(sch.fuse(taken)); })) return true;
  }
  return false;
}

void share_remaining_loops(Scheduler& sch, const Handles& blocks) {
  Handles tops;
  for (const Handle& block : blocks) {
    if (!sch.exists(block)) continue;
    const Site& top = sch.site(block).below(*sch.root());
    if (!top.loop() || !can_take_threads(top.stmt)) continue;
    sch.attempt([&] {
      if (std::ranges::count(tops, sch.handle(top)) == 0) tops.push_back(sch.handle(top));
    });
  }
  for (const Handle& top : tops) sch.attempt([&] { share_outermost(sch, top, true); });
}

std::vector<schedule::Place> find_parallel_loops(const Scheduler& sch) {
  std::vector<schedule::Place> places;
  for (const Site& site : sch.tree().sites()) {
    if (site.loop() && site.loop()->loop_kind == LoopKind::parallel) places.push_back(site.place);
  }
  return places;
}

void decide_threads_at_run_time(Scheduler& sch, const std::vector<schedule::Place>& authors) {
  const auto is_symbolic = [](const Stmt& stmt) { return stmt.as<For>() && !as_integer(stmt.get<For>().extent); };
  for (const schedule::Place& place : find_parallel_loops(sch)) {
    const Site& loop = *sch.tree().find(place);
    if (std::count(authors.begin(), authors.end(), place) > 0 || !any_stmt(loop.stmt, is_symbolic)) continue;
    sch.attempt([&] { sch.apply("annotate", {sch.handle(loop), Value(std::string(parallel_if_large_key)), 1}); });
  }
}

}  // namespace stratir::autoschedule::cpu
