#include "schedule/tensor_intrinsic.h"

#include <array>

#include "ir/matrix.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Reads the name of an intrinsic from the left. Once a part is missing, the name is no longer `whole`.
class IntrinsicName {
 public:
  explicit IntrinsicName(std::string_view name) : rest_(name) {}

  bool take(std::string_view word) {
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }
  void expect(std::string_view word) { is_bad_ |= !take(word); }
  [[nodiscard]] bool is_whole() const { return !is_bad_ && rest_.empty(); }

  DType type() {
    return one_of<DType>({{"f16", dtypes::f16},
                          {"bf16", dtypes::bf16},
                          {"f32", dtypes::f32},
                          {"s8", dtypes::i8},
                          {"i8", dtypes::i8},
                          {"u8", dtypes::u8},
                          {"s32", dtypes::i32},
                          {"i32", dtypes::i32}});
  }
  Scope scope() {
    return one_of<Scope>(
        {{"_shared_dyn", Scope::shared_dynamic}, {"_shared", Scope::shared}, {"_global", Scope::global}});
  }
  MatrixOperand factor() { return one_of<MatrixOperand>({{"_a", MatrixOperand::a}, {"_b", MatrixOperand::b}}); }
  MmaShape shape() {
    return one_of<MmaShape>({{"16x16x16_", {16, 16, 16}},
                             {"32x8x16_", {32, 8, 16}},
                             {"8x32x16_", {8, 32, 16}},
                             {"16x16x32_", {16, 16, 32}}});
  }

 private:
  template <class Meant>
  Meant one_of(std::initializer_list<std::pair<std::string_view, Meant>> words) {
    for (const auto& [word, meant] : words) {
      if (take(word)) return meant;
    }
    is_bad_ = true;
    return words.begin()->second;
  }

  std::string_view rest_;
  bool is_bad_ = false;
};

/// One matrix of an intrinsic, as a parameter of both functions.
struct Tile {
  Tile(const char* name, DType dtype, Scope scope, int rows, int columns, bool transposed = false)
      : is_transposed(transposed) {
    if (transposed) std::swap(rows, columns);
    is_tall = rows > columns;
    const bool is_dealt = scope == Scope::warp;
    BufferFields fields{.name = name, .dtype = dtype, .shape = {}, .scope = scope, .offset_factor = 1};
    fields.shape = {integer(is_dealt ? threads_per_warp : rows),
                    integer(is_dealt ? rows * columns / threads_per_warp : columns)};
    fields.elem_offset = Var(cat(name, "_offset"));
    described = Buffer(fields);
    fields.elem_offset = Var(cat(name, "_offset"));
    if (owner_of(scope) != Owner::warp) fields.strides = {Var(cat(name, "_stride")), integer(1)};
    view = Buffer(std::move(fields));
  }

  /// In a warp buffer that is a thread and one of its elements.
  [[nodiscard]] Exprs at(Expr i, Expr j) const {
    if (is_transposed) std::swap(i, j);
    if (described->scope != Scope::warp) return {i, j};
    const int run = described->dtype.bits == 8 ? 4 : 2;
    if (is_tall)
      return {floormod(j, 8) * 4 + floordiv(floormod(i, 16), 4),
              floordiv(j, 8) * 8 + floordiv(i, 16) * 4 + floormod(i, 4)};
    return {floormod(i, 8) * 4 + floordiv(floormod(j, 4 * run), run),
            floordiv(j, 4 * run) * (2 * run) + floordiv(i, 8) * run + floormod(j, run)};
  }
  [[nodiscard]] Expr address(const Expr& i = integer(0), const Expr& j = integer(0)) const {
    return address_of(view, {i, j});
  }

  Buffer described;
  Buffer view;
  bool is_transposed;
  bool is_tall;
};

Expr word_literal(std::string text) { return Expr(StringLiteral{std::move(text)}); }

class IntrinsicMaker {
 public:
  IntrinsicMaker(std::string_view name, Span span) : name_(name), span_(std::move(span)) {}

  std::optional<TensorIntrinsic> make() {
    is_wmma_ = name_.take("w");
    name_.expect("mma_");
    TensorIntrinsic made = name_.take("fill_")                            ? fill()
                           : name_.take(is_wmma_ ? "load_" : "ldmatrix_") ? load_factor()
                           : name_.take("store_")                         ? store_sum()
                                                                          : multiply();
    return name_.is_whole() && exists_ ? std::optional(std::move(made)) : std::nullopt;
  }

