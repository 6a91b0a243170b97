#include "schedule/primitives/building.h"

namespace stratir::schedule {

using namespace ir;

void simplify_indices(Program& program, const Site& block) {
  if (!block.children().empty()) refuse(block, cat(block, " holds other blocks"));
  Facts facts(program.tree(), block);
  const Stmt simple = rewrite_accesses(block.stmt, [&](Buffer& /*buffer*/, Exprs& indices) {
    for (Expr& index : indices) {
      // An axis with one value keeps its name where it stands alone.
      if (index.as_var() || index.reads_memory() || index.dtype().is_vector()) continue;
      index = facts.tidy(index);
      const auto* converted = index.as<Cast>();
      const bool is_same_number =
          converted && converted->value.as_var() && converted->value.dtype().is_signed() &&
          converted->value.dtype().bits >= 32 &&
          (index.dtype() == dtypes::i64 ||
           (index.dtype() == dtypes::i32 && facts.bounds(converted->value).within(0, INT32_MAX)));
      if (is_same_number) index = Expr(converted->value);
    }
  });
  program.replace(block, Stmt(program.tree().with_inferred_regions(simple.get<Block>()), block.stmt.span()));
}

}  // namespace stratir::schedule
