#pragma once
#include "codegen/cpu/helpers.h"
#include "codegen/text/printer.h"

namespace stratir::codegen {

/// Expressions and stores in C with GNU vectors. A vector of bools is a mask of signed lanes, each 0 or -1.
class CpuExpressionPrinter : public Printer {
 public:
  explicit CpuExpressionPrinter(const ir::Function& kernel);

  [[nodiscard]] static bool is_reserved(std::string_view name);
  [[nodiscard]] static bool has_call(const ir::Call& call, const Target& target);

 protected:
  std::string type(DType dtype) override;
  void print_store(const ir::Store& store) override;

  CpuHelpers& helpers() { return helpers_; }

 private:
  Code print_integer(const ir::Expr& expr) override;
  Code print_float(const ir::Expr& expr) override;
  Code print_cast(const ir::Expr& expr) override;
  Code print_not(const ir::Expr& expr) override;
  Code print_binary(const ir::Expr& expr) override;
  Code print_select(const ir::Expr& expr) override;
  Code print_load(const ir::Expr& expr) override;
  Code print_call(const ir::Expr& expr) override;
  Code print_lanes(const ir::Expr& expr) override;

  Code vector_operation(const ir::Binary& operation);
  /// The mask for a vector of bools, with the width and the lanes of `like`.
  Code print_mask(const ir::Expr& expr, DType like);
  Code convert(DType to, DType from, const Code& value);
  Code bit_cast(DType to, DType from, const Code& value);
  /// The lanes as they are in memory.
  Code load_lanes(const ir::Load& load, DType dtype);
  /// One lane of a vector, as a scalar.
  Code print_lane(const ir::Expr& vector, int lane);
  Code print_math(const ir::Call& call);
  Code print_atomic(const ir::Call& call);
  Code print_extern(const ir::Call& call);

  /// Around the expression in hand, one for each scalar choice and two for each `and` and `or`.
  int logic_depth_ = 0;

  struct Keeper {
    CpuExpressionPrinter* printer;
    void operator()(std::string helper) const { printer->require(std::move(helper)); }
  };
  Keeper keeper_{this};
  CpuHelpers helpers_{keeper_};
};

}  // namespace stratir::codegen
