#pragma once
#include <optional>
#include <string>

#include "schedule/program.h"

namespace stratir::schedule {

/// The first of `regions` that shares the memory of `buffer`, or null.
[[nodiscard]] const ir::Region* find_region(const std::vector<ir::Region>& regions, const ir::Buffer& buffer);
/// The leaves of a scope or a loop that do so, in program order.
[[nodiscard]] Sites writers_of(const Site& within, const ir::Buffer& buffer);
[[nodiscard]] Sites readers_of(const Site& within, const ir::Buffer& buffer);
/// Whether `expr` loads from a buffer that a leaf of the loop writes.
[[nodiscard]] bool may_change_within(const ir::Expr& expr, const Site& loop);
/// The earlier leaves of its scope that write what a leaf reads or writes, and the later ones that read or write
/// what it writes.
[[nodiscard]] Sites producers_of(const Site& leaf);
[[nodiscard]] Sites consumers_of(const Site& leaf);

[[nodiscard]] bool allocates(const Site& block, const ir::Buffer& buffer);
/// Whether a leaf writes a buffer that outlives its scope.
[[nodiscard]] bool is_output(const Site& leaf);
[[nodiscard]] bool has_axis(const ir::Block& block, ir::AxisKind kind);
/// Whether each branch of `stmt` has a store to the buffer.
[[nodiscard]] bool stores_on_all_paths(const ir::Stmt& stmt, const ir::Buffer& buffer);
/// Whether a reduction carries on from an earlier result: its init reads that, as `O[i] *= scale[i]` does, or may leave
/// it as it was.
[[nodiscard]] bool init_keeps_result(const ir::Block& block);
/// Whether its axes are all spatial, and it reads nothing that it writes.
[[nodiscard]] bool is_elementwise(const Site& leaf);
/// Whether its axes are spatial or reduce, and the latter do not index what it writes. It need not have an init.
[[nodiscard]] bool is_accumulation(const Site& leaf);

/// These refuse a block that is not so. It must also be the only writer of its buffers in its scope.
void require_complete(const Site& block);
void require_reduction(const Site& block);
void require_complete_or_reduction(const Site& block);
/// Refuses a buffer that one of the block's loops allocates, as packing does. An index of it means another element in
/// each trip, so the block's axes do not tell what it holds.
void require_lasting(const Site& block, const ir::Buffer& buffer);
/// Refuses a block whose axes do not tell what it does: it stands under a condition, or uses its loops directly.
void require_self_contained(const Site& block);

/// Whether the earlier writers of `read`, if any, give all of it within the loops that they share with `leaf`.
[[nodiscard]] bool is_covered(const Tree& tree, const Site& leaf, const ir::Region& read);
/// Whether a block that writes `buffer` may need what it held before the block's loops began.
[[nodiscard]] bool reads_old_value(const Tree& tree, const Site& block, const ir::Buffer& buffer);
struct Read {
  const Site* leaf;
  ir::Buffer buffer;
};
[[nodiscard]] std::optional<Read> find_uncovered_read(const Tree& tree, const Site& scope);
/// Refuses a scope in which a read is not covered, or a leaf overwrites what an earlier one reads.
void require_pipeline(Program& program, const Site& scope);

}  // namespace stratir::schedule
