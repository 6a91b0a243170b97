#include <bit>

#include "codegen/legalize/slices.h"
#include "codegen/shader/shader.h"
#include "codegen/shader/storage.h"
#include "ir/build.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

constexpr int first_size_id = 3;

/// Where a value that is narrower than a word lies.
struct Field {
  Expr word_index;
  Expr shift;
  Expr mask;
};

Expr complement(const Expr& word) { return call(Intrinsic::bit_not, {word}); }

class TypeSettler final : public Binder {
 public:
  TypeSettler(const Target& target, const Substitution& narrowed)
      : target_(target), held_(target), narrowed_(narrowed) {}

  void run(Shader& shader) {
    storages_ = survey_storage(shader.body);
    for (Shader::Array& binding : shader.bindings) settle(binding);
    for (Shader::Array& array : shader.shared) {
      settle(array);
      const Expr& count = array.buffer->shape[0];
      if (array.buffer->scope != Scope::shared_dynamic && as_integer(count)) continue;
      if (!as_integer(count)) array.size_id = first_size_id + static_cast<int>(shader.dynamic_shared.size());
      shader.dynamic_shared.push_back({array.element().bytes(), count});
    }
    shader.body = rewrite(shader.body);
  }

 private:
  void settle(Shader::Array& array) {
    const Storage& storage = settle(array.buffer);
    array.is_atomic = storage.is_atomic();
    array.buffer = storage.array;
  }

  const Storage& settle(const Buffer& root) {
    Storage& storage = storages_[root->data];
    storage.lay_out(root, held_);
    return storage;
  }

  [[noreturn]] void refuse_pointer(const Span& span) const {
    throw Error(span, cat(target_.name, " has no pointers, so a buffer's address cannot be kept or passed on"))
        .help("index the buffer where it is used");
  }

  const Storage& storage_of(const Buffer& buffer, const Span& span) const {
    const Storage& storage = storages_.at(buffer->data);
    if (!storage.array) refuse_pointer(span);
    return storage;
  }

  Expr index_of(const Buffer& buffer, const Expr& index) {
    const auto offset = offsets_.find(buffer);
    const Expr start = offset != offsets_.end() ? offset->second : rewrite(cast(dtypes::i32, buffer->elem_offset));
    return cast(dtypes::i32, rewrite(index)) + start;
  }

  Field field_of(const Expr& given_index, int bits) {
    const Expr index = share(cast(dtypes::u32, given_index), "index");
    const int per_word = 32 / bits;
    const Expr shift = share(apply(BinaryOp::bit_and, index, per_word - 1) * bits, "shift");
    const Expr word_index = apply(BinaryOp::shift_right, index, std::countr_zero(static_cast<unsigned>(per_word)));
    return {word_index, shift, apply(BinaryOp::shift_left, constant(dtypes::u32, (1 << bits) - 1), shift)};
  }

  Expr join_words(const Expr& low, const Expr& high, DType dtype) const {
    const Expr upper = apply(BinaryOp::shift_left, cast(dtypes::u64, high), 32);
    return held_.from_bits(apply(BinaryOp::bit_or, cast(dtypes::u64, low), upper), dtype);
  }

  std::pair<Expr, Expr> split_words(const Expr& value, DType dtype) {
    const Expr bits = share(held_.to_bits(value, dtype), "bits");
    return {cast(dtypes::u32, bits), cast(dtypes::u32, apply(BinaryOp::shift_right, bits, 32))};
  }

  Expr read(const Expr& expr) {
    const auto& access = expr.get<Load>();
    const Storage& storage = storage_of(access.buffer, expr.span());
    const DType dtype = expr.dtype();
    Expr index = index_of(access.buffer, access.indices[0]);
    const auto cell = [&](const Expr& at) {
      return Expr(Load{storage.array, storage.cell_at(storage.group > 1 ? share(at, "index") : at)}, expr.span());
    };
    if (dtype.bits < storage.cell_bits) {
      const Field field = field_of(index, dtype.bits);
      return held_.from_bits(apply(BinaryOp::shift_right, cell(field.word_index), field.shift), dtype);
    }
    if (dtype.bits > storage.cell_bits) {
      index = share(index * 2, "index");
      return join_words(cell(index), cell(index + 1), dtype);
    }
    return value_in(cell(index), dtype);
  }

