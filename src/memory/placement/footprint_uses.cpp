#include <algorithm>
#include <array>
#include <utility>

#include "ir/build.h"
#include "ir/visit.h"
#include "memory/placement/footprint.h"

namespace stratir::memory {

using namespace ir;

class UseCollector {
 public:
  explicit UseCollector(Footprints& found)
      : found_(found), open_{&found.frames_.emplace_back()}, frame_(open_.back()) {}

  void walk(const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) return walk_loop(stmt, *loop);
    if (const auto* branch = stmt.as<If>()) {
      walk(branch->condition);
      walk_under(branch->condition, branch->then_body);
      if (branch->else_body) walk_under(logical_not(branch->condition), branch->else_body);
    } else if (const auto* repeat = stmt.as<While>()) {
      push({.loop = stmt});
      walk(repeat->condition);
      walk(repeat->body);
      pop();
    } else if (const auto* reduce = stmt.as<Allreduce>()) {
      walk_allreduce(*reduce, stmt.span());
    } else {
      for_each_child(stmt, [&](const Expr& expr) { walk(expr); }, [&](const Stmt& child) { walk(child); });
      note(stmt);
    }
  }

 private:
  void note(const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) {
      add(store->buffer, store->indices, {nullptr, {}, false, true, !store->predicate, stmt.span()});
    } else if (const auto* let = stmt.as<Let>()) {
      found_.definitions_[let->var] = {++order_, axes_of(let->value)};
      if (let->var.dtype().is_integer()) frame_->bindings.push_back(*let);
    } else if (const auto* allocate = stmt.as<Allocate>()) {
      by_data_[allocate->buffer->data] = &found_.temporaries_.emplace_back(Temporary{stmt, frame_, ++order_});
    } else if (const auto* view = stmt.as<View>()) {
      escape(view->buffer->data, false, stmt.span());
    } else if (stmt.as<Jump>() || stmt.as<Return>()) {
      for (Frame* frame : open_) frame->is_left_early = true;
    }
  }

  void walk_loop(const Stmt& stmt, const For& loop) {
    walk(loop.min);
    walk(loop.extent);
    Frame frame{.loop = stmt, .var = loop.var, .range = {loop.min, loop.extent}};
    AxisSet axes = axes_of(loop.min);
    if (loop.loop_kind == LoopKind::thread) {
      if (frame_->axes == 0) kernel_vars_ = {};
      frame.axes = axis_bit(loop.axis);
      axes |= frame.axes;
      if (loop.axis != ThreadAxis::virtual_any) {
        frame.var = kernel_var(loop);
        frame.range = {constant(frame.var.dtype(), 0), cast(frame.var.dtype(), loop.extent)};
        frame.bindings.push_back({loop.var, cast(loop.var.dtype(), frame.var) + loop.min});
        found_.axis_vars_[loop.var] = frame.var;
      }
    }
    push(std::move(frame));
    found_.definitions_[loop.var] = {frame_->var == loop.var ? order_ : 0, axes};
    walk(loop.body);
    pop();
  }

  const Var& kernel_var(const For& loop) {
    Var& var = kernel_vars_[static_cast<size_t>(loop.axis)];
    if (!var) {
      var = Var(loop.var->name, loop.var.dtype());
      found_.definitions_[var] = {0, axis_bit(loop.axis)};
    }
    return var;
  }

  void walk_allreduce(const Allreduce& reduce, const Span& span) {
    if (reduce.condition) walk(reduce.condition);
    for (const Expr& value : reduce.values) walk_under(reduce.condition, value);
    for (const Expr& value : reduce.reducer.identity) walk(value);
    for (const Expr& value : reduce.reducer.results) walk(value);
    for (const Expr& place : reduce.destinations)
      walk_place(place.get<Address>(), {nullptr, {}, false, true, true, span});
  }

  void walk_place(const Address& place, Use use) {
    for (const Expr& index : place.indices) walk(index);
    add(place.buffer, place.indices, std::move(use));
  }

  void walk(const Expr& expr) {
    if (!expr.reads_memory() && !expr.dtype().is_handle() && !expr.as<Call>()) return;
    if (const auto* choice = expr.as<Select>(); choice && choice->lazy) {
      walk(choice->condition);
      walk_under(choice->condition, choice->if_true);
      return walk_under(logical_not(choice->condition), choice->if_false);
    }
    const auto* call = expr.as<Call>();
    if (call && info_of(call->intrinsic).group == IntrinsicInfo::Group::atomic && call->args[0].as<Address>()) {
      for (size_t at = 1; at < call->args.size(); ++at) walk(call->args[at]);
      return walk_place(call->args[0].get<Address>(), {nullptr, {}, true, true, false, expr.span()});
    }
    for_each_child(expr, [&](const Expr& child) { walk(child); });
    if (const auto* load = expr.as<Load>())
      add(load->buffer, load->indices, {nullptr, {}, true, false, true, expr.span()});
    if (const auto* address = expr.as<Address>()) escape(address->buffer->data, true, expr.span());
    if (const Var pointer = expr.as_var()) escape(pointer, true, expr.span());
  }

  template <class Node>
  void walk_under(const Expr& condition, const Node& node) {
    push({.condition = condition});
    walk(node);
    pop();
  }

  void push(Frame frame) {
    frame.parent = frame_;
    frame.depth = frame_->depth + 1;
    frame.order = ++order_;
    frame.axes |= frame_->axes;
    frame_ = open_.emplace_back(&found_.frames_.emplace_back(std::move(frame)));
  }

  void pop() {
    open_.pop_back();
    frame_ = open_.back();
  }

  void add(const Buffer& buffer, const Exprs& indices, Use use) {
    const auto found = by_data_.find(buffer->data);
    if (found == by_data_.end()) return;
    Temporary& temporary = *found->second;
    use.frame = frame_;
    use.indices = buffer == temporary.buffer() ? indices : Exprs(temporary.buffer()->shape.size());
    if (!use.indices.empty() && use.indices.back() && use.indices.back().dtype().is_vector()) name_lanes(use);
    temporary.uses.push_back(std::move(use));
  }

  /// A ramp is a loop over its lanes.
  void name_lanes(Use& use) {
    const Expr vector = std::exchange(use.indices.back(), {});
    const auto* ramp = vector.as<Ramp>();
    if (!ramp) return;
    const Var lane("lane", ramp->base.dtype());
    push({.var = lane, .range = {constant(lane.dtype(), 0), constant(lane.dtype(), ramp->lanes)}});
    found_.definitions_[lane] = {order_, 0};
    use.frame = frame_;
    use.indices.back() = ramp->base + lane * ramp->stride;
    pop();
  }

  void escape(const Var& data, bool is_touched, const Span& span) {
    const auto found = by_data_.find(data);
    if (found == by_data_.end()) return;
    Temporary& temporary = *found->second;
    temporary.escapes = true;
    temporary.uses.push_back({frame_, Exprs(temporary.buffer()->shape.size()), is_touched, is_touched, false, span});
  }

  [[nodiscard]] AxisSet axes_of(const Expr& value) const {
    AxisSet axes = value.has_effect() ? frame_->axes : 0;
    for_each_expr(value, [&](const Expr& part) {
      if (const auto* load = part.as<Load>(); load && load->buffer->scope != Scope::global) axes |= frame_->axes;
      if (!part.as<Variable>()) return;
      if (const auto found = found_.definitions_.find(part.as_var()); found != found_.definitions_.end()) {
        axes |= found->second.axes;
      }
    });
    return axes;
  }

  Footprints& found_;
  std::vector<Frame*> open_;
  Frame* frame_;
  std::unordered_map<Var, Temporary*> by_data_;
  std::array<Var, static_cast<size_t>(ThreadAxis::virtual_any)> kernel_vars_;
  int order_ = 0;
};

Footprints::Footprints(const Function& function) : analyzer_(function) {
  UseCollector(*this).walk(function.body);
  for (const Let& let : frames_.front().bindings) analyzer_.define(let.var, let.value);
}

}  // namespace stratir::memory
