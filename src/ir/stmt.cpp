#include "ir/stmt.h"

namespace stratir::ir {

template <StmtFields Fields>
Stmt::Stmt(Fields fields, Span span) {
  auto* node = new StmtNodeOf<Fields>(std::move(fields));
  node_ = Ref<StmtNode>(node);
  node->kind = Fields::kind;
  node->span = std::move(span);
}

template Stmt::Stmt(Sequence, Span);
template Stmt::Stmt(Store, Span);
template Stmt::Stmt(Let, Span);
template Stmt::Stmt(Allocate, Span);
template Stmt::Stmt(View, Span);
template Stmt::Stmt(If, Span);
template Stmt::Stmt(For, Span);
template Stmt::Stmt(While, Span);
template Stmt::Stmt(Jump, Span);
template Stmt::Stmt(Return, Span);
template Stmt::Stmt(Evaluate, Span);
template Stmt::Stmt(Assert, Span);
template Stmt::Stmt(Attribute, Span);
template Stmt::Stmt(Block, Span);
template Stmt::Stmt(Barrier, Span);
template Stmt::Stmt(Allreduce, Span);

Stmt sequence(Stmts items) {
  Stmts flat;
  flat.reserve(items.size());
  for (Stmt& item : items) {
    if (const auto* inner = item.as<Sequence>()) {
      flat.insert(flat.end(), inner->items.begin(), inner->items.end());
    } else if (item) {
      flat.push_back(std::move(item));
    }
  }
  if (flat.size() == 1) return flat.front();
  Span span = flat.empty() ? Span{} : flat.front().span();
  return Stmt(Sequence{std::move(flat)}, std::move(span));
}

Stmt nothing() { return Stmt(Sequence{}); }

bool is_nothing(const Stmt& stmt) { return items_of(stmt).empty(); }

std::span<const Stmt> items_of(const Stmt& stmt) {
  if (const auto* list = stmt.as<Sequence>()) return list->items;
  return {&stmt, stmt ? 1U : 0U};
}

}  // namespace stratir::ir