  /// Between a cell and a value of its size.
  [[nodiscard]] Expr value_in(const Expr& cell, DType dtype) const {
    return cell.dtype() == held_.type_of(dtype) ? cell : held_.from_bits(cast(dtypes::u32, cell), dtype);
  }
  [[nodiscard]] Expr cell_for(const Expr& value, DType dtype, const Storage& storage) const {
    return storage.array->dtype == value.dtype() ? value : held_.to_bits(value, dtype);
  }

  /// The cell in which an aligned vector starts.
  Expr first_cell(const Buffer& buffer, const Expr& index, const Storage& storage) {
    const int shift = std::countr_zero(static_cast<unsigned>(storage.cell_bits / buffer->dtype.bits));
    const Expr first = index_of(buffer, contiguous_base(index));
    return share(shift == 0 ? first : apply(BinaryOp::shift_right, first, shift), "index");
  }

  /// How many whole cells a vector takes, or 0 if its lanes must go one by one.
  static int cells_in(DType vector, const Storage& storage) {
    return vector.bits > storage.cell_bits ? 0 : vector.bits * vector.lanes / storage.cell_bits;
  }

  Exprs read_lanes(const Expr& expr) {
    const auto& access = expr.get<Load>();
    const Storage& storage = storage_of(access.buffer, expr.span());
    const DType dtype = expr.dtype();
    const int count = cells_in(dtype, storage);
    Exprs cells, lanes;
    for (int lane = 0; lane < dtype.lanes && count == 0; ++lane)
      lanes.push_back(share(read(load(access.buffer, {lane_of(access.indices[0], lane)}, expr.span()))));
    const Expr first = count > 0 ? first_cell(access.buffer, access.indices[0], storage) : Expr();
    const int step = count >= storage.group ? storage.group : 1;
    for (int at = 0; at < count; at += step) {
      const Exprs place = step > 1 ? storage.vector_at(first, at / step) : storage.cell_at(first + at);
      const Expr piece = share(Expr(Load{storage.array, place}, expr.span()));
      for (int part = 0; part < step; ++part) cells.push_back(step > 1 ? shuffle_range({piece}, {part, 1}) : piece);
    }
    for (const Expr& cell : cells) {
      if (dtype.bits == storage.cell_bits) lanes.push_back(value_in(cell, dtype.scalar()));
      for (int shift = 0; shift < storage.cell_bits && dtype.bits < storage.cell_bits; shift += dtype.bits)
        lanes.push_back(held_.from_bits(shift == 0 ? cell : apply(BinaryOp::shift_right, cell, shift), dtype.scalar()));
    }
    return lanes;
  }

  /// Shaders compute on scalars, so a vector is only ever loaded, named, taken apart, put together or stored.
  Exprs lanes_of(const Expr& expr) {
    if (const auto* picks = expr.as<Shuffle>()) {
      Exprs all, picked;
      for (const Expr& part : picks->vectors) {
        for (Expr& lane : lanes_of(part)) all.push_back(std::move(lane));
      }
      for (const int index : picks->indices) picked.push_back(all[index]);
      return picked;
    }
    if (!expr.dtype().is_vector()) return {rewrite(expr)};
    if (expr.as<Broadcast>()) return Exprs(expr.dtype().lanes, share(rewrite(unbroadcast(expr))));
    return expr.as<Load>() ? read_lanes(expr) : vectors_.at(expr.as_var());
  }

  Stmt write_lanes(const Stmt& stmt) {
    const auto& access = stmt.get<Store>();
    const Storage& storage = storage_of(access.buffer, stmt.span());
    const DType dtype = access.value.dtype().scalar();
    const int count = cells_in(access.value.dtype(), storage);
    Exprs lanes = lanes_of(access.value), cells;
    Stmts stores;
    // No lane may see what another has stored.
    for (Expr& lane : lanes) lane = count != storage.group && lane.reads_memory() ? share(lane) : lane;
    for (int lane = 0; lane < std::ssize(lanes); ++lane) {
      const int shift = lane * dtype.bits % storage.cell_bits;
      if (count == 0) {
        precede(write(access.buffer, lane_of(access.indices[0], lane), lanes[lane], stmt.span()));
      } else if (shift == 0) {
        cells.push_back(dtype.bits == storage.cell_bits ? cell_for(lanes[lane], dtype, storage)
                                                        : held_.to_bits(lanes[lane], dtype));
      } else {
        cells.back() = bit_or(cells.back(), apply(BinaryOp::shift_left, held_.to_bits(lanes[lane], dtype), shift));
      }
    }
    const Expr first = count > 0 ? first_cell(access.buffer, access.indices[0], storage) : Expr();
    for (int at = 0; at < count; at += storage.group) {
      const Exprs piece(cells.begin() + at, cells.begin() + at + storage.group);
      stores.emplace_back(storage.group == 1 ? Store{storage.array, {first + at}, piece[0]}
                                             : Store{storage.array, storage.vector_at(first, at / storage.group),
                                                     shuffle_range(piece, {0, storage.group})},
                          stmt.span());
    }
    return sequence(std::move(stores));
  }

