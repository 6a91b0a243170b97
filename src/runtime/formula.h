#pragma once
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/kernel_abi.h"
#include "support/dtype.h"

/// The scalar arithmetic that the host does around launches.
namespace stratir::runtime {

/// A scalar whose type is known from elsewhere. Bools and pointers are integers, and a uint64 is held by its bits.
union Number {
  int64_t integer;
  double real;
};

[[nodiscard]] Slot to_slot(DType dtype, Number value);
[[nodiscard]] Number from_slot(DType dtype, Slot slot);

/// The position of a term in its plan.
using Formula = int32_t;
inline constexpr Formula no_formula = -1;

/// One operation on up to three earlier terms. None of them traps.
struct Term {
  enum class Op : uint8_t {
    constant,
    variable,  ///< The one numbered `value`.
    element,   ///< Variable `value` + a, where 0 <= a < b.
    cast,
    reinterpret,
    select,
    logical_and,
    logical_or,
    math,  ///< The function that `find_math_function` numbered `value`.
    leading_zeros,
    count_ones,
    // The rest are the IR's binary operators in their order, since the runtime ships without the IR.
    add,
    sub,
    mul,
    div,
    mod,
    floor_div,
    floor_mod,
    min,
    max,
    bit_and,
    bit_or,
    bit_xor,
    shift_left,
    shift_right,
    eq,
    ne,
    lt,
    le,
    gt,
    ge,
  };

  Op op = Op::constant;
  DType dtype;
  Formula a = no_formula;
  Formula b = no_formula;
  Formula c = no_formula;
  Number value{};
  bool saturates = false;  ///< A size stops at the ends of int64, where data would wrap.
};

/// Takes the name that scripts use, such as "sqrt". Gives -1 for an unknown one.
[[nodiscard]] int find_math_function(std::string_view name);
[[nodiscard]] std::string_view math_function_name(int number);

[[nodiscard]] Number evaluate_operation(std::span<const Term> terms, const Term& term, const Number* variables);

[[nodiscard]] inline Number evaluate(std::span<const Term> terms, Formula formula, const Number* variables) {
  const Term& term = terms[formula];
  if (term.op == Term::Op::variable) return variables[term.value.integer];
  return term.op == Term::Op::constant ? term.value : evaluate_operation(terms, term, variables);
}

}  // namespace stratir::runtime
