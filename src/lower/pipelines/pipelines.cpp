#include "lower/pipelines/pipelines.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "arith/scoped_rewriter.h"
#include "ir/async_copies.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "lower/pipelines/marks.h"
#include "lower/pipelines/plan.h"
#include "lower/resolve_views.h"
#include "memory/placement/fresh_buffers.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// Registers need constant indices, so a loop that goes round their copies is unrolled, at most this many times.
constexpr int64_t max_unrolled_rounds = 8;

class PipelineWriter {
 public:
  PipelineWriter(Pipeline pipeline, PipelinePlan plan)
      : pipeline_(std::move(pipeline)), plan_(std::move(plan)), trips_(pipeline_.header.extent) {
    for (const PipelinePlan::Slot& slot : plan_.round) mark_copies(slot);
  }

  /// Without an epilogue the main loop does the last rounds too, in which the early stages are skipped. That keeps one
  /// copy of the code of the last stage, which is the large one.
  PipelineParts run(bool with_epilogue) && {
    PipelineParts parts;
    for (size_t at = 0; at < plan_.versions.size(); ++at) parts.declarations.push_back(add_versions(at));
    const int64_t last = pipeline_.last_stage;
    parts.prologue = prologue();
    parts.body = main_loop(with_epilogue ? max(trips_ - last, 0) : trips_, with_epilogue);
    parts.epilogue = nothing();
    if (with_epilogue) {
      const Var extra = counter();
      const Stmt rest = round(max(trips_, last) + extra, 1, last, last);
      parts.epilogue = loop(extra, constant(extra.dtype(), last), rest, LoopKind::unrolled, pipeline_.span);
    }
    // Only empty groups are left, but the planner cannot know that.
    if (plan_.commits > 0) parts.epilogue = sequence({parts.epilogue, wait_for_copies(integer(0), pipeline_.span)});
    return parts;
  }

 private:
  [[nodiscard]] Var counter(std::string_view suffix = "") const {
    const Var& var = pipeline_.header.var;
    return Var(cat(var->name, suffix), var.dtype(), var.span());
  }

  void mark_copies(const PipelinePlan::Slot& slot) {
    Stmt& body = pipeline_.steps[slot.step].body;
    for (const Var& data : slot.async_filled) {
      body = rewrite_stmts(body, [&](const Stmt& stmt) {
        return stmt.as<Store>() && stmt.get<Store>().buffer->data == data ? with_async_mark(stmt, true) : stmt;
      });
    }
  }

  Stmt add_versions(size_t allocation) {
    const Stmt& declared = pipeline_.allocations[allocation];
    const int64_t versions = plan_.versions[allocation];
    if (versions == 1) return declared;
    const Buffer& single = declared.get<Allocate>().buffer;
    const Buffer all = with_outer_axes(single, {integer(versions)});
    if (owner_of(single->scope) < Owner::warp) {
      goes_round_memory_ = true;
    } else if (register_period_ <= max_unrolled_rounds) {
      register_period_ = std::lcm(register_period_, versions);
    }
    for (PipelineStep& step : pipeline_.steps) {
      const Expr version = floormod(step.trip, versions);
      step.body = rewrite_accesses(step.body, [&](Buffer& buffer, Exprs& indices) {
        if (buffer != single) return;
        buffer = all;
        indices.insert(indices.begin(), version);
      });
      const auto views_it = [&](const Stmt& stmt) {
        return stmt.as<View>() && stmt.get<View>().buffer->data == single->data;
      };
      if (!uses(step.body, single->data) && !any_stmt(step.body, views_it)) continue;
      Exprs start(all->shape.size(), integer(0));
      start[0] = version;
      step.body = sequence({Stmt(Let{single->data, address_of(all, start, step.span)}, step.span), step.body});
    }
    return Stmt(Allocate{all, declared.get<Allocate>().annotations}, declared.span());
  }

  /// The round with that number, of the steps from `first_stage` to `last_stage`. Those up to `guarded_stage` may be
  /// past the last trip. Commits are never skipped, so that every round has as many.
  [[nodiscard]] Stmt round(const Expr& number, int64_t first_stage, int64_t last_stage, int64_t guarded_stage,
                           int64_t first_group = INT64_MIN) const {
    Stmts items;
    for (const PipelinePlan::Slot& slot : plan_.round) {
      const PipelineStep& step = pipeline_.steps[slot.step];
      if (slot.awaited && *slot.awaited >= first_group) {
        items.push_back(wait_for_copies(integer(slot.commits_before - 1 - *slot.awaited), pipeline_.span));
      }
      if (step.stage >= first_stage && step.stage <= last_stage) {
        const Expr trip = number - step.stage;
        const Stmt run = renew_definitions(step.body, {{step.trip, trip}});
        // Each step has a branch of its own, so that a barrier between two lies on every path.
        items.push_back(step.stage <= guarded_stage ? guard(lt(trip, trips_), run, step.span) : run);
      }
      if (slot.commits) items.push_back(commit_copies(step.span));
    }
    return sequence(std::move(items));
  }

  /// One loop for each run of rounds in which the same stages have started.
  [[nodiscard]] Stmt prologue() const {
    std::set<int64_t> stages;
    for (const PipelineStep& step : pipeline_.steps) stages.insert(step.stage);
    Stmts loops;
    int64_t start = 0;
    for (const int64_t end : stages) {
      if (end == 0) continue;
      const Var ahead = counter("_ahead");
      const Stmt body = round(ahead + start, 0, start, start, -(end - 1) * plan_.commits);
      loops.push_back(loop(ahead, constant(ahead.dtype(), end - start), body, LoopKind::unrolled, pipeline_.span));
      start = end;
    }
    return sequence(std::move(loops));
  }

