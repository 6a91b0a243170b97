#include "ir/async_copies.h"

#include <cmath>
#include <unordered_map>

#include "ir/build.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

const Call* evaluated_call(const Stmt& stmt, Intrinsic intrinsic) {
  const auto* evaluate = stmt.as<Evaluate>();
  return evaluate && is_call_of(evaluate->value, intrinsic) ? evaluate->value.as<Call>() : nullptr;
}

const Expr& without_mark(const Expr& value) {
  return is_call_of(value, Intrinsic::async_copy) ? value.get<Call>().args[0] : value;
}

bool has_only_zero_bits(const Expr& value) {
  if (const auto* lanes = value.as<Broadcast>()) return has_only_zero_bits(lanes->value);
  if (const auto* converted = value.as<Cast>()) return has_only_zero_bits(converted->value);
  const auto* number = value.as<FloatLiteral>();
  return number ? number->value == 0 && !std::signbit(number->value) : is_integer(value, 0);
}

bool is_other_spelling(const Stmt& stmt) {
  const auto* attribute = stmt.as<Attribute>();
  return attribute ? attribute->key.starts_with("async_") : evaluated_call(stmt, Intrinsic::cp_async) != nullptr;
}

class CopyExpander final : public Rewriter {
 public:
  explicit CopyExpander(const Function& function) {
    for (const Param& param : function.params) {
      if (param.buffer) owners_.emplace(param.var, param.buffer);
    }
  }

 private:
  /// So many bytes past `data`. Offsets from it count in `unit`.
  struct Place {
    Var data;
    Expr bytes;
    DType unit;
  };

  Buffer declare(const Buffer& buffer, bool owns_data) override {
    if (owns_data && is_integer(buffer->elem_offset, 0)) owners_.emplace(buffer->data, buffer);
    return buffer;
  }

  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (const Call* copy = evaluated_call(stmt, Intrinsic::cp_async)) return expand_call(copy->args, stmt.span());
    if (stmt.as<Store>() && in_async_scope_ && source_of_copy(stmt.get<Store>())) return with_async_mark(stmt, true);
    if (!is_other_spelling(stmt)) return descend(stmt);
    const auto& attribute = stmt.get<Attribute>();
    const bool outer = in_async_scope_;
    in_async_scope_ = outer || attribute.key == "async_scope";
    Stmt body = rewrite(attribute.body);
    in_async_scope_ = outer;
    // All queues are one here, so a wait leaves no more groups of its own queue in flight than it allows.
    if (attribute.key == "async_commit_queue_scope") return sequence({body, commit_copies(stmt.span())});
    if (attribute.key != "async_wait_inflight_count") return body;
    return sequence({wait_for_copies(attribute.value, stmt.span()), body});
  }

  [[nodiscard]] Place place_of(const Expr& pointer, const Expr& offset, const Span& span) const {
    Place place;
    if (const auto* address = pointer.as<Address>()) {
      const Buffer& buffer = address->buffer;
      const Expr element = buffer->elem_offset + flat_index(buffer, address->indices);
      place = {buffer->data, element * buffer->dtype.bytes(), buffer->dtype};
    } else if (is_call_of(pointer, Intrinsic::access_ptr)) {
      const Exprs& args = pointer.get<Call>().args;
      place = place_of(args[1], integer(0), span);
      place.unit = args[0].dtype();
      place.bytes = place.bytes + args[2] * place.unit.bytes();
    } else if (const Var data = pointer.as_var(); data && data.dtype().is_handle()) {
      place = {data, integer(0), data->pointee.is_void() ? dtypes::u8 : data->pointee};
    } else {
      throw Error(span, "T.ptx_cp_async takes a buffer's data, an element's address or an access_ptr as a pointer");
    }
    place.bytes = place.bytes + offset * place.unit.bytes();
    return place;
  }

  /// The element that lies `step` past the place. Where it can, it names it by the buffer that owns the memory, whose
  /// accesses the planner then knows.
  [[nodiscard]] Address element_at(const Place& place, DType dtype, const Var& step, int64_t count, Stmts& views,
                                   const Span& span) const {
    Expr flat = floordiv(place.bytes, dtype.bytes());
    const auto owner = owners_.find(place.data);
    if (owner == owners_.end() || owner->second->dtype != dtype || !owner->second->strides.empty() ||
        owner->second->shape.empty() || !is_integer(owner->second->elem_offset, 0)) {
      const std::string& name = owner == owners_.end() ? place.data->name : owner->second->name;
      const Buffer view({name, dtype, {integer(count)}, place.data->scope, place.data, {}, flat, 0, 0, span});
      views.emplace_back(View{view}, span);
      return {view, {step}};
    }
    const Exprs& shape = owner->second->shape;
    Exprs indices(shape.size());
    flat = flat + step;
    for (size_t axis = shape.size(); axis-- > 0; flat = floordiv(flat, max(shape[axis], 1))) {
      indices[axis] = axis == 0 ? flat : floormod(flat, max(shape[axis], 1));
    }
    return {owner->second, std::move(indices)};
  }

  /// (to, offset, from, offset, bytes), and perhaps a condition.
  [[nodiscard]] Stmt expand_call(const Exprs& args, const Span& span) const {
    const int64_t bytes = args.size() == 5 || args.size() == 6 ? as_integer(args[4]).value_or(0) : 0;
    if (bytes != 4 && bytes != 8 && bytes != 16) throw Error(span, "T.ptx_cp_async copies 4, 8 or 16 bytes");
    const Place to = place_of(args[0], args[1], span), from = place_of(args[2], args[3], span);
    if (!is_shared(to.data->scope) || from.data->scope != Scope::global) {
      throw Error(span, cat("T.ptx_cp_async copies from global to shared memory, and this copy goes from ",
                            name_of(from.data->scope), " to ", name_of(to.data->scope)));
    }
    const auto owner = owners_.find(from.data);
    DType dtype = (owner == owners_.end() ? from.unit : owner->second->dtype).scalar();
    if (dtype.bytes() > bytes) dtype = dtypes::u32;
    const int64_t count = bytes / dtype.bytes();
    const Var step("lane", dtypes::i32, span);
    Stmts items;
    const Address target = element_at(to, dtype, step, count, items, span);
    const Address source = element_at(from, dtype, step, count, items, span);
    Expr value = load(source.buffer, source.indices, span);
    if (args.size() == 6) value = if_then_else(cast(dtypes::boolean, args[5]), value, constant(dtype, 0), span);
    const Stmt copy = with_async_mark(store(target.buffer, target.indices, value, span), true);
    items.push_back(loop(step, integer(count), copy, LoopKind::vectorized, span));
    return sequence(std::move(items));
  }

  std::unordered_map<Var, Buffer> owners_;
  bool in_async_scope_ = false;
};

}  // namespace

