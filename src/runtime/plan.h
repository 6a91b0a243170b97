#pragma once
#include <array>
#include <string>
#include <vector>

#include "runtime/formula.h"
#include "support/span.h"

/// A launch plan is plain data that says how to call one function: what its arguments must be, and what the host does.
namespace stratir::runtime {

/// An extent, a stride or an offset. One that is just a variable takes its value from the first argument to have it.
struct Size {
  Formula formula = no_formula;
  std::string text;
};

struct Parameter {
  enum class Kind : uint8_t { scalar, pointer, tensor };

  std::string name;
  Kind kind = Kind::scalar;
  DType dtype;  ///< Of a scalar or of one element. Void for an untyped pointer.
  std::vector<Size> shape;
  std::vector<Size> strides;  ///< In elements. Empty for dense rows.
  Size offset;                ///< In elements, from the pointer that kernels get to the first element. May be none.
  int alignment = 1;          ///< What the kernels need. An argument that lacks it is copied.
  bool is_used = false;
  bool is_written = false;
  Span span;
};

struct Launch {
  size_t kernel = 0;  ///< In the module's first program.
  std::vector<Formula> arguments;
  std::array<Formula, 3> grid{no_formula, no_formula, no_formula};  ///< None on the CPU, and so for `block`.
  std::array<Formula, 3> block{no_formula, no_formula, no_formula};
  std::vector<Formula> shared_counts;  ///< The elements of each of the kernel's `shared_arrays`.
  /// The kernel counts in 32 bits, so each of these must fit.
  std::vector<Formula> index_bounds;
  /// Programs that hold another form of the kernel alone, or 0 where there is none.
  size_t wide_program = 0;      ///< With 64-bit indices.
  size_t aliasing_program = 0;  ///< For a call in which a written argument overlaps another.
};

struct Step {
  enum class Kind : uint8_t {
    assign,          ///< `variable` = a
    assign_element,  ///< (`variable` + b) = a, where 0 <= b < c
    require,         ///< Fails with `text` unless a.
    allocate,        ///< `variable` = a bytes for the buffer named `text`, until the end of this list of steps.
    branch,          ///< `body` if a, or else `otherwise`.
    loop,            ///< `body` for b values of `variable` from a on.
    while_loop,      ///< `body` while a.
    break_loop,
    continue_loop,
    finish,  ///< Returns a, if there is one.
    launch,  ///< Runs `launches[a]`. What it returns goes to `variable`, unless that is negative.
  };

  Kind kind = Kind::finish;
  int variable = -1;
  Formula a = no_formula;
  Formula b = no_formula;
  Formula c = no_formula;
  std::vector<Step> body{};
  std::vector<Step> otherwise{};
  std::string text{};
  Span span{};
};

struct Plan {
  std::string name;
  std::string key;  ///< In the program that it was built from.
  std::vector<Parameter> parameters;
  DType return_type;
  bool noalias = false;
  /// The type of each variable. The parameters come first, and then the symbolic sizes.
  std::vector<DType> variables;
  size_t symbolic_sizes = 0;
  std::vector<Term> terms;
  std::vector<Launch> launches;
  std::vector<Step> steps;
  Span span;
};

}  // namespace stratir::runtime
