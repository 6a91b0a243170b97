#pragma once
#include <optional>

#include "schedule/analysis/facts.h"
#include "schedule/program.h"

namespace stratir::schedule {

/// Two leaves that may touch one element, where at least one of them writes it.
struct Conflict {
  const Site* first;
  const Site* second;
  ir::Buffer buffer;
};

/// "block 'B' and block 'C' may touch the same element of 'A'".
void append_text(std::string& out, const Conflict& conflict);

/// A condition on two trips. The first has the loops' own variables, and the second those that the table gives for
/// them.
using Relation = FunctionRef<ir::Expr(const ir::Substitution& second)>;

/// Looks for a conflict between runs of two leaves within one trip of `top`, in trips of their loops that are related.
[[nodiscard]] std::optional<Conflict> find_conflict(const Tree& tree, const Site& top, const Site& first,
                                                    const Site& second, Relation relation);

/// Looks for a conflict between related trips of the loops from `loop` inwards. Blocks are taken at their word: the
/// runs of a block with spatial axes are independent, and so are the runs that compute a value again for its readers.
[[nodiscard]] std::optional<Conflict> find_carried_conflict(Program& program, const Site& loop, Relation relation);

}  // namespace stratir::schedule
