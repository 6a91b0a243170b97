#include "lower/virtual_threads.h"

#include <algorithm>
#include <utility>

#include "ir/build.h"
#include "ir/jumps.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "lower/inline_indices.h"
#include "lower/remove_returns.h"
#include "lower/thread_dependence.h"
#include "memory/kernels.h"
#include "memory/shared/plan.h"
#include "memory/uniformity.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// More threads than this run in a loop that stays rolled.
constexpr int64_t max_unrolled_threads = 16;

/// Once they are planned, threads exchange nothing between two of them.
enum class Barriers : uint8_t { implied, planned };

class Interleaver {
 public:
  Interleaver(const ThreadDependence& dependence, const For& axis, const Var& thread, Barriers barriers)
      : dependence_(dependence), axis_(axis), thread_(thread), barriers_(barriers) {}

  /// `active` is null, or says which threads run `stmt`.
  Stmt spread(const Stmt& stmt, const Expr& active) {
    if (!dependence_.varies(stmt)) return without_axis_loops(stmt);
    if (dependence_.is_axis_loop(stmt)) return spread(stmt.get<For>().body, active);
    if (const auto* list = stmt.as<Sequence>()) return spread_items(list->items, active);
    if (stmt.as<If>()) return spread_branch(stmt, active);
    if (stmt.as<For>() || stmt.as<While>()) return spread_loop(stmt, active);
    if (const auto* allocate = stmt.as<Allocate>()) {
      const Buffer& all = copies_[allocate->buffer] = with_outer_axes(allocate->buffer, {axis_.extent});
      return Stmt(Allocate{all, allocate->annotations}, stmt.span());
    }
    if (const auto* view = stmt.as<View>()) {
      views_.emplace(view->buffer, stmt);
      return nothing();
    }
    const auto* let = stmt.as<Let>();
    if (!let) return for_each_thread(stmt, active);
    const Buffer all = per_thread(let->var->name, let->var.dtype(), stmt.span());
    values_[let->var] = load(all, {thread_}, stmt.span());
    return sequence(
        {Stmt(Allocate{all}, stmt.span()), for_each_thread(store(all, {thread_}, let->value, stmt.span()), active)});
  }

 private:
  Stmt spread_items(const Stmts& items, const Expr& active) {
    Stmts done;
    for (auto item = items.begin(); item != items.end(); ++item) {
      if (dependence_.varies(*item) && !can_stand_alone(*item)) {
        done.push_back(undivided(sequence({item, items.end()}), active, "a pointer"));
        break;
      }
      done.push_back(spread(*item, active));
    }
    return sequence(std::move(done));
  }

  /// A pointer cannot be kept for each thread, so what follows it stays with it.
  [[nodiscard]] bool can_stand_alone(const Stmt& stmt) const {
    if (const auto* let = stmt.as<Let>()) return !let->var.dtype().is_handle();
    const auto* allocate = stmt.as<Allocate>();
    if (!allocate) return !stmt.as<View>() || !any_expr(stmt, [](const Expr& part) { return part.reads_memory(); });
    const Exprs& shape = allocate->buffer->shape;
    return !dependence_.escapes(allocate->buffer->data) &&
           std::none_of(shape.begin(), shape.end(), [&](const Expr& extent) { return dependence_.varies(extent); });
  }

