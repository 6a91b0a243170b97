#include "lower/matrices/fragments.h"

#include <algorithm>
#include <numeric>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/visit.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::lower {

using namespace ir;

namespace {

Var fragment_data(const Expr& data) { return data.as<Address>() ? data.get<Address>().buffer->data : data.as_var(); }

MmaShape fragment_shape(const Expr& call) {
  const auto size = [&](size_t at) {
    const int64_t value = as_integer(call.get<Call>().args[at]).value_or(0);
    if (value < 4 || value > 32 || !is_power_of_two(value))
      throw Error(call.span(), "m, n and k of a fragment must each be 4, 8, 16 or 32");
    return static_cast<int>(value);
  };
  return {size(1), size(2), size(3)};
}

FragmentLayout lay_out_fragment(const Buffer& buffer, MmaShape whole) {
  const DType dtype = buffer->dtype;
  const bool is_sum = buffer->scope == Scope::accumulator;
  const DType factor = !is_sum || dtype == dtypes::f64 ? dtype : dtype.is_float() ? dtypes::f16 : dtypes::i8;
  const DType sum = is_sum || dtype == dtypes::f64 ? dtype : dtype.is_float() ? dtypes::f32 : dtypes::i32;
  const std::string name = whole.name();
  const bool is_swapped = whole.m < 16 && dtype != dtypes::f64;
  if (is_swapped) std::swap(whole.m, whole.n);
  const MatrixOperand operand = is_sum                                             ? MatrixOperand::c
                                : (buffer->scope == Scope::matrix_a) != is_swapped ? MatrixOperand::a
                                                                                   : MatrixOperand::b;
  for (const MmaShape& tile : dtype.is_vector() ? std::vector<MmaShape>() : mma_shapes(factor, factor, sum)) {
    const bool fits = whole.m % tile.m == 0 && whole.n % tile.n == 0 && (is_sum || whole.k % tile.k == 0);
    if (fits && (tile.m == 16 || dtype == dtypes::f64)) return {whole, tile, operand, dtype, is_swapped};
  }
  throw Error(buffer->span, cat("tensor cores have no ", name_of(buffer->scope), " fragment of ", dtype,
                                " in the shape ", name, ", which '", buffer->name, "' needs"))
      .help("float16, bfloat16, int8 and uint8 come in m16n16k16, m32n8k16 and m8n32k16");
}

/// A fragment and the memory that it is moved from or to.
class FragmentMove {
 public:
  FragmentMove(const FragmentLayout& layout, MatrixInMemory memory, bool is_column_major, Expr lane)
      : layout_(layout), memory_(std::move(memory)), is_column_major_(is_column_major), lane_(std::move(lane)) {}

  /// How many of a thread's lanes are neighbours in memory.
  [[nodiscard]] int run() const {
    int count = 1;
    while (count < layout_.lanes() && place(0, count).row == 0 && place(0, count).column == count) count *= 2;
    return count;
  }

  [[nodiscard]] ElementPlace element(int lane) const {
    return sum(place(0, lane), floormod(lane_, 4), place(1, 0), floordiv(lane_, 4), place(4, 0));
  }

  /// Null where `warp_load_matrix` cannot do it. That fills up to four registers, each from a matrix of 8 rows.
  [[nodiscard]] Expr load_registers(int first_lane, const Span& span) const {
    const int per_register = 32 / layout_.dtype.bits;
    const bool is_transposed = place(1, 0).column == 0;
    if (layout_.operand == MatrixOperand::c || per_register == 0 || !is_shared(memory_.corner.buffer->scope) ||
        (is_transposed && layout_.dtype.bits != 16)) {
      return {};
    }
    const int count = std::min(4, layout_.lanes() / per_register);
    const auto step = [&](int registers) {
      return registers < count ? place(0, registers * per_register) : MatrixPlace{};
    };
    const ElementPlace row = sum(place(0, first_lane), floordiv(floormod(lane_, 16), 8), step(1), floordiv(lane_, 16),
                                 step(2), floormod(lane_, 8));
    return call(Intrinsic::warp_load_matrix,
                {row.load(matrix_row_bytes / layout_.dtype.bytes(), span), integer(count), boolean(is_transposed)},
                span);
  }

 private:
  /// The row and the column in memory.
  [[nodiscard]] MatrixPlace place(int thread, int lane) const {
    const MatrixPlace found = layout_.place(thread, lane);
    return is_column_major_ ? MatrixPlace{found.column, found.row} : found;
  }

