#include "schedule/outline.h"

#include "ir/build.h"

namespace stratir::schedule {

using namespace ir;

Stmt OutlineRewriter::descend_outline(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) {
    Stmt body = visit_body(loop->body, *loop);
    if (body.same_as(loop->body)) return stmt;
    return Stmt(
        For{loop->var, loop->min, loop->extent, std::move(body), loop->loop_kind, loop->axis, loop->annotations},
        stmt.span());
  }
  if (const auto* old = stmt.as<Block>()) {
    Stmt init = rewrite(old->init), body = rewrite(old->body);
    if (init.same_as(old->init) && body.same_as(old->body)) return stmt;
    Block block = *old;
    block.init = std::move(init);
    block.body = std::move(body);
    return Stmt(std::move(block), stmt.span());
  }
  return stmt.as<Store>() ? stmt : descend(stmt);
}

}  // namespace stratir::schedule
