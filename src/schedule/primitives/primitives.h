#pragma once
#include <optional>
#include <string>
#include <vector>

#include "schedule/program.h"

/// Each of these edits `program` and keeps its meaning, or throws a `Refusal`. The sites are those of its tree, and a
/// buffer is one that the block reads or writes, as the name says. docs/schedules.md says what each does.
namespace stratir::schedule {

using Places = std::vector<Place>;

/// `lambda i, j: (j // 4, i, j % 4)`.
struct IndexMap {
  std::vector<ir::Var> params;
  ir::Exprs results;

  /// Refuses another number of indices. The results take the type of the indices.
  [[nodiscard]] ir::Exprs operator()(const ir::Exprs& indices) const;
};

// A null factor is inferred.
Places split(Program& program, const Site& loop, ir::Exprs factors, bool keep_units, bool without_predicate);
Place fuse(Program& program, const Sites& loops, bool keep_units);
Places loop_partition(Program& program, const Site& loop, ir::Exprs factors, bool keep_units);
Place merge(Program& program, const Sites& loops);
void reorder(Program& program, const Sites& loops);
Place add_unit_loop(Program& program, const Site& site);
/// `axis` counts for thread loops only.
void set_loop_kind(Program& program, const Site& loop, ir::LoopKind kind, ir::ThreadAxis axis = {});

Place cache_read(Program& program, const Site& block, const ir::Buffer& read, ir::Scope scope, const Sites& consumers);
Place cache_write(Program& program, const Site& block, const ir::Buffer& written, ir::Scope scope,
                  const Sites& consumers);
Places cache_inplace(Program& program, const Site& block, const ir::Buffer& read, ir::Scope scope);
/// A `limit` of zero holds whole rows. Gives the copy, if one is needed.
Places cache_rows(Program& program, Sites blocks, const ir::Buffer& buffer, const std::vector<int64_t>& columns,
                  ir::Scope scope, int64_t limit);
Place cache_term(Program& program, const Site& block, const std::vector<int64_t>& axes, bool strips_casts);
// `innermost` may be null.
Place pack_read(Program& program, const Site& block, const ir::Buffer& read, const Site& loop, const Site* innermost);
Place pack_write(Program& program, const Site& block, const ir::Buffer& written, const Site& loop,
                 const Site* innermost);
Place reindex(Program& program, const Site& block, const ir::Buffer& buffer, bool is_write);
Place reindex_cache(Program& program, const Site& block, const ir::Buffer& buffer, bool is_write, ir::Scope scope,
                    const IndexMap& layout);

// `index` is a place in the loop's body, or -1 for the last that is allowed, or -2 for the first.
void compute_at(Program& program, const Site& block, const Site& loop, bool keep_unit_loops, int64_t index);
void reverse_compute_at(Program& program, const Site& block, const Site& loop, bool keep_unit_loops, int64_t index);
void compute_inline(Program& program, const Site& block);
/// `producer` may be null if the block has no other.
void reverse_compute_inline(Program& program, const Site& block, const Site* producer);

Place decompose_reduction(Program& program, const Site& block, const Site& loop);
Place isolate_sum(Program& program, const Site& block);
Place rfactor(Program& program, const Site& loop, int64_t factor_axis);

void set_scope(Program& program, const Site& block, const ir::Buffer& written, ir::Scope scope);
void storage_align(Program& program, const Site& block, const ir::Buffer& written, int64_t axis, int64_t factor,
                   int64_t offset);
void annotate(Program& program, const Site& site, const std::string& key, const Value& value);
void unannotate(Program& program, const Site& site, const std::string& key);

void transform_layout(Program& program, const Site& block, const ir::Buffer& buffer, const IndexMap& layout,
                      const std::optional<IndexMap>& pad_value, bool assume_injective);
void transform_block_layout(Program& program, const Site& block, const IndexMap& layout);
void reorder_axes(Program& program, const Site& block, const std::vector<int64_t>& order);
void pad_einsum(Program& program, const Site& block, const std::vector<int64_t>& padding);
void simplify_indices(Program& program, const Site& block);
void infer_blocks(Program& program);
Place copy_loop_for(Program& program, const Site& loop, const ir::Expr& condition);
Places branch_on_size(Program& program, const Sites& blocks, const std::vector<int64_t>& axes,
                      const std::vector<int64_t>& limits);
Place blockize(Program& program, const Site& loop, bool keep_units);
Place blockize(Program& program, const Sites& blocks, bool keep_units);

}  // namespace stratir::schedule
