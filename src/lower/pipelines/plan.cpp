#include "lower/pipelines/plan.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "arith/analyzer.h"
#include "ir/async_copies.h"
#include "ir/build.h"
#include "memory/context.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;
using memory::Outline;

/// Two uses of one storage in two steps, at least one of which may write. The first step is written first.
struct Dependence {
  size_t steps[2];
  const Outline::Use* uses[2];
  Var data;
  int allocation;  ///< Among the pipeline's own, or `none`.
};

/// Whether what it does must stay in order with the like of it, whatever memory it names.
bool has_outside_effects(const Stmt& body) {
  return has_async_copies(body) ||
         any_expr(body, [](const Expr& expr) { return is_call_of(expr, Intrinsic::call_extern); });
}

class PipelinePlanner {
 public:
  PipelinePlanner(const Pipeline& pipeline, arith::Analyzer& analyzer, const Substitution& other_thread)
      : pipeline_(pipeline), steps_(pipeline.steps), analyzer_(analyzer), other_thread_(other_thread) {
    for (const PipelineStep& step : steps_) outlines_.emplace_back(step.body);
    for (size_t second = 0; second < steps_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) add_dependences(first, second);
    }
  }

  PipelinePlan run(const std::vector<int64_t>& async_stages) && {
    for (const Dependence& dependence : dependences_) check(dependence);
    check_outside_effects();
    plan_.round.resize(steps_.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      plan_.round[step].step = step;
      if (std::count(async_stages.begin(), async_stages.end(), steps_[step].stage) > 0) find_copies(plan_.round[step]);
    }
    std::sort(plan_.round.begin(), plan_.round.end(),
              [&](const Slot& a, const Slot& b) { return steps_[a.step].order < steps_[b.step].order; });
    for (size_t at = 0; at < pipeline_.allocations.size(); ++at)
      plan_.versions.push_back(versions_of(static_cast<int>(at)));
    place_commits();
    place_waits();
    return std::move(plan_);
  }

 private:
  using Slot = PipelinePlan::Slot;

  [[nodiscard]] const Buffer& buffer_of(int allocation) const {
    return pipeline_.allocations[allocation].get<Allocate>().buffer;
  }

  [[nodiscard]] int allocation_of(const Var& data) const {
    for (int at = 0; at < std::ssize(pipeline_.allocations); ++at) {
      if (buffer_of(at)->data == data) return at;
    }
    return memory::none;
  }

  void add_dependences(size_t first, size_t second) {
    const Outline &earlier = outlines_[first], &later = outlines_[second];
    for (const Outline::Storage& storage : earlier.storages()) {
      const int other = later.storage_of(storage.data);
      if (other == memory::none) continue;
      for (const int mine : storage.uses) {
        for (const int theirs : later.storages()[other].uses) {
          const Outline::Use &a = earlier.uses()[mine], &b = later.uses()[theirs];
          if ((!a.may_write() && !b.may_write()) || a.mode == Outline::Mode::mention ||
              b.mode == Outline::Mode::mention)
            continue;
          dependences_.push_back({{first, second}, {&a, &b}, storage.data, allocation_of(storage.data)});
        }
      }
    }
  }

  /// Whether the uses may touch one element, where the second's trip is from `least` to `most` after the first's.
  bool may_meet(const Dependence& dependence, int64_t least, int64_t most) {
    const arith::Analyzer::Scope scope(analyzer_);
    const Substitution same_thread;
    const Substitution& twins = dependence.data->scope == Scope::local ? same_thread : other_thread_;
    // The guards of the second use speak of another thread, so it gets an outline in that thread's terms.
    const Outline& own = outlines_[dependence.steps[1]];
    const Outline twin(substitute(own.root(), twins));
    const Outline* outlines[] = {&outlines_[dependence.steps[0]], &twin};
    if (twin.uses().size() != own.uses().size()) return true;
    const Outline::Use* uses[] = {dependence.uses[0], &twin.uses()[dependence.uses[1] - own.uses().data()]};
    Exprs conditions;
    for (const int side : {0, 1}) {
      const Var& trip = steps_[dependence.steps[side]].trip;
      analyzer_.bind(trip,
                     {constant(trip.dtype(), 0), substitute(pipeline_.header.extent, side == 0 ? same_thread : twins)});
      memory::assume_context(analyzer_, *outlines[side], uses[side]->step);
    }
    const Expr distance = steps_[dependence.steps[1]].trip - steps_[dependence.steps[0]].trip;
    if (least > INT32_MIN) conditions = {ge(distance, least), le(distance, most)};
    if (uses[0]->indices && uses[1]->indices && *uses[0]->buffer == *uses[1]->buffer) {
      for (size_t axis = 0; axis < uses[0]->indices->size(); ++axis) {
        const Expr &a = (*uses[0]->indices)[axis], &b = (*uses[1]->indices)[axis];
        const auto is_plain = [](const Expr& index) { return !index.reads_memory() && !index.dtype().is_vector(); };
        if (is_plain(a) && is_plain(b)) conditions.push_back(eq(a, b));
      }
    }
    return analyzer_.may_hold(conditions);
  }

  /// The most trips by which the step `b` may be after `a` and still run before it. Negative where there are none.
  [[nodiscard]] int64_t overtakes_by(size_t b, size_t a) const {
    return steps_[a].stage - steps_[b].stage - (steps_[b].order < steps_[a].order ? 0 : 1);
  }

  void check(const Dependence& dependence) {
    const auto [first, second] = dependence.steps;
    const bool is_own = dependence.allocation != memory::none;
    if (const int64_t most = overtakes_by(second, first); most >= 0 && may_meet(dependence, 0, is_own ? 0 : most)) {
      throw refusal(dependence, 1, may_meet(dependence, 0, 0));
    }
    if (const int64_t most = overtakes_by(first, second); most >= 1 && !is_own && may_meet(dependence, -most, -1)) {
      throw refusal(dependence, 0, false);
    }
  }

  [[nodiscard]] Error refusal(const Dependence& dependence, int early, bool is_same_trip) const {
    const Outline::Use &moved = *dependence.uses[early], &passed = *dependence.uses[1 - early];
    const std::string name = moved.buffer ? (*moved.buffer)->name : dependence.data->name;
    const auto label = [&](int side) {
      const PipelineStep& step = steps_[dependence.steps[side]];
      return cat(dependence.uses[side]->may_write() ? "written" : "read", " in stage ",
                 step.stage + pipeline_.first_stage, ", at place ", step.order);
    };
    return Error(*moved.span,
                 cat("the pipeline would change the result: '", name, "' would be ",
                     moved.may_write() ? "written" : "read", " here before ", is_same_trip ? "the same" : "an earlier",
                     " trip has ", passed.may_write() ? "written" : "read", " it"))
        .label(label(early))
        .also(*passed.span, label(1 - early))
        .also(pipeline_.span, "the pipelined loop")
        .help(is_same_trip ? "give the later statement a later stage, or the same stage and a later place"
                           : "put both in one stage, or declare the buffer inside the loop if each trip fills it anew");
  }

  void check_outside_effects() const {
    for (size_t second = 0; second < steps_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const bool swaps = overtakes_by(second, first) >= 0 || overtakes_by(first, second) >= 1;
        if (!swaps || !has_outside_effects(steps_[first].body) || !has_outside_effects(steps_[second].body)) continue;
        throw Error(steps_[second].span,
                    "the pipeline would change the order of two statements that make calls with effects")
            .also(steps_[first].span, "the other statement")
            .help("keep them in one stage, in the order in which they are written");
      }
    }
  }

  /// A copy may land later if nothing else in its step touches its buffer, and a later step does.
  void find_copies(Slot& slot) const {
    const Outline& outline = outlines_[slot.step];
    for (const Outline::Storage& storage : outline.storages()) {
      const auto is_copy = [&](int number) {
        const Outline::Use& use = outline.uses()[number];
        const auto* store = outline[use.step].stmt.as<Store>();
        return use.mode == Outline::Mode::write && store && source_of_copy(*store);
      };
      const auto is_awaited = [&](const Dependence& dependence) {
        return dependence.data == storage.data && dependence.steps[0] == slot.step &&
               dependence.allocation != memory::none && overtakes_by(dependence.steps[1], slot.step) < 0;
      };
      const bool is_one_copy = storage.uses.size() == 1 && is_copy(storage.uses[0]);
      if (is_one_copy && std::any_of(dependences_.begin(), dependences_.end(), is_awaited)) {
        slot.async_filled.push_back(storage.data);
      }
    }
  }

  /// Enough that no trip writes to a copy which an earlier trip still uses. Registers get the least that will do.
  /// Shared memory gets one for each stage that it passes, as in TVM, which can save a barrier.
  int64_t versions_of(int allocation) {
    const Buffer& buffer = buffer_of(allocation);
    int64_t least = 1, stages = 1;
    for (const Dependence& dependence : dependences_) {
      if (dependence.allocation != allocation) continue;
      for (const int side : {0, 1}) {
        const size_t writer = dependence.steps[side], user = dependence.steps[1 - side];
        if (!dependence.uses[side]->may_write()) continue;
        const int64_t needed = overtakes_by(writer, user) + 1;
        stages = std::max(stages, steps_[user].stage - steps_[writer].stage + 1);
        if (needed > least && (is_shared(buffer->scope) || may_meet(dependence, INT32_MIN, 0))) least = needed;
        if (steps_[writer].is_doubled && is_shared(buffer->scope)) least = std::max<int64_t>(least, 2);
      }
    }
    return is_shared(buffer->scope) && stages > 2 ? stages : least;
  }

  [[nodiscard]] bool depends_on_copies(size_t step, const Slot& copier) const {
    return std::any_of(copier.async_filled.begin(), copier.async_filled.end(), [&](const Var& data) {
      return step != copier.step && outlines_[step].storage_of(data) != memory::none &&
             overtakes_by(step, copier.step) < 0;
    });
  }

  /// Copies of one stage that follow each other make a group.
  void place_commits() {
    std::vector<Slot>& round = plan_.round;
    size_t opened = 0;
    for (size_t at = 0; at < round.size(); ++at) {
      round[at].commits_before = plan_.commits;
      if (round[at].async_filled.empty()) {
        opened = at + 1;
        continue;
      }
      const Slot* next = at + 1 < round.size() ? &round[at + 1] : nullptr;
      const auto feeds_next = [&](const Slot& member) { return depends_on_copies(next->step, member); };
      round[at].commits = !next || next->async_filled.empty() ||
                          steps_[next->step].stage != steps_[round[at].step].stage ||
                          std::any_of(&round[opened], &round[at] + 1, feeds_next);
      if (!round[at].commits) continue;
      ++plan_.commits;
      opened = at + 1;
    }
  }

  /// Whether the copier overwrites, in the next round, what a step at the place `from` or later is the last to use. A
  /// barrier must then come before the copier, and the barrier after a wait serves both if the wait stands there too.
  [[nodiscard]] bool overwrites_after(const Slot& copier, size_t from) const {
    return std::any_of(plan_.round.begin() + static_cast<ptrdiff_t>(from), plan_.round.end(), [&](const Slot& user) {
      return std::any_of(copier.async_filled.begin(), copier.async_filled.end(), [&](const Var& data) {
        return outlines_[user.step].storage_of(data) != memory::none &&
               steps_[user.step].stage - steps_[copier.step].stage + 1 == plan_.versions[allocation_of(data)];
      });
    });
  }

  void place_waits() {
    std::vector<Slot>& round = plan_.round;
    std::optional<int64_t> landed;
    for (size_t at = 0; at < round.size(); ++at) {
      for (const Slot& copier : round) {
        if (!depends_on_copies(round[at].step, copier)) continue;
        const int64_t rounds = steps_[round[at].step].stage - steps_[copier.step].stage;
        const int64_t group = copier.commits_before - rounds * plan_.commits;
        size_t place = 0;
        while (place < at && !(group < round[place].commits_before && overwrites_after(round[place], at))) ++place;
        round[place].awaited = std::max(round[place].awaited.value_or(group), group);
        landed = std::max(landed.value_or(INT64_MIN), group - plan_.commits);
      }
    }
    for (Slot& slot : round) {
      if (slot.awaited <= landed) slot.awaited.reset();
      landed = std::max(landed, slot.awaited);
    }
  }

  const Pipeline& pipeline_;
  const std::vector<PipelineStep>& steps_;
  arith::Analyzer& analyzer_;
  const Substitution& other_thread_;
  std::deque<Outline> outlines_;
  std::vector<Dependence> dependences_;
  PipelinePlan plan_;
};

}  // namespace

PipelinePlan plan_pipeline(const Pipeline& pipeline, const std::vector<int64_t>& async_stages,
                           arith::Analyzer& analyzer, const Substitution& other_thread) {
  return PipelinePlanner(pipeline, analyzer, other_thread).run(async_stages);
}

}  // namespace stratir::lower
