#include "codegen/legalize/slices.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/legalize/binder.h"
#include "ir/build.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// As `shuffle_range`, with only the pieces that are needed.
Expr pick(const Exprs& pieces, Lanes lanes) {
  Exprs covering;
  int start = 0;
  int skipped = 0;
  for (const Expr& piece : pieces) {
    if (start >= lanes.first + lanes.count) break;
    start += piece.dtype().lanes;
    if (start <= lanes.first) {
      skipped = start;
    } else {
      covering.push_back(piece);
    }
  }
  if (covering.size() == 1 && covering[0].dtype().lanes == lanes.count) return covering[0];
  if (covering.size() == 1 && covering[0].as<Broadcast>()) return broadcast(unbroadcast(covering[0]), lanes.count);
  return shuffle_range(std::move(covering), {lanes.first - skipped, lanes.count});
}

/// `base + offset`, with a constant at the end of `base` folded in.
Expr shifted(const Expr& base, const Expr& offset) {
  const auto* sum = base.as<Binary>();
  if (sum && sum->op == BinaryOp::add && as_integer(sum->b) && as_integer(offset)) return sum->a + (sum->b + offset);
  return is_integer(offset, 0) ? base : base + offset;
}

/// Loads all from the lowest element to the highest in whole vectors, and picks the lanes from one after another.
Expr load_and_shuffle(const Buffer& buffer, const Ramp& index) {
  const int stride = static_cast<int>(*as_integer(index.stride));
  const int lowest = std::min(0, stride * (index.lanes - 1));
  const int last_start = lowest + (std::abs(stride) - 1) * (index.lanes - 1);
  const auto load_at = [&](int start) {
    return load(buffer, {ramp(shifted(index.base, constant(index.base.dtype(), start)), integer(1), index.lanes)});
  };
  Expr result = load_at(lowest);
  std::vector<int> picks(index.lanes);
  for (int lane = 0; lane < index.lanes; ++lane) picks[lane] = std::min(lane * stride - lowest, index.lanes - 1);
  if (last_start == lowest) return Expr(Shuffle{{result}, picks});
  for (int start = lowest; start < last_start; std::iota(picks.begin(), picks.end(), 0)) {
    start = std::min(start + index.lanes, last_start);
    for (int lane = 0; lane < index.lanes; ++lane) {
      const int position = lane * stride - start;
      if (position >= 0 && position < index.lanes) picks[lane] = index.lanes + position;
    }
    result = Expr(Shuffle{{result, load_at(start)}, picks});
  }
  return result;
}

/// `side` with its loads under `mask`, or null if it holds something that a mask cannot guard.
Expr masked(const Expr& side, const Expr& mask) {
  if (!side.reads_memory()) return side;
  bool can_mask = !side.has_effect();
  const Expr result = rewrite_exprs(side, [&](const Expr& expr) {
    const auto* load = expr.as<Load>();
    if (!load) return expr;
    // The loads in a predicate would get the mask too, whose own loads would get another, and so on without end.
    const bool is_guarded_by_memory = load->predicate && load->predicate.reads_memory();
    can_mask = can_mask && !is_guarded_by_memory && expr.dtype().lanes == mask.dtype().lanes;
    return can_mask ? Expr(Load{load->buffer, load->indices, logical_and(mask, load->predicate)}, expr.span()) : expr;
  });
  return can_mask ? result : Expr();
}

}  // namespace

std::vector<Lanes> partition(int lanes, int widest) {
  std::vector<Lanes> parts;
  for (int first = 0; first < lanes; first += parts.back().count) {
    parts.push_back({first, static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(widest, lanes - first))))});
  }
  return parts;
}

Expr shuffle_range(Exprs vectors, Lanes lanes) {
  std::vector<int> indices(static_cast<size_t>(lanes.count));
  std::iota(indices.begin(), indices.end(), lanes.first);
  return Expr(Shuffle{std::move(vectors), std::move(indices)});
}

Exprs contiguous_runs(const Expr& index) {
  const auto* joined = index.as<Shuffle>();
  if (!joined) return contiguous_base(index) ? Exprs{index} : Exprs();
  const int length = joined->vectors[0].dtype().lanes;
  const auto is_run = [&](const Expr& part) { return contiguous_base(part) && part.dtype().lanes == length; };
  const bool is_in_order = std::ssize(joined->indices) == length * std::ssize(joined->vectors) &&
                           std::adjacent_find(joined->indices.begin(), joined->indices.end(),
                                              [](int lane, int next) { return next <= lane; }) == joined->indices.end();
  return is_in_order && is_power_of_two(length) && std::all_of(joined->vectors.begin(), joined->vectors.end(), is_run)
             ? joined->vectors
             : Exprs();
}

