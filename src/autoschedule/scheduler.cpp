#include "autoschedule/scheduler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "schedule/analysis/dataflow.h"
#include "schedule/refusal.h"

namespace stratir::autoschedule {

int64_t Scheduler::choose(const Handle& block, std::string_view name, std::vector<int64_t> options, int64_t fallback) {
  return knobs_.choose(cat(this->block(block).name, ".", name), std::move(options), fallback);
}

bool Scheduler::attempt(FunctionRef<void()> rule) {
  static const bool shows_refusals = std::getenv("STRATIR_SHOW_REFUSALS") != nullptr;
  const schedule::Schedule::Mark before = schedule_.mark();
  std::string reason;
  try {
    rule();
    return true;
  } catch (const schedule::Refusal& refusal) {
    reason = refusal.reason;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::schedule) throw;
    reason = error.cause();
  }
  if (shows_refusals) std::fprintf(stderr, "autoschedule: %s\n", reason.c_str());
  schedule_.roll_back(before);
  return false;
}

void Scheduler::decline(std::string reason) { schedule::refuse(std::move(reason)); }

const Site* Scheduler::root() const {
  return tree().sites().empty() || !tree().sites().front().block() ? nullptr : &tree().sites().front();
}

const Site& Scheduler::site(const Handle& handle) const {
  const Site* found = schedule_.find(handle);
  if (!found) decline("a block or a loop no longer exists");
  return *found;
}

Handle Scheduler::handle(const Site& site) {
  if (Handle known = schedule_.handle_of(site)) return known;
  const auto is_namesake = [&](const Site& other) {
    return &other != &site && other.block() && other.block()->name == site.block()->name;
  };
  if (site.loop()) {
    const Sites leaves = site.leaves();
    const auto inner = std::find_if(leaves.begin(), leaves.end(), [](const Site* leaf) { return leaf->block(); });
    if (inner != leaves.end()) apply("get_loops", {handle(**inner)});
  } else if (site.block() && std::none_of(tree().sites().begin(), tree().sites().end(), is_namesake)) {
    apply("get_block", {Value(site.block()->name)});
  } else if (site.block() && site.parent) {
    apply("get_child_blocks", {handle(site.scope())});
  }
  Handle found = schedule_.handle_of(site);
  if (!found) decline(cat("no look-up leads to ", site));
  return found;
}

Handles Scheduler::handles(const Sites& sites) {
  Handles found;
  for (const Site* one : sites) {
    if (one->block() || one->loop()) found.push_back(handle(*one));
  }
  return found;
}

Handles Scheduler::blocks() { return root() ? handles(root()->leaves()) : Handles(); }

Handles Scheduler::producers(const Handle& block) { return handles(schedule::producers_of(site(block))); }

Handles Scheduler::consumers(const Handle& block) { return handles(schedule::consumers_of(site(block))); }

std::pair<Handle, Handle> Scheduler::split(const Handle& loop, Argument inner) {
  const Handles parts = split_into(loop, {Argument(), std::move(inner)});
  return {parts[0], parts[1]};
}

Handle Scheduler::fuse(const Handles& loops) { return loops.size() == 1 ? loops[0] : apply("fuse", {list(loops)})[0]; }

void Scheduler::reorder(const Handles& loops) {
  const auto is_outside = [&](const Handle& a, const Handle& b) { return site(a).order < site(b).order; };
  if (!std::is_sorted(loops.begin(), loops.end(), is_outside)) apply("reorder", {list(loops)});
}

Handle Scheduler::cache_read(const Handle& block, Argument buffer, const char* scope, const Handles& consumers) {
  return apply("cache_read", {block, std::move(buffer), scope, consumers.empty() ? Argument() : list(consumers)})[0];
}

Handle Scheduler::cache_write(const Handle& block, Argument buffer, const char* scope) {
  return apply("cache_write", {block, std::move(buffer), scope})[0];
}

void Scheduler::compute_at(const Handle& block, const Handle& loop, bool keep_unit_loops, int index) {
  apply("compute_at", {block, loop, keep_unit_loops, index});
}

void Scheduler::reverse_compute_at(const Handle& block, const Handle& loop, bool keep_unit_loops, int index) {
  apply("reverse_compute_at", {block, loop, keep_unit_loops, index});
}

Handle Scheduler::decompose_reduction(const Handle& block, const Handle& loop) {
  return apply("decompose_reduction", {block, loop})[0];
}

void Scheduler::annotate(const Handle& where, const char* key, Argument value) {
  apply("annotate", {where, key, std::move(value)});
}

}  // namespace stratir::autoschedule
