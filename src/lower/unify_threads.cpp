#include "lower/unify_threads.h"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <utility>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/jumps.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "lower/reduction_steps.h"
#include "memory/kernels.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// One bit for each hardware axis.
using Axes = unsigned;
constexpr Axes bit(ThreadAxis axis) { return 1U << static_cast<unsigned>(axis); }
constexpr Axes block_axes = 0b000111, thread_axes = 0b111000;

std::string shown(const Expr& extent) { return as_integer(extent) ? cat(*as_integer(extent)) : cat(extent); }

/// Finds a kernel's axes, and checks that each has one extent which the host can compute.
class AxisFinder {
 public:
  explicit AxisFinder(arith::Analyzer& analyzer) : analyzer_(analyzer) {}

  std::vector<Kernel::Axis> find(const Stmt& kernel) {
    const arith::Analyzer::Scope scope(analyzer_);
    for_each_stmt(kernel, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) {
        inner_.insert(let->var);
        if (let->var.dtype().is_integer() && !let->value.reads_memory()) analyzer_.define(let->var, let->value);
      } else if (const auto* loop = stmt.as<For>()) {
        inner_.insert(loop->var);
        if (loop->loop_kind == LoopKind::thread && loop->axis != ThreadAxis::virtual_any) add(*loop, stmt.span());
      }
    });
    std::erase_if(axes_, [](const Kernel::Axis& axis) { return is_virtual_axis(axis.axis); });
    std::stable_partition(axes_.begin(), axes_.end(),
                          [](const Kernel::Axis& axis) { return is_block_axis(axis.axis); });
    if (axes_.empty()) axes_.push_back({ThreadAxis::block_x, Var("block"), integer(1), kernel.span()});
    return std::move(axes_);
  }

 private:
  void add(const For& loop, const Span& span) {
    const Expr extent = loop.extent.as<IntLiteral>() ? loop.extent : analyzer_.expand_index(loop.extent);
    if (extent.reads_memory() || any_expr(extent, [&](const Expr& part) { return inner_.contains(part.as_var()); })) {
      throw Error(span, cat("the extent of ", name_of(loop.axis), " must be known when the kernel is launched, and ",
                            loop.extent, " is not"))
          .help("launch as many as can be needed, and put the others under a condition");
    }
    const auto known =
        std::find_if(axes_.begin(), axes_.end(), [&](const auto& axis) { return axis.axis == loop.axis; });
    if (known == axes_.end()) {
      axes_.push_back({loop.axis, Var(loop.var->name, loop.var.dtype(), loop.var.span()), extent, span});
    } else if (!analyzer_.prove_equal(known->extent, extent)) {
      throw Error(span, cat("the loops over ", name_of(loop.axis),
                            " in one kernel must have the same extent, but this one has ", shown(extent),
                            " and an earlier one has ", shown(known->extent)))
          .also(known->span, "the earlier loop")
          .help("give both the larger extent, and put the extra threads under a condition");
    }
  }

  arith::Analyzer& analyzer_;
  std::vector<Kernel::Axis> axes_;
  std::unordered_set<Var> inner_;
};

/// The axes along which threads have one copy of a buffer between them.
Axes sharing_axes(Scope scope) {
  switch (owner_of(scope)) {
    case Owner::grid:
      return block_axes | thread_axes;
    case Owner::block:
      return thread_axes;
    case Owner::warp:
      return bit(ThreadAxis::thread_x);
    case Owner::thread:
      break;
  }
  return 0;
}

/// The same for what a call changes. A function that is given a thread's own memory is called by each thread.
Axes sharing_axes(const Call& call) {
  const auto group = info_of(call.intrinsic).group;
  if (group != IntrinsicInfo::Group::atomic && call.intrinsic != Intrinsic::call_extern) return 0;
  Axes axes = block_axes | thread_axes;
  for (const Expr& arg : call.args) {
    if (!arg.dtype().is_handle()) continue;
    for_each_expr(arg, [&](const Expr& part) {
      if (const auto* address = part.as<Address>()) axes &= sharing_axes(address->buffer->scope);
      if (part.dtype().is_handle() && part.as_var()) axes &= sharing_axes(part.as_var()->scope);
    });
  }
  return axes;
}

