#include "schedule/program.h"

#include <algorithm>
#include <utility>

#include "ir/verify.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/outline.h"
#include "schedule/refusal.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Walks only the loops and blocks that lead to one site.
class PathRewriter final : public OutlineRewriter {
 public:
  PathRewriter(const Site& target, StmtMapping change) : change_(change) {
    path_.reserve(16);
    for (const Site* site = &target; site; site = site->parent) path_.push_back(site);
  }

 private:
  using OutlineRewriter::visit;
  Stmt visit(const Stmt& stmt) override {
    if (path_.empty()) return stmt;
    const auto* loop = stmt.as<For>();
    if (!loop && !stmt.as<Block>()) return descend_outline(stmt);
    const Place& wanted = path_.back()->place;
    if (loop ? loop->var != wanted.loop : wanted.loop || Place::of(stmt) != wanted) return stmt;
    path_.pop_back();
    return path_.empty() ? change_(stmt) : descend_outline(stmt);
  }

  StmtMapping change_;
  Sites path_;
};

/// Changes every block, the inner ones first.
class BlockChanger final : public OutlineRewriter {
 public:
  explicit BlockChanger(FunctionRef<void(Block&)> change) : change_(change) {}

 private:
  using OutlineRewriter::visit;
  Stmt visit(const Stmt& stmt) override {
    if (!stmt.as<Block>()) return descend_outline(stmt);
    Block block = stmt.get<Block>();
    block.init = rewrite(block.init);
    block.body = rewrite(block.body);
    change_(block);
    return Stmt(std::move(block), stmt.span());
  }

  FunctionRef<void(Block&)> change_;
};

Stmt change_blocks(const Stmt& root, FunctionRef<void(Block&)> change) { return BlockChanger(change).rewrite(root); }

Stmt without_numbers(const Stmt& root) {
  return change_blocks(root, [](Block& block) { block.annotations.erase(block_id_key); });
}

Stmt with_root(const Stmt& body) {
  const auto* block = body.as<Block>();
  if ((block && block->axes.empty()) || !has_block(body)) return body;
  return Stmt(Block{.name = "root", .body = body}, body.span());
}

/// Follows in `published` the path that leads to `target` in `numbered`, which has the same shape.
Stmt find_twin(const Stmt& numbered, const Stmt& published, const Stmt& target) {
  if (numbered.same_as(target)) return published;
  Stmts ours, theirs;
  for_each_child(numbered, {}, [&](const Stmt& child) { ours.push_back(child); });
  for_each_child(published, {}, [&](const Stmt& child) { theirs.push_back(child); });
  for (size_t i = 0; i < ours.size(); ++i) {
    if (Stmt found = find_twin(ours[i], theirs[i], target)) return found;
  }
  return {};
}

}  // namespace

Program::Program(const Function& function)
    : published_(std::make_shared<const Function>(function.with_body(with_root(function.body)))) {
  body_ = change_blocks(published_->body, [&](Block& block) { number(block); });
  original_ = tree_ = std::make_shared<const Tree>(function.with_body(body_));
}

void Program::adopt_edits(const Program& copy) {
  body_ = copy.body_;
  blocks_ = copy.blocks_;
}

void Program::commit() {
  if (body_.same_as(tree_->function().body) && params_.empty()) return;
  Function function = tree_->function().with_body(body_);
  if (!params_.empty()) function.params = std::exchange(params_, {});
  try {
    if (tree_->has_loose_definitions()) verify(function);
  } catch (const Error& error) {
    throw Refusal{error.span(), cat("afterwards ", error.cause()),
                  "define it inside the block that uses it, or before all the loops"};
  }
  tree_ = std::make_shared<const Tree>(std::move(function));
  published_ = nullptr;
}

void Program::start_again(const Stmt& body) {
  body_ = body;
  commit();
  original_ = tree_;
  covered_.clear();
}

const Function& Program::published() {
  if (!published_) published_ = std::make_shared<const Function>(tree_->function().with_body(without_numbers(body_)));
  return *published_;
}

Stmt Program::published(const Site& site) { return find_twin(body_, published().body, site.stmt); }

Place Program::number(Block& block) {
  block.annotations.set(block_id_key, ++blocks_);
  return {blocks_};
}

void Program::update(const Site& site, StmtMapping change) { body_ = PathRewriter(site, change).rewrite(body_); }

void Program::update_block(const Site& site, FunctionRef<void(Block&)> change) {
  update(site, [&](const Stmt& stmt) {
    Block block = stmt.get<Block>();
    change(block);
    return Stmt(std::move(block), stmt.span());
  });
}

void Program::replace(const Site& site, const Stmt& stmt) {
  update(site, [&](const Stmt& /*old*/) { return stmt; });
}

void Program::remove(const Site& block) {
  const Site* top = &block;
  while (top->parent->holds_only(*top)) top = top->parent;
  replace(*top, nothing());
}

void Program::insert(const Site& parent, size_t slot, const Stmt& stmt) {
  const auto inserted = [&](auto fields, const Span& span) {
    const auto old = items_of(fields.body);
    Stmts items(old.begin(), old.end());
    items.insert(items.begin() + static_cast<ptrdiff_t>(std::min(slot, items.size())), stmt);
    fields.body = sequence(std::move(items));
    return Stmt(std::move(fields), span);
  };
  update(parent, [&](const Stmt& old) {
    return old.as<For>() ? inserted(old.get<For>(), old.span()) : inserted(old.get<Block>(), old.span());
  });
}

void Program::allocate(const Site& scope, const Buffer& buffer) {
  update_block(scope, [&](Block& block) { block.buffers.push_back(buffer); });
}

void Program::replace_parameter(const Buffer& from, const Buffer& to) {
  if (params_.empty()) params_ = tree_->function().params;
  for (Param& param : params_) {
    if (param.buffer == from) param = {to->data, to};
  }
}

bool Program::was_covered(const Site& scope) {
  for (const auto& [block, answer] : covered_) {
    if (block == scope.place.block) return answer;
  }
  const Site* first = original_->find(scope.place);
  if (!first) return false;
  return covered_.emplace_back(scope.place.block, !find_uncovered_read(*original_, *first)).second;
}

}  // namespace stratir::schedule
