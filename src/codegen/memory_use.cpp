#include "codegen/memory_use.h"

#include <algorithm>

#include "ir/visit.h"

namespace stratir::codegen {

using namespace ir;

MemoryUse::MemoryUse(const Function& function) : noalias_(function.noalias()) {
  for (const Param& param : function.params) {
    if (param.buffer) facts_[param.var].origin = Origin::tensor;
  }
  record(function.body);
}

MemoryUse::Facts MemoryUse::of(const Var& data) const {
  const auto found = facts_.find(data);
  return found == facts_.end() ? Facts{} : found->second;
}

bool MemoryUse::may_restrict(const Var& data) const {
  const Facts facts = of(data);
  return noalias_ && !(facts.is_written && (orders_global_memory_ || (threads_talk_ && facts.is_read)));
}

bool MemoryUse::may_overlap(const Buffer& a, const Buffer& b) const {
  if (a->data == b->data) return true;
  const Origin first = of(a->data).origin;
  const Origin second = of(b->data).origin;
  if (first == Origin::unknown || second == Origin::unknown) return true;
  return first == Origin::tensor && second == Origin::tensor && !noalias_;
}

MemoryUse::Facts& MemoryUse::touch(const Buffer& buffer, DType accessed) {
  Facts& facts = facts_[buffer->data];
  facts.widest_access = std::max(facts.widest_access, accessed.bytes());
  return facts;
}

void MemoryUse::record(const Expr& expr) {
  const auto descend = [this](const Expr& child) { record(child); };
  const auto* call = expr.as<Call>();
  if (call && call->name == prefetch_function) return;
  if (call && info_of(call->intrinsic).group == IntrinsicInfo::Group::atomic && call->args[0].as<Address>()) {
    Facts& facts = touch(call->args[0].get<Address>().buffer, call->dtype);
    facts.is_read = facts.is_written = true;
    for_each_child(call->args[0], descend);
    std::for_each(call->args.begin() + 1, call->args.end(), descend);
    return;
  }
  if (const auto* load = expr.as<Load>()) touch(load->buffer, expr.dtype()).is_read = true;
  if (expr.dtype().is_handle()) {
    if (const Var data = expr.as<Address>() ? expr.get<Address>().buffer->data : expr.as_var()) {
      Facts& facts = facts_[data];
      facts.escapes = facts.is_read = facts.is_written = true;
    }
  }
  for_each_child(expr, descend);
}

void MemoryUse::record(const Stmt& stmt) {
  threads_talk_ |= stmt.as<Barrier>() || stmt.as<While>();
  orders_global_memory_ |= stmt.as<Barrier>() && stmt.get<Barrier>().scope == Scope::global;
  if (const auto* view = stmt.as<View>()) {
    facts_[view->buffer->data].has_views = true;
    return record(view->buffer->elem_offset);
  }
  if (const auto* allocate = stmt.as<Allocate>()) add_allocation(allocate->buffer);
  if (const auto* store = stmt.as<Store>()) touch(store->buffer, store->value.dtype()).is_written = true;
  for_each_child(stmt, [this](const Expr& child) { record(child); }, [this](const Stmt& child) { record(child); });
}

}  // namespace stratir::codegen
