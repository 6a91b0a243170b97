#include "memory/placement/fresh_buffers.h"

#include <algorithm>
#include <unordered_map>

#include "memory/lifetimes.h"
#include "memory/placement/carried_values.h"
#include "memory/tenants.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// The shared buffers that one loop keeps alive beside another of them, though their uses in a trip come in turn.
std::unordered_map<Var, int> find_candidates(const Outline& outline) {
  std::vector<const Outline::Storage*> shared;
  for (const Outline::Storage& storage : outline.storages()) {
    if (is_shared(storage.scope) && storage.step != none && !storage.uses.empty()) shared.push_back(&storage);
  }
  const auto first = [&](const Outline::Storage* storage) { return outline.uses()[storage->uses.front()].step; };
  const auto last = [&](const Outline::Storage* storage) { return outline.uses()[storage->uses.back()].step; };
  std::unordered_map<Var, int> candidates;
  for (const Outline::Storage* storage : shared) {
    const int loop = carrying_loop(outline, storage->step, first(storage), storage->scope);
    if (loop == none || !outline.is_within(last(storage), loop)) continue;
    const auto takes_turns = [&](const Outline::Storage* other) {
      return (last(other) < first(storage) && last(other) >= loop) ||
             (first(other) > last(storage) && outline.is_within(first(other), loop));
    };
    if (std::any_of(shared.begin(), shared.end(), takes_turns)) candidates.emplace(storage->data, storage->step);
  }
  return candidates;
}

/// The innermost of the wanted loops on whose trips the buffer starts afresh, or null.
Stmt fresh_loop(Footprints& footprints, const Temporary& temporary, FunctionRef<bool(const Stmt&)> wanted) {
  const Frame* common = temporary.uses.front().frame;
  for (const Use& use : temporary.uses) common = &common_frame(*common, *use.frame);
  std::vector<const Frame*> loops = frames_between(*temporary.frame, *common);
  std::erase_if(loops, [&](const Frame* frame) { return !frame->loop.as<For>() || !wanted(frame->loop); });
  if (loops.empty()) return {};
  const int depth =
      depth_of_self_contained_trips(footprints, temporary, temporary.home_in(*common, common->order).owner_axes);
  Stmt loop;
  for (const Frame* frame : loops) {
    if (frame->depth <= depth) loop = frame->loop;
  }
  return loop;
}

}  // namespace

Stmt sink_fresh_buffers(const Function& function, const Outline& outline) {
  const std::unordered_map<Var, int> candidates = find_candidates(outline);
  if (candidates.empty()) return outline.root();
  Footprints footprints(function.with_body(outline.root()));
  TenantRewriter rewriter(outline);
  for (const Temporary& temporary : footprints.temporaries()) {
    const auto candidate = candidates.find(temporary.buffer()->data);
    const Stmt loop = candidate == candidates.end() ? Stmt() : fresh_loop(footprints, temporary, &goes_round);
    if (!loop) continue;
    rewriter.remove(candidate->second);
    rewriter.insert_before(outline.definition_of(loop.get<For>().var) + 1, temporary.allocation);
  }
  return rewriter.rewrite(outline.root());
}

Function sink_into_loops(const Function& function, FunctionRef<bool(const Stmt&)> wanted) {
  const Outline outline(function.body);
  Footprints footprints(function);
  TenantRewriter rewriter(outline);
  for (const Temporary& temporary : footprints.temporaries()) {
    // All the blocks of a kernel have one global buffer between them.
    const bool may_move = !temporary.uses.empty() &&
                          (temporary.buffer()->scope != Scope::global || temporary.uses.front().frame->axes == 0);
    const Stmt loop = may_move ? fresh_loop(footprints, temporary, wanted) : Stmt();
    if (!loop) continue;
    rewriter.remove(outline.storages()[outline.storage_of(temporary.buffer()->data)].step);
    rewriter.insert_before(outline.definition_of(loop.get<For>().var) + 1, temporary.allocation);
  }
  return rewriter.rewrite(function);
}

}  // namespace stratir::memory
