#include "memory/placement/kernel_buffers.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"
#include "memory/placement/carried_values.h"
#include "support/error.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// The buffer that an allocation or a view declares, or null.
const Buffer* declared_by(const Stmt& stmt) {
  if (const auto* view = stmt.as<View>()) return &view->buffer;
  return stmt.as<Allocate>() ? &stmt.get<Allocate>().buffer : nullptr;
}

/// Gives the `data` of each access in `stmt`, each pointer that it passes on, and each that it views.
void for_each_pointer(const Stmt& stmt, FunctionRef<void(const Var&)> callback) {
  for_each_access(stmt, [&](const Access& access) { callback(access.buffer->data); });
  for_each_expr(stmt, [&](const Expr& expr) {
    if (expr.dtype().is_handle() && expr.as_var()) callback(expr.as_var());
  });
  for_each_stmt(stmt, [&](const Stmt& part) {
    if (part.as<View>()) callback(part.get<View>().buffer->data);
  });
}

class Confiner final : public Rewriter {
 public:
  /// Gives whether there is anything to move.
  bool survey(const Stmt& body) {
    find_host_buffers(body);
    if (buffers_.empty()) return false;
    const Stmt host = rewrite_stmts(
        body, [](const Stmt& stmt) { return is_thread_loop(stmt) || stmt.as<View>() ? nothing() : stmt; });
    for_each_pointer(host, [&](const Var& data) { buffers_.erase(data); });
    return !buffers_.empty();
  }

  [[nodiscard]] const std::unordered_map<Var, Span>& heirs() const { return heirs_; }

 private:
  struct HostBuffer {
    Stmts declarations;  ///< The allocation, and the views that are in scope.
    int loops_around = 0;
    Stmt last_kernel{};
  };

  void find_host_buffers(const Stmt& stmt) {
    const auto* allocate = stmt.as<Allocate>();
    if (allocate && allocate->buffer->scope != Scope::global) buffers_[allocate->buffer->data];
    if (!is_thread_loop(stmt)) for_each_child(stmt, {}, [&](const Stmt& child) { find_host_buffers(child); });
  }

  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (is_thread_loop(stmt)) return confine(stmt);
    if (const Buffer* buffer = declared_by(stmt); buffer && buffers_.contains((*buffer)->data)) {
      HostBuffer& host = buffers_.at((*buffer)->data);
      if (stmt.as<Allocate>()) host.loops_around = loops_around_;
      host.declarations.push_back(stmt);
      return nothing();
    }
    const int repeats = stmt.as<While>() || (stmt.as<For>() && !is_integer(stmt.get<For>().extent, 1)) ? 1 : 0;
    loops_around_ += repeats;
    Stmt result = descend(stmt);
    loops_around_ -= repeats;
    return result;
  }

  Stmt confine(const Stmt& kernel) {
    std::vector<HostBuffer*> used;
    std::unordered_set<Var> seen;
    for_each_pointer(kernel, [&](const Var& data) {
      if (buffers_.contains(data) && seen.insert(data).second) used.push_back(&buffers_.at(data));
    });
    if (used.empty()) return kernel;
    std::unordered_set<Buffer> touched;
    for_each_access(kernel, [&](const Access& access) { touched.insert(access.buffer); });
    Stmts items;
    bool is_shared_with_earlier = false;
    for (const HostBuffer* host : used) {
      items.push_back(host->declarations.front());
      is_shared_with_earlier |= static_cast<bool>(host->last_kernel);
    }
    for (const HostBuffer* host : used) {
      std::copy_if(host->declarations.begin() + 1, host->declarations.end(), std::back_inserter(items),
                   [&](const Stmt& view) { return touched.contains(*declared_by(view)); });
    }
    For loop = kernel.get<For>();
    items.push_back(loop.body);
    loop.body = is_shared_with_earlier ? renew_definitions(sequence(items)) : sequence(items);
    for (size_t at = 0; at < used.size(); ++at) {
      const Stmt earlier = std::exchange(used[at]->last_kernel, kernel);
      if (!earlier && used[at]->loops_around == loops_around_) continue;
      heirs_[items_of(loop.body)[at].get<Allocate>().buffer->data] = earlier ? earlier.span() : kernel.span();
    }
    return Stmt(std::move(loop), kernel.span());
  }

  std::unordered_map<Var, HostBuffer> buffers_;
  std::unordered_map<Var, Span> heirs_;  ///< The copies of buffers that an earlier launch used, and its kernel.
  int loops_around_ = 0;
};

/// Whether only some launches make this write, as they do the init of a reduction over a loop of the host.
bool is_for_one_launch(const Use& write, const Temporary& temporary) {
  for (const Frame* inner : frames_between(*temporary.frame, *write.frame)) {
    for (const Expr& part : conjuncts(inner->condition)) {
      if (!part.as<Binary>() || part.get<Binary>().op != BinaryOp::eq) continue;
      for (const Frame* outer = temporary.frame; outer; outer = outer->parent) {
        if (outer->axes == 0 && outer->var && uses(part, outer->var)) return true;
      }
    }
  }
  return false;
}

/// A read of what the kernel has not written, as far as the order of the uses and the ranges of their indices show.
const Use* find_inherited_read(Footprints& footprints, const Temporary& temporary) {
  const Exprs& shape = temporary.buffer()->shape;
  const auto reach = [&](const Use& use, size_t axis) {
    const arith::Interval whole{0, as_integer(shape[axis] - 1).value_or(arith::Interval::no_max)};
    return use.indices[axis] ? intersect(whole, footprints.inside(*use.frame).bounds(use.indices[axis])) : whole;
  };
  std::vector<arith::Interval> written;
  bool is_written = false;
  for (const Use& use : temporary.uses) {
    if (use.reads && !(use.writes && temporary.escapes)) {
      if (!is_written) return &use;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const bool is_exact = use.indices[axis] && !use.indices[axis].reads_memory();
        if (is_exact && hull(written[axis], reach(use, axis)) != written[axis]) return &use;
      }
    }
    if (!use.writes || is_for_one_launch(use, temporary)) continue;
    written.resize(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      written[axis] = is_written ? hull(written[axis], reach(use, axis)) : reach(use, axis);
    }
    is_written = true;
  }
  return nullptr;
}

void refuse_inherited_values(const Function& function, const std::unordered_map<Var, Span>& heirs) {
  Footprints footprints(function);
  for (const Temporary& temporary : footprints.temporaries()) {
    const Buffer& buffer = temporary.buffer();
    const auto heir = heirs.find(buffer->data);
    if (heir == heirs.end()) continue;
    const Use* read = find_inherited_read(footprints, temporary);
    const AxisSet owner = temporary.home_in(*temporary.frame, temporary.order).owner_axes;
    if (!read || depth_of_self_contained_trips(footprints, temporary, owner) >= temporary.frame->depth) continue;
    throw Error(read->span, cat("this reads what an earlier kernel launch left in '", buffer->name, "', but ",
                                name_of(buffer->scope), " memory does not outlive its kernel"))
        .also(heir->second, "the earlier kernel")
        .help(cat("make '", buffer->name, "' a global buffer, or put both stages under the same blockIdx loops"));
  }
}

}  // namespace

Function confine_to_kernels(const Function& function) {
  Confiner confiner;
  if (!any_stmt(function.body, &is_thread_loop) || !confiner.survey(function.body)) return function;
  Function confined = confiner.rewrite(function);
  if (!confiner.heirs().empty()) refuse_inherited_values(confined, confiner.heirs());
  return confined;
}

}  // namespace stratir::memory