  [[nodiscard]] Stmt main_loop(const Expr& rounds, bool is_full) const {
    const int64_t last = pipeline_.last_stage;
    const auto body_at = [&](const Expr& trip) { return round(trip + last, 0, last, is_full ? -1 : last - 1); };
    For main = pipeline_.header;
    main.annotations.erase(pipeline_key);
    main.annotations.erase(async_stages_key);
    main.var = counter();
    main.min = constant(main.var.dtype(), 0);
    main.extent = rounds;
    const bool is_short = as_integer(rounds).value_or(INT64_MAX) <= max_unrolled_rounds && !goes_round_memory_;
    if (register_period_ > 1 && is_short) main.loop_kind = LoopKind::unrolled;
    if (register_period_ == 1 || register_period_ > max_unrolled_rounds || main.loop_kind == LoopKind::unrolled) {
      main.body = body_at(main.var);
    } else {
      const Var phase = counter("_phase");
      const Expr trip = main.var * register_period_ + phase, period = constant(phase.dtype(), register_period_);
      main.extent = ceildiv(rounds, period);
      main.body = loop(phase, period, guard(lt(trip, rounds), body_at(trip)), LoopKind::unrolled, pipeline_.span);
    }
    return Stmt(std::move(main), pipeline_.span);
  }

  Pipeline pipeline_;
  PipelinePlan plan_;
  Expr trips_;
  int64_t register_period_ = 1;  ///< After so many trips the copies in registers repeat.
  bool goes_round_memory_ = false;
};

class PipelineRewriter final : public arith::ScopedRewriter, InnerPipelines {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (is_marked_step(stmt)) return rewrite(substitute(stmt.get<For>().body, {{stmt.get<For>().var, integer(0)}}));
    if (const auto* let = stmt.as<Let>()) add_twin(let->var, let->value);
    if (!is_pipelined_loop(stmt)) return ScopedRewriter::visit(stmt);
    const bool is_optional = *stmt.get<For>().annotations.find(pipeline_key) == Value("optional");
    try {
      const PipelineParts parts = write(stmt, false);
      return sequence({sequence(parts.declarations), parts.prologue, parts.body, parts.epilogue});
    } catch (const Error&) {
      if (!is_optional) throw;
    }
    For plain = stmt.get<For>();
    plain.annotations.erase(pipeline_key);
    plain.annotations.erase(async_stages_key);
    return rewrite(Stmt(std::move(plain), stmt.span()));
  }

  using ScopedRewriter::visit_body;
  Stmt visit_body(const Stmt& body, const For& loop) override {
    const arith::Analyzer::Scope scope(analyzer());
    const Substitution outer = other_thread_;
    const Range range{substitute(loop.min, outer), substitute(loop.extent, outer)};
    if (loop.loop_kind == LoopKind::thread ? !is_block_axis(loop.axis) : !range.min.same_as(loop.min)) {
      const Var twin(loop.var->name, loop.var.dtype());
      analyzer().bind(twin, range);
      other_thread_[loop.var] = twin;
    }
    Stmt result = ScopedRewriter::visit_body(body, loop);
    other_thread_ = outer;
    return result;
  }

  void add_twin(const Var& var, const Expr& value) {
    if (other_thread_.empty() || !var.dtype().is_integer()) return;
    other_thread_[var] = value.reads_memory() ? Var(var->name, var.dtype()) : substitute(value, other_thread_);
  }

  Stmt write_out(const Stmt& stmt) override { return rewrite(stmt); }
  PipelineParts write_in_parts(const Stmt& loop) override { return write(loop, true); }

  PipelineParts write(const Stmt& stmt, bool is_inner) {
    For loop = stmt.get<For>();
    Stmts bounds;
    for (Expr* bound : {&loop.min, &loop.extent}) {
      if (!bound->reads_memory()) continue;
      const Var named(cat(loop.var->name, bound == &loop.min ? "_start" : "_trips"), bound->dtype(), stmt.span());
      bounds.emplace_back(Let{named, *bound}, stmt.span());
      add_twin(named, std::exchange(*bound, named));
    }
    // The commits of an inner pipeline would mix with the outer one's, and spoil the counts of both.
    std::vector<int64_t> async_stages;
    if (const Value* listed = loop.annotations.find(async_stages_key); listed && !is_inner) {
      for (const Value& stage : listed->list()) async_stages.push_back(stage.integer());
    }
    Pipeline pipeline = read_pipeline(Stmt(std::move(loop), stmt.span()), *this);
    for (int64_t& stage : async_stages) stage -= pipeline.first_stage;
    PipelinePlan plan = plan_pipeline(pipeline, async_stages, analyzer(), other_thread_);
    PipelineParts parts = PipelineWriter(std::move(pipeline), std::move(plan)).run(is_inner);
    parts.declarations.insert(parts.declarations.begin(), bounds.begin(), bounds.end());
    return parts;
  }

  Substitution other_thread_;
};

}  // namespace

Function write_pipelines(const Function& function) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return is_pipelined_loop(stmt) || is_marked_step(stmt); })) {
    return function;
  }
  arith::Analyzer analyzer(function);
  return resolve_views(PipelineRewriter(analyzer).rewrite(memory::sink_into_loops(function, &is_pipelined_loop)));
}

}  // namespace stratir::lower
