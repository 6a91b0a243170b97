#pragma once
#include <string_view>
#include <utility>

#include "autoschedule/knobs.h"
#include "schedule/schedule.h"
#include "schedule/tree.h"
#include "support/function_ref.h"
#include "target/target.h"

namespace stratir::autoschedule {

using schedule::Argument;
using schedule::Arguments;
using schedule::Handle;
using schedule::Handles;
using schedule::Site;
using schedule::Sites;

/// What a rule works with: one function under a schedule, the target and the knobs. The primitives are those of
/// docs/schedules.md, and one that is refused throws.
///
///     sch.attempt([&] {
///       const auto [outer, inner] = sch.split(sch.loops(block).back(), sch.choose(block, "lanes", {8, 16}, 16));
///       sch.vectorize(inner);
///     });
class Scheduler {
 public:
  Scheduler(schedule::Schedule& schedule, const Target& target, Knobs& knobs)
      : schedule_(schedule), target_(target), knobs_(knobs) {}

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] Knobs& knobs() { return knobs_; }
  /// A knob of one block, named as in "C.lanes".
  int64_t choose(const Handle& block, std::string_view name, std::vector<int64_t> options, int64_t fallback);

  /// Runs `rule`. If a primitive is refused or the rule declines, it leaves the program and the trace as they were,
  /// and gives false. Attempts nest. With STRATIR_SHOW_REFUSALS set in the environment it prints why.
  bool attempt(FunctionRef<void()> rule);
  /// Ends the nearest attempt.
  [[noreturn]] static void decline(std::string reason);

  // Looking leaves nothing in the trace. A site, and all that it points to, lasts only until the next edit.
  [[nodiscard]] const schedule::Tree& tree() const { return schedule_.tree(); }
  [[nodiscard]] const ir::Function& function() const { return tree().function(); }
  /// The block around all others. A function without blocks has none.
  [[nodiscard]] const Site* root() const;
  [[nodiscard]] bool exists(const Handle& handle) const { return schedule_.find(handle) != nullptr; }
  [[nodiscard]] const Site& site(const Handle& handle) const;
  [[nodiscard]] const ir::Block& block(const Handle& handle) const { return *site(handle).block(); }
  [[nodiscard]] const ir::For& loop(const Handle& handle) const { return *site(handle).loop(); }
  [[nodiscard]] ir::Expr extent(const Handle& handle) const { return loop(handle).extent; }

  // These add a look-up to the trace where it has no handle yet. They are no edits, so sites stay valid.
  /// For a loop or a block. One site always gives one handle, so these can be compared.
  [[nodiscard]] Handle handle(const Site& site);
  /// Leaves out plain statements.
  [[nodiscard]] Handles handles(const Sites& sites);
  /// The blocks of the root's scope, in program order.
  [[nodiscard]] Handles blocks();
  [[nodiscard]] Handles loops(const Handle& block) { return handles(site(block).loops()); }
  [[nodiscard]] Handles producers(const Handle& block);
  [[nodiscard]] Handles consumers(const Handle& block);

  /// Any primitive, by its name.
  Handles apply(std::string_view name, Arguments arguments) { return schedule_.apply(name, std::move(arguments)); }
  [[nodiscard]] static Argument list(const Handles& handles) { return Arguments(handles.begin(), handles.end()); }

  /// A factor `{}` is inferred.
  Handles split_into(const Handle& loop, Arguments factors) { return apply("split", {loop, std::move(factors)}); }
  /// The outer loop, and the inner one of `inner` trips.
  std::pair<Handle, Handle> split(const Handle& loop, Argument inner);
  /// One loop is given back as it is.
  Handle fuse(const Handles& loops);
  /// Does nothing where they stand in this order already.
  void reorder(const Handles& loops);
  Handle add_unit_loop(const Handle& inner) { return apply("add_unit_loop", {inner})[0]; }
  void parallel(const Handle& loop) { apply("parallel", {loop}); }
  void vectorize(const Handle& loop) { apply("vectorize", {loop}); }
  void unroll(const Handle& loop) { apply("unroll", {loop}); }
  void bind(const Handle& loop, const char* axis) { apply("bind", {loop, axis}); }
  /// `buffer` is a position or a name. Without `consumers` the copy serves all readers.
  Handle cache_read(const Handle& block, Argument buffer, const char* scope, const Handles& consumers = {});
  Handle cache_write(const Handle& block, Argument buffer, const char* scope);
  void compute_at(const Handle& block, const Handle& loop, bool keep_unit_loops = false, int index = -1);
  void reverse_compute_at(const Handle& block, const Handle& loop, bool keep_unit_loops = false, int index = -1);
  void compute_inline(const Handle& block) { apply("compute_inline", {block}); }
  Handle decompose_reduction(const Handle& block, const Handle& loop);
  Handle rfactor(const Handle& loop, int axis) { return apply("rfactor", {loop, axis})[0]; }
  void set_scope(const Handle& block, int buffer, const char* scope) { apply("set_scope", {block, buffer, scope}); }
  void annotate(const Handle& where, const char* key, Argument value);

 private:
  schedule::Schedule& schedule_;
  const Target& target_;
  Knobs& knobs_;
};

}  // namespace stratir::autoschedule
