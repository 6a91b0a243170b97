#include <algorithm>

#include "sim/machine.h"

namespace stratir::sim {
namespace {

using Kind = Finding::Kind;

/// Past this many unspecified values from one place, the later ones are told without their thread and index.
constexpr int max_origins_of_site = 1 << 12;

std::string coordinates(const std::array<int64_t, 3>& place, Axes wide) {
  if ((wide & 0b110) == 0) return cat(place[0]);
  return cat("(", place[0], ", ", place[1], (wide & 0b100) != 0 ? cat(", ", place[2]) : "", ")");
}

std::string element_of(const std::string& buffer, const std::vector<int64_t>& index) {
  return index.empty() ? cat("'", buffer, "'") : cat("'", buffer, "' at [", join(index), "]");
}

const char* action_of(Stamp stamp) {
  return (stamp & stamps::read) != 0 ? "reads" : (stamp & stamps::atomic) != 0 ? "updates atomically" : "writes";
}

}  // namespace

Actor Machine::actor_at(int site, std::string action, uint32_t lane, int64_t block) const {
  Actor actor{program_.sites[site].span, std::move(action), in_kernel_};
  if (in_kernel_) {
    actor.block = geometry_.position(block, ir::ThreadAxis::block_x);
    actor.thread = geometry_.position(thread_of_[lane], ir::ThreadAxis::thread_x);
  } else if (region_) {
    actor.block[0] = block + static_cast<int64_t>(values(region_->b)[0]);
  }
  return actor;
}

std::string Machine::name_of(const Actor& actor) const {
  if (!region_) return "the program";
  if (!in_kernel_) return cat("iteration ", program_.sites[region_->site].text, " = ", actor.block[0]);
  const Axes wide = geometry_.wide_axes();
  return cat("thread ", coordinates(actor.thread, wide >> 3), " of block ", coordinates(actor.block, wide));
}

Machine::Event Machine::event(Kind kind, int site, uint32_t lane, std::string detail) const {
  Event result{kind, site, actor_at(site, "", lane, static_cast<int64_t>(block_starts_.size()) - 1)};
  result.who = name_of(result.actor);
  result.detail = std::move(detail);
  return result;
}

Machine::Event Machine::event(Kind kind, const Instruction& access, uint32_t lane, std::string detail) {
  Event result = event(kind, access.site, lane, std::move(detail));
  result.actor.action = kind == Kind::unwritten_read ? "reads" : "accesses";
  for (const Access::Dimension& dimension : program_.accesses[access.number].dimensions) {
    result.index.push_back(static_cast<int64_t>(values(dimension.index)[lane]));
  }
  return result;
}

Machine::Taint Machine::taint_of(Kind kind, int site, FunctionRef<Event()> make) {
  auto& [count, last] = origins_by_site_[{kind, site}];
  if (count > max_origins_of_site) return last;
  origins_.push_back(make());
  if (++count > max_origins_of_site) {
    Event& vague = origins_.back();
    vague.actor.in_kernel = false;
    vague.who = in_kernel_ ? "a thread" : "the program";
    vague.index.clear();
  }
  return last = static_cast<Taint>(origins_.size() - 1);
}

bool Machine::is_news(Kind kind, int site) {
  const Site& place = program_.sites[site];
  return !reported_.contains({kind, place.span.line(), place.text});
}

void Machine::report(const Event& event, std::optional<Actor> other) {
  const Site& site = program_.sites[event.site];
  if (!reported_.insert({event.kind, site.span.line(), site.text}).second) return;
  Finding finding{.kind = event.kind, .index = event.index, .actor = event.actor, .other = std::move(other)};
  const std::string element = element_of(site.text, event.index);
  const std::string& who = event.who;
  const std::string& detail = event.detail;
  if (event.kind <= Kind::misaligned_access) finding.buffer = site.text;
  switch (event.kind) {
    case Kind::race:
      finding.cause = cat("race on ", element, ": ", who, " ", event.actor.action, " and ", detail);
      break;
    case Kind::out_of_bounds:
      finding.cause = cat(who, " accesses ", element, ", which is out of bounds: ", detail);
      finding.help = "guard the access with a condition, or clamp the index";
      break;
    case Kind::unwritten_read:
      finding.cause = cat(who, " reads ", element, ", which was never written");
      if (!detail.empty()) append(finding.cause, ": its bytes still hold '", detail, "'");
      finding.help = "store a value there first, or leave the element out";
      break;
    case Kind::copy_in_flight:
      finding.cause = cat(who, " ", event.actor.action, " ", element, " before the wait for the copy to it that ",
                          detail, " has started");
      finding.help = "commit the copy's group with T.ptx_commit_group, and wait for it with T.ptx_wait_group first";
      break;
    case Kind::misaligned_access:
      finding.cause = cat(who, " makes a misaligned access to ", element, ": ", detail);
      finding.help = "start it at a multiple of its size";
      break;
    case Kind::divergent_barrier:
      finding.cause = cat("divergent barrier: ", who, " ", detail);
      finding.help = "move it out of the condition, or make the condition the same for all threads";
      break;
    case Kind::absent_lane:
      finding.cause = event.actor.action == "waits" ? cat("absent lane: ", who, " ", detail)
                                                    : cat(who, " shuffles from lane ", detail,
                                                          ", which is absent: it takes no part in the shuffle");
      finding.help = "shuffle before the condition, with all lanes of the mask";
      break;
    case Kind::division_by_zero:
      finding.cause = cat("integer division by zero in ", who, site.text.empty() ? "" : cat(": ", site.text, " is 0"));
      finding.help = "choose another value with T.if_then_else where the divisor is 0";
      break;
    case Kind::oversized_shift:
      finding.cause = cat("oversized shift: ", who, " shifts ", detail, " bits");
      finding.help = "keep the count from 0 up to, but not including, the width of the type";
      break;
    case Kind::cast_out_of_range:
      finding.cause = cat(who, " casts ", detail, ", which is out of its range");
      finding.help = "clamp the value before the cast";
      break;
    case Kind::endless_loop:
      finding.cause = cat("a while loop is past its step budget: ", who, " is still in it after ", detail, " steps");
      finding.help = "if the loop does end, raise step_budget";
      break;
  }
  if (!event.help.empty()) finding.help = event.help;
  findings_.push_back(std::move(finding));
  if (std::cmp_greater_equal(findings_.size(), options_.max_findings)) throw Enough{};
}

void Machine::report_use(Taint taint, int site, uint32_t lane) {
  if (!is_news(origins_[taint].kind, origins_[taint].site)) return;
  report(origins_[taint], actor_at(site, "the value is used", lane, static_cast<int64_t>(block_starts_.size()) - 1));
}

void Machine::report_bounds(const Instruction& instruction, uint32_t lane, int64_t offset) {
  if (!is_news(Kind::out_of_bounds, instruction.site)) return;
  const Access& access = program_.accesses[instruction.number];
  std::string detail = cat("it lies at byte ", offset, " of '", program_.storages[access.storage].name, "', which has ",
                           places_[access.storage].bytes, " bytes");
  for (size_t axis = access.dimensions.size(); axis-- > 0;) {
    const auto index = static_cast<int64_t>(values(access.dimensions[axis].index)[lane]);
    const auto extent = static_cast<int64_t>(values(access.dimensions[axis].extent)[lane]);
    if (index < 0 || index >= extent) detail = cat("axis ", axis, " has the extent ", extent);
  }
  report(event(Kind::out_of_bounds, instruction, lane, detail));
}

void Machine::report_race(const Transfer& transfer, uint32_t lane, Stamp rival) {
  if (!is_news(Kind::race, transfer.instruction.site)) return;
  const auto block = std::upper_bound(block_starts_.begin(), block_starts_.end(), rival) - block_starts_.begin() - 1;
  const Site& other_site = program_.sites[stamps::site(rival)];
  const Actor other = actor_at(stamps::site(rival), action_of(rival), stamps::thread(rival), block);
  Event race = event(Kind::race, transfer.instruction, lane, cat(name_of(other), " ", other.action));
  race.actor.action = action_of(transfer.stamp);
  if (other_site.text != program_.sites[race.site].text)
    append(race.detail, " the same bytes as '", other_site.text, "'");
  if (!transfer.order.in_other_block(rival)) {
    race.detail += ", with no barrier between them";
    race.help = "read into a local value in one statement and write in the next, or use an atomic";
    if (other.span.begin != race.actor.span.begin && other.span.line() != race.actor.span.line()) {
      race.help = "put a barrier between the two";
    }
  } else {
    append(race.detail, ", and ", in_kernel_ ? "the blocks of a launch" : "the iterations of a parallel loop",
           " have no order");
    race.help = "give each its own element, or use an atomic such as T.atomic_add";
  }
  report(race, other);
}

void Machine::report_absent(Kind kind, int site, uint32_t present, uint32_t absent, std::string_view what) {
  if (!is_news(kind, site)) return;
  Event other = event(kind, site, absent);
  other.actor.action = "never arrives";
  Event waiting = event(kind, site, present, cat("waits for ", other.who, ", which does not reach ", what));
  waiting.actor.action = "waits";
  report(waiting, other.actor);
}

}  // namespace stratir::sim
