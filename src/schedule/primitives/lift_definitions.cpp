#include "schedule/primitives/lift_definitions.h"

#include <algorithm>

#include "ir/layout.h"
#include "ir/sharing.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

bool can_inline(const Expr& value) { return !value.reads_memory() && !is_too_large_to_inline(value); }

bool overwrites(const Stmt& stmt, const Buffer& cell) {
  const auto* store = stmt.as<Store>();
  return store && store->buffer == cell && !store->predicate && !touches(Stmt(Evaluate{store->value}), cell);
}

/// Moves the declaration of a scalar to just before the store that starts each use of it. Null if there is none.
Stmt sink_scalar(const Stmt& allocation, const Stmt& body) {
  const Buffer& cell = allocation.get<Allocate>().buffer;
  Stmts items(items_of(body).begin(), items_of(body).end());
  const auto is_user = [&](const Stmt& item) { return touches(item, cell); };
  const auto first = std::find_if(items.begin(), items.end(), is_user);
  if (first == items.end()) return {};
  if (overwrites(*first, cell)) {
    *first = sequence({allocation, *first});
    return sequence(std::move(items));
  }
  if (!first->as<For>() || header_reads_memory(*first) || std::any_of(first + 1, items.end(), is_user)) return {};
  For loop = first->get<For>();
  loop.body = sink_scalar(allocation, loop.body);
  if (!loop.body) return {};
  *first = Stmt(std::move(loop), first->span());
  return sequence(std::move(items));
}

class DefinitionLifter {
 public:
  explicit DefinitionLifter(Block& root) : root_(root), rest_(root.body) {}

  void run() {
    while (!items_of(rest_).empty()) {
      const auto items = items_of(rest_);
      const Stmt item = items.front();
      rest_ = sequence(Stmts(items.begin() + 1, items.end()));
      const bool is_gone = item.as<Let>() ? lift_binding(item) : item.as<Allocate>() && lift_allocation(item);
      if (!is_gone) done_.push_back(item);
    }
    root_.body = sequence(std::move(done_));
  }

 private:
  bool lift_binding(const Stmt& item) {
    const auto& [var, value] = item.get<Let>();
    const bool sizes_memory = any_stmt(rest_, [&](const Stmt& part) {
      return (part.as<Allocate>() || part.as<View>()) && uses(part, item.get<Let>().var);
    });
    if (var.dtype().is_handle() || (!can_inline(value) && sizes_memory)) {
      keeps_names_ = true;
      return false;
    }
    if (can_inline(value)) {
      rest_ = substitute(rest_, {{var, value}});
      return true;
    }
    const Buffer& cell = root_.buffers.emplace_back(scalar_buffer(var->name, var.dtype(), item.span()));
    done_.push_back(store(cell, {integer(0)}, value, item.span()));
    rest_ = substitute(rest_, {{var, load(cell, {integer(0)}, item.span())}});
    return true;
  }

  bool lift_allocation(const Stmt& item) {
    const Buffer& buffer = item.get<Allocate>().buffer;
    if (keeps_names_ || header_reads_memory(item) || uses_pointer(rest_, buffer)) return false;
    if (buffer->scope == Scope::local && is_integer(flat_size(buffer), 1)) {
      if (replace_constant(buffer)) return true;
      const Stmt sunk = sink_scalar(item, rest_);
      const auto is_item = [&](const Stmt& other) { return other.same_as(item); };
      if (sunk && std::none_of(items_of(sunk).begin(), items_of(sunk).end(), is_item)) {
        rest_ = sunk;
        return true;
      }
    }
    root_.buffers.push_back(buffer);
    return true;
  }

  /// A scalar that is assigned once, straight away, and from sizes alone.
  bool replace_constant(const Buffer& cell) {
    const auto items = items_of(rest_);
    if (items.empty() || !overwrites(items.front(), cell)) return false;
    const Expr value = items.front().get<Store>().value;
    const Stmt later = sequence(Stmts(items.begin() + 1, items.end()));
    const auto assigns = [&](const Stmt& part) { return part.as<Store>() && part.get<Store>().buffer == cell; };
    if (!can_inline(value) || any_stmt(later, assigns) || has_block(later)) return false;
    rest_ = rewrite_exprs(
        later, [&](const Expr& expr) { return expr.as<Load>() && expr.get<Load>().buffer == cell ? value : expr; });
    return true;
  }

  Block& root_;
  Stmt rest_;
  Stmts done_;
  bool keeps_names_ = false;
};

}  // namespace

void lift_definitions(Block& root) { DefinitionLifter(root).run(); }

Stmt without_definitions(const Stmt& body) {
  Block lifted{.name = "", .body = body};
  lift_definitions(lifted);
  return lifted.buffers.empty() && items_of(lifted.body).size() == 1 ? lifted.body : Stmt();
}

bool header_reads_memory(const Stmt& stmt) {
  bool reads = false;
  for_each_child(stmt, [&](const Expr& part) { reads = reads || part.reads_memory(); }, {});
  return reads;
}

}  // namespace stratir::schedule