 private:
  Tile accumulator() {
    is_wmma_ ? static_cast<void>(shape_ = name_.shape()) : name_.expect("16x16_");
    const DType dtype = name_.type();
    exists_ = dtype.bits == 32 || dtype == dtypes::f16;
    return {"C", dtype, scope_of(MatrixOperand::c), shape_.m, shape_.n};
  }

  TensorIntrinsic fill() {
    const Tile c = accumulator();
    const Expr zero = constant(c.view->dtype, 0);
    return pair({c}, loops({shape_.m, shape_.n}, store(c.described, c.at(i_, j_), zero)),
                is_wmma_ ? fragment_call(Intrinsic::fill_fragment, c, {zero})
                         : in_lanes(invoke(Intrinsic::mma_fill, {integer(8), c.address(), integer(0)})));
  }

  TensorIntrinsic store_sum() {
    const Tile c = accumulator();
    const Tile out("D", c.view->dtype, name_.scope(), shape_.m, shape_.n);
    if (!is_wmma_) name_.take("_simple_") || name_.take("_");
    const Expr& stride = out.view->strides[0];
    return pair(
        {c, out}, loops({shape_.m, shape_.n}, store(out.described, out.at(i_, j_), load(c.described, c.at(i_, j_)))),
        is_wmma_ ? fragment_call(Intrinsic::store_matrix_sync, c, {out.address(), stride, word_literal("row_major")})
                 : in_lanes(invoke(Intrinsic::mma_store,
                                   {integer(16), integer(16), out.address(), c.address(), integer(0), stride})));
  }

  TensorIntrinsic load_factor() {
    if (is_wmma_) shape_ = name_.shape();
    const DType dtype = name_.type();
    if (!is_wmma_) shape_.k = 256 / dtype.bits;
    const MatrixOperand operand = name_.factor();
    const bool is_transposed = name_.take("_trans");
    const Scope scope = is_wmma_ ? name_.scope() : name_.take("_dyn") ? Scope::shared_dynamic : Scope::shared;
    int rows = shape_.rows(operand), columns = shape_.columns(operand);
    if (is_transposed) std::swap(rows, columns);
    const Tile from("S", dtype, scope, rows, columns), to("F", dtype, scope_of(operand), rows, columns);
    const Stmt copy = loops({rows, columns}, store(to.described, to.at(i_, j_), load(from.described, from.at(i_, j_))));
    const Expr& stride = from.view->strides[0];
    exists_ = dtype.bits < 32 && (is_wmma_ || dtype.bits == 16 || operand == MatrixOperand::b || !is_transposed);
    if (is_wmma_) {
      const Expr layout = word_literal(is_transposed ? "col_major" : "row_major");
      return pair({from, to}, copy, fragment_call(Intrinsic::load_matrix_sync, to, {from.address(), stride, layout}));
    }
    const bool is_k_strided = (operand == MatrixOperand::a) == is_transposed, gathers = is_k_strided && dtype.bits == 8;
    const Expr low = floordiv(floormod(lane_, 16), 8), high = floordiv(lane_, 16);
    const Expr row = from.address((is_transposed ? high : low) * 8 + floormod(lane_, 8),
                                  (is_transposed ? low : high) * (128 / dtype.bits));
    return pair({from, to}, copy,
                in_lanes(invoke(Intrinsic::ptx_ldmatrix,
                                {boolean(is_k_strided), integer(4), word_literal(".b16"), to.address(lane_), integer(0),
                                 gathers ? from.address() : row, gathers ? stride : integer(0)})));
  }