  Stmt spread_branch(const Stmt& stmt, const Expr& active) {
    const auto& branch = stmt.get<If>();
    const Expr& condition = branch.condition;
    const auto arms = [&](const Expr& taken, const Expr& not_taken) {
      const Stmt then_body = spread(branch.then_body, taken);
      return If{condition, then_body, branch.else_body ? spread(branch.else_body, not_taken) : Stmt()};
    };
    if (!dependence_.varies(condition) && !condition.has_effect() && !(active && condition.reads_memory())) {
      return Stmt(arms(active, active), stmt.span());
    }
    if (!dependence_.may_communicate(stmt)) return for_each_thread(stmt, active);
    Stmts items;
    const auto new_flag = [&](const char* name, const Expr& value) {
      const Buffer flags = per_thread(name, dtypes::boolean, stmt.span());
      items.emplace_back(Allocate{flags}, stmt.span());
      if (value) items.push_back(for_each_thread(store(flags, {thread_}, value, stmt.span()), {}));
      return load(flags, {thread_}, stmt.span());
    };
    Expr taken = logical_and(active, condition), not_taken = logical_and(active, logical_not(condition));
    if (taken.reads_memory() || condition.reads_memory()) {
      // A flag includes the conditions further out, so that those of a long chain of branches do not pile up.
      taken = new_flag("taken", active ? boolean(false) : Expr());
      items.push_back(for_each_thread(store(taken.get<Load>().buffer, {thread_}, condition, stmt.span()), active));
      not_taken = active && branch.else_body ? new_flag("passed", ne(active, taken)) : logical_not(taken);
    }
    const If split = arms(taken, not_taken);
    return sequence({sequence(std::move(items)), split.then_body, split.else_body});
  }

  Stmt spread_loop(const Stmt& stmt, const Expr& active) {
    if (dependence_.diverges(stmt)) return undivided(stmt, active, "a loop whose trips differ between them");
    if (const auto* repeat = stmt.as<While>())
      return Stmt(While{repeat->condition, spread(repeat->body, active)}, stmt.span());
    For loop = stmt.get<For>();
    if (loop.loop_kind == LoopKind::vectorized && !dependence_.communicates(stmt)) return for_each_thread(stmt, active);
    loop.body = spread(loop.body, active);
    return Stmt(std::move(loop), stmt.span());
  }

  Stmt undivided(const Stmt& stmt, const Expr& active, std::string_view obstacle) {
    const bool exchanges = barriers_ == Barriers::planned ? has_barrier(stmt) : dependence_.communicates(stmt);
    if (!exchanges) return for_each_thread(stmt, active);
    throw Error(stmt.span(),
                cat("the threads of ", name_of(axis_.axis), " take turns here, so they cannot share memory ",
                    "or meet at a barrier after ", obstacle))
        .help("give all of them the same trips, and put the extra work under a condition");
  }

  [[nodiscard]] Stmt for_each_thread(const Stmt& stmt, const Expr& active) const {
    const Stmt own = substitute(with_views(guard(active, without_axis_loops(stmt), stmt.span())), values_);
    const Stmt body = rewrite_accesses(own, [&](Buffer& buffer, Exprs& indices) {
      const auto found = copies_.find(buffer);
      if (found == copies_.end()) return;
      buffer = found->second;
      indices.insert(indices.begin(), thread_);
    });
    const bool is_short = as_integer(axis_.extent).value_or(INT64_MAX) <= max_unrolled_threads;
    return renew_definitions(
        loop(thread_, axis_.extent, body, is_short ? LoopKind::unrolled : LoopKind::serial, stmt.span()));
  }

  /// A view whose place differs between the threads is declared again for each statement that uses it.
  [[nodiscard]] Stmt with_views(const Stmt& stmt) const {
    Stmts items;
    std::unordered_set<Buffer> declared;
    for_each_access(stmt, [&](const Access& access) {
      if (views_.contains(access.buffer) && declared.insert(access.buffer).second)
        items.push_back(views_.at(access.buffer));
    });
    items.push_back(stmt);
    return sequence(std::move(items));
  }

  [[nodiscard]] Stmt without_axis_loops(const Stmt& stmt) const {
    return rewrite_stmts(
        stmt, [&](const Stmt& part) { return dependence_.is_axis_loop(part) ? part.get<For>().body : part; });
  }

  [[nodiscard]] Buffer per_thread(const std::string& name, DType dtype, const Span& span) const {
    return scalar_buffer(name, dtype, span).with_shape({axis_.extent});
  }

