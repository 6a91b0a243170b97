#include <algorithm>

#include "arith/analyzer.h"
#include "codegen/legalize/binder.h"
#include "codegen/legalize/passes.h"
#include "codegen/legalize/slices.h"
#include "codegen/memory_use.h"
#include "ir/async_copies.h"
#include "ir/build.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// The most bytes that a lane takes at any step. 16-bit floats are computed on in float32.
int widest_lane(const Expr& expr) {
  if (!expr || !expr.dtype().is_vector()) return 1;
  int bytes = std::max(expr.dtype().bits / 8, expr.dtype().is_float() ? 4 : 1);
  if (const auto* load = expr.as<Load>()) return std::max(bytes, widest_lane(load->predicate));
  if (expr.as<Call>()) bytes = std::max(bytes, 4);
  for_each_child(expr, [&](const Expr& child) { bytes = std::max(bytes, widest_lane(child)); });
  return bytes;
}

class VectorSplitter final : public Binder {
 public:
  VectorSplitter(const Function& kernel, const Target& target, const Abilities& abilities)
      : memory_(kernel), target_(target), vectors_(abilities.vectors) {}

 private:
  [[nodiscard]] bool has_registers() const { return vectors_ == Abilities::Vectors::registers; }

  [[nodiscard]] int lanes_of_register(int lane_bytes) const {
    return std::clamp(target_.vector_bytes / lane_bytes, 1, target_.max_vector_lanes);
  }

  /// Notes each `n % 4 == 0` among the conditions of a branch.
  Stmt visit_under(const Stmt& body, const Expr& condition, bool holds) override {
    const Substitution outer = multiples_;
    for (const Expr& part : holds ? conjuncts(condition) : Exprs()) {
      const auto* test = part.as<Binary>();
      const auto* rest = test && test->op == BinaryOp::eq && is_integer(test->b, 0) ? test->a.as<Binary>() : nullptr;
      if (!rest || (rest->op != BinaryOp::floor_mod && rest->op != BinaryOp::mod)) continue;
      const Var size = (rest->a.as<Cast>() ? rest->a.get<Cast>().value : rest->a).as_var();
      const int64_t factor = as_integer(rest->b).value_or(0);
      if (size && size.dtype().is_integer() && factor > 1 && factor <= 64)
        multiples_[size] = Var(size->name, size.dtype()) * factor;
    }
    Stmt result = rewrite(body);
    multiples_ = outer;
    return result;
  }
  using Binder::visit_under;

  Expr with_known_multiples(const Expr& index) {
    return multiples_.empty() ? index : substitute(analyzer_.expand_index(index), multiples_);
  }

  /// The most lanes that one access at `index` may cover, on a target whose vectors must be aligned.
  int aligned_lanes(const Buffer& buffer, const Expr& index) {
    const Exprs runs = contiguous_runs(index);
    const bool is_in_memory = buffer->scope == Scope::global || is_shared(buffer->scope);
    if (vectors_ == Abilities::Vectors::none || runs.empty() || !is_in_memory || buffer->dtype.is_bool()) return 1;
    if (memory_.of(buffer->data).origin == MemoryUse::Origin::unknown) return 1;
    const arith::Stride offset = analyzer_.stride(buffer->elem_offset);
    int lanes = lanes_of_register(buffer->dtype.bytes());
    if (runs.size() > 1) lanes = std::min<int>(lanes, runs[0].dtype().lanes);
    for (const Expr& run : runs) {
      const arith::Stride start = analyzer_.stride(with_known_multiples(contiguous_base(run)));
      while (!start.is_multiple_of(lanes) || !offset.is_multiple_of(lanes)) lanes /= 2;
    }
    return lanes;
  }

  /// Whether all lanes lie in an array that no other thread sees. A blend then does for a predicate.
  [[nodiscard]] bool stays_in_registers(const Buffer& buffer, const Expr& index) const {
    const std::optional<int64_t> first = as_integer(contiguous_base(index));
    const bool is_private =
        buffer->scope == Scope::local && memory_.of(buffer->data).origin == MemoryUse::Origin::allocation;
    return has_registers() && is_private && first >= 0 && *first + index.dtype().lanes <= as_integer(buffer->shape[0]);
  }

