#include "memory/shared/plan.h"

#include <algorithm>
#include <unordered_map>

#include "ir/build.h"
#include "ir/layout.h"
#include "memory/convergence.h"
#include "memory/lifetimes.h"
#include "memory/placement/fresh_buffers.h"
#include "memory/shared/layouts.h"
#include "memory/shared/swizzles.h"
#include "memory/tenants.h"
#include "support/text.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Emitters align every allocation to this, so only more needs saying.
constexpr int usual_alignment = 16;

/// Carries out a plan for one kernel.
class PlanWriter final : public TenantRewriter {
 public:
  explicit PlanWriter(const Outline& outline) : TenantRewriter(outline) {}

  void add_arenas(const std::vector<Arena>& arenas, const Target& target) {
    for (const Outline::Storage& storage : outline().storages()) {
      if (!is_shared(storage.scope) || storage.step == none || !storage.uses.empty()) continue;
      remove(storage.step);
      for (const int view : storage.views) remove(view);
    }
    for (const Arena& arena : arenas) {
      if (!keep_alone(arena)) add_arena(arena, target);
    }
  }

  void add_barriers(BarrierPlanner& planner, const BarrierPlan& plan) {
    if (has_block_barrier() || !plan.gaps.empty()) orders_global_ = planner.has_global_hazard();
    for (const auto& [number, hazard] : reasons_for(plan)) {
      const Span &earlier = *outline().uses()[hazard->first].span, &later = *outline().uses()[hazard->second].span;
      const Stmt barrier(
          Barrier{orders_global_ ? Scope::global : Scope::shared, planner.describe(*hazard), earlier, later}, later);
      const Gap& gap = planner.gap(number);
      gap.ends_body ? void(at_end_[gap.owner] = barrier) : insert_before(gap.next, barrier);
    }
  }

  /// Notes the swizzles on the planned kernel. A label must stand for one buffer, since it is all that a later pass
  /// has.
  [[nodiscard]] Stmt with_swizzles(const Stmt& planned, const std::vector<Swizzle>& swizzles) const {
    std::unordered_map<Var, Dict> wanted;
    for (const Swizzle& swizzle : swizzles) {
      const Buffer& buffer = current(outline().storages()[swizzle.storage].buffer);
      const auto has_label = [&](const Stmt& stmt) {
        const Buffer other = stmt.as<View>()       ? stmt.get<View>().buffer
                             : stmt.as<Allocate>() ? stmt.get<Allocate>().buffer
                                                   : buffer;
        return other != buffer && other->data == buffer->data && layout_label(other) == layout_label(buffer);
      };
      if (any_stmt(planned, has_label)) continue;
      std::vector<Value> lists;
      for (const auto& [piece, row, rows] : swizzle.exchanges) lists.emplace_back(std::vector<Value>{piece, row, rows});
      wanted[buffer->data].set(layout_label(buffer), std::move(lists));
    }
    if (wanted.empty()) return planned;
    return rewrite_stmts(planned, [&](const Stmt& stmt) {
      if (!stmt.as<Allocate>() || !wanted.contains(stmt.get<Allocate>().buffer->data)) return stmt;
      Allocate allocate = stmt.get<Allocate>();
      allocate.annotations.set(swizzles_key, wanted.at(allocate.buffer->data));
      return Stmt(std::move(allocate), stmt.span());
    });
  }

  Stmt run() {
    const Stmt kernel = rewrite(outline().root());
    if (first_.empty()) return kernel;
    return rewrite_kernel_body(kernel, [&](const Stmt& body) { return sequence({sequence(first_), body}); });
  }

 private:
  [[nodiscard]] bool has_block_barrier() const { return any_stmt(outline().root(), &is_block_barrier); }

  /// For each barrier a hazard that it mends, and if possible one that no other mends.
  static std::unordered_map<int, const Hazard*> reasons_for(const BarrierPlan& plan) {
    std::unordered_map<int, const Hazard*> reasons;
    for (const int gap : plan.gaps) reasons[gap] = nullptr;
    for (const bool must_be_sole : {true, false}) {
      for (const Hazard& hazard : plan.hazards) {
        const auto is_chosen = [&](int gap) { return reasons.contains(gap); };
        if (must_be_sole && std::count_if(hazard.gaps.begin(), hazard.gaps.end(), is_chosen) != 1) continue;
        for (const int gap : hazard.gaps) {
          if (is_chosen(gap) && !reasons[gap]) reasons[gap] = &hazard;
        }
      }
    }
    return reasons;
  }

  /// A buffer that would have an arena to itself stays an allocation, outside any loop that might be unrolled.
  bool keep_alone(const Arena& arena) {
    const Outline::Storage& storage = outline().storages()[arena.members.front().storage];
    const Outline::Statement& allocation = outline()[storage.step];
    if (arena.members.size() > 1 || arena.scope != storage.scope || !is_given(outline(), flat_size(storage.buffer)))
      return false;
    if (allocation.loop != none) {
      first_.push_back(allocation.stmt);
      remove(storage.step);
    }
    return true;
  }