  const ThreadDependence& dependence_;
  const For& axis_;
  Var thread_;
  Barriers barriers_;
  std::unordered_map<Buffer, Buffer> copies_;
  std::unordered_map<Buffer, Stmt> views_;
  Substitution values_;
};

/// Removes from `root` the loop `first`, and the others of its axis.
Stmt interleave(const Stmt& root, const Stmt& first, Barriers barriers) {
  const auto& axis = first.get<For>();
  const bool is_single = is_integer(axis.extent, 1);
  const Var thread(axis.var->name, axis.var.dtype(), axis.var.span());
  std::unordered_set<Var> loops;
  Stmt marked = rewrite_stmts(root, [&](const Stmt& stmt) {
    if (!is_thread_loop(stmt)) return stmt;
    For loop = stmt.get<For>();
    if (axis.axis == ThreadAxis::virtual_any ? loop.var != axis.var : loop.axis != axis.axis) return stmt;
    loop.body = substitute(loop.body, {{loop.var, is_single ? loop.min : thread + loop.min}});
    if (jumps_out(loop.body)) loop.body = ir::loop(Var("once"), integer(1), loop.body, LoopKind::serial, stmt.span());
    if (is_single) return loop.body;
    loop.body = inline_indices(remove_returns(loop.body, {}));
    loops.insert(loop.var);
    return Stmt(std::move(loop), stmt.span());
  });
  if (is_single) return marked;
  const ThreadDependence dependence(marked, thread, std::move(loops));
  return Interleaver(dependence, axis, thread, barriers).spread(marked, {});
}

/// Whether it is a loop over an axis of its own that writes no thread's buffer from outside it.
bool stands_apart(const Stmt& stmt) {
  if (!is_thread_loop(stmt) || stmt.get<For>().axis != ThreadAxis::virtual_any) return false;
  std::unordered_set<Var> inner;
  for_each_stmt(stmt, [&](const Stmt& part) {
    if (part.as<Allocate>()) inner.insert(part.get<Allocate>().buffer->data);
  });
  bool is_apart = true;
  for_each_access(stmt, [&](const Access& access) {
    const bool is_private = owner_of(access.buffer->scope) >= Owner::warp;
    is_apart = is_apart && (access.kind == Access::Kind::load || !is_private || inner.contains(access.buffer->data));
  });
  return is_apart;
}

/// Interleaves every thread loop in `body`, the outermost first.
Stmt interleave_all(Stmt body, Barriers barriers) {
  // There may be any number of these, so none of them may cost a walk of the whole.
  if (const Stmts loops = find_kernels(body);
      loops.size() > 1 && std::all_of(loops.begin(), loops.end(), &stands_apart)) {
    return memory::rewrite_kernels(Function{.body = body},
                                   [&](const Stmt& loop) { return interleave_all(loop, barriers); })
        .body;
  }
  for (Stmts loops = find_kernels(body); !loops.empty(); loops = find_kernels(body))
    body = interleave(body, loops.front(), barriers);
  return body;
}

Stmt interleave_inside_real_threads(const Stmt& stmt) {
  if (!is_thread_loop(stmt) || is_virtual_axis(stmt.get<For>().axis)) return interleave_all(stmt, Barriers::implied);
  For loop = stmt.get<For>();
  loop.body = interleave_inside_real_threads(loop.body);
  return loop.body.same_as(stmt.get<For>().body) ? stmt : Stmt(std::move(loop), stmt.span());
}