bool is_async_copy(const Stmt& stmt) {
  return stmt.as<Store>() && is_call_of(stmt.get<Store>().value, Intrinsic::async_copy);
}

bool is_commit(const Stmt& stmt) { return evaluated_call(stmt, Intrinsic::commit_group) != nullptr; }

Expr groups_left_by(const Stmt& stmt) {
  const Call* wait = evaluated_call(stmt, Intrinsic::wait_group);
  return wait ? wait->args[0] : Expr();
}

bool has_async_copies(const Stmt& root) {
  return any_stmt(root,
                  [](const Stmt& stmt) { return is_async_copy(stmt) || is_commit(stmt) || groups_left_by(stmt); });
}

std::optional<CopySource> source_of_copy(const Store& store) {
  CopySource source{without_mark(store.value), {}};
  while (source.load.as<Select>() && has_only_zero_bits(source.load.get<Select>().if_false)) {
    const Select choice = source.load.get<Select>();
    source = {choice.if_true, logical_and(source.condition, choice.condition)};
  }
  const auto* read = source.load.as<Load>();
  const bool is_copy = read && read->buffer->scope == Scope::global && is_shared(store.buffer->scope);
  return is_copy && !store.value.has_effect() ? std::optional(source) : std::nullopt;
}

Stmt with_async_mark(const Stmt& store, bool is_marked) {
  if (is_async_copy(store) == is_marked) return store;
  Store changed = store.get<Store>();
  changed.value = is_marked ? call(Intrinsic::async_copy, {changed.value}, store.span()) : without_mark(changed.value);
  return Stmt(std::move(changed), store.span());
}

Stmt commit_copies(const Span& span) {
  return Stmt(Evaluate{Expr(Call{dtypes::none, Intrinsic::commit_group, {}}, span)}, span);
}

Stmt wait_for_copies(const Expr& groups_left, const Span& span) {
  if (!groups_left.dtype().is_integer() || groups_left.dtype().is_vector() || as_integer(groups_left).value_or(0) < 0) {
    throw Error(span, "a wait takes the number of groups of copies that may stay in flight, from 0 up");
  }
  return Stmt(Evaluate{Expr(Call{dtypes::none, Intrinsic::wait_group, {groups_left}}, span)}, span);
}

Function expand_async_copies(const Function& function) {
  return any_stmt(function.body, &is_other_spelling) ? CopyExpander(function).rewrite(function) : function;
}

}  // namespace stratir::ir
