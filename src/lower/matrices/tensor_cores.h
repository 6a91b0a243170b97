#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// Gives TVM's calls for tensor cores the addresses of elements, in place of pointers and offsets into the views of a
/// block. The indices then survive the removal of the views. Level: blocks.
///
///     ptx_ldmatrix(..., S.access_ptr("r"), S.strides[0] * r + c)    ->    ptx_ldmatrix(..., address_of(S[r, c]), 0)
[[nodiscard]] ir::Function address_matrices(const ir::Function& function);

/// Writes those calls as loads and stores of each thread's own elements, around `warp_mma` and `warp_load_matrix`.
/// A `wmma` fragment becomes a local buffer. Level: no blocks, before buffers are placed.
///
///     tvm_load_matrix_sync(F, 16, 16, 16, i, address_of(S[r, c]), 64, "row_major")
///         ->    for t in threadIdx.x: F[i, 0:8] = warp_load_matrix(S[r + t % 16, c + t // 16 * 8 : +8], 4, False)
[[nodiscard]] ir::Function lower_tensor_cores(const ir::Function& function);

/// Refuses what the target's tensor cores cannot do, and a block that is no whole number of warps. Level: unified
/// kernels.
void check_tensor_cores(const ir::Function& function, const Target& target);

[[nodiscard]] bool has_fragment_calls(const ir::Function& function);

}  // namespace stratir::lower
