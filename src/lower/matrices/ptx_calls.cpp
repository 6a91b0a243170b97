#include "lower/matrices/ptx_calls.h"

#include "ir/build.h"
#include "ir/matrix.h"
#include "support/error.h"

namespace stratir::lower {

using namespace ir;

namespace {

class PtxCall {
 public:
  PtxCall(const Expr& call, Expr lane, PointerTable& pointers)
      : args_(call.get<Call>().args), span_(call.span()), lane_(std::move(lane)), pointers_(pointers) {}

  /// (shape, layouts of a and b, types of a, b and c, a pointer and an offset for each, whether integers saturate)
  Stmt multiply() {
    if (word(1) != "row" || word(2) != "col") throw Error(span_, "T.ptx_mma takes the layouts \"row\" and \"col\"");
    const DType a = type(3), b = type(4), c = type(5);
    std::vector<std::string> known;
    for (const MmaShape& shape : mma_shapes(a, b, c)) {
      if (known.emplace_back(shape.name()) != word(0)) continue;
      const Registers sum = registers(10, c.with_lanes(shape.lanes(MatrixOperand::c)));
      const Exprs operands{read(registers(6, a.with_lanes(shape.lanes(MatrixOperand::a)))),
                           read(registers(8, b.with_lanes(shape.lanes(MatrixOperand::b)))), read(sum), args_[12]};
      return write(sum, call(Intrinsic::warp_mma, operands, span_));
    }
    throw Error(span_, cat("tensor cores have no ", word(0), " that multiplies ", a, " by ", b, " and adds ", c))
        .help(known.empty() ? "use float16 or bfloat16 with float32, or int8 with int32" : cat("use ", join(known)));
  }

  /// (transposed, how many matrices, ".b16", a pointer and an offset for the registers, and for the thread's row)
  Stmt load_matrices() {
    const int64_t count = as_integer(args_[1]).value_or(0);
    if (word(2) != ".b16" || (count != 1 && count != 2 && count != 4))
      throw Error(span_, "T.ptx_ldmatrix loads 1, 2 or 4 matrices of the type \".b16\"");
    if (gathers_bytes(args_[0], args_[3])) return gather_bytes(count);
    const Registers row = registers(5, dtypes::u8.with_lanes(matrix_row_bytes));
    if (!is_shared(row.place.buffer->scope)) {
      throw Error(span_, cat("T.ptx_ldmatrix reads shared memory, and '", row.place.buffer->name, "' is ",
                             name_of(row.place.buffer->scope)));
    }
    const Expr value =
        call(Intrinsic::warp_load_matrix, {row.place.load(row.held.lanes, span_), args_[1], args_[0]}, span_);
    return write(registers(3, value.dtype()), value);
  }

  /// (how many elements a thread has, a pointer and an offset)
  Stmt fill() {
    const int64_t count = as_integer(args_[0]).value_or(0);
    if (count < 1 || count > 1024) throw Error(span_, "T.mma_fill needs a constant number of elements from 1 to 1024");
    const ElementPlace first = own_part(1, static_cast<int>(count));
    return first.store(constant(first.buffer->dtype.with_lanes(static_cast<int>(count)), 0), span_);
  }

  /// (16, 16, the destination, a pointer and an offset for the two accumulators, the destination's stride)
  Stmt store() {
    if (!is_integer(args_[0], 16) || !is_integer(args_[1], 16))
      throw Error(span_, "T.mma_store stores 16 by 16 elements");
    const ElementPlace first = own_part(3, 8);
    const MatrixInMemory memory = pointers_.matrix(args_[2], args_[5]);
    Stmts steps;
    for (int pair = 0; pair < 4; ++pair) {
      const Expr value = first.along(0, integer(int64_t{pair} * 2)).load(2, span_);
      steps.push_back(memory.at(floordiv(lane_, 4) + pair % 2 * 8, floormod(lane_, 4) * 2 + pair / 2 * 8)
                          .store(cast(memory.corner.buffer->dtype.with_lanes(2), value), span_));
    }
    return sequence(std::move(steps));
  }

 private:
  /// Elements that hold the bits of a `meant`.
  struct Registers {
    ElementPlace place;
    DType held;
    DType meant;
  };

