#include "sim/finding.h"

namespace stratir::sim {
namespace {

std::string label_of(const Actor& actor) { return actor.action.empty() ? "" : cat(actor.action, " here"); }

}  // namespace

std::string_view name_of(Finding::Kind kind) {
  switch (kind) {
    case Finding::Kind::race:
      return "race";
    case Finding::Kind::out_of_bounds:
      return "out_of_bounds";
    case Finding::Kind::unwritten_read:
      return "unwritten_read";
    case Finding::Kind::copy_in_flight:
      return "copy_in_flight";
    case Finding::Kind::misaligned_access:
      return "misaligned_access";
    case Finding::Kind::divergent_barrier:
      return "divergent_barrier";
    case Finding::Kind::absent_lane:
      return "absent_lane";
    case Finding::Kind::division_by_zero:
      return "division_by_zero";
    case Finding::Kind::oversized_shift:
      return "oversized_shift";
    case Finding::Kind::cast_out_of_range:
      return "cast_out_of_range";
    case Finding::Kind::endless_loop:
      return "endless_loop";
  }
  STRATIR_UNREACHABLE();
}

Error to_error(const Finding& finding) {
  const Span& span = finding.actor.span;
  Error error = Error(span, finding.cause).label(label_of(finding.actor)).help(finding.help);
  const Span other = finding.other ? finding.other->span : Span{};
  if (!other || (other.begin == span.begin && other.end == span.end)) return error;
  return std::move(error).also(other, label_of(*finding.other));
}

}  // namespace stratir::sim