  Stmt write(const Buffer& buffer, const Expr& given_index, const Expr& value, const Span& span) {
    const Storage& storage = storage_of(buffer, span);
    const DType dtype = buffer->dtype;
    Expr index = index_of(buffer, given_index);
    const auto put = [&](const Expr& at, const Expr& cell) {
      return store(storage.array, storage.cell_at(at), cell, span);
    };
    if (dtype.bits == storage.cell_bits) return put(index, cell_for(value, dtype, storage));
    if (dtype.bits > storage.cell_bits) {
      const auto [low, high] = split_words(value, dtype);
      index = share(index * 2, "index");
      return sequence({put(index, low), put(index + 1, high)});
    }
    const Field field = field_of(index, dtype.bits);
    const Expr bits = share(apply(BinaryOp::shift_left, held_.to_bits(value, dtype), field.shift), "bits");
    if (storage.array->scope == Scope::local) {
      const Expr others = apply(BinaryOp::bit_and, load(storage.array, {field.word_index}), complement(field.mask));
      return put(field.word_index, apply(BinaryOp::bit_or, others, bits));
    }
    // Neither step moves a bit away from its final value, so threads that store one value do not disturb each other.
    const Expr place = address_of(storage.array, {field.word_index});
    const Expr kept = apply(BinaryOp::bit_or, complement(field.mask), bits);
    return sequence({Stmt(Evaluate{call_builtin(dtypes::u32, builtin::atomic_and, {place, kept})}, span),
                     Stmt(Evaluate{call_builtin(dtypes::u32, builtin::atomic_or, {place, bits})}, span)});
  }

  Expr atomic(const Expr& expr) {
    const auto& update = expr.get<Call>();
    const auto* address = update.args[0].as<Address>();
    if (!address) refuse_pointer(expr.span());
    const Storage& storage = storage_of(address->buffer, expr.span());
    const DType dtype = update.dtype;
    if (dtype.bits == 64 || storage.array->scope == Scope::local) {
      throw Error(expr.span(),
                  cat(target_.name, " has no atomics on ", dtype.bits == 64 ? dtype.name() : "local memory"))
          .help("use a shared or global buffer of 32-bit values");
    }
    const Expr index = index_of(address->buffer, address->indices[0]);
    const bool is_direct = storage.array->dtype == dtype;
    Exprs args{address_of(storage.array, {index})};
    for (size_t at = 1; at < update.args.size(); ++at) {
      args.push_back(is_direct ? rewrite(update.args[at]) : held_.to_bits(rewrite(update.args[at]), dtype));
    }
    if (dtype.bits < 32)
      return held_.from_bits(exchange_field(storage.array, field_of(index, dtype.bits), args[1], args[2]), dtype);
    if (!is_direct && dtype.is_signed() &&
        (update.intrinsic == Intrinsic::atomic_min || update.intrinsic == Intrinsic::atomic_max)) {
      throw Error(expr.span(), cat("on ", target_.name, " an atomic minimum or maximum needs '", address->buffer->name,
                                   "' to be accessed as ", dtype, " alone"));
    }
    const Expr old = call(update.intrinsic, std::move(args), expr.span());
    return is_direct ? old : held_.from_bits(old, dtype);
  }

