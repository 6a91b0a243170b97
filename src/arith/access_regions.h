#pragma once
#include <vector>

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace stratir::arith {

/// One region for each buffer, in the order of first access.
struct AccessRegions {
  std::vector<ir::Region> reads;
  std::vector<ir::Region> writes;
};

/// The buffer whose `data` this is, or a null one.
using BufferOfData = FunctionRef<ir::Buffer(const ir::Var&)>;

/// What a block's init and body touch, written over its axes and what is defined outside it. Its own `reads` and
/// `writes` are not looked at, and those of the blocks within it are trusted. Buffers that the block declares are left
/// out, an access through a view counts for the buffer behind it, and a block with an init does not read what it
/// writes. A pointer stands for the whole of its buffer, if `buffer_of` is given and knows it.
///
///     for k in range(4): B[vi] += A[vi * 4 + k]    ->    reads B[vi], A[vi * 4 : vi * 4 + 4]; writes B[vi]
[[nodiscard]] AccessRegions infer_regions(const ir::Block& block, BufferOfData buffer_of = {});

[[nodiscard]] ir::Region whole_region(const ir::Buffer& buffer);

}  // namespace stratir::arith