Expr contiguous_base(const Expr& index) {
  const auto* lanes = index.as<Ramp>();
  return lanes && is_integer(lanes->stride, 1) ? lanes->base : Expr();
}

bool has_short_stride(const Expr& index) {
  const int64_t stride = index.as<Ramp>() ? as_integer(index.get<Ramp>().stride).value_or(0) : 0;
  return stride != 0 && stride >= -4 && stride <= 4;
}

bool guards_memory(const Expr& expr) {
  if (const auto* choice = expr.as<Select>()) {
    return choice->lazy && (choice->if_true.reads_memory() || choice->if_false.reads_memory());
  }
  const auto* operation = expr.as<Binary>();
  return operation && is_logical(operation->op) && operation->b.reads_memory();
}

Expr Slicer::scalar(const Expr& value) {
  return rewrite_exprs(value, [&](const Expr& expr) {
    if (expr.dtype().is_vector()) return expr;
    const auto* load = expr.as<Load>();
    const auto* function = expr.as<Call>();
    const bool has_vector = function && std::any_of(function->args.begin(), function->args.end(),
                                                    [](const Expr& arg) { return arg.dtype().is_vector(); });
    if (has_vector) return slice_call(expr, {0, 1});
    if (load && load->predicate) return slice_load(expr, {0, 1});
    return expr.as<Shuffle>() ? slice_shuffle(expr, {0, 1}) : expr;
  });
}

Expr Slicer::slice(const Expr& vector, Lanes lanes) {
  if (!vector) return vector;
  if (!vector.dtype().is_vector()) return scalar(vector);
  const Span& span = vector.span();
  if (lanes.count > 1 && guards_memory(vector)) {
    if (Expr result = slice_guarded(vector, lanes)) return result;
  }
  switch (vector.kind()) {
    case ExprKind::variable: {
      const auto found = pieces_.find(vector.as_var());
      return pick(found == pieces_.end() ? Exprs{vector} : found->second, lanes);
    }
    case ExprKind::cast:
      return Expr(Cast{vector.dtype().with_lanes(lanes.count), slice(vector.get<Cast>().value, lanes)}, span);
    case ExprKind::logical_not:
      return Expr(Not{slice(vector.get<Not>().value, lanes)}, span);
    case ExprKind::binary: {
      const auto& operation = vector.get<Binary>();
      Binary part{operation.op, slice(operation.a, lanes), slice(operation.b, lanes)};
      const Expr folded = lanes.count == 1 ? fold(part.op, part.a, part.b, span) : Expr();
      return folded ? folded : Expr(std::move(part), span);
    }
    case ExprKind::select: {
      const auto& choice = vector.get<Select>();
      const Expr condition = slice(unbroadcast(choice.condition), lanes);
      const bool is_lazy = choice.lazy && !condition.dtype().is_vector();
      return Expr(Select{condition, slice(choice.if_true, lanes), slice(choice.if_false, lanes), is_lazy}, span);
    }
    case ExprKind::ramp: {
      const Expr stride = scalar(vector.get<Ramp>().stride);
      const Expr base = scalar(vector.get<Ramp>().base);
      const Expr first = lanes.first == 0 ? base : shifted(base, stride * lanes.first);
      return lanes.count == 1 ? first : Expr(Ramp{first, stride, lanes.count}, span);
    }
    case ExprKind::broadcast:
      return broadcast(scalar(vector.get<Broadcast>().value), lanes.count, span);
    case ExprKind::load:
      return slice_load(vector, lanes);
    case ExprKind::shuffle:
      return slice_shuffle(vector, lanes);
    case ExprKind::call:
      return slice_call(vector, lanes);
    case ExprKind::int_literal:
    case ExprKind::float_literal:
    case ExprKind::string_literal:
    case ExprKind::address:
      break;
  }
  STRATIR_UNREACHABLE();
}

Expr Slicer::lane_by_lane(const Expr& vector, Lanes lanes) {
  if (lanes.count == 1) return slice(vector, lanes);
  Exprs scalars;
  for (int lane = 0; lane < lanes.count; ++lane) scalars.push_back(slice(vector, {lanes.first + lane, 1}));
  return shuffle_range(std::move(scalars), {0, lanes.count});
}

Expr Slicer::slice_load(const Expr& vector, Lanes lanes) {
  const auto& load = vector.get<Load>();
  const Expr& index = load.indices[0];
  const bool is_uniform = load.predicate && !unbroadcast(load.predicate).dtype().is_vector();
  const Expr predicate = slice(is_uniform ? unbroadcast(load.predicate) : load.predicate, lanes);
  if (predicate && !predicate.dtype().is_vector()) {
    const Expr value = slice(Expr(Load{load.buffer, load.indices}, vector.span()), lanes);
    return Expr(Select{predicate, value, constant(value.dtype(), 0), true}, vector.span());
  }
  if (index.as<Broadcast>() && !predicate) return broadcast(ir::load(load.buffer, {slice(index, {0, 1})}), lanes.count);
  if (lanes.count > 1 && !contiguous_base(index) && !(index.as<Shuffle>() && contiguous_base(slice(index, lanes)))) {
    const bool can_shuffle = has_short_stride(index) && !predicate && lanes.count >= 4 && !vector.dtype().is_bool();
    return can_shuffle ? load_and_shuffle(load.buffer, slice(index, lanes).get<Ramp>()) : lane_by_lane(vector, lanes);
  }
  return Expr(Load{load.buffer, {slice(index, lanes)}, predicate}, vector.span());
}

