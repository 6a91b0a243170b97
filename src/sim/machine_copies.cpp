#include <cstring>

#include "sim/machine.h"

namespace stratir::sim {

void Machine::watch_copies(const Instruction& instruction, const Lanes& active) {
  const Access& access = program_.accesses[instruction.number];
  if (access.is_async && copies_.cells.empty()) {
    copies_.cells.resize(places_.size());
    copies_.queues.resize(lane_count_);
  }
  if (copies_.cells.empty() || (copies_.cells[access.storage].empty() && !access.is_async)) return;
  std::vector<CopiesInFlight::Cell>& cells = copies_.cells[access.storage];
  const Place& place = places_[access.storage];
  const Memory& memory = *place.memory;
  if (cells.size() < memory.cells) cells.resize(memory.cells);
  const int bytes = access.dtype.bytes();
  for (const uint32_t lane : active) {
    const Word offset = values(instruction.a)[lane];
    if (offset == nowhere) continue;
    const size_t at = place.start(lane) + offset;
    for (size_t cell = at >> memory.cell_shift; cell < (at + bytes) >> memory.cell_shift; ++cell) {
      // Two copies of one instruction are left to the race checker, since neither value is stored yet.
      const bool is_met = cells[cell].count > 0 && stamps::time(cells[cell].started) != stamps::time(now_);
      if (is_met && !(access.is_async && std::memcmp(memory.data + at, &values(instruction.b)[lane], bytes) == 0)) {
        report_copy(instruction, lane, cells[cell].started);
      }
      if (!access.is_async) continue;
      cells[cell] = {stamps::at(now_, instruction.site) | thread_of_[lane], cells[cell].count + 1};
      copies_.queues[lane].copies.push_back({access.storage, cell, copies_.queues[lane].commits});
    }
  }
  if (access.is_async) advance();
}

void Machine::commit_copies(const Lanes& active) {
  if (copies_.queues.empty()) return;
  for (const uint32_t lane : active) ++copies_.queues[lane].commits;
}

void Machine::wait_for_copies(const Instruction& instruction, const Lanes& active) {
  if (copies_.queues.empty()) return;
  // To other threads a copy is a write at the time of the wait, so a barrier before the wait does not order it.
  const Stamp now = advance();
  for (const uint32_t lane : active) {
    auto& [copies, commits] = copies_.queues[lane];
    const int64_t first_left = commits - std::max<int64_t>(static_cast<int64_t>(values(instruction.a)[lane]), 0);
    for (; !copies.empty() && copies.front().group < first_left; copies.pop_front()) {
      const CopiesInFlight::Copy& copy = copies.front();
      CopiesInFlight::Cell& cell = copies_.cells[copy.storage][copy.cell];
      --cell.count;
      places_[copy.storage].memory->shadow.written(copy.cell) =
          stamps::at(now, stamps::site(cell.started)) | thread_of_[lane];
    }
  }
}

void Machine::report_copy(const Instruction& instruction, uint32_t lane, Stamp started) {
  if (!is_news(Finding::Kind::copy_in_flight, instruction.site)) return;
  const Actor copier = actor_at(stamps::site(started), "starts the copy", stamps::thread(started),
                                static_cast<int64_t>(block_starts_.size()) - 1);
  Event early = event(Finding::Kind::copy_in_flight, instruction, lane, name_of(copier));
  early.actor.action = instruction.op == Op::load ? "reads" : "writes";
  report(early, copier);
}

}  // namespace stratir::sim