  [[nodiscard]] ElementPlace sum(MatrixPlace start, const Expr& i, MatrixPlace i_step, const Expr& j,
                                 MatrixPlace j_step, const Expr& rows = integer(0)) const {
    return memory_.at(j * j_step.row + i * i_step.row + rows + start.row,
                      j * j_step.column + i * i_step.column + start.column);
  }

  FragmentLayout layout_;
  MatrixInMemory memory_;
  bool is_column_major_;
  Expr lane_;
};

bool is_column_major(const Expr& layout, const Span& span) {
  const std::string_view name = layout.as<StringLiteral>() ? layout.get<StringLiteral>().value : std::string_view();
  if (name != "row_major" && name != "col_major") throw Error(span, "a layout is \"row_major\" or \"col_major\"");
  return name == "col_major";
}

}  // namespace

int FragmentLayout::start_of(int row, int column) const {
  return (column * (whole.rows(operand) / tile.rows(operand)) + row) * tile.lanes(operand);
}

MatrixPlace FragmentLayout::place(int thread, int lane) const {
  const int number = lane / tile.lanes(operand), stacked = whole.rows(operand) / tile.rows(operand);
  const MatrixPlace inner = place_in(tile, operand, dtype, thread, lane % tile.lanes(operand));
  const int row = number % stacked * tile.rows(operand) + inner.row;
  const int column = number / stacked * tile.columns(operand) + inner.column;
  return is_swapped ? MatrixPlace{column, row} : MatrixPlace{row, column};
}

Fragments::Fragments(const Function& function) {
  std::vector<Var> declared;
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>(); allocate && is_fragment(allocate->buffer->scope)) {
      homes_.emplace(declared.emplace_back(allocate->buffer->data), Home{allocate->buffer});
    }
    if (!stmt.as<Evaluate>() || !is_fragment_call(stmt.get<Evaluate>().value)) return;
    const Expr& value = stmt.get<Evaluate>().value;
    const Call& call = value.get<Call>();
    if (call.intrinsic == Intrinsic::mma_sync) {
      for (size_t at = 0; at < 8; at += 2) note(call.args[at], {}, value.span());
    } else if (call.intrinsic <= Intrinsic::store_matrix_sync) {
      note(call.args[0], fragment_shape(value), value.span());
    }
  });
  for (const Var& data : declared) settle(homes_.at(data));
}

void Fragments::note(const Expr& data, std::optional<MmaShape> shape, const Span& span) {
  const auto found = homes_.find(fragment_data(data));
  if (found == homes_.end()) {
    throw Error(span, "a fragment must be a temporary of the scope wmma.matrix_a, wmma.matrix_b or wmma.accumulator");
  }
  Home& home = found->second;
  if (shape && home.shape && shape != home.shape) {
    throw Error(span, cat("'", home.declared->name, "' holds fragments of the shape ", home.shape->name(),
                          " elsewhere, and ", shape->name(), " here"));
  }
  if (shape) home.shape = shape;
  const auto* corner = data.as<Address>();
  if (!corner) home.is_numbered = true;
  if (corner && corner->buffer == home.declared) {
    home.steps.resize(corner->indices.size());
    arith::Analyzer analyzer;
    for (size_t axis = 0; axis < home.steps.size(); ++axis) {
      const arith::Stride stride = analyzer.stride(corner->indices[axis]);
      home.steps[axis] = std::gcd(home.steps[axis], std::gcd(stride.modulus, stride.remainder));
    }
  }
  if (corner ? corner->buffer != home.declared || home.is_numbered : !home.steps.empty()) {
    throw Error(span, cat("the fragments of '", home.declared->name, "' are named in different ways"))
        .help("give each call a view of one fragment, or number the fragments in every call");
  }
}

void Fragments::settle(Home& home) {
  const Buffer& buffer = home.declared;
  if (!home.is_numbered && home.steps.empty()) return;
  if (!home.shape) throw Error(buffer->span, cat("the fragments of '", buffer->name, "' are never filled or loaded"));
  home.layout = lay_out_fragment(buffer, *home.shape);
  Exprs shape;
  for (size_t axis = 0; axis < home.steps.size(); ++axis)
    shape.push_back(home.steps[axis] == 0 ? integer(1) : ceildiv(buffer->shape[axis], integer(home.steps[axis])));
  if (home.is_numbered)
    shape.push_back(ceildiv(flat_size(buffer), integer(int64_t{home.layout.lanes()} * threads_per_warp)));
  shape.push_back(integer(home.layout.lanes()));
  home.registers = Buffer(
      {.name = buffer->name, .dtype = buffer->dtype, .shape = shape, .scope = Scope::local, .span = buffer->span});
}

