#pragma once
#include <string_view>

#include "ir/fwd.h"

/// What a C compiler does badly, or only at a level of optimisation that is slow to compile. Level: kernels in and out.
namespace stratir::codegen {

/// Runs the trips of plain loops in the lanes of vectors. It takes the innermost loop that `plan_loop` accepts, which
/// for a matmul is the one around the reduction.
///
///     for j in range(70): Y[j] = X[j]    ->    for j in range(4): Y[ramp(j * 16, 1, 16)] = X[ramp(j * 16, 1, 16)]
///                                              Y[ramp(64, 1, 6)] = X[ramp(64, 1, 6)]
[[nodiscard]] ir::Function vectorize_plain_loops(const ir::Function& kernel, const Target& target);

/// Where consecutive stores gather vectors from the columns of one square, loads its rows and shuffles them instead.
///
///     Y[ramp(0, 1, 4)] = X[ramp(0, n, 4)];  Y[ramp(4, 1, 4)] = X[ramp(1, n, 4)];  and two more
[[nodiscard]] ir::Function transpose_in_registers(const ir::Function& kernel, const Target& target);

/// Gives the places that a loop updates on every trip a local copy, which is read before the loop and written after.
///
///     for k: C[j] += A[k]    ->    held = C[j]; for k: held += A[k]; C[j] = held
[[nodiscard]] ir::Function hold_accumulators(const ir::Function& kernel);

/// Compares lane numbers in 32 bits, since a mask of 64-bit lanes would halve every vector that it guards.
///
///     ramp(i, 1, 16) < n    ->    ramp(0, 1, 16) < int32(min(max(n, i - 1), i + 16) - i)
[[nodiscard]] ir::Function narrow_lane_tests(const ir::Function& kernel);

/// Marks short loops with small bodies as unrolled, so that the arrays that they index can stay in registers.
/// One that would lose its registers by that gets the annotation `stays_rolled_key`.
[[nodiscard]] ir::Function mark_short_loops(const ir::Function& kernel, const Target& target);
inline constexpr std::string_view stays_rolled_key = "stays_rolled";

/// While a loop goes over one dense panel of a large input again and again, fetches the next panel into the cache.
/// A matmul whose weights come from memory then never waits for them.
///
///     for j: for i: for k: ... W[j, k, :]    ->    for j: for i: for k: prefetch(a part of W[j + 1]); ... W[j, k, :]
[[nodiscard]] ir::Function prefetch_panels(const ir::Function& kernel, const Target& target);

/// Where a row is passed over several times, as in a softmax, memory would idle during the pass that computes longest.
/// That pass fetches the next row, and the place of this row's results.
[[nodiscard]] ir::Function prefetch_rows(const ir::Function& kernel, const Target& target);

}  // namespace stratir::codegen
