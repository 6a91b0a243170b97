#include "schedule/marked_loops.h"

#include "ir/loop_hints.h"
#include "schedule/primitives/tensorize.h"
#include "schedule/refusal.h"

namespace stratir::schedule {
namespace {

using namespace ir;

bool adds_to_itself(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  return store && any_expr(store->value, [&](const Expr& part) {
           return part.as<Load>() && part.get<Load>().buffer == store->buffer;
         });
}

bool sets_anew(const Stmt& stmt) { return stmt.as<Store>() && !adds_to_itself(stmt); }

Function without(const Function& function, bool (*is_dropped)(const Stmt&)) {
  return function.with_body(rewrite_stmts(function.body, [&](const Stmt& stmt) {
    return is_dropped(stmt) || (stmt.as<For>() && is_nothing(stmt.get<For>().body)) ? nothing() : stmt;
  }));
}

/// None for the start of a sum where the intrinsic has no `reset`, which stays as plain stores.
std::optional<TensorIntrinsic> part_for(const Site& block, const StageIntrinsic& intrinsic) {
  const Stmt& body = block.block()->body;
  const bool adds = any_stmt(body, &adds_to_itself), sets = any_stmt(body, &sets_anew);
  if (!any_stmt(intrinsic.description.body, &adds_to_itself) || adds == sets)
    return {{intrinsic.description, intrinsic.body}};
  if (sets) {
    if (!intrinsic.reset) return std::nullopt;
    return {{without(intrinsic.description, adds_to_itself), *intrinsic.reset}};
  }
  const Function described = without(intrinsic.description, sets_anew);
  if (intrinsic.update) return {{described, *intrinsic.update}};
  refuse(block, "the sum goes on in a loop outside it, and the intrinsic has no update",
         "have its function give (body, reset, update)");
}

/// A marked loop that is a whole sum takes the store before it along, which starts that sum.
Stmt wrap_marked_loops(const Stmt& root) {
  return rewrite_stmts(root, [](const Stmt& stmt) {
    if (const Value* mark = stmt.as<For>() ? stmt.get<For>().annotations.find(tensorize_key) : nullptr) {
      For plain = stmt.get<For>();
      Block block{.name = plain.var->name + "_intrinsic"};
      block.annotations.set(tensorize_key, *mark);
      plain.annotations.erase(tensorize_key);
      block.body = Stmt(std::move(plain), stmt.span());
      return Stmt(std::move(block), stmt.span());
    }
    const auto items = items_of(stmt);
    if (items.size() != 2 || !sets_anew(items[0]) || !items[1].as<Block>()) return stmt;
    Block block = items[1].get<Block>();
    const auto continues = [&](const Stmt& part) {
      return adds_to_itself(part) && part.get<Store>().buffer == items[0].get<Store>().buffer;
    };
    if (!block.annotations.find(tensorize_key) || !any_stmt(block.body, continues)) return stmt;
    block.body = sequence({items[0], block.body});
    return Stmt(std::move(block), items[1].span());
  });
}

}  // namespace

Function tensorize_marked_loops(const Function& function, const std::vector<StageIntrinsic>& intrinsics) {
  const Stmt wrapped = wrap_marked_loops(function.body);
  if (wrapped.same_as(function.body)) return function;
  Program program(function.with_body(Stmt(Block{.name = "root", .body = wrapped}, function.span)));
  for (const Site& site : program.tree().sites()) {
    const Value* mark = site.block() ? site.block()->annotations.find(tensorize_key) : nullptr;
    if (!mark) continue;
    try {
      if (const auto part = part_for(site, intrinsics.at(mark->integer())))
        replace_by_intrinsic(program, site, *part, match_description(program.tree(), site, part->description));
    } catch (const Refusal& refusal) {
      throw refusal.to_error("tensorize", function.span);
    }
    program.update_block(site, [](Block& block) { block.annotations.erase(tensorize_key); });
  }
  program.commit();
  return program.published();
}

}  // namespace stratir::schedule
