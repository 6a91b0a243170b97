#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/primitives/building.h"
#include "support/numbers.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// An item of the body of a loop or a block.
struct Slot {
  const Site* parent;
  size_t index;
};

/// Just before the first of `readers`, as deep in the loops of `writer` as that is, or else at the end of the scope.
Slot before_first(const Site& writer, const Sites& readers) {
  if (readers.empty()) return {&writer.scope(), SIZE_MAX};
  const Site& parent = writer.common_ancestor(*readers[0]);
  const size_t index = readers[0]->below(parent).slot;
  if (index == writer.below(parent).slot)
    refuse(writer, cat(writer, " and ", *readers[0], " stand under one condition or attribute"));
  return {&parent, index};
}

/// A copy of a region of a buffer, in another scope.
class Cache {
 public:
  /// It has the shape of the region where that is the same for all its users, and else that of the buffer.
  Cache(Program& program, const Site& parent, const Buffer& source, Trip::Exact region, Scope scope, const Sites& users)
      : program_(program),
        parent_(parent),
        facts_(program.tree(), parent),
        source_(source),
        region_(std::move(region)) {
    const Box whole = box_of(source);
    for (size_t axis = 0; axis < whole.size(); ++axis) region_.box[axis] = clip(region_.box[axis], whole[axis], facts_);
    const Iterators outer = iterators_of(parent.loops(&program.tree().sites().front()));
    const auto moves = [&](const Range& range) { return uses_any(range.min, outer) || uses_any(range.extent, outer); };
    is_shrunk_ = parent.block() && std::none_of(region_.box.begin(), region_.box.end(), moves);
    for (const Site* user : users) {
      if (!user->block()) refuse(*user, cat(*user, " touches '", source->name, "' outside a block"));
      if (!uses_pointer(user->stmt, source)) continue;
      if (!source->strides.empty())
        refuse(*user, cat(*user, " takes a pointer into '", source->name, "', which has strides"));
      is_shrunk_ = false;
    }
    buffer_ = buffer_like(source, name_in(source, scope), is_shrunk_ ? extents_of(region_.box) : source->shape, scope);
    program.allocate(parent.block() ? parent : parent.scope(), buffer_);
    const Exprs origin = is_shrunk_ ? first_corner(region_.box) : Exprs();
    for (const Site* user : users) program.replace(*user, redirect(user->stmt, source, buffer_, origin, &facts_));
  }

  Place add_copy(size_t slot, bool fills_cache, const Span& span) {
    Stage stage{cat(source_->name, "_", name_of(buffer_->scope)),
                make_iterators("ax", extents_of(region_.box)),
                make_iterators("v", buffer_->shape),
                {},
                region_.condition,
                {}};
    const Exprs cached = vars_of(stage.axes);
    Exprs original = cached;
    for (size_t axis = 0; axis < cached.size(); ++axis) {
      const Expr index = region_.box[axis].min + stage.loops[axis].var;
      stage.values.push_back(is_shrunk_ ? stage.loops[axis].var : index);
      if (is_shrunk_) original[axis] = region_.box[axis].min + cached[axis];

      if (is_integer(region_.box[axis].min, 0) && equal(region_.box[axis].extent, source_->shape[axis])) continue;
      const Facts::Scope scope(facts_);
      facts_.bind(stage.loops[axis].var, stage.loops[axis].range);
      stage.predicate = conjoin(stage.predicate, facts_.unless_proven_within(index, from_zero(source_->shape[axis])));
    }
    stage.body = fills_cache ? store(buffer_, cached, load(source_, original, span), span)
                             : store(source_, original, load(buffer_, cached, span), span);
    const auto [stmt, place] = make_stage(program_, std::move(stage), span);
    program_.insert(parent_, slot, stmt);
    return place;
  }

 private:
  Program& program_;
  const Site& parent_;
  Facts facts_;
  Buffer source_;
  Trip::Exact region_;
  Buffer buffer_;
  bool is_shrunk_;
};

/// Keeps the leaves that are, or hold, one of `chosen`.
Sites only_chosen(Sites leaves, const Sites& chosen) {
  std::erase_if(leaves, [&](const Site* leaf) {
    return std::none_of(chosen.begin(), chosen.end(),
                        [&](const Site* one) { return leaf->holds(*one) || one->holds(*leaf); });
  });
  return leaves;
}

