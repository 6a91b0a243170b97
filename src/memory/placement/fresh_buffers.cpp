#include "memory/placement/fresh_buffers.h"

#include <algorithm>
#include <unordered_set>

#include "memory/lifetimes.h"
#include "memory/placement/carried_values.h"
#include "memory/tenants.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// The shared buffers that one loop keeps alive beside another of them, though their uses in a trip come in turn.
std::unordered_set<Var> find_candidates(const Outline& outline) {
  std::vector<const Outline::Storage*> shared;
  for (const Outline::Storage& storage : outline.storages()) {
    if (is_shared(storage.scope) && storage.step != none && !storage.uses.empty()) shared.push_back(&storage);
  }
  const auto first = [&](const Outline::Storage* storage) { return outline.uses()[storage->uses.front()].step; };
  const auto last = [&](const Outline::Storage* storage) { return outline.uses()[storage->uses.back()].step; };
  std::unordered_set<Var> candidates;
  for (const Outline::Storage* storage : shared) {
    const int loop = carrying_loop(outline, storage->step, first(storage), storage->scope);
    if (loop == none || !outline.is_within(last(storage), loop)) continue;
    const auto takes_turns = [&](const Outline::Storage* other) {
      return (last(other) < first(storage) && last(other) >= loop) ||
             (first(other) > last(storage) && outline.is_within(first(other), loop));
    };
    if (std::any_of(shared.begin(), shared.end(), takes_turns)) candidates.insert(storage->data);
  }
  return candidates;
}

/// The innermost of the wanted loops on whose trips the buffer starts afresh, or null.
Stmt fresh_loop(Footprints& footprints, const Temporary& temporary, FunctionRef<bool(const Stmt&)> wanted) {
  std::vector<const Frame*> loops = temporary.frames_around_uses();
  const Frame* common = loops.empty() ? nullptr : loops.back();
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

/// `function` has the outline's tree for its body.
Stmt sink(const Function& function, const Outline& outline, FunctionRef<bool(const Temporary&)> may_move,
          FunctionRef<bool(const Stmt&)> wanted) {
  Footprints footprints(function);
  TenantRewriter rewriter(outline);
  for (const Temporary& temporary : footprints.temporaries()) {
    const Stmt loop = may_move(temporary) ? fresh_loop(footprints, temporary, wanted) : Stmt();
    if (!loop) continue;
    rewriter.remove(outline.storages()[outline.storage_of(temporary.buffer()->data)].step);
    rewriter.insert_before(outline.definition_of(loop.get<For>().var) + 1, temporary.allocation);
  }
  return rewriter.rewrite(outline.root());
}

}  // namespace

Stmt sink_fresh_buffers(const Function& function, const Outline& outline) {
  const std::unordered_set<Var> candidates = find_candidates(outline);
  if (candidates.empty()) return outline.root();
  const auto is_candidate = [&](const Temporary& temporary) { return candidates.contains(temporary.buffer()->data); };
  return sink(function.with_body(outline.root()), outline, is_candidate, &goes_round);
}

Function sink_into_loops(const Function& function, FunctionRef<bool(const Stmt&)> wanted) {
  // All the blocks of a kernel have one global buffer between them.
  const auto may_move = [](const Temporary& temporary) {
    return !temporary.uses.empty() &&
           (temporary.buffer()->scope != Scope::global || temporary.uses.front().frame->axes == 0);
  };
  return function.with_body(sink(function, Outline(function.body), may_move, wanted));
}

}  // namespace stratir::memory
