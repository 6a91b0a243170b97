#pragma once
#include <initializer_list>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "sim/bytecode.h"
#include "support/function_ref.h"

namespace stratir::sim {

/// Writes instructions, and knows which operations make up the arithmetic of each scalar type.
class Assembler {
 public:
  explicit Assembler(Bytecode& program) : program_(program), code_(&program.body) {}

  void emit(Instruction instruction) { code_->push_back(std::move(instruction)); }
  void emit(Code code);
  /// What `write` emits, kept apart.
  [[nodiscard]] Code capture(FunctionRef<void()> write);
  /// A place that is asked for twice has one number. `subject` tells the buffers of one place apart.
  [[nodiscard]] int site(Site site, const void* subject = nullptr);

  /// Registers are a stack: `release` frees all that were made since `mark`.
  [[nodiscard]] Reg make(bool varying, Axes axes = 0);
  [[nodiscard]] int mark() const { return next_; }
  void release(int mark) { next_ = mark; }

  [[nodiscard]] Reg constant(int64_t value);
  [[nodiscard]] std::optional<int64_t> constant_in(Reg reg) const;

  [[nodiscard]] Reg compute(Operation operation, DType dtype, std::initializer_list<Reg> operands);
  [[nodiscard]] Reg select(Reg condition, Reg if_true, Reg if_false);
  /// `dtype` is that of the operands. `culprit` is where a bad divisor or shift is reported.
  [[nodiscard]] Reg binary(ir::BinaryOp op, DType dtype, Reg a, Reg b, const Site& culprit = {});
  /// Exact arithmetic on offsets.
  [[nodiscard]] Reg add(Reg a, Reg b) { return binary(ir::BinaryOp::add, dtypes::i64, a, b); }
  [[nodiscard]] Reg multiply(Reg a, Reg b) { return binary(ir::BinaryOp::mul, dtypes::i64, a, b); }
  [[nodiscard]] Reg convert(DType from, DType to, Reg value, const Span& span = {});
  /// A finding at `span` if the value is unspecified.
  void require(Reg value, const Span& span);

 private:
  [[nodiscard]] Reg splat(Reg value);
  [[nodiscard]] Reg emit_operation(Op op, Operation operation, DType dtype, std::initializer_list<Reg> operands);
  [[nodiscard]] Reg integer_binary(ir::BinaryOp op, DType dtype, Reg a, Reg b, const Site& culprit);
  /// `value`, made unspecified where `condition` holds.
  [[nodiscard]] Reg spoil(Reg value, Reg condition, Finding::Kind kind, Reg culprit, DType dtype, const Site& where);

  Bytecode& program_;
  Code* code_;
  int next_ = 1;
  std::unordered_map<int64_t, int32_t> constants_;
  std::map<std::tuple<const void*, uint32_t, const void*, std::string>, int> sites_;
};

}  // namespace stratir::sim