Stmt kernel_to_loops(const Stmt& stmt, Barriers barriers) {
  for_each_expr(stmt, [](const Expr& expr) {
    const auto* call = expr.as<Call>();
    if (!call || info_of(call->intrinsic).group != IntrinsicInfo::Group::warp) return;
    throw Error(expr.span(), cat("T.", info_of(call->intrinsic).name, " needs the warps of a GPU, and a CPU has none"))
        .help("exchange the values through a buffer of the scope \"warp\", which works on every target");
  });
  Kernel kernel = as_kernel(stmt);
  std::vector<Kernel::Axis> blocks;
  while (!kernel.axes.empty() && is_block_axis(kernel.axes.front().axis)) {
    blocks.push_back(kernel.axes.front());
    kernel.axes.erase(kernel.axes.begin());
  }
  kernel.body = remove_returns(kernel.body, {});
  Stmt body = interleave_all(kernel.to_stmt(), barriers);
  const auto widest = std::max_element(blocks.begin(), blocks.end(), [](const auto& a, const auto& b) {
    return as_integer(a.extent).value_or(INT64_MAX) < as_integer(b.extent).value_or(INT64_MAX);
  });
  for (auto axis = blocks.begin(); axis != blocks.end(); ++axis) {
    if (axis != widest) body = loop(axis->var, axis->extent, body, LoopKind::serial, axis->span);
  }
  return blocks.empty() ? body : loop(widest->var, widest->extent, body, LoopKind::parallel, widest->span);
}

/// Whether memory that the threads have in common is written in a loop that they may not all go round alike.
bool writes_in_a_divergent_loop(const Stmt& kernel) {
  const memory::Outline outline(kernel);
  const memory::Uniformity uniformity(outline, memory::Uniformity::Group::block);
  std::vector<bool> diverges(outline.steps());
  for (int step = 0; step < outline.steps(); ++step) {
    const Stmt& stmt = outline[step].stmt;
    const auto* loop = stmt.as<For>();
    const bool loads_bounds = loop && (loop->min.reads_memory() || loop->extent.reads_memory());
    diverges[step] = uniformity.diverges(step) || (uniformity.is_partial(step) && loads_bounds);
    if (!uniformity.is_partial(step) || !(stmt.as<Jump>() || stmt.as<Return>())) continue;
    for (int left = outline[step].loop; left != memory::none; left = outline[left].loop) diverges[left] = true;
  }
  for (const memory::Outline::Use& use : outline.uses()) {
    if (!use.may_write() || outline.storages()[use.storage].scope == Scope::local) continue;
    for (int loop = outline[use.step].loop; loop != memory::none; loop = outline[loop].loop) {
      if (diverges[loop]) return true;
    }
  }
  return false;
}

/// Each thread runs such a loop alone, so one that would get a barrier on a GPU is first made the same for all.
Stmt converged_kernel_to_loops(const Function& function, const Stmt& kernel) {
  if (!writes_in_a_divergent_loop(kernel)) return kernel_to_loops(kernel, Barriers::implied);
  try {
    return kernel_to_loops(memory::insert_barriers(function.with_body(kernel)).body, Barriers::planned);
  } catch (const Error&) {
    // A hazard that could not be ruled out may still be harmless where the threads take turns.
    return kernel_to_loops(kernel, Barriers::implied);
  }
}

bool is_common(const Buffer& buffer) { return is_shared(buffer->scope) || buffer->scope == Scope::warp; }

/// Drops barriers, and makes local whatever a block or a warp would own.
class ScopeRemover final : public Rewriter {
  using Rewriter::visit;
  Stmt visit(const Stmt& stmt) override {
    if (stmt.as<Barrier>()) return nothing();
    const auto* allocate = stmt.as<Allocate>();
    if (allocate && is_common(allocate->buffer))
      replace(allocate->buffer, allocate->buffer.with_new_data(Scope::local));
    return descend(stmt);
  }
};

}  // namespace

Function interleave_virtual_threads(const Function& function) {
  return memory::rewrite_kernels(function, &interleave_inside_real_threads);
}

Function threads_to_loops(const Function& function) {
  Function result = memory::rewrite_kernels(
      function, [&](const Stmt& kernel) { return converged_kernel_to_loops(function, kernel); });
  const bool has_scopes = any_stmt(result.body, [](const Stmt& stmt) {
    return stmt.as<Barrier>() || (stmt.as<Allocate>() && is_common(stmt.get<Allocate>().buffer));
  });
  return has_scopes ? ScopeRemover().rewrite(result) : result;
}

}  // namespace stratir::lower
