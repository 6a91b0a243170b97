#include "te/stage.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/printer.h"
#include "support/error.h"

namespace stratir::te {

namespace {

/// `op` on two extents. Constants whose result does not fit their type give an int64.
ir::Expr without_overflow(ir::BinaryOp op, const ir::Expr& a, const ir::Expr& b) {
  const ir::Expr plain = ir::binary(op, a, b);
  if (!ir::as_integer(a) || !ir::as_integer(b)) return plain;
  const ir::Expr wide = ir::binary(op, ir::cast(dtypes::i64, a), ir::cast(dtypes::i64, b));
  return ir::as_integer(plain) == ir::as_integer(wide) ? plain : wide;
}

}  // namespace

void refuse(std::string cause, std::string help, Span span) {
  throw Error(std::move(span), std::move(cause)).help(std::move(help)).of_kind(Error::Kind::schedule);
}

Stage::Stage(const Operation& operation) : origin(operation) { restart(operation); }

void Stage::restart(const Operation& operation) {
  op = operation;
  relations.clear();
  units.clear();
  leaves.clear();
  for (const Axis& axis : op->axes) leaves.push_back({axis});
  for (const Axis& axis : op->reduce_axes) leaves.push_back({axis});
}

size_t Stage::position_of(const ir::Var& axis) const {
  std::vector<std::string> names;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].axis.var == axis) return i;
    names.push_back(leaves[i].axis.var->name);
  }
  refuse(cat("'", axis->name, "' is not a loop of '", op->name, "': it has been split or fused, or is another stage's"),
         names.empty() ? "this stage has no loops" : cat("the loops are ", join(names)));
}

size_t Stage::plain_position_of(const ir::Var& axis) const {
  const size_t position = position_of(axis);
  if (leaves[position].kind == ir::LoopKind::thread) {
    refuse(cat("'", axis->name, "' is already bound to ", ir::name_of(leaves[position].thread)),
           "split and fuse a loop before you bind it, and bind it once");
  }
  return position;
}

std::pair<Axis, Axis> Stage::split(const ir::Var& axis, const ir::Expr& amount, Relation::Kind kind) {
  const size_t position = plain_position_of(axis);
  const auto is_used = [&](const Axis& own) { return ir::uses(amount, own.var); };
  const bool varies = std::ranges::any_of(op->axes, is_used) || std::ranges::any_of(op->reduce_axes, is_used);
  if (varies || !amount.dtype().is_integer() || amount.dtype().is_vector() || amount.reads_memory() ||
      ir::as_integer(amount).value_or(1) < 1) {
    refuse(cat("'", axis->name, "' cannot be split by ", amount), "give a positive integer, or a size");
  }
  const DType dtype = ir::as_integer(amount).value_or(0) > INT32_MAX ? dtypes::i64 : axis.dtype();
  const bool reduces = leaves[position].axis.reduces;
  const Axis outer{ir::Var(cat(axis->name, ".outer"), dtype), {}, reduces};
  const Axis inner{ir::Var(cat(axis->name, ".inner"), dtype), {}, reduces};
  relations.push_back({kind, axis, outer.var, inner.var, ir::cast(dtype, amount)});
  leaves[position] = {outer};
  leaves.insert(leaves.begin() + static_cast<ptrdiff_t>(position) + 1, Leaf{inner});
  return {outer, inner};
}

std::vector<Axis> Stage::tile(const ir::Var& x, const ir::Var& y, const ir::Expr& x_factor, const ir::Expr& y_factor) {
  Stage tiled = *this;
  const auto [x_outer, x_inner] = tiled.split(x, x_factor, Relation::Kind::split_by_factor);
  const auto [y_outer, y_inner] = tiled.split(y, y_factor, Relation::Kind::split_by_factor);
  tiled.reorder({x_outer.var, y_outer.var, x_inner.var, y_inner.var});
  *this = std::move(tiled);
  return {x_outer, y_outer, x_inner, y_inner};
}

Axis Stage::fuse(const std::vector<ir::Var>& axes) {
  if (axes.empty()) {
    Axis unit{ir::Var("singleton"), {ir::integer(0), ir::integer(1)}};
    units.push_back(unit);
    leaves.insert(leaves.begin(), Leaf{unit});
    return unit;
  }
  std::vector<size_t> positions;
  for (const ir::Var& axis : axes) positions.push_back(plain_position_of(axis));
  std::ranges::sort(positions);
  const size_t first = positions.front();
  Axis fused = leaves[first].axis;
  for (size_t i = 1; i < positions.size(); ++i) {
    const Axis& next = leaves[positions[i]].axis;
    const std::string both = cat("'", fused.var->name, "' and '", next.var->name, "' cannot be fused: ");
    if (positions[i] != first + i) refuse(both + "they are not neighbours", "reorder the loops first");
    if (next.reduces != fused.reduces) refuse(both + "one is reduced over, and the other is not");
  }
  for (size_t i = 1; i < positions.size(); ++i) {
    const ir::Var& inner = leaves[first + i].axis.var;
    const DType dtype = inner.dtype().bits > fused.var.dtype().bits ? inner.dtype() : fused.var.dtype();
    const ir::Var whole(cat(fused.var->name, ".", inner->name, ".fused"), dtype);
    relations.push_back({Relation::Kind::fuse, whole, fused.var, inner});
    fused = {whole, {}, fused.reduces};
  }
  if (positions.size() > 1) leaves[first] = {fused};
  const auto rest = leaves.begin() + static_cast<ptrdiff_t>(first) + 1;
  leaves.erase(rest, rest + static_cast<ptrdiff_t>(positions.size()) - 1);
  return fused;
}