class KernelUnifier final : public Rewriter {
 public:
  explicit KernelUnifier(const Kernel& kernel) : kernel_(kernel) {
    for (const Kernel::Axis& axis : kernel.axes) {
      if (!is_integer(axis.extent, 1)) missing_ |= bit(axis.axis);
    }
  }

 private:
  Stmt visit(const Stmt& stmt) override {
    if (is_thread_loop(stmt) && !is_virtual_axis(stmt.get<For>().axis)) return dissolve(stmt);
    if (stmt.as<Allreduce>()) return visit_allreduce(stmt);
    if (missing_ == 0 || stmt.as<Sequence>()) return descend(stmt);
    if (const auto once = axes_to_guard(stmt); once && *once != 0 && !stmt.as<Let>()) {
      const Axes outer = std::exchange(missing_, 0);
      const Stmt body = descend(stmt);
      missing_ = outer;
      return guard(is_first_along(*once), body, stmt.span());
    }
    return descend_sharing_effects(stmt);
  }

  Stmt dissolve(const Stmt& stmt) {
    const auto& loop = stmt.get<For>();
    const Var& var = kernel_.find(loop.axis)->var;
    replace(loop.var, cast(loop.var.dtype(), var) + rewrite(loop.min));
    threads_[loop.var] = var;
    const Axes outer = std::exchange(missing_, missing_ & ~bit(loop.axis));
    Stmt body = rewrite(loop.body);
    missing_ = outer;
    // A `continue` still needs a loop to end.
    return jumps_out(body) ? ir::loop(Var("once"), integer(1), body, LoopKind::serial, stmt.span()) : body;
  }

  /// The missing axes whose threads would repeat what `stmt` does. None if its parts disagree.
  [[nodiscard]] std::optional<Axes> axes_to_guard(const Stmt& stmt) const {
    std::optional<Axes> axes;
    bool agree = true;
    const auto add = [&](Axes sharing) {
      agree = agree && axes.value_or(sharing & missing_) == (sharing & missing_);
      axes = sharing & missing_;
    };
    const auto add_calls = [&](const Expr& expr) {
      if (!expr.has_effect()) return;
      for_each_expr(expr, [&](const Expr& part) {
        const auto* call = part.as<Call>();
        if (call && info_of(call->intrinsic).has_effect) add(sharing_axes(*call));
      });
    };
    const bool is_mixed = any_stmt(stmt, [&](const Stmt& part) {
      if (const auto* store = part.as<Store>()) add(sharing_axes(store->buffer->scope));
      for_each_child(part, add_calls, {});
      return !agree || is_thread_loop(part) || part.as<Barrier>() || part.as<Allreduce>() || part.as<Jump>() ||
             part.as<Return>();
    });
    return is_mixed ? std::nullopt : axes;
  }

  /// One thread makes a call whose value all of them use, such as the atomic that draws a block's ticket.
  Stmt descend_sharing_effects(const Stmt& stmt) {
    Stmts items;
    Stmts* const outer = std::exchange(prelude_, stmt.as<While>() ? nullptr : &items);
    const Stmt result = descend(stmt);
    prelude_ = outer;
    items.push_back(result);
    return sequence(std::move(items));
  }

  Expr visit(const Expr& before) override {
    Expr expr = descend(before);
    const auto* call = expr.as<Call>();
    if (!call || info_of(call->intrinsic).group != IntrinsicInfo::Group::atomic) return expr;
    const Axes once = sharing_axes(*call) & missing_;
    if (once == 0) return expr;
    const Axes inside = thread_axes & ~once;
    const bool has_rows = std::any_of(kernel_.axes.begin(), kernel_.axes.end(), [&](const Kernel::Axis& axis) {
      return (bit(axis.axis) & inside) != 0 && !is_integer(axis.extent, 1);
    });
    if (!prelude_ || (once & block_axes) != 0 || has_rows) {
      throw Error(expr.span(),
                  "this atomic stands outside a thread loop, so its value cannot reach all the threads that use it")
          .help("put it inside all the thread loops, under a condition that picks one thread");
    }
    const Buffer cell = scalar_buffer("drawn", expr.dtype(), expr.span()).with_new_data(Scope::shared);
    prelude_->emplace_back(Allocate{cell}, expr.span());
    prelude_->push_back(guard(is_first_along(once), store(cell, {integer(0)}, expr, expr.span())));
    return load(cell, {integer(0)}, expr.span());
  }