  /// A compare-and-exchange of a part of a word, which tries again when only the neighbours have changed.
  Expr exchange_field(const Buffer& array, const Field& field, const Expr& expected, const Expr& value) {
    const Expr wanted = share(apply(BinaryOp::shift_left, expected, field.shift), "expected");
    const Expr bits = share(apply(BinaryOp::shift_left, value, field.shift), "bits");
    const Expr word = declare_cell("word", dtypes::u32);
    precede(store_to(word, load(array, {field.word_index})));
    const Var seen("seen", dtypes::u32);
    const Expr changed = apply(BinaryOp::bit_or, apply(BinaryOp::bit_and, seen, complement(field.mask)), bits);
    const Expr attempt =
        call(Intrinsic::atomic_compare_exchange, {address_of(array, {field.word_index}), seen, changed});
    precede(Stmt(
        While{eq(apply(BinaryOp::bit_and, word, field.mask), wanted),
              sequence({Stmt(Let{seen, word}), store_to(word, attempt), guard(eq(word, seen), Stmt(Jump{true}))})}));
    return apply(BinaryOp::shift_right, word, field.shift);
  }

  /// Devices need a feature to shuffle any type but those of 32 bits.
  Expr shuffle(const Expr& expr) {
    const auto& exchange = expr.get<Call>();
    const Expr value = rewrite(exchange.args[1]);
    const Expr lane = share(cast(dtypes::u32, rewrite(exchange.args[2])), "lane");
    const auto of_word = [&](const Expr& word) {
      return share(call(exchange.intrinsic, {integer(0), word, lane, exchange.args[3], exchange.args[3]}), "shuffled");
    };
    if (exchange.dtype.bits == 32) return of_word(value);
    if (exchange.dtype.bits < 32) return held_.from_bits(of_word(held_.to_bits(value, exchange.dtype)), exchange.dtype);
    const auto [low, high] = split_words(value, exchange.dtype);
    const Expr first = of_word(low);
    return join_words(first, of_word(high), exchange.dtype);
  }

  Expr lower(const Expr& expr) override {
    if (expr.dtype().is_handle()) refuse_pointer(expr.span());
    if (expr.kind() <= ExprKind::float_literal) return held_.literal(expr);
    if (expr.as<Load>()) return read(expr);
    if (expr.as<Shuffle>()) return lanes_of(expr)[0];
    if (const auto found = narrowed_.find(expr.as_var()); found != narrowed_.end()) return found->second;
    if (const auto* converted = expr.as<Cast>()) {
      return held_.convert(*this, rewrite(converted->value), converted->value.dtype(), converted->dtype);
    }
    const auto* function = expr.as<Call>();
    if (!function) return children(expr);
    if (info_of(function->intrinsic).group == IntrinsicInfo::Group::atomic) return atomic(expr);
    if (info_of(function->intrinsic).group == IntrinsicInfo::Group::warp) return shuffle(expr);
    if (function->intrinsic != Intrinsic::reinterpret) return children(expr);
    return held_.from_bits(held_.to_bits(rewrite(function->args[0]), function->args[0].dtype()), function->dtype);
  }

  Stmt lower(const Stmt& stmt) override {
    if (const auto* put = stmt.as<Store>()) {
      if (put->value.dtype().is_vector()) return write_lanes(stmt);
      return write(put->buffer, put->indices[0], rewrite(put->value), stmt.span());
    }
    if (const auto* let = stmt.as<Let>(); let && let->var.dtype().is_vector()) {
      Exprs lanes = lanes_of(let->value);
      for (Expr& lane : lanes) lane = lane.reads_memory() ? share(lane) : lane;
      vectors_[let->var] = std::move(lanes);
      return nothing();
    }
    if (const auto* view = stmt.as<View>()) {
      offsets_[view->buffer] =
          share(rewrite(cast(dtypes::i32, view->buffer->elem_offset)), view->buffer->name + "_start");
      return nothing();
    }
    if (const auto* allocate = stmt.as<Allocate>()) return Stmt(Allocate{settle(allocate->buffer).array}, stmt.span());
    Stmt result = children(stmt);
    const auto* evaluate = result.as<Evaluate>();
    return evaluate && !evaluate->value.has_effect() ? nothing() : result;
  }

  Var define(const Var& var) override {
    if (held_.type_of(var.dtype()) == var.dtype()) return var;
    Var held(var->name, held_.type_of(var.dtype()), var.span());
    replace(var, held);
    return held;
  }

  const Target& target_;
  const HeldValues held_;
  const Substitution& narrowed_;
  std::unordered_map<Var, Storage> storages_;
  std::unordered_map<Buffer, Expr> offsets_;
  std::unordered_map<Var, Exprs> vectors_;
};

}  // namespace

void settle_types(Shader& shader, const Target& target, const Substitution& narrowed) {
  TypeSettler(target, narrowed).run(shader);
}

}  // namespace stratir::codegen