void Stage::reorder(const std::vector<ir::Var>& axes) {
  std::vector<size_t> positions;
  std::vector<Leaf> moved;
  for (const ir::Var& axis : axes) {
    const size_t position = position_of(axis);
    if (std::ranges::count(positions, position) != 0) refuse(cat("'", axis->name, "' stands twice in the new order"));
    positions.push_back(position);
    moved.push_back(leaves[position]);
  }
  std::ranges::sort(positions);
  for (size_t i = 0; i < moved.size(); ++i) leaves[positions[i]] = moved[i];
}

void Stage::set_kind(const ir::Var& axis, ir::LoopKind kind) {
  Leaf& leaf = leaves[plain_position_of(axis)];
  if (leaf.axis.reduces && kind != ir::LoopKind::unrolled) {
    refuse(cat("'", op->name, "' reduces over '", axis->name, "', so its iterations cannot run at the same time"),
           "use rfactor to give each of them a result of its own");
  }
  leaf.kind = kind;
}

void Stage::bind(const ir::Var& axis, ir::ThreadAxis thread, const Axis& thread_axis) {
  Leaf& leaf = leaves[plain_position_of(axis)];
  const bool is_virtual = ir::is_virtual_axis(thread);
  if (leaf.axis.reduces && !ir::is_thread_axis(thread)) {
    refuse(cat("'", op->name, "' reduces over '", axis->name, "', which cannot be bound to ", ir::name_of(thread)),
           "bind it to threadIdx, or use rfactor");
  }
  for (const Leaf& other : leaves) {
    if (!is_virtual && other.kind == ir::LoopKind::thread && other.thread == thread) {
      refuse(cat("'", other.axis.var->name, "' of '", op->name, "' is already bound to ", ir::name_of(thread)),
             "fuse the two loops, or bind this one to another axis");
    }
  }
  leaf.kind = ir::LoopKind::thread;
  leaf.thread = is_virtual ? ir::ThreadAxis::virtual_any : thread;
  leaf.thread_axis = thread_axis;
}

void Stage::annotate(const ir::Var& axis, std::string_view key, Value value) {
  leaves[position_of(axis)].annotations.set(key, std::move(value));
}

void Stage::align_storage(const Alignment& alignment) {
  if (std::ranges::find(op->axes, alignment.axis, &Axis::var) == op->axes.end()) {
    refuse(cat("'", alignment.axis->name, "' is not an axis of the tensor '", op->name, "'"), "take it from op.axis");
  }
  if (alignment.factor < 1) refuse("the factor of storage_align must be positive");
  alignments.push_back(alignment);
}

void Stage::compute_at(const Stage& consumer, const ir::Var& axis, Span span) {
  if (op->kind == Definition::Kind::placeholder) refuse(cat("'", op->name, "' is a placeholder, and is not computed"));
  if (op->kind == Definition::Kind::scan) refuse(cat("'", op->name, "' is a scan, which is computed at the root"));
  if (&consumer == this) refuse(cat("'", op->name, "' cannot be computed at one of its own loops"));
  parent_axis = consumer.leaves[consumer.position_of(axis)].axis.var;
  place = Place::attached;
  parent = &consumer;
  attach_span = std::move(span);
}

void Stage::compute_inline() {
  if (op->kind != Definition::Kind::compute || op->is_reduction()) {
    refuse(cat("'", op->name, "' cannot be inlined: only a compute that reduces nothing can"), "use compute_at");
  }
  place = Place::inlined;
}

void derive_extents(const std::vector<Relation>& relations, ir::Substitution& extents) {
  for (const Relation& relation : relations) {
    if (relation.kind == Relation::Kind::fuse) {
      extents[relation.whole] =
          without_overflow(ir::BinaryOp::mul, extents.at(relation.outer), extents.at(relation.inner));
      continue;
    }
    const ir::Expr rest = ir::floordiv(
        without_overflow(ir::BinaryOp::add, extents.at(relation.whole), relation.amount - 1), relation.amount);
    const bool by_factor = relation.kind == Relation::Kind::split_by_factor;
    extents[relation.outer] = by_factor ? rest : relation.amount;
    extents[relation.inner] = by_factor ? relation.amount : rest;
  }
}

void derive_offsets(const std::vector<Relation>& relations, const ir::Substitution& extents,
                    ir::Substitution& offsets) {
  for (size_t i = relations.size(); i-- > 0;) {
    const Relation& relation = relations[i];
    if (relation.kind != Relation::Kind::fuse) {
      if (!offsets.contains(relation.outer) || !offsets.contains(relation.inner)) continue;
      offsets.try_emplace(relation.whole,
                          offsets.at(relation.outer) * extents.at(relation.inner) + offsets.at(relation.inner));
    } else if (offsets.contains(relation.whole)) {
      // An empty inner axis makes the whole empty, so any divisor will do.
      const ir::Expr& extent = extents.at(relation.inner);
      const ir::Expr divisor = ir::is_integer(extent, 0) ? ir::integer(1) : extent;
      offsets.try_emplace(relation.outer, ir::floordiv(offsets.at(relation.whole), divisor));
      offsets.try_emplace(relation.inner, ir::floormod(offsets.at(relation.whole), divisor));
    }
  }
}

}  // namespace stratir::te