  void add_arena(const Arena& arena, const Target& target) {
    const Buffer buffer({.name = target.typed_storage ? cat("arena_", arena.dtype) : "arena",
                         .dtype = arena.dtype,
                         .shape = {as_size(floordiv(arena.bytes, arena.dtype.bytes()))},
                         .scope = arena.scope,
                         .alignment = arena.alignment > usual_alignment ? arena.alignment : 0,
                         .span = outline().root().span()});
    bool has_aliases = false;
    for (const Arena::Member& member : arena.members) {
      move_into(member.storage, buffer, member.offset);
      has_aliases = has_aliases || !outline().storages()[member.storage].views.empty();
    }
    Dict annotations;
    if (!has_aliases) annotations.set(arena_key, true);
    first_.push_back(Stmt(Allocate{buffer, std::move(annotations)}, buffer->span));
  }

  Stmt change(const Stmt& stmt, int step) override {
    // The author's barrier may be the one that a hazard in global memory relies on.
    if (orders_global_ && is_block_barrier(stmt)) {
      Barrier barrier = stmt.get<Barrier>();
      barrier.scope = Scope::global;
      return Stmt(std::move(barrier), stmt.span());
    }
    const auto barrier = at_end_.find(step);
    return barrier == at_end_.end() ? stmt : with_loop_body(stmt, sequence({loop_body(stmt), barrier->second}));
  }

  Stmts first_;
  std::unordered_map<int, Stmt> at_end_;
  bool orders_global_ = false;
};

/// Whether the plan still holds if the storage's elements change places. The plan may rely on which thread touches
/// which byte of a storage that shares them.
bool allows_swizzle(const Outline& outline, BarrierPlanner& planner, const Layout& layout, int storage) {
  const auto steps_of = [&](int number) {
    const std::vector<int>& uses = outline.storages()[number].uses;
    return Lifetime{outline.uses()[uses.front()].step, outline.uses()[uses.back()].step};
  };
  Sites sites(layout.sites.size());
  const Site& own = layout.sites[storage];
  bool shares_bytes = false;
  for (int number = 0; number < std::ssize(sites); ++number) {
    const Site& other = layout.sites[number];
    const int64_t shift = other.offset - own.offset;
    if (other.space != own.space || shift >= own.bytes || -shift >= other.bytes) continue;
    sites[number] = other;
    if (number == storage) continue;
    const bool is_in_place =
        steps_of(number).first <= steps_of(storage).last && steps_of(storage).first <= steps_of(number).last;
    if (is_in_place) return false;
    shares_bytes = true;
  }
  sites[storage].is_swizzled = true;
  return !shares_bytes || planner.suffices(layout.barriers, sites);
}

/// Each includes the one before.
enum class Depth : uint8_t { packing, barriers, swizzles };

/// Without a target nothing is packed.
Stmt plan_kernel(const Function& function, const Stmt& kernel, const Target* target, Depth depth) {
  Outline outline(kernel);
  if (const Stmt sunk = target ? sink_fresh_buffers(function, outline) : kernel; !sunk.same_as(kernel))
    outline = Outline(sunk);
  const Uniformity uniformity(outline, Uniformity::Group::block);
  // The analyzer reads all of a function, which for each of many kernels would take quadratic time.
  BarrierPlanner planner(function.with_body(kernel), outline, uniformity);
  Layout layout = target ? choose_layout(outline, uniformity, planner, *target) : Layout{{}, planner.plan({})};
  std::vector<Swizzle> swizzles = depth == Depth::swizzles ? choose_swizzles(outline, *target) : std::vector<Swizzle>();
  const auto loads_matrices = [](const Expr& expr) { return is_call_of(expr, Intrinsic::warp_load_matrix); };
  // Without a swizzle ldmatrix takes up to eight passes, which costs more than a barrier between two tenants.
  if (!swizzles.empty() && !layout.sites.empty() && any_expr(kernel, loads_matrices)) {
    for (const Swizzle& swizzle : swizzles) layout.sites[swizzle.storage].is_swizzled = true;
    layout.barriers = planner.plan(layout.sites, layout.barriers);
  }
  PlanWriter writer(outline);
  if (target) writer.add_arenas(layout.arenas, *target);
  if (depth == Depth::packing) return writer.run();
  writer.add_barriers(planner, layout.barriers);
  Stmt planned = writer.run();
  if (depth == Depth::swizzles) {
    std::erase_if(swizzles,
                  [&](const Swizzle& each) { return !allows_swizzle(outline, planner, layout, each.storage); });
    planned = writer.with_swizzles(planned, swizzles);
  }
  return uniformity.has_partial_steps() ? make_convergent(planned, &is_block_barrier, Uniformity::Group::block)
                                        : planned;
}

Function plan_kernels(const Function& function, const Target* target, Depth depth) {
  Function planned = rewrite_kernels(function, [&](const Stmt& kernel) {
    const auto plan = [&](const Stmt& given) { return plan_kernel(function, given, target, depth); };
    return function.explicit_barriers ? plan(kernel) : with_votes_if_refused(kernel, plan);
  });
  planned.explicit_barriers = function.explicit_barriers || depth != Depth::packing;
  return planned;
}

}  // namespace

Function plan_shared_memory(const Function& function, const Target& target) {
  return plan_kernels(function, &target, Depth::swizzles);
}

Function pack_shared_memory(const Function& function, const Target& target) {
  return plan_kernels(function, &target, function.explicit_barriers ? Depth::barriers : Depth::packing);
}

Function insert_barriers(const Function& function) { return plan_kernels(function, nullptr, Depth::barriers); }

}  // namespace stratir::memory
