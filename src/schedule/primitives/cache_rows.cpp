#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Refuses a block that does anything to the buffer but store each of its elements once, from that element's old value
/// at most.
void require_whole_store(const Site& block, const Buffer& buffer) {
  require_single_store(block);
  const Exprs indices = only_indices(block, buffer);
  const std::vector<BlockAxis>& axes = block.block()->axes;
  Sites loops = block.loops();
  std::erase_if(loops, [](const Site* loop) { return is_integer(loop->loop()->extent, 1); });
  const auto takes_a_loop = [&](const Expr& index, const Expr& size) {
    const auto axis = std::ranges::find_if(axes, [&](const BlockAxis& one) { return index.same_as(one.var); });
    return axis != axes.end() && std::erase_if(loops, [&](const Site* site) {
                                   const For& loop = *site->loop();
                                   const bool is_whole = as_integer(size) ? as_integer(size) == as_integer(loop.extent)
                                                                          : equal(size, loop.extent);
                                   return axis->value.same_as(loop.var) && is_integer(loop.min, 0) && is_whole;
                                 }) == 1;
  };
  bool is_whole = !block.block()->predicate && !block.block()->init;
  for (size_t i = 0; i < indices.size(); ++i)
    is_whole = is_whole && (is_integer(buffer->shape[i], 1) || takes_a_loop(indices[i], buffer->shape[i]));
  if (!is_whole || !loops.empty())
    refuse(block, cat(block, " does not store each element of '", buffer->name, "' once, in a loop for each index"));
}

/// Refuses blocks that are not, one after the other, all that touch the buffer from the first of them to the last.
void require_run(const Sites& blocks, const Buffer& buffer) {
  const Site& root = blocks[0]->scope();
  for (const Site* block : blocks) {
    if (block->scope().parent || block->guarded) refuse(*block, cat(*block, " stands in a block or under a condition"));
    require_lasting(*block, buffer);
    if (uses_pointer(block->stmt, buffer) || is_matched(block->stmt, buffer) || has_block(block->block()->body))
      refuse(*block, cat(*block, " may reach '", buffer->name, "' by a pointer, a view or an inner block"));
    const Expr& predicate = block->block()->predicate;
    const auto loads = [](const BlockAxis& axis) { return axis.value.reads_memory(); };
    if ((predicate && predicate.reads_memory()) || std::ranges::any_of(block->block()->axes, loads))
      refuse(*block, cat("the axes or the predicate of ", *block, " read memory"));
    for_each_access(block->stmt, [&](const Access& access) {
      if (access.buffer == buffer &&
          std::ranges::any_of(access.indices, [](const Expr& index) { return index.dtype().is_vector(); }))
        refuse(*block, cat(*block, " touches '", buffer->name, "' by vectors"));
    });
  }
  const auto item_of = [&](const Site* leaf) { return leaf->below(root).slot; };
  if (const auto twin = std::ranges::adjacent_find(blocks, {}, item_of); twin != blocks.end())
    refuse(**twin, cat(**twin, " is given twice, or shares a loop with another of the blocks"));
  for (const Site* leaf : root.leaves()) {
    const bool is_between = item_of(leaf) >= item_of(blocks[0]) && item_of(leaf) <= item_of(blocks.back());
    if (is_between && std::ranges::count(blocks, leaf) == 0 &&
        (find_region(leaf->reads(), buffer) || find_region(leaf->writes(), buffer)))
      refuse(*leaf, cat(*leaf, " touches '", buffer->name, "' between these blocks"));
  }
}

/// The rows of a buffer in another scope, or the first `limit` elements of each.
class RowCache {
 public:
  RowCache(const Buffer& source, const std::vector<int64_t>& columns, Scope scope, int64_t limit)
      : source_(source), columns_(columns), limit_(limit) {
    Expr length;
    for (const int64_t dimension : columns) length = length ? length * size(dimension) : size(dimension);
    cache_ = buffer_like(source, name_in(source, scope),
                         with_column(source->shape, limit > 0 ? min(length, limit) : length), scope);
  }

  [[nodiscard]] const Buffer& buffer() const { return cache_; }

