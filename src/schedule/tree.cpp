#include "schedule/tree.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "schedule/refusal.h"

namespace stratir::schedule {

using namespace ir;

namespace {

/// Room for this many sites spares most lists their growing.
constexpr size_t usual_count = 12;

bool only_groups(const Block& block) { return block.axes.empty() && block.reads.empty() && block.writes.empty(); }

}  // namespace

Place Place::of(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return {0, loop->var};
  const auto* block = stmt.as<Block>();
  const Value* id = block ? block->annotations.find(block_id_key) : nullptr;
  return {id ? static_cast<int>(id->integer()) : 0};
}

const Site& Site::scope() const {
  const Site* site = parent;
  while (site && !site->block()) site = site->parent;
  if (!site) refuse(*this, "it is the function's outermost block");
  return *site;
}

Sites Site::loops(const Site* top) const {
  Sites found;
  found.reserve(usual_count);
  for (const Site* site = parent; site && site != top && (top || site->loop()); site = site->parent) {
    if (site->loop()) found.push_back(site);
  }
  std::reverse(found.begin(), found.end());
  return found;
}

Sites Site::children() const {
  Sites found;
  for (const Site* site = next; site && holds(*site); site = site->next) {
    if (site->parent == this) found.push_back(site);
  }
  return found;
}

Sites Site::leaves() const {
  Sites found;
  found.reserve(usual_count);
  for (const Site* site = next; site && holds(*site); site = site->next) {
    if (!site->loop() && (found.empty() || !found.back()->holds(*site))) found.push_back(site);
  }
  return found;
}

const Site& Site::below(const Site& ancestor) const { return parent == &ancestor ? *this : parent->below(ancestor); }

const Site& Site::common_ancestor(const Site& other) const {
  return holds(other) ? *this : parent->common_ancestor(other);
}

void append_text(std::string& out, const Site& site) {
  if (site.loop()) return append(out, "loop '", site.loop()->var->name, "'");
  if (site.block()) return append(out, "block '", site.block()->name, "'");
  if (!site.stmt.span()) return append(out, "a statement outside the blocks");
  append(out, "the statement at line ", site.stmt.span().line());
}

bool has_block(const Stmt& stmt) {
  if (stmt.as<Block>() || stmt.as<Store>()) return stmt.as<Block>();
  if (const auto* loop = stmt.as<For>()) return has_block(loop->body);
  if (const auto* list = stmt.as<Sequence>()) return std::any_of(list->items.begin(), list->items.end(), has_block);
  return any_stmt(stmt, [](const Stmt& part) { return part.kind() == StmtKind::block; });
}

Tree::Tree(Function function) : function_(std::move(function)) {
  if (function_.body.as<Block>()) add(function_.body, {nullptr, 0, false});
}

const Site* Tree::find(const Place& place) const {
  const auto found = std::find_if(sites_.begin(), sites_.end(), [&](const Site& site) { return site.place == place; });
  return found == sites_.end() ? nullptr : &*found;
}

bool Tree::defines_within(const Var& var, const Site& top) const {
  for (size_t i = top.order; i < top.end; ++i) {
    if (sites_[i].stmt.as<Let>() && sites_[i].stmt.get<Let>().var.same_as(var)) return true;
  }
  return false;
}

Site& Tree::add_site(const Stmt& stmt, Place place, const Position& at) {
  Site* last = sites_.empty() ? nullptr : &sites_.back();
  const size_t order = last ? last->order + 1 : 0;
  Site& site =
      sites_.emplace_back(Site{stmt, std::move(place), at.parent, nullptr, at.slot, at.guarded, order, order + 1});
  if (last) last->next = &site;
  return site;
}

void Tree::add(const Stmt& stmt, const Position& at) {
  const bool fills_a_loop = at.parent && at.parent->loop() && at.parent->loop()->body.same_as(stmt);
  if (!fills_a_loop && !has_block(stmt)) return add_plain(stmt, at);
  if (const auto* block = stmt.as<Block>()) {
    Site& site = add_site(stmt, Place::of(stmt), at);

    if (at.parent) complete_regions(site);
    if (has_block(block->body)) add_body(block->body, site);
    return;
  }
  Position inner = at;
  inner.guarded = at.guarded || stmt.as<If>() || stmt.as<While>();
  const auto add_header = [&](const Expr& expr) {
    if (expr.reads_memory()) add_plain(headers_.emplace_front(Evaluate{expr}, stmt.span()), at);
  };
  if (const auto* loop = stmt.as<For>()) {
    add_header(loop->min);
    add_header(loop->extent);
    Site& site = add_site(stmt, Place::of(stmt), at);

    return add_body(loop->body, site);
  }
  for_each_child(stmt, add_header, [&](const Stmt& child) { add(child, inner); });
}

void Tree::add_body(const Stmt& body, Site& parent) {
  size_t slot = 0;
  for (const Stmt& item : items_of(body)) add(item, {&parent, slot++, parent.guarded && parent.loop()});
  parent.end = sites_.back().end;
}

void Tree::add_plain(const Stmt& stmt, const Position& at) {
  if (is_nothing(stmt)) return;
  Site& site = add_site(stmt, {}, at);
  site.inferred = infer({.name = "", .body = stmt});

  has_loose_definitions_ = has_loose_definitions_ || is_declaration(stmt);
}

/// A block that only groups others may declare nothing, one store may be declared wider than it is, and what a
/// predicate or a binding loads is never declared.
void Tree::complete_regions(Site& site) const {
  const Block& block = *site.block();
  if (only_groups(block)) site.inferred = infer(block);
  if (block.body.as<Store>() && block.writes.size() == 1) {
    const auto& ranges = block.writes[0].ranges;
    const auto is_wide = [](const Range& range) { return !is_integer(range.extent, 1); };
    if (std::any_of(ranges.begin(), ranges.end(), is_wide)) site.inferred = infer(block);
  }
  const auto add_reads = [&](const Expr& expr) {
    if (!expr || !expr.reads_memory()) return;
    if (!site.inferred) site.inferred = {block.reads, block.writes};
    for (const Region& read : infer({.name = "", .body = Stmt(Evaluate{expr})}).reads) {
      site.inferred->reads.push_back(read);
    }
  };
  add_reads(block.predicate);
  for (const BlockAxis& axis : block.axes) add_reads(axis.value);
}

Buffer Tree::buffer_of(const Var& data) const {
  for (const Param& param : function_.params) {
    if (param.var == data) return param.buffer;
  }
  for (const Site& site : sites_) {
    if (!site.block()) continue;
    for (const Buffer& buffer : site.block()->buffers) {
      if (buffer->data == data) return buffer;
    }
    for (const Match& match : site.block()->matches) {
      if (match.buffer->data == data) return match.buffer;
    }
  }
  return {};
}

arith::AccessRegions Tree::infer(const Block& block) const {
  const auto find_buffer = [&](const Var& data) { return buffer_of(data); };
  if (!has_block(block.body)) return arith::infer_regions(block, find_buffer);
  Block filled = block;
  filled.body = rewrite_stmts(block.body, [&](const Stmt& stmt) {
    if (!stmt.as<Block>() || !only_groups(stmt.get<Block>())) return stmt;
    Block group = stmt.get<Block>();
    const auto [reads, writes] = arith::infer_regions(group, find_buffer);
    std::tie(group.reads, group.writes) = std::tie(reads, writes);
    return Stmt(std::move(group));
  });
  return arith::infer_regions(filled, find_buffer);
}

Block Tree::with_inferred_regions(Block block) const {
  arith::AccessRegions regions = infer(block);
  block.reads = std::move(regions.reads);
  block.writes = std::move(regions.writes);
  return block;
}

}  // namespace stratir::schedule