  /// Gives a variable that the slicer reads from `pieces`.
  Var define_pieces(const Var& var, Exprs pieces) {
    for (Expr& piece : pieces) piece = share(piece, var->name);
    slicer_.define(var, std::move(pieces));
    return var;
  }

  Var compute_pieces(const Var& var, const Expr& value) {
    Exprs pieces;
    const int widest = has_registers() ? lanes_of_register(widest_lane(value)) : 1;
    for (const Lanes lanes : partition(value.dtype().lanes, widest)) pieces.push_back(slicer_.slice(value, lanes));
    return define_pieces(var, std::move(pieces));
  }

  Var load_pieces(const Expr& load, int widest) {
    Exprs pieces;
    for (const Lanes lanes : partition(load.dtype().lanes, widest)) pieces.push_back(slicer_.slice(load, lanes));
    return define_pieces(Var(load.get<Load>().buffer->name + "_lanes", load.dtype()), std::move(pieces));
  }

  static bool is_matrix_call(const Expr& expr) {
    return expr.as<Call>() && info_of(expr.get<Call>().intrinsic).group == IntrinsicInfo::Group::matrix;
  }

  /// Whether the lanes are whole registers of the thread's own, which are best never taken apart.
  bool are_whole_registers(const Buffer& buffer, const Expr& index) {
    const Expr base = contiguous_base(index);
    return base && buffer->scope == Scope::local && memory_.of(buffer->data).origin == MemoryUse::Origin::allocation &&
           analyzer_.stride(base + buffer->elem_offset).is_multiple_of(index.dtype().lanes);
  }

  /// Tensor cores take and give whole vectors.
  Expr whole_matrix_call(const Expr& expr) {
    Call call = expr.get<Call>();
    for (Expr& arg : call.args) {
      const auto* load = arg.as<Load>();
      const bool is_row = load && call.intrinsic == Intrinsic::warp_load_matrix;
      if (is_row && !contiguous_base(load->indices[0]))
        throw Error(expr.span(), "the 16 bytes that a thread gives to ldmatrix must be neighbours in memory");
      const Lanes all{0, arg.dtype().lanes};
      const bool stays = is_row || (load && !load->predicate && are_whole_registers(load->buffer, load->indices[0]));
      arg = stays ? slicer_.slice(arg, all) : slicer_.lane_by_lane(prepared(arg), all);
    }
    return Expr(std::move(call), expr.span());
  }

  bool has_uniform_guard_on_vectors(const Expr& expr) {
    const auto* choice = expr.as<Select>();
    if (has_registers() || !choice || !guards_memory(expr) || unbroadcast(choice->condition).dtype().is_vector())
      return false;
    return any_expr(expr, [&](const Expr& part) {
      const auto* load = part.as<Load>();
      return load && !load->predicate && aligned_lanes(load->buffer, load->indices[0]) > 1;
    });
  }

  /// Fills registers under a branch, in which the loads can stay whole.
  Expr choose_in_branches(const Select& choice) {
    const bool was_preparing = std::exchange(is_preparing_, false);
    Expr chosen = declare_cell("chosen", choice.if_true.dtype());
    memory_.add_allocation(chosen.get<Load>().buffer);
    const Expr condition = rewrite(unbroadcast(choice.condition));
    precede(Stmt(If{condition, rewrite(store_to(chosen, choice.if_true)), rewrite(store_to(chosen, choice.if_false))}));
    is_preparing_ = was_preparing;
    return chosen;
  }

  /// Computes ahead, once, what several pieces would each compute: scalars, and loads that are wider than a piece.
  Expr prepare(const Expr& expr) {
    if (!expr) return expr;
    if (is_matrix_call(expr)) return share(whole_matrix_call(expr), "product");
    if (!expr.dtype().is_vector()) {
      const Expr value = slicer_.scalar(expr);
      const auto* load = value.as<Load>();
      const bool is_register = load && load->buffer->scope == Scope::local && as_integer(load->indices[0]);
      return is_register || is_one_piece_ || (!value.reads_memory() && !value.dtype().is_float()) ? expr : share(value);
    }
    const auto* load = expr.as<Load>();
    if (load && load->predicate && stays_in_registers(load->buffer, load->indices[0])) {
      return prepare(select(load->predicate, ir::load(load->buffer, load->indices), constant(expr.dtype(), 0)));
    }
    if (has_uniform_guard_on_vectors(expr)) return choose_in_branches(expr.get<Select>());
    if (guards_memory(expr) || (load && load->predicate)) return expr;
    const Expr result = descend(expr);
    const int widest = load && !has_registers() ? aligned_lanes(load->buffer, load->indices[0]) : 1;
    return widest > 1 ? load_pieces(result, widest) : result;
  }