  [[nodiscard]] Stage copy(const Span& span) const {
    Stage stage{.name = cache_->name,
                .loops = make_iterators("ax", cache_->shape),
                .axes = make_iterators("v", cache_->shape),
                .values = {},
                .predicate = {},
                .body = {}};
    Exprs indices(source_->shape.size());
    auto axis = stage.axes.begin();
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      if (is_kept(i)) indices[i] = (axis++)->var;
    }
    Expr rest = indices[columns_.back()];
    for (size_t i = columns_.size(); i-- > 1; rest = floordiv(rest, size(columns_[i])))
      indices[columns_[i]] = floormod(rest, size(columns_[i]));
    indices[columns_[0]] = rest;
    stage.body = store(cache_, vars_of(stage.axes), load(source_, indices, span), span);
    return stage;
  }

  [[nodiscard]] Stmt with_cached_loads(const Stmt& stmt) const {
    return rewrite_exprs(stmt, [&](const Expr& expr) {
      const auto* read = expr.as<Load>();
      if (!read || read->buffer != source_) return expr;
      const Expr cached = load(cache_, place_of(read->indices), expr.span());
      return limit_ > 0 ? if_then_else(is_held(read->indices), cached, expr, expr.span()) : cached;
    });
  }

  /// The last store goes to the buffer itself in any case.
  [[nodiscard]] Stmt with_cached_store(const Stmt& stmt, bool is_last) const {
    const auto& write = stmt.get<Store>();
    const Var value("value", write.value.dtype());
    const Stmt near = store(cache_, place_of(write.indices), value, stmt.span());
    const Stmt far = store(source_, write.indices, value, stmt.span());
    const Expr held = is_held(write.indices);
    const Stmt other = is_last ? far : held ? guard(logical_not(held), far) : nothing();
    return sequence({Stmt(Let{value, write.value}, stmt.span()), guard(held, near), other});
  }

 private:
  [[nodiscard]] const Expr& size(int64_t dimension) const { return source_->shape[dimension]; }
  [[nodiscard]] bool is_kept(int64_t dimension) const {
    return dimension == columns_.back() || std::ranges::count(columns_, dimension) == 0;
  }

  /// `column` stands for all the column dimensions, in the place of the last.
  [[nodiscard]] Exprs with_column(const Exprs& all, const Expr& column) const {
    Exprs kept;
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      if (is_kept(i)) kept.push_back(i == columns_.back() ? column : all[i]);
    }
    return kept;
  }

  [[nodiscard]] Expr column_of(const Exprs& indices) const {
    Expr column;
    for (const int64_t i : columns_) column = column ? column * size(i) + indices[i] : indices[i];
    return column;
  }
  [[nodiscard]] Exprs place_of(const Exprs& indices) const { return with_column(indices, column_of(indices)); }
  /// Null where whole rows are held.
  [[nodiscard]] Expr is_held(const Exprs& indices) const {
    return limit_ > 0 ? lt(column_of(indices), limit_) : Expr();
  }

  Buffer source_;
  std::vector<int64_t> columns_;
  int64_t limit_;
  Buffer cache_;
};

}  // namespace

Places cache_rows(Program& program, Sites blocks, const Buffer& buffer, const std::vector<int64_t>& columns,
                  Scope scope, int64_t limit) {
  std::ranges::sort(blocks, {}, &Site::order);
  const Site& first = *blocks[0];
  const auto is_dimension = [&](int64_t i) {
    return i >= 0 && i < std::ssize(buffer->shape) && std::ranges::count(columns, i) == 1;
  };
  if (columns.empty() || !std::ranges::all_of(columns, is_dimension))
    refuse(first, cat("the columns must be one or more different dimensions of '", buffer->name, "'"));
  if (limit < 0 || limit > INT32_MAX) refuse(first, cat("the limit ", limit, " is negative or too large"));
  require_run(blocks, buffer);

  const RowCache cache(buffer, columns, scope, limit);
  const auto writes = [&](const Site* block) { return find_region(block->writes(), buffer) != nullptr; };
  program.allocate(first.scope(), cache.buffer());
  for (auto at = blocks.begin(); at != blocks.end(); ++at) {
    const Site* site = *at;
    if (writes(site)) require_whole_store(*site, buffer);
    program.update_block(*site, [&](Block& block) {
      // A first block that stores each element fills the cache by itself.
      if (site != &first || !writes(site)) block.body = cache.with_cached_loads(block.body);
      if (block.init) block.init = cache.with_cached_loads(block.init);
      if (writes(site) && site != blocks.back())
        block.body = cache.with_cached_store(block.body, std::none_of(at + 1, blocks.end(), writes));
      block = program.tree().with_inferred_regions(std::move(block));
    });
  }
  if (writes(&first)) return {};
  const auto [stmt, place] = make_stage(program, cache.copy(first.stmt.span()), first.stmt.span());
  program.insert(first.scope(), first.below(first.scope()).slot, stmt);
  return {place};
}

}  // namespace stratir::schedule
