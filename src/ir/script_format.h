#pragma once
#include <iterator>

#include "ir/operators.h"

/// What the printer and the parser agree on.
namespace stratir::ir {

/// Grows when printed text would mean something else to an older parser. A lowered function has it as "stratir.format".
inline constexpr int script_format = 1;

/// What follows "T." in the spelling that makes a node as it is, with nothing folded.
[[nodiscard]] constexpr std::string_view node_name_of(BinaryOp op) {
  constexpr std::string_view names[] = {
      "Add",        "Sub",    "Mul",    "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max", "BitwiseAnd", "BitwiseOr",
      "BitwiseXor", "LShift", "RShift", "EQ",  "NE",  "LT",       "LE",       "GT",  "GE",  "And",        "Or"};
  static_assert(std::size(names) == static_cast<size_t>(BinaryOp::logical_or) + 1);
  return names[static_cast<size_t>(op)];
}

}  // namespace stratir::ir
