#include "memory/warp_buffers.h"

#include <unordered_set>

#include "ir/build.h"
#include "ir/layout.h"
#include "memory/convergence.h"
#include "memory/kernels.h"
#include "memory/warp_plan.h"
#include "memory/wide_shuffles.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;

bool allocates_for_a_warp(const Stmt& stmt) {
  return stmt.as<Allocate>() && stmt.get<Allocate>().buffer->scope == Scope::warp;
}

class WarpRewriter final : public HoistingRewriter {
 public:
  WarpRewriter(const Outline& outline, const WarpPlan& plan, const Target& target)
      : outline_(outline),
        plan_(plan),
        target_(target),
        rows_(axis_extent(outline, ThreadAxis::thread_y) * axis_extent(outline, ThreadAxis::thread_z)) {
    for (const WarpPlan::Home& home : plan.homes) {
      const Outline::Storage& storage = outline.storages()[home.storage];
      if (home.slots == 0) {
        move_to_shared(storage);
        continue;
      }
      const Buffer registers = storage.buffer.with_shape({integer(home.slots)}).with_new_data(Scope::local);
      in_registers_.emplace(storage.data, InRegisters{registers, home.spread});
    }
  }

  [[nodiscard]] bool is_shuffle(const Stmt& stmt) const {
    return stmt.as<Let>() && received_.contains(stmt.get<Let>().var);
  }

 private:
  struct InRegisters {
    Buffer registers;
    Spread spread;
  };

  void move_to_shared(const Outline::Storage& storage) {
    const Buffer own = storage.buffer.with_new_data(Scope::shared);
    const Buffer shared = is_integer(rows_, 1) ? own : with_outer_axes(own, {rows_});
    replace(storage.buffer, shared);
    in_shared_.emplace(storage.data, shared);
    for (const int step : storage.views) {
      const Buffer& view = outline_[step].stmt.get<View>().buffer;
      BufferFields fields = *view;
      fields.data = shared->data;
      fields.scope = Scope::shared;
      if (!is_integer(rows_, 1)) {
        fields.strides = strides_of(view);
        fields.strides.insert(fields.strides.begin(),
                              floordiv(strides_of(shared)[0] * shared->dtype.bytes(), view->dtype.bytes()));
        fields.shape.insert(fields.shape.begin(), rows_);
      }
      replace(view, Buffer(std::move(fields)));
    }
  }

  /// The indices into the copy that this row has.
  [[nodiscard]] Exprs in_own_row(Exprs indices) const {
    if (!is_integer(rows_, 1)) indices.insert(indices.begin(), row_at(outline_, step()));
    return indices;
  }

  Stmt rewrite_step(const Stmt& stmt) override {
    if (const auto* allocate = stmt.as<Allocate>(); allocate && in_registers_.contains(allocate->buffer->data)) {
      return Stmt(Allocate{in_registers_.at(allocate->buffer->data).registers, allocate->annotations}, stmt.span());
    }
    if (stmt.as<View>() && in_registers_.contains(stmt.get<View>().buffer->data)) return nothing();
    const auto* store = stmt.as<Store>();
    if (store && in_shared_.contains(store->buffer->data)) {
      const Expr value = rewrite(store->value);
      return Stmt(Store{current(store->buffer), in_own_row(rewrite(store->indices)), value, rewrite(store->predicate)},
                  stmt.span());
    }
    if (!store || !in_registers_.contains(store->buffer->data)) return descend(stmt);
    const InRegisters& home = in_registers_.at(store->buffer->data);
    const Expr value = rewrite(store->value);
    return Stmt(
        Store{home.registers, {own_slot(home, store->buffer, store->indices)}, value, rewrite(store->predicate)},
        stmt.span());
  }

