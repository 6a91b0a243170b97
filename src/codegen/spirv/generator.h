#pragma once
#include <unordered_map>

#include "codegen/shader/shader.h"
#include "codegen/spirv/writer.h"

namespace stratir::codegen::spirv {

/// Writes one shader as a SPIR-V module.
class Generator {
 public:
  Generator(const Shader& shader, const Target& target, bool noalias)
      : shader_(shader), target_(target), noalias_(noalias) {}

  [[nodiscard]] Words run(std::string_view entry);

 private:
  struct Variable {
    Id id;
    Constant storage;
    bool is_atomic = false;
  };
  struct Loop {
    Id next;
    Id exit;
  };

  // interface.cpp
  Id declare_block(DType element, Id array, Constant storage, bool is_written, uint32_t binding);
  void declare_arrays();
  void declare_words();
  void declare_entry(Id function, std::string_view name);
  Id size_constant(int id);
  Id read_input(Constant builtin, DType dtype);

  // statements.cpp
  void emit(const ir::Stmt& stmt);
  void emit_branch(const ir::If& branch);
  void emit_for(const ir::For& loop);
  void emit_loop(uint32_t control, FunctionRef<Id()> condition, const ir::Stmt& body, FunctionRef<void()> advance);
  void start_block(Id label);
  void end_block(Constant op, const Words& operands);

  // expressions.cpp
  Id value(const ir::Expr& expr);
  Id literal(const ir::Expr& expr);
  Id convert(Id operand, DType from, DType to);
  Id binary(const ir::Expr& expr);
  Id call(const ir::Expr& expr);
  Id builtin_call(const ir::Expr& expr);
  Id atomic(Constant op, const ir::Call& update);
  Id shuffle(const ir::Call& exchange);
  Id place(const ir::Buffer& buffer, const ir::Exprs& indices);
  Id shuffle_lanes(const ir::Expr& expr);
  Id atomic_scope(const ir::Buffer& buffer);
  Id compute(Constant op, DType dtype, const Words& operands) {
    return out_.define(Writer::code, op, out_.type(dtype), operands);
  }
  Id extended(Constant function, DType dtype, Words operands);

  const Shader& shader_;
  const Target& target_;
  bool noalias_;
  Writer out_;
  Id glsl_ = 0;
  Id lane_ = 0;
  Words inputs_;
  std::unordered_map<ir::Var, Id> values_;
  std::unordered_map<ir::Buffer, Variable> variables_;
  std::vector<Loop> loops_;
  bool is_reachable_ = true;
};

}  // namespace stratir::codegen::spirv