  Expr lower(const Expr& expr) override { return is_preparing_ ? prepare(expr) : slicer_.scalar(expr); }

  Expr prepared(const Expr& expr) {
    const bool outer = std::exchange(is_preparing_, true);
    Expr result = prepare(expr);
    is_preparing_ = outer;
    return result;
  }

  Stmt lower(const Stmt& stmt) override {
    if (const auto* let = stmt.as<Let>()) {
      if (is_matrix_call(let->value)) return Stmt(Let{let->var, whole_matrix_call(let->value)}, stmt.span());
      if (let->var.dtype().is_vector()) {
        compute_pieces(let->var, prepared(let->value));
        return nothing();
      }
      if (let->var.dtype().is_integer() && !let->value.reads_memory()) analyzer_.define(let->var, let->value);
    }
    if (const auto* evaluate = stmt.as<Evaluate>(); evaluate && evaluate->value.dtype().is_vector()) {
      compute_pieces(Var("unused", evaluate->value.dtype()), prepared(evaluate->value));
      return nothing();
    }
    const auto* store = stmt.as<Store>();
    if (store && is_matrix_call(store->value) && !store->predicate &&
        (!store->value.dtype().is_vector() || are_whole_registers(store->buffer, store->indices[0]))) {
      const Expr index = slicer_.slice(store->indices[0], {0, store->value.dtype().lanes});
      return Stmt(Store{store->buffer, {index}, whole_matrix_call(store->value)}, stmt.span());
    }
    if (is_async_copy(stmt) && (store->value.dtype().is_vector() || store->predicate)) return split_async_copy(stmt);
    return store && (store->value.dtype().is_vector() || store->predicate) ? split_store(*store, stmt.span())
                                                                           : children(stmt);
  }

  /// Pieces that are aligned at both ends stay asynchronous. Any other copy becomes plain.
  Stmt split_async_copy(const Stmt& stmt) {
    const auto& store = stmt.get<Store>();
    const CopySource source = source_of_copy(store).value();
    const auto& from = source.load.get<Load>();
    const Expr wanted = source.condition ? unbroadcast(source.condition) : Expr();
    const int count = store.value.dtype().lanes;
    const int widest =
        std::min(aligned_lanes(store.buffer, store.indices[0]), aligned_lanes(from.buffer, from.indices[0]));
    const bool guards_all_alike = !wanted || (!wanted.dtype().is_vector() && !from.indices[0].reads_memory());
    if (store.predicate || from.predicate || !guards_all_alike || widest * store.buffer->dtype.bytes() < 4 ||
        !contiguous_base(from.indices[0])) {
      return lower(with_async_mark(stmt, false));
    }
    Expr start = rewrite(contiguous_base(from.indices[0]));
    // With a name for the index, no later rule needs a statement under the condition.
    if (wanted) start = share(start, from.buffer->name + "_start");
    Stmts pieces;
    for (const Lanes lanes : partition(count, widest)) {
      const Expr first = start + lanes.first;
      const Expr index = lanes.count == 1 ? first : ramp(first, constant(first.dtype(), 1), lanes.count);
      Expr value(Load{from.buffer, {index}}, source.load.span());
      if (wanted) value = Expr(Select{rewrite(wanted), value, constant(value.dtype(), 0), true});
      const Stmt piece(Store{store.buffer, {slicer_.slice(store.indices[0], lanes)}, value}, stmt.span());
      pieces.push_back(value.dtype().bytes() >= 4 ? with_async_mark(piece, true) : lower(piece));
    }
    return sequence(std::move(pieces));
  }

  /// Whether storing one piece could change what a later piece reads.
  [[nodiscard]] bool reads_other_lanes(const Expr& expr, const Store& store) const {
    if (!expr || !expr.reads_memory()) return false;
    if (expr.has_effect()) return true;
    const bool lanes_are_distinct = contiguous_base(store.indices[0]) &&
                                    !any_expr(expr, [](const Expr& inner) { return inner.as<Shuffle>() != nullptr; });
    return any_expr(expr, [&](const Expr& inner) {
      const auto* load = inner.as<Load>();
      if (!load || !memory_.may_overlap(load->buffer, store.buffer)) return false;
      return !(lanes_are_distinct && load->buffer == store.buffer && equal(load->indices, store.indices));
    });
  }