const Site* only_writer(const Site& scope, const Buffer& buffer) {
  const Sites writers = writers_of(scope, buffer);
  if (writers.size() > 1)
    refuse(*writers[1], cat("both ", *writers[0], " and ", *writers[1], " write '", buffer->name, "'"));
  return writers.empty() ? nullptr : writers[0];
}

/// The init and the update of a reduction count as one writer, for a block that reads after both.
const Site* final_writer(const Site& reader, const Buffer& buffer) {
  const Sites writers = writers_of(reader.scope(), buffer);
  const bool is_reduction = writers.size() == 2 && is_accumulation(*writers[1]) && writers[1]->order < reader.order;
  return is_reduction ? writers[1] : only_writer(reader.scope(), buffer);
}

/// The one region that a leaf has for a buffer, or the whole buffer.
Region region_of(const std::vector<Region>& regions, const Buffer& buffer) {
  const auto count = std::count_if(regions.begin(), regions.end(),
                                   [&](const Region& one) { return one.buffer->data == buffer->data; });
  return count == 1 && find_region(regions, buffer)->buffer == buffer ? *find_region(regions, buffer)
                                                                      : arith::whole_region(buffer);
}

/// Whether one may see what the other did in an earlier trip of a loop.
bool repeat_together(const Site& a, const Site& b) {
  const Sites loops = a.loops();
  return std::any_of(loops.begin(), loops.end(),
                     [&](const Site* loop) { return loop->holds(b) && !is_integer(loop->loop()->extent, 1); });
}

/// No fewer than the elements of the buffer that one run of `stmt` stores.
int64_t most_stores(const Stmt& stmt, const Buffer& buffer) {
  if (const auto* store = stmt.as<Store>()) return store->buffer == buffer ? store->value.dtype().lanes : 0;
  int64_t count = 0, trips = stmt.as<While>() ? INT64_MAX : 1;
  if (const auto* loop = stmt.as<For>()) trips = std::max<int64_t>(as_integer(loop->extent).value_or(INT64_MAX), 0);
  for_each_child(stmt, {}, [&](const Stmt& child) { count = saturating_sum(count, most_stores(child, buffer)); });
  return saturating_product(count, trips);
}

/// A region is a box around what is written, which a strided loop does not fill.
bool leaves_gaps(const Site& block, const Buffer& written) {
  if (uses_pointer(block.stmt, written) || is_matched(block.stmt, written)) return false;
  int64_t elements = 1;
  for (const Range& range : region_of(block.writes(), written).ranges)
    elements = saturating_product(elements, std::max<int64_t>(as_integer(range.extent).value_or(1), 0));
  const int64_t stores = most_stores(block.stmt, written);
  return stores > 0 && stores < elements;
}

void require_fresh_result(const Tree& tree, const Site& block, const Buffer& written) {
  if (reads_old_value(tree, block, written)) {
    refuse(block, cat(block, " also reads what '", written->name, "' held before"), "use cache_inplace");
  }
  const auto is_store = [&](const Stmt& stmt) { return stmt.as<Store>() && stmt.get<Store>().buffer == written; };
  if (any_stmt(block.stmt, is_store) && !stores_on_all_paths(block.stmt, written)) {
    refuse(block,
           cat(block, " writes '", written->name, "' only under a condition, so the copy would overwrite the rest"));
  }
  if (leaves_gaps(block, written)) {
    refuse(block, cat(block, " leaves gaps in its region of '", written->name, "', which the copy would overwrite"));
  }
}

}  // namespace