  TensorIntrinsic multiply() {
    if (is_wmma_) name_.expect("sync_"), shape_ = name_.shape();
    const std::array types{name_.type(), name_.type(), name_.type()};
    if (!is_wmma_) shape_.k = 256 / types[0].bits;
    const bool transposes_a = name_.take("_trans_a"), transposes_b = name_.take("_trans_b") || name_.take("_trans");
    exists_ = types[0].bits < 32 && !mma_shapes(types[0], types[1], types[2]).empty();
    const Tile a("A", types[0], scope_of(MatrixOperand::a), shape_.m, shape_.k, transposes_a);
    const Tile b("B", types[1], scope_of(MatrixOperand::b), shape_.k, shape_.n, transposes_b);
    const Tile c("C", types[2], scope_of(MatrixOperand::c), shape_.m, shape_.n);
    const Expr term = cast(types[2], load(a.described, a.at(i_, k_))) * cast(types[2], load(b.described, b.at(k_, j_)));
    const Stmt product =
        loops({shape_.m, shape_.n, shape_.k}, store(c.described, c.at(i_, j_), load(c.described, c.at(i_, j_)) + term));
    const Expr zero = integer(0);
    if (is_wmma_) {
      return pair(
          {a, b, c}, product,
          invoke(Intrinsic::mma_sync, {c.address(), zero, a.address(), zero, b.address(), zero, c.address(), zero}));
    }
    Stmts halves;
    for (const int64_t half : {0, 1}) {
      Exprs args{word_literal(cat("m16n8k", shape_.k)), word_literal("row"), word_literal("col")};
      for (const DType dtype : types) args.push_back(word_literal(dtype.name()));
      args.insert(args.end(), {a.address(lane_), zero, b.address(lane_, integer(half * shape_.k / 4)), zero,
                               c.address(lane_, integer(half * 4)), zero, boolean(false)});
      halves.push_back(invoke(Intrinsic::ptx_mma, std::move(args)));
    }
    return pair({a, b, c}, product, in_lanes(sequence(std::move(halves))));
  }

  [[nodiscard]] Scope scope_of(MatrixOperand operand) const {
    return is_wmma_ ? static_cast<Scope>(static_cast<int>(Scope::matrix_a) + static_cast<int>(operand)) : Scope::warp;
  }

  [[nodiscard]] Stmt loops(const std::vector<int>& extents, Stmt body) const {
    const std::array vars{i_, j_, k_};
    for (size_t at = extents.size(); at-- > 0;) body = loop(vars[at], integer(extents[at]), std::move(body));
    return body;
  }

  [[nodiscard]] Stmt invoke(Intrinsic intrinsic, Exprs args) const {
    return Stmt(Evaluate{Expr(Call{dtypes::handle, intrinsic, std::move(args)}, span_)}, span_);
  }

  [[nodiscard]] Stmt fragment_call(Intrinsic intrinsic, const Tile& fragment, const Exprs& rest) const {
    Exprs args{fragment.address(), integer(shape_.m), integer(shape_.n), integer(shape_.k), integer(0)};
    args.insert(args.end(), rest.begin(), rest.end());
    return invoke(intrinsic, std::move(args));
  }

  [[nodiscard]] Stmt in_lanes(Stmt body) const {
    return Stmt(
        For{lane_, integer(0), integer(threads_per_warp), std::move(body), LoopKind::thread, ThreadAxis::thread_x},
        span_);
  }

  static TensorIntrinsic pair(std::initializer_list<Tile> tiles, Stmt described, Stmt implemented) {
    TensorIntrinsic result{{.name = "description", .body = std::move(described)},
                           {.name = "implementation", .body = std::move(implemented)}};
    for (const Tile& tile : tiles) {
      result.description.params.push_back({tile.described->data, tile.described});
      result.implementation.params.push_back({tile.view->data, tile.view});
    }
    return result;
  }

  IntrinsicName name_;
  Span span_;
  bool is_wmma_ = false;
  bool exists_ = true;
  MmaShape shape_{16, 16, 16};
  Var i_{"i"}, j_{"j"}, k_{"k"}, lane_{"lane"};
};

std::string describe_param(const Param& param) {
  if (!param.buffer) return cat("a scalar of ", param.var.dtype());
  std::vector<std::string> extents;
  for (const Expr& extent : param.buffer->shape) extents.push_back(as_integer(extent) ? cat(*as_integer(extent)) : "?");
  return cat(param.buffer->dtype, '[', join(extents), ']');
}

}  // namespace

void check_intrinsic(const TensorIntrinsic& intrinsic) {
  const auto &described = intrinsic.description.params, &implemented = intrinsic.implementation.params;
  if (described.size() != implemented.size()) {
    throw Error(intrinsic.implementation.span, cat("the description of an intrinsic has ", described.size(),
                                                   " parameters, and its implementation has ", implemented.size()));
  }
  for (size_t at = 0; at < described.size(); ++at) {
    if (describe_param(described[at]) == describe_param(implemented[at])) continue;
    throw Error(intrinsic.implementation.span,
                cat("parameter ", at + 1, " of an intrinsic is ", describe_param(described[at]),
                    " in its description, and ", describe_param(implemented[at]), " in its implementation"));
  }
}

std::optional<TensorIntrinsic> built_in_intrinsic(std::string_view name, const Span& span) {
  return IntrinsicMaker(name, span).make();
}

}  // namespace stratir::schedule