  using Rewriter::visit_under;
  Expr visit_under(const Expr& value, const Expr& /*condition*/, bool /*holds*/) override {
    Stmts* const outer = std::exchange(prelude_, nullptr);
    Expr result = rewrite(value);
    prelude_ = outer;
    return result;
  }

  Stmt visit_allreduce(const Stmt& stmt) {
    Allreduce reduce = descend(stmt).get<Allreduce>();
    reduce.threads.clear();
    Axes reduced = 0;
    for (const Expr& thread : stmt.get<Allreduce>().threads) {
      if (thread.as<IntLiteral>()) continue;
      const auto found = threads_.find(thread.as_var());
      const auto axis = std::find_if(kernel_.axes.begin(), kernel_.axes.end(), [&](const Kernel::Axis& candidate) {
        return found != threads_.end() && candidate.var == found->second;
      });
      if (axis == kernel_.axes.end() || (is_block_axis(axis->axis) && !is_integer(axis->extent, 1))) {
        throw Error(stmt.span(), cat("a reduction can go across threadIdx axes only, and '", thread, "' is not one"));
      }
      reduce.threads.push_back(axis->var);
      reduced |= bit(axis->axis);
    }
    const auto is_local = [](const Expr& place) { return place.get<Address>().buffer->scope == Scope::local; };
    if (std::all_of(reduce.destinations.begin(), reduce.destinations.end(), is_local)) return Stmt(reduce, stmt.span());
    Stmts steps;
    const Exprs totals = declare_scalars("total", reduce.values, steps, stmt.span());
    const Exprs places = std::exchange(reduce.destinations, addresses_of(totals));
    steps.emplace_back(std::move(reduce), stmt.span());
    for (size_t at = 0; at < places.size(); ++at) {
      const Axes once =
          sharing_axes(places[at].get<Address>().buffer->scope) & (missing_ | (reduced & ~used_by(places[at])));
      steps.push_back(guard(is_first_along(once), assign({places[at]}, {totals[at]}, stmt.span())));
    }
    return sequence(std::move(steps));
  }

  [[nodiscard]] Axes used_by(const Expr& expr) const {
    Axes axes = 0;
    for (const Kernel::Axis& axis : kernel_.axes) axes |= uses(expr, axis.var) ? bit(axis.axis) : 0;
    return axes;
  }

  [[nodiscard]] Expr is_first_along(Axes axes) const {
    Expr condition;
    for (const Kernel::Axis& axis : kernel_.axes) {
      if ((axes & bit(axis.axis)) != 0) condition = logical_and(condition, eq(axis.var, 0));
    }
    return condition;
  }

  const Kernel& kernel_;
  Axes missing_ = 0;  ///< The axes of more than one thread whose loops are not around the statement in hand.
  std::unordered_map<Var, Var> threads_;
  Stmts* prelude_ = nullptr;  ///< Null where nothing can be put in front of the expression in hand.
};

}  // namespace

Function unify_threads(const Function& function) {
  std::optional<arith::Analyzer> analyzer;
  return memory::rewrite_kernels(function, [&](const Stmt& stmt) {
    if (!analyzer) analyzer.emplace(function);
    Kernel kernel{AxisFinder(*analyzer).find(stmt), {}, stmt.span()};
    kernel.body = KernelUnifier(kernel).rewrite(stmt);
    return kernel.to_stmt();
  });
}

}  // namespace stratir::lower
