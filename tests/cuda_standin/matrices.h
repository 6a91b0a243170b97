#pragma once
#include "interface.h"

namespace standin {

/// Runs one `mma.sync` or `ldmatrix` for a warp, as the PTX manual describes them. It shares no code with the compiler.
/// `operands[lane][n]` points to that lane's %n. It gives what is wrong with the instruction, or null.
const char* run_matrix_instruction(const char* text, void** const* operands, Bits shared_window);

}  // namespace standin
