#pragma once
#include "te/signature.h"

namespace stratir::te {

/// A function of blocks that computes the tensors among `arguments`: one nest of loops for each operation, ready to be
/// scheduled. Tensors that are not arguments become buffers of the root block.
[[nodiscard]] ir::Function create_function(const std::vector<Argument>& arguments);

}  // namespace stratir::te