Place cache_read(Program& program, const Site& block, const Buffer& read, Scope scope, const Sites& consumers) {
  const Site& home = block.scope();
  require_lasting(block, read);
  const Site* writer = final_writer(block, read);
  Sites readers = readers_of(home, read);
  if (!consumers.empty()) readers = only_chosen(readers, consumers);
  if (!writer || (block.order < writer->order && !repeat_together(block, *writer))) {
    std::erase_if(readers, [&](const Site* reader) {
      return writer && (reader->order >= writer->order || repeat_together(*reader, *writer));
    });
    const Box box = home.parent ? region_of(home.block()->reads, read).ranges : box_of(read);
    return Cache(program, home, read, {box, {}}, scope, readers).add_copy(0, true, block.stmt.span());
  }
  if (block.order <= writer->order) {
    refuse(*writer, cat(*writer, " overwrites '", read->name, "' after it is read"),
           writer == &block ? "use cache_inplace" : "");
  }
  std::erase_if(readers, [&](const Site* reader) { return reader->order <= writer->order; });
  const auto [parent, slot] = before_first(*writer, readers);
  const Tree& tree = program.tree();
  Trip::Exact region{box_of(read), {}};
  const auto is_served = [&](const Site* reader) {
    return program.was_covered(home) || is_covered(tree, *reader, region_of(reader->reads(), read));
  };
  if (std::all_of(readers.begin(), readers.end(), is_served)) {
    Facts facts(tree, *parent);
    const Trip trip{tree, *parent, facts, true};
    const Region write = region_of(writer->writes(), read);
    const auto exact = trip.exactly(*writer, write);
    region = exact ? *exact : Trip::Exact{trip.upper_bound(*writer, write), {}};
  }
  return Cache(program, *parent, read, region, scope, readers).add_copy(slot, true, block.stmt.span());
}

Place cache_write(Program& program, const Site& block, const Buffer& written, Scope scope, const Sites& consumers) {
  const Site& home = block.scope();
  require_lasting(block, written);
  only_writer(home, written);
  require_fresh_result(program.tree(), block, written);
  Sites readers = readers_of(home, written);
  for (const Site* reader : readers) {
    if (reader->order < block.order && repeat_together(*reader, block)) {
      refuse(*reader, cat(*reader, " reads what earlier trips of ", reader->common_ancestor(block), " wrote to '",
                          written->name, "'"));
    }
  }
  std::erase_if(readers, [&](const Site* reader) { return reader->order <= block.order; });
  Sites users = only_chosen(readers, consumers);
  std::erase_if(readers,
                [&](const Site* reader) { return std::find(users.begin(), users.end(), reader) != users.end(); });
  const Tree& tree = program.tree();
  for (const Site* user : users) {
    if (!program.was_covered(home) && !is_covered(tree, *user, region_of(user->reads(), written))) {
      refuse(*user, cat(*user, " may read a part of '", written->name, "' that ", block, " does not write"));
    }
  }
  const auto [parent, slot] = before_first(block, readers);
  Facts facts(tree, *parent);
  const auto region = Trip{tree, *parent, facts}.exactly(block, region_of(block.writes(), written));
  if (!region) {
    refuse(block,
           cat("what ", block, " writes of '", written->name,
               "' is not known to be a box, so the copy could overwrite the rest"),
           "call cache_write before the primitives that reshape the block's loops");
  }
  users.push_back(&block);
  return Cache(program, *parent, written, *region, scope, users).add_copy(slot, false, block.stmt.span());
}

Places cache_inplace(Program& program, const Site& block, const Buffer& read, Scope scope) {
  if (!find_region(block.writes(), read))
    refuse(block, cat(block, " does not write '", read->name, "'"), "use cache_read");
  if (!block.parent) refuse(block, "it is the function's outermost block");
  const Site& parent = *block.parent;
  if (block.block()->predicate ||
      !items_of(parent.loop() ? parent.loop()->body : parent.block()->body)[block.slot].same_as(block.stmt)) {
    refuse(block, cat(block, " stands under a condition"));
  }
  Facts facts(program.tree(), parent);
  const Trip trip{program.tree(), parent, facts};
  Box box = trip.upper_bound(block, region_of(block.reads(), read));
  const Box written = trip.upper_bound(block, region_of(block.writes(), read));
  for (size_t axis = 0; axis < box.size(); ++axis) box[axis] = hull(box[axis], written[axis], facts);
  Cache cache(program, parent, read, {box, {}}, scope, {&block});
  const Place back = cache.add_copy(block.slot + 1, false, block.stmt.span());
  return {cache.add_copy(block.slot, true, block.stmt.span()), back};
}

}  // namespace stratir::schedule