  [[nodiscard]] const std::string& word(size_t at) const {
    if (!args_[at].as<StringLiteral>()) throw Error(span_, cat("operand ", at + 1, " of this call must be a string"));
    return args_[at].get<StringLiteral>().value;
  }

  [[nodiscard]] DType type(size_t at) const {
    static constexpr std::pair<std::string_view, DType> types[] = {{"fp16 .f16 float16", dtypes::f16},
                                                                   {"bf16 .bf16 bfloat16", dtypes::bf16},
                                                                   {"fp32 .f32 float32 tf32 .tf32", dtypes::f32},
                                                                   {"fp64 .f64 float64", dtypes::f64},
                                                                   {"int8 .s8", dtypes::i8},
                                                                   {"uint8 .u8", dtypes::u8},
                                                                   {"int32 .s32", dtypes::i32}};
    for (const auto& [names, dtype] : types) {
      if (cat(' ', names, ' ').find(cat(' ', word(at), ' ')) != std::string::npos) return dtype;
    }
    throw Error(span_, cat("T.ptx_mma has no type ", quote(word(at))))
        .help("use fp16, bf16, tf32, fp32, fp64, int8, uint8 or int32");
  }

  Registers registers(size_t at, DType meant) {
    const DType element = pointers_.element(args_[at], args_[at + 1], 1).buffer->dtype;
    if (element.is_bool() || element.is_handle() || meant.bytes() % element.bytes() != 0)
      throw Error(span_, cat("elements of ", element, " cannot hold this operand, which is ", meant));
    const int lanes = meant.bytes() / element.bytes();
    return {pointers_.element(args_[at], args_[at + 1], lanes), element.with_lanes(lanes), meant};
  }

  [[nodiscard]] Expr read(const Registers& from) const {
    return reinterpret(from.meant, from.place.load(from.held.lanes, span_), span_);
  }
  [[nodiscard]] Stmt write(const Registers& to, const Expr& value) const {
    return to.place.store(reinterpret(to.held, value, span_), span_);
  }

  /// The offset names the start of the whole tile, in which a warp buffer has `count` elements for each thread.
  ElementPlace own_part(size_t at, int count) {
    const ElementPlace tile = pointers_.element(args_[at], args_[at + 1], count);
    if (tile.buffer->scope != Scope::warp) return tile;
    const Exprs& shape = tile.buffer->shape;
    if (shape.size() > 1 && is_integer(shape.back(), count) && is_integer(shape.end()[-2], threads_per_warp))
      return tile.along(1, lane_);
    return pointers_.element(args_[at], args_[at + 1] + lane_ * count, count);
  }

  /// The two b operands of m16n8k32 in a matrix of 32 rows and 16 columns.
  Stmt gather_bytes(int64_t count) {
    if (count != 4) throw Error(span_, "T.ptx_ldmatrix transposes 8-bit elements only four matrices at a time");
    const MatrixInMemory memory = pointers_.matrix(args_[5], args_[6]);
    const ElementPlace first = pointers_.element(args_[3], args_[4], 16);
    Stmts steps;
    for (int at = 0; at < 16; ++at) {
      const ElementPlace byte =
          memory.at(floormod(lane_, 4) * 4 + (at % 8 / 4 * 16 + at % 4), floordiv(lane_, 4) + at / 8 * 8);
      steps.push_back(first.along(0, integer(at)).store(byte.load(1, span_), span_));
    }
    return sequence(std::move(steps));
  }

  const Exprs& args_;
  Span span_;
  Expr lane_;
  PointerTable& pointers_;
};

}  // namespace

Stmt lower_ptx_call(const Expr& call, const Expr& lane, PointerTable& pointers) {
  PtxCall lowering(call, lane, pointers);
  switch (call.get<Call>().intrinsic) {
    case Intrinsic::ptx_mma:
      return lowering.multiply();
    case Intrinsic::ptx_ldmatrix:
      return lowering.load_matrices();
    case Intrinsic::mma_fill:
      return lowering.fill();
    default:
      return lowering.store();
  }
}

}  // namespace stratir::lower
