#pragma once
#include <cstddef>
#include <optional>
#include <string>

#include "interface.h"

namespace standin {

struct Failure {
  Fault fault;
  std::string what;
};

/// Runs a grid, block after block, with the threads of a block as fibres. A thread runs until it must wait, and the
/// order of the threads turns round from one wait to the next, so that a missing barrier shows. One call at a time.
[[nodiscard]] std::optional<Failure> run_grid(const Kernel& kernel, Index grid, Index block,
                                              size_t dynamic_shared_bytes, void** arguments);

}  // namespace standin