/// Null if the guard is the same in all lanes.
Expr Slicer::slice_guarded(const Expr& vector, Lanes lanes) {
  if (const auto* choice = vector.as<Select>()) {
    if (!unbroadcast(choice->condition).dtype().is_vector()) return {};
    const Expr a = masked(choice->if_true, choice->condition);
    const Expr b = masked(choice->if_false, logical_not(choice->condition));
    if (!a || !b || choice->condition.has_effect()) return lane_by_lane(vector, lanes);
    return slice(Expr(Select{choice->condition, a, b}, vector.span()), lanes);
  }
  const auto& logical = vector.get<Binary>();
  const Expr b = masked(logical.b, logical.op == BinaryOp::logical_and ? logical.a : logical_not(logical.a));
  if (!b || logical.a.has_effect()) return lane_by_lane(vector, lanes);
  return Expr(Binary{logical.op, slice(logical.a, lanes), slice(b, lanes)}, vector.span());
}

Expr Slicer::slice_shuffle(const Expr& vector, Lanes lanes) {
  const auto& shuffle = vector.get<Shuffle>();
  const auto is_whole = [&](const Expr& source) { return source.dtype() == vector.dtype(); };
  if (lanes.count > 1 && lanes.count == vector.dtype().lanes && shuffle.vectors.size() == 2 &&
      std::all_of(shuffle.vectors.begin(), shuffle.vectors.end(), is_whole))
    return Expr(Shuffle{{slice(shuffle.vectors[0], lanes), slice(shuffle.vectors[1], lanes)}, shuffle.indices});
  const auto first = shuffle.indices.begin() + lanes.first;
  const auto skips = [](int lane, int next) { return next != lane + 1; };
  if (std::adjacent_find(first, first + lanes.count, skips) != first + lanes.count) return lane_by_lane(vector, lanes);
  int lane = *first;
  for (const Expr& source : shuffle.vectors) {
    if (lane + lanes.count <= source.dtype().lanes) return slice(source, {lane, lanes.count});
    if (lane < source.dtype().lanes) return lane_by_lane(vector, lanes);
    lane -= source.dtype().lanes;
  }
  STRATIR_UNREACHABLE();
}

Expr Slicer::slice_call(const Expr& vector, Lanes lanes) {
  Call part = vector.get<Call>();
  const bool regroups = part.intrinsic == Intrinsic::reinterpret && part.args[0].dtype().lanes != part.dtype.lanes;
  if (lanes.count > 1 && (regroups || !is_lanewise(part.intrinsic))) return lane_by_lane(vector, lanes);
  if (regroups) return regroup_bits(part.args[0], part.dtype.scalar(), lanes.first);
  const bool is_external = part.intrinsic == Intrinsic::call_extern || part.intrinsic == Intrinsic::call_pure_extern;
  for (Expr& arg : part.args) {
    if (arg.dtype().is_vector() && (arg.dtype().lanes != part.dtype.lanes || (is_external && vector.has_effect()))) {
      throw Error(vector.span(), cat("a vector of type ", arg.dtype(), " cannot be passed to this call"))
          .help("pass its lanes one by one, or the address of a buffer that holds them");
    }
    arg = slice(arg, lanes);
  }
  part.dtype = part.dtype.with_lanes(lanes.count);
  return Expr(std::move(part), vector.span());
}

/// One lane of the bits of `source`, read as elements of another width. The first lane has the lowest bits.
Expr Slicer::regroup_bits(const Expr& source, DType element, int lane) {
  const int width = source.dtype().bits;
  const DType word = unsigned_like(element);
  const auto bits_at = [&](int at) { return bits_of(slice(source, {at, 1})); };
  if (element.bits < width) {
    const int position = lane * element.bits;
    return reinterpret(element, cast(word, apply(BinaryOp::shift_right, bits_at(position / width), position % width)));
  }
  const int count = element.bits / width;
  Expr bits = cast(word, bits_at(lane * count));
  for (int i = 1; i < count; ++i) {
    bits = bit_or(bits, apply(BinaryOp::shift_left, cast(word, bits_at(lane * count + i)), i * width));
  }
  return reinterpret(element, bits);
}

}  // namespace stratir::codegen