  Expr visit(const Expr& expr) override {
    if (expr.as<Variable>() && in_shared_.contains(expr.as_var())) {
      const Buffer& shared = in_shared_.at(expr.as_var());
      Exprs start = in_own_row(Exprs(shared->shape.size(), integer(0)));
      start.resize(shared->shape.size());
      return address_of(shared, std::move(start), expr.span());
    }
    if (const auto* address = expr.as<Address>(); address && in_shared_.contains(address->buffer->data)) {
      return Expr(Address{current(address->buffer), in_own_row(rewrite(address->indices))}, expr.span());
    }
    const auto* load = expr.as<Load>();
    if (load && in_shared_.contains(load->buffer->data)) {
      return Expr(Load{current(load->buffer), in_own_row(rewrite(load->indices)), rewrite(load->predicate)},
                  expr.span());
    }
    if (!load || !in_registers_.contains(load->buffer->data)) return descend(expr);
    const InRegisters& home = in_registers_.at(load->buffer->data);
    const Expr predicate = rewrite(load->predicate);
    if (plan_.accesses.at({step(), &load->indices}).is_own) {
      return Expr(Load{home.registers, {own_slot(home, load->buffer, load->indices)}, predicate}, expr.span());
    }
    const Expr value = receive(home, *load, expr.span());
    return predicate ? select(predicate, value, constant(value.dtype(), 0), expr.span()) : value;
  }

  Expr element_at(const Buffer& buffer, const Exprs& indices) {
    return flat_index(buffer, rewrite(indices)) + buffer->elem_offset;
  }

  Expr own_slot(const InRegisters& home, const Buffer& buffer, const Exprs& indices) {
    const Expr& slot = plan_.accesses.at({step(), &indices}).slot;
    return slot ? slot : home.spread.slot_of(element_at(buffer, indices));
  }

  /// A lane that skips the read may hold the value that another lane wants, so the shuffles go before the statement.
  Expr receive(const InRegisters& home, const Load& load, const Span& span) {
    WarpPlan::Access access = plan_.accesses.at({step(), &load.indices});
    if (!access.lane) {
      const Expr element = element_at(load.buffer, load.indices);
      const Var place = bind("place", if_then_else(lazy_condition(), element, integer(0)), span);
      access.lane = home.spread.lane_of(place);
      access.slot = home.spread.slot_of(place);
    }
    Expr value;
    for (const Expr& slot : access.sent_slots) {
      const Exprs args{constant(dtypes::u32, plan_.mask), ir::load(home.registers, {slot}, span),
                       cast(dtypes::i32, access.lane), integer(plan_.width), integer(target_.warp_size)};
      const Var received = bind(load.buffer->name + "_value", call(Intrinsic::shuffle, args, span), span);
      received_.insert(received);
      value = value ? select(eq(access.slot, slot), received, value, span) : Expr(received);
    }
    return value;
  }

  const Outline& outline_;
  const WarpPlan& plan_;
  const Target& target_;
  Expr rows_;
  std::unordered_map<Var, InRegisters> in_registers_;
  std::unordered_map<Var, Buffer> in_shared_;
  std::unordered_set<Var> received_;
};

Stmt lower_in_kernel(const Stmt& kernel, const Target& target) {
  if (!any_stmt(kernel, &allocates_for_a_warp)) return kernel;
  const Outline outline(kernel);
  const WarpPlan plan = plan_warp_buffers(outline, target);
  WarpRewriter rewriter(outline, plan, target);
  const Stmt lowered = rewriter.rewrite(kernel);
  return make_convergent(lowered, [&](const Stmt& stmt) { return rewriter.is_shuffle(stmt); }, plan.group);
}

/// Outside a kernel there is one thread, and it has all of a warp buffer.
class HostRewriter final : public Rewriter {
  Buffer declare(const Buffer& buffer, bool owns_data) override {
    if (owns_data && buffer->scope == Scope::warp) replace(buffer, buffer.with_new_data(Scope::local));
    return Rewriter::declare(buffer, owns_data);
  }
};

}  // namespace

Function lower_warp_buffers(const Function& given, const Target& target) {
  Function function = exchange_wide_shuffles(given, target);
  if (!any_stmt(function.body, &allocates_for_a_warp)) return function;
  const Function lowered =
      rewrite_kernels(function, [&](const Stmt& kernel) { return lower_in_kernel(kernel, target); });
  return any_stmt(lowered.body, &allocates_for_a_warp) ? HostRewriter().rewrite(lowered) : lowered;
}

}  // namespace stratir::memory