  /// A guard that is the same in all lanes becomes a branch, so that the accesses under it can stay whole.
  Stmt branch_on_uniform_guard(const Store& store, const Span& span) {
    const auto storing = [&](const Expr& value, const Expr& predicate) {
      return rewrite(Stmt(Store{store.buffer, store.indices, value, predicate}, span));
    };
    if (store.predicate && !unbroadcast(store.predicate).dtype().is_vector()) {
      return guard(rewrite(unbroadcast(store.predicate)), storing(store.value, {}), span);
    }
    const auto* choice = store.value.as<Select>();
    if (has_registers() || !choice || !guards_memory(store.value)) return {};
    if (unbroadcast(choice->condition).dtype().is_vector()) return {};
    const Expr condition = rewrite(unbroadcast(choice->condition));
    return Stmt(If{condition, storing(choice->if_true, store.predicate), storing(choice->if_false, store.predicate)},
                span);
  }

  Stmt split_store(Store store, const Span& span) {
    if (Stmt branch = branch_on_uniform_guard(store, span)) return branch;
    if (store.predicate && stays_in_registers(store.buffer, store.indices[0])) {
      store.value = select(std::exchange(store.predicate, {}), store.value, load(store.buffer, store.indices));
    }
    const int count = store.value.dtype().lanes;
    int widest = 1;
    if (has_registers()) {
      widest = lanes_of_register(std::max(widest_lane(store.value), widest_lane(store.predicate)));
    } else if (!store.predicate) {
      widest = aligned_lanes(store.buffer, store.indices[0]);
    }
    const bool scatters = !contiguous_base(store.indices[0]) && (has_registers() || widest == 1);

    const Store original = store;
    const bool has_several_stores = count > widest || !is_power_of_two(count) || scatters;
    is_one_piece_ = has_registers() && !has_several_stores;
    for (Expr* operand : {&store.value, &store.indices[0], &store.predicate}) {
      *operand = prepared(*operand);
      const bool computes_whole = operand == &store.value && scatters && has_registers();

      if (computes_whole || (has_several_stores && reads_other_lanes(*operand, original))) {
        *operand = compute_pieces(Var(store.buffer->name + "_next", operand->dtype()), *operand);
      }
    }
    is_one_piece_ = false;
    Stmts stores;
    for (const Lanes lanes : partition(count, scatters ? 1 : widest))
      stores.push_back(store_piece(store, lanes, widest, span));
    return sequence(std::move(stores));
  }

  Stmt store_piece(const Store& store, Lanes lanes, int widest, const Span& span) {
    const Expr predicate = slicer_.slice(store.predicate, lanes);
    const Exprs index{slicer_.slice(store.indices[0], lanes)};
    const bool is_moved = store.value.as<Variable>() || store.value.as<Broadcast>();
    const Expr value = has_registers() || is_moved || widest == 1 ? slicer_.slice(store.value, lanes)
                                                                  : slicer_.lane_by_lane(store.value, lanes);
    if (lanes.count > 1) return Stmt(Store{store.buffer, index, value, predicate}, span);
    return guard(predicate, Stmt(Store{store.buffer, index, value}, span), span);
  }

  MemoryUse memory_;
  arith::Analyzer analyzer_;
  Substitution multiples_;
  Slicer slicer_;
  const Target& target_;
  Abilities::Vectors vectors_;
  bool is_preparing_ = false;
  bool is_one_piece_ = false;  ///< Then no scalar is used twice, and none needs a name.
};

}  // namespace

Function split_vectors(const Function& kernel, const Target& target, const Abilities& abilities) {
  const bool has_work =
      any_expr(kernel.body,
               [](const Expr& expr) {
                 return expr.dtype().is_vector() || expr.as<Shuffle>() ||
                        (expr.as<Load>() && expr.get<Load>().predicate);
               }) ||
      any_stmt(kernel.body, [](const Stmt& stmt) { return stmt.as<Store>() && stmt.get<Store>().predicate; });
  return has_work ? VectorSplitter(kernel, target, abilities).rewrite(kernel) : kernel;
}

}  // namespace stratir::codegen
