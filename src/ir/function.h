#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "ir/stmt.h"

namespace stratir::ir {

/// How far a function has been lowered. Only the pipeline raises it, and the verifier holds it to these.
enum class Level : uint8_t {
  blocks,   ///< Anything that a script can say.
  loops,    ///< No blocks. Each buffer is placed, and shrunk to what its owner touches.
  kernels,  ///< Kernels in the form of `ir/kernel.h`, flat buffers of scalars, planned memory, no allreduce.
  legal,    ///< Only the types, vector widths and operations that the target has.
};

/// A scalar, a bare pointer, or a tensor. A tensor's `var` is its buffer's `data`.
struct Param {
  Var var;
  Buffer buffer{};
};

/// A variable that stands in a parameter's shape, strides or offset, and is no parameter itself, is a symbolic size.
struct Function {
  std::string name = "main";  ///< The exported name: a script's `global_symbol`, by default the function's own.
  std::vector<Param> params{};
  Stmt body{};
  DType return_type{};
  bool is_private = false;
  Dict attrs{};  ///< A key that a script starts with "tir." is held with "tirx.".
  Level level = Level::blocks;
  /// Until this is set, the threads of a block advance together, statement by statement.
  bool explicit_barriers = false;
  Span span{};

  [[nodiscard]] Function with_body(Stmt new_body) const;
  [[nodiscard]] bool noalias() const;
};

struct Module {
  struct Entry {
    std::string key;  ///< What siblings call it, and what the module is indexed by.
    Function function;
  };
  std::vector<Entry> functions{};
  Dict attrs{};

  [[nodiscard]] const Function* find(std::string_view key) const;
};

[[nodiscard]] std::string_view name_of(Level level);

}  // namespace stratir::ir
