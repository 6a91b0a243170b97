// The work of tensor cores: how the compiler writes it, and how the machine runs it for each warp.
#include <algorithm>
#include <bit>

#include "ir/build.h"
#include "ir/matrix.h"
#include "sim/compiler.h"
#include "sim/machine.h"

namespace stratir::sim {
namespace {

using ir::MatrixOperand;
using ir::threads_per_warp;

/// Tensor cores read only the upper 19 bits of a float32.
double factor_value(DType dtype, Word word) {
  if (!dtype.is_float()) return static_cast<double>(static_cast<int64_t>(word));
  return real_of(dtype, dtype == dtypes::f32 ? word & ~Word{0x1fff} : word);
}

Word sum_word(DType dtype, double sum, bool saturates) {
  if (dtype.is_float()) return word_of(dtype, sum);
  const auto exact = static_cast<int64_t>(sum);
  return Wrap(dtype)(static_cast<Word>(saturates ? std::clamp<int64_t>(exact, INT32_MIN, INT32_MAX) : exact));
}

}  // namespace

Reg Compiler::matrix(const ir::Expr& expr, int lane) {
  const auto& call = expr.get<ir::Call>();
  if (!context_.in_kernel) throw Error(expr.span(), "an operation of tensor cores stands outside all thread loops");
  const bool multiplies = call.intrinsic == ir::Intrinsic::warp_mma;
  Instruction instruction{.op = multiplies ? Op::mma : Op::load_matrix,
                          .number = static_cast<int32_t>(program_.matrix_calls.size()),
                          .site = as_.site({expr.span()})};
  program_.matrix_calls.push_back(expr);
  Regs& regs = instruction.extra;
  if (multiplies) {
    for (size_t operand = 0; operand < 3; ++operand) {
      for (const Reg value : all_lanes(call.args[operand])) regs.push_back(value);
    }
  } else {
    // The rows of the other threads are ignored, and may lie anywhere.
    const Reg place = as_.make(true, bit_of(ir::ThreadAxis::thread_x));
    as_.emit({.op = Op::warp_place, .out = place});
    const Reg has_row =
        as_.binary(ir::BinaryOp::lt, dtypes::i64, place, as_.constant(*ir::as_integer(call.args[1]) * 8));
    static_cast<void>(guarded(has_row, true, [&] {
      const auto& row = call.args[0].get<ir::Load>();
      const Element first = locate(row.buffer, row.indices, 0, false, expr.span());
      as_.emit({Op::aligned, {}, first.offset, as_.constant(ir::matrix_row_bytes), {}, first.access, first.site});
      regs = all_lanes(call.args[0]);
      return Reg{};
    }));
  }
  Axes axes = bit_of(ir::ThreadAxis::thread_x);
  for (const Reg reg : regs) axes |= reg.axes;
  const size_t first_result = regs.size();
  for (int other = 0; other < call.dtype.lanes; ++other) {
    regs.push_back(as_.make(true, axes));
    regs.back().is_data = true;
    frame_->known_order.emplace_back(expr.node(), other * 2);
    frame_->known[frame_->known_order.back()] = regs.back();
  }
  const Reg result = regs[first_result + lane];
  as_.emit(std::move(instruction));
  return result;
}

void Machine::warp_place(const Instruction& instruction, const Lanes& active) {
  tainted_[instruction.out.index] = 0;
  for (const uint32_t lane : active) values(instruction.out)[lane] = thread_of_[lane] % threads_per_warp;
}

Lanes Machine::whole_warps(const Instruction& instruction, const Lanes& active) {
  if (geometry_.threads() % threads_per_warp != 0) {
    throw Error(program_.sites[instruction.site].span,
                cat("tensor cores need whole warps of 32 threads, and this block has ", geometry_.threads()));
  }
  Lanes firsts;
  for (size_t at = 0, count = 0; at < active.size(); at += count) {
    const uint32_t first = active[at] - thread_of_[active[at]] % threads_per_warp;
    for (count = 1; at + count < active.size() && active[at + count] < first + threads_per_warp;) ++count;
    firsts.push_back(first);
    if (count == threads_per_warp) continue;
    uint32_t absent = first;
    while (std::binary_search(active.begin(), active.end(), absent)) ++absent;
    report_absent(Finding::Kind::absent_lane, instruction.site, active[at], absent, "an operation of tensor cores");
  }
  return firsts;
}

void Machine::load_matrix(const Instruction& instruction, const Lanes& active) {
  const auto& call = program_.matrix_calls[instruction.number].get<ir::Call>();
  const int bytes = call.dtype.scalar().bytes();
  const bool is_transposed = ir::is_integer(call.args[2], 1);
  const Reg* const row = instruction.extra.data();
  const Reg* const results = row + ir::matrix_row_bytes / bytes;
  const Wrap wrap(call.dtype.scalar());
  for (int lane = 0; lane < call.dtype.lanes; ++lane) tainted_[results[lane].index] = 0;
  for (const uint32_t first : whole_warps(instruction, active)) {
    for (int thread = 0; thread < threads_per_warp; ++thread) {
      for (int lane = 0; lane < call.dtype.lanes; ++lane) {
        Word bits = 0;
        Taint spoilt = 0;
        for (int byte = 0; byte < bytes; ++byte) {
          // The matrices are of 16-bit elements, whatever the buffer holds.
          const int at = lane * bytes + byte, across = thread / 4, along = thread % 4 * 2 + at % 4 / 2;
          const uint32_t source = first + at / 4 * 8 + (is_transposed ? along : across);
          const int offset = (is_transposed ? across : along) * 2 + at % 2;
          bits |= (values(row[offset / bytes])[source] >> offset % bytes * 8 & 0xff) << byte * 8;
          spoilt = std::max(spoilt, taint(row[offset / bytes], source));
        }
        values(results[lane])[first + thread] = wrap(bits);
        set_taint(results[lane], first + thread, spoilt);
      }
    }
  }
}

void Machine::mma(const Instruction& instruction, const Lanes& active) {
  const auto& call = program_.matrix_calls[instruction.number].get<ir::Call>();
  const ir::MmaShape shape = *ir::find_mma_shape(call.args[0].dtype(), call.args[1].dtype(), call.dtype);
  const DType sum_type = call.dtype.scalar();
  const Reg* const sums = instruction.extra.data() + shape.lanes(MatrixOperand::a) + shape.lanes(MatrixOperand::b);
  const Reg* const results = sums + call.dtype.lanes;
  for (int lane = 0; lane < call.dtype.lanes; ++lane) tainted_[results[lane].index] = 0;
  for (const uint32_t first : whole_warps(instruction, active)) {
    // The rows of a, and the columns of b.
    double factors[2][16][32];
    Taint spoilt[2][16] = {};
    const Reg* reg = instruction.extra.data();
    for (const int side : {0, 1}) {
      const DType dtype = call.args[side].dtype();
      for (int lane = 0; lane < dtype.lanes; ++lane, ++reg) {
        for (int thread = 0; thread < threads_per_warp; ++thread) {
          auto [line, k] = ir::place_in(shape, static_cast<MatrixOperand>(side), dtype.scalar(), thread, lane);
          if (side == 1) std::swap(line, k);
          factors[side][line][k] = factor_value(dtype.scalar(), values(*reg)[first + thread]);
          spoilt[side][line] = std::max(spoilt[side][line], taint(*reg, first + thread));
        }
      }
    }
    for (int lane = 0; lane < call.dtype.lanes; ++lane) {
      for (int thread = 0; thread < threads_per_warp; ++thread) {
        const auto [row, column] = ir::place_in(shape, MatrixOperand::c, sum_type, thread, lane);
        const Word start = values(sums[lane])[first + thread];
        double sum = sum_type.is_float() ? real_of(sum_type, start) : factor_value(sum_type, start);
        for (int k = 0; k < shape.k; ++k) sum += factors[0][row][k] * factors[1][column][k];
        values(results[lane])[first + thread] = sum_word(sum_type, sum, ir::is_integer(call.args[3], 1));
        set_taint(results[lane], first + thread,
                  std::max({spoilt[0][row], spoilt[1][column], taint(sums[lane], first + thread)}));
      }
    }
  }
}

}  // namespace stratir::sim