Buffer Fragments::registers_of(const Var& data) const {
  const auto found = homes_.find(data);
  return found == homes_.end() ? Buffer() : found->second.registers;
}

Fragments::Fragment Fragments::find(const Expr& data, const Expr& index) const {
  const Home& home = homes_.at(fragment_data(data));
  Exprs indices;
  for (size_t axis = 0; axis < home.steps.size(); ++axis)
    indices.push_back(floordiv(data.get<Address>().indices[axis], std::max<int64_t>(home.steps[axis], 1)));
  if (home.is_numbered) indices.push_back(index);
  if (!home.is_numbered && !is_integer(index, 0))
    throw Error("a fragment that is given by its address has the index 0");
  indices.push_back(integer(0));
  return {home.layout, {home.registers, std::move(indices)}};
}

Stmt Fragments::multiply(const Exprs& args, const Span& span) const {
  const Fragment d = find(args[0], args[1]), c = find(args[6], args[7]);
  Fragment a = find(args[2], args[3]), b = find(args[4], args[5]);
  if (d.layout.is_swapped) std::swap(a, b);
  const auto plays = [&](const Fragment& fragment, MatrixOperand operand) {
    return fragment.layout.operand == operand && fragment.layout.whole == d.layout.whole &&
           fragment.layout.is_swapped == d.layout.is_swapped;
  };
  if (!plays(d, MatrixOperand::c) || !plays(a, MatrixOperand::a) || !plays(b, MatrixOperand::b) ||
      !plays(c, MatrixOperand::c) || c.layout.dtype != d.layout.dtype) {
    throw Error(span,
                "T.tvm_mma_sync takes an accumulator, a matrix_a, a matrix_b and a like accumulator, of one shape");
  }
  const MmaShape whole = a.layout.whole, tile = a.layout.tile;
  const auto tile_of = [&](const Fragment& fragment, int row, int column) {
    return fragment.first.along(0, integer(fragment.layout.start_of(row, column)));
  };
  const auto lanes_of = [&](const Fragment& fragment, int row, int column) {
    return tile_of(fragment, row, column).load(fragment.layout.tile.lanes(fragment.layout.operand), span);
  };
  Stmts steps;
  for (int k = 0; k < whole.k / tile.k; ++k) {
    for (int n = 0; n < whole.n / tile.n; ++n) {
      for (int m = 0; m < whole.m / tile.m; ++m) {
        const Exprs operands{lanes_of(a, m, k), lanes_of(b, k, n), lanes_of(k == 0 ? c : d, m, n), boolean(false)};
        steps.push_back(tile_of(d, m, n).store(call(Intrinsic::warp_mma, operands, span), span));
      }
    }
  }
  return sequence(std::move(steps));
}

Stmt Fragments::lower(const Expr& expr, const Expr& lane, PointerTable& pointers) const {
  const auto& [dtype, intrinsic, args, name] = expr.get<Call>();
  const Span& span = expr.span();
  if (intrinsic == Intrinsic::mma_sync) return multiply(args, span);
  const auto [layout, first] = find(args[0], args[4]);
  if (intrinsic == Intrinsic::fill_fragment)
    return first.store(cast(layout.dtype.with_lanes(layout.lanes()), args[5], span), span);

  const MatrixInMemory memory = pointers.matrix(args[5], args[6]);
  if (memory.corner.buffer->dtype != layout.dtype) {
    throw Error(span, cat("the fragment '", first.buffer->name, "' holds ", layout.dtype, ", and '",
                          memory.corner.buffer->name, "' holds ", memory.corner.buffer->dtype));
  }
  const FragmentMove move(layout, memory, is_column_major(args[7], span), lane);
  Stmts steps;
  for (int at = 0, count = 0; at < layout.lanes(); at += count) {
    const ElementPlace own = first.along(0, integer(at));
    count = move.run();
    if (intrinsic == Intrinsic::store_matrix_sync) {
      steps.push_back(move.element(at).store(own.load(count, span), span));
    } else if (const Expr registers = move.load_registers(at, span)) {
      steps.push_back(own.store(registers, span));
      count = registers.dtype().lanes;
    } else {
      steps.push_back(own.store(move.element(at).load(count, span), span));
    }
  }
  return sequence(std::move(steps));
}

}  // namespace stratir::lower
