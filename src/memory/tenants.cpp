#include "memory/tenants.h"

#include "ir/build.h"

namespace stratir::memory {

using namespace ir;

Expr as_size(const Expr& count) {
  const auto known = as_integer(count);
  return known ? integer(*known) : count;
}

void TenantRewriter::move_into(int storage, const Buffer& host, const Expr& offset) {
  const auto move = [&](const Buffer& buffer) {
    BufferFields fields = *buffer;
    fields.data = host->data;
    fields.scope = host->scope;
    fields.alignment = host->alignment;
    fields.offset_factor = 0;
    fields.elem_offset = buffer->elem_offset + as_size(floordiv(offset, buffer->dtype.bytes()));
    replace(buffer, Buffer(std::move(fields)));
  };
  const Outline::Storage& tenant = outline_.storages()[storage];
  move(tenant.buffer);
  for (const int view : tenant.views) move(outline_[view].stmt.get<View>().buffer);
  moved_.emplace(tenant.data, tenant.buffer);
  replaced_[tenant.step] = Stmt(View{tenant.buffer}, outline_[tenant.step].stmt.span());
}

void TenantRewriter::insert_before(int step, const Stmt& stmt) { inserted_[step].push_back(stmt); }

void TenantRewriter::remove(int step) { replaced_[step] = nothing(); }

Expr TenantRewriter::visit(const Expr& expr) {
  if (moved_.empty()) return expr;
  const auto moved = expr.as<Variable>() && expr.dtype().is_handle() ? moved_.find(expr.as_var()) : moved_.end();
  if (moved == moved_.end()) return descend(expr);
  const Buffer& view = current(moved->second);
  return is_integer(view->elem_offset, 0) ? Expr(view->data)
                                          : address_of(view, Exprs(view->shape.size(), integer(0)), expr.span());
}

Stmt TenantRewriter::visit_step(const Stmt& stmt, int step) {
  const auto replaced = replaced_.find(step);
  Stmt result = change(descend(replaced == replaced_.end() ? stmt : replaced->second), step);
  const auto inserted = inserted_.find(step);
  return inserted == inserted_.end() ? result : sequence({sequence(inserted->second), result});
}

}  // namespace stratir::memory
