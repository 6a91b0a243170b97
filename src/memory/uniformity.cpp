#include "memory/uniformity.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "memory/context.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// A constant bound above this comes from the range of a type, and running that many trips would be a hang.
constexpr int64_t max_constant_trips = 1 << 20;

/// Whether threads that were not meant to evaluate it can do so without harm.
bool is_harmless(const Expr& value) {
  return !value.has_effect() && !any_expr(value, [](const Expr& expr) {
    const auto* load = expr.as<Load>();
    return load &&
           (load->buffer->scope != Scope::local || load->indices.size() != 1 || !is_integer(load->indices[0], 0));
  });
}

}  // namespace

Uniformity::Uniformity(const Outline& outline, Group group)
    : outline_(outline), group_(group), flags_(outline.steps()) {
  for (const Outline::Storage& storage : outline.storages()) {
    const bool is_own = owner_of(storage.scope) >= Owner::warp;
    storage_varies_.push_back(
        is_own && (storage.scope != Scope::local || storage.step == none || !has_one_type(outline, storage)));
  }
  do {
    has_changed_ = false;
    int partial_until = none;
    for (int step = 0; step < outline.steps(); ++step) visit(step, partial_until);
  } while (has_changed_);
}

template <class Flag>
void Uniformity::raise(Flag&& flag, bool value) {
  if (flag || !value) return;
  flag = true;
  has_changed_ = true;
}

void Uniformity::visit(int step, int& partial_until) {
  const Stmt& stmt = outline_[step].stmt;
  const int parent = outline_[step].parent;
  Flags& own = flags_[step];
  const bool is_chosen = parent != none && (is_partial(parent) || diverges(parent) || flags_[parent].is_left_early);
  own.is_partial = group_ != Group::arrivals && (step <= partial_until || is_chosen);
  if (const auto* store = stmt.as<Store>()) {
    const int storage = outline_.storage_of(store->buffer->data);
    if (store->buffer->scope != Scope::local || storage == none || storage_varies_[storage]) return;
    bool differs = own.is_partial;
    for_each_child(stmt, [&](const Expr& part) { differs = differs || varies(part); }, {});
    raise(storage_varies_[storage], differs);
  } else if (const auto* let = stmt.as<Let>()) {
    own.defines_varying = varies(let->value) || (own.is_partial && let->value.reads_memory());
  } else if (const auto* branch = stmt.as<If>()) {
    own.diverges = varies_at(branch->condition, step);
  } else if (const auto* repeat = stmt.as<While>()) {
    own.diverges = own.is_partial || own.is_left_early || varies(repeat->condition);
  } else if (const auto* loop = stmt.as<For>(); loop && goes_round(stmt)) {
    own.defines_varying = varies_at(loop->min, step);
    own.diverges = own.defines_varying || varies_at(loop->extent, step);
  } else if (loop) {
    const bool counts = group_ == Group::row ? loop->axis == ThreadAxis::thread_x : is_thread_axis(loop->axis);
    own.defines_varying = counts && !is_integer(loop->extent, 1);
  } else if (own.is_partial && (stmt.as<Jump>() || stmt.as<Return>())) {
    visit_jump(step, partial_until);
  }
}

void Uniformity::visit_jump(int step, int& partial_until) {
  if (const auto* jump = outline_[step].stmt.as<Jump>()) {
    const int loop = outline_.target_of_jump(step);
    partial_until = std::max(partial_until, outline_[loop].last);
    return raise(flags_[loop].is_left_early, jump->leaves_loop);
  }
  partial_until = outline_.steps();
  for (int loop = outline_[step].loop; loop != none; loop = outline_[loop].loop)
    raise(flags_[loop].is_left_early, true);
}

bool Uniformity::has_partial_steps() const {
  return std::any_of(flags_.begin(), flags_.end(), [](const Flags& flags) { return flags.is_partial; });
}

bool Uniformity::varies_at(const Expr& value, int step) const {
  return varies(value) || (is_partial(step) && !is_harmless(value));
}

bool Uniformity::load_varies(const Load& load) const {
  const int storage = outline_.storage_of(load.buffer->data);
  return storage == none || storage_varies_[storage] || varies(load.buffer->elem_offset);
}

bool Uniformity::varies(const Expr& value) const {
  if (value.as<Variable>()) {
    const int step = outline_.definition_of(value.as_var());
    return step != none && flags_[step].defines_varying;
  }
  if (const auto* call = value.as<Call>()) {
    if (call->intrinsic == Intrinsic::thread_invariant) return false;
    if (info_of(call->intrinsic).has_effect || call->intrinsic == Intrinsic::call_pure_extern) return true;
  }
  bool found = value.as<Load>() && load_varies(value.get<Load>());
  for_each_child(value, [&](const Expr& child) { found = found || varies(child); });
  return found;
}

Expr Uniformity::most_trips(int loop) const {
  const auto [known, is_new] = most_trips_.emplace(loop, Expr());
  if (!is_new) return known->second;
  const Expr& extent = outline_[loop].stmt.get<For>().extent;
  if (!varies_at(extent, loop)) return known->second = extent;
  arith::Analyzer analyzer;
  assume_context(analyzer, outline_, loop);
  const Expr most = analyzer.relax(extent, [&](const Var& var) { return varies(var); }).max;
  if (most && !varies_at(most, loop) && as_integer(most).value_or(0) <= max_constant_trips) known->second = most;
  return known->second;
}

bool Uniformity::is_ragged(int step) const {
  const Stmt& stmt = outline_[step].stmt;
  return diverges(step) && (stmt.as<While>() || (stmt.as<For>() && !most_trips(step)));
}

}  // namespace stratir::memory
