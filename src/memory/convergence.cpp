#include "memory/convergence.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "memory/kernels.h"
#include "support/error.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// For each step, a meeting that is it or lies inside it, or `none`.
std::vector<int> find_meetings(const Outline& outline, MeetingTest is_meeting) {
  std::vector<int> meetings(outline.steps(), none);
  for (int step = 0; step < outline.steps(); ++step) {
    if (!is_meeting(outline[step].stmt)) continue;
    for (int at = step; at != none && meetings[at] == none; at = outline[at].parent) meetings[at] = step;
  }
  return meetings;
}

enum class Exit : uint8_t { next_trip, loop, kernel };

/// Replaces the jumps of one kind by a flag that is cleared, and that guards all which they would have skipped.
class JumpFlagger {
 public:
  /// Of the returns it replaces only these, since a flag would make a loop that all threads leave together ragged.
  explicit JumpFlagger(Exit exit, std::unordered_set<const StmtNode*> returns = {})
      : exit_(exit),
        returns_(std::move(returns)),
        flag_(scalar_buffer(exit == Exit::next_trip ? "in_trip" : "running", dtypes::boolean)) {}

  /// `scope` is the kernel's body, the loop, or the loop's body, as the kind of jump has it.
  Stmt apply(const Stmt& scope) {
    const Stmt flagged = exit_ == Exit::loop ? flag_loop(scope) : flag_body(scope);
    return sequence({Stmt(Allocate{flag_}), set(true, scope.span()), flagged});
  }

 private:
  [[nodiscard]] Stmt set(bool value, const Span& span) const {
    return store(flag_, {integer(0)}, boolean(value), span);
  }
  [[nodiscard]] Expr is_set() const { return load(flag_, {integer(0)}); }

  Stmt flag_body(const Stmt& body) {
    const auto items = items_of(body);
    for (size_t at = 0; at < items.size(); ++at) {
      Stmt flagged = flag_item(items[at]);
      if (flagged.same_as(items[at])) continue;
      Stmts result(items.begin(), items.begin() + at);
      result.push_back(std::move(flagged));
      const Stmt rest = sequence(Stmts(items.begin() + at + 1, items.end()));
      if (!is_nothing(rest)) result.push_back(guard(is_set(), flag_body(rest)));
      return sequence(std::move(result));
    }
    return body;
  }

  Stmt flag_loop(const Stmt& loop) {
    const Stmt body = flag_body(loop_body(loop));
    if (body.same_as(loop_body(loop))) return loop;
    if (const auto* repeat = loop.as<While>())
      return Stmt(While{logical_and(is_set(), repeat->condition), body}, loop.span());
    return with_loop_body(loop, guard(is_set(), body));
  }

  Stmt flag_item(const Stmt& stmt) {
    const auto* jump = stmt.as<Jump>();
    if (exit_ == Exit::kernel ? returns_.contains(stmt.node()) : jump && jump->leaves_loop == (exit_ == Exit::loop)) {
      return set(false, stmt.span());
    }
    if (const auto* branch = stmt.as<If>()) {
      If flagged{branch->condition, flag_body(branch->then_body), flag_body(branch->else_body)};
      const bool is_same = flagged.then_body.same_as(branch->then_body) && flagged.else_body.same_as(branch->else_body);
      return is_same ? stmt : Stmt(std::move(flagged), stmt.span());
    }
    if (const auto* attribute = stmt.as<Attribute>()) {
      Attribute flagged = *attribute;
      flagged.body = flag_body(attribute->body);
      return flagged.body.same_as(attribute->body) ? stmt : Stmt(std::move(flagged), stmt.span());
    }
    return exit_ == Exit::kernel && (stmt.as<For>() || stmt.as<While>()) ? flag_loop(stmt) : stmt;
  }

  Exit exit_;
  std::unordered_set<const StmtNode*> returns_;
  Buffer flag_;
};

/// Turns into flags the jumps that only some threads take, where they could skip a meeting.
class JumpRemover final : public StepRewriter {
 public:
  JumpRemover(const Outline& outline, const Uniformity& uniformity, const std::vector<int>& meetings) {
    const int last_meeting = *std::max_element(meetings.begin(), meetings.end());
    for (int step = 0; step < outline.steps(); ++step) {
      if (!uniformity.is_partial(step)) continue;
      if (const auto* jump = outline[step].stmt.as<Jump>()) {
        const int loop = outline.target_of_jump(step);
        if (meetings[loop] != none) (jump->leaves_loop ? loops_[loop].breaks : loops_[loop].continues) = true;
      } else if (outline[step].stmt.as<Return>()) {
        int from = step;
        while (outline[from].loop != none) from = outline[from].loop;
        if (from < last_meeting) returns_.insert(outline[step].stmt.node());
      }
    }
  }

  Stmt run(const Stmt& kernel) {
    const Stmt result = loops_.empty() ? kernel : rewrite(kernel);
    if (returns_.empty()) return result;
    return rewrite_kernel_body(result,
                               [&](const Stmt& body) { return JumpFlagger(Exit::kernel, returns_).apply(body); });
  }

 private:
  struct Jumps {
    bool breaks = false;
    bool continues = false;
  };

  Stmt visit_step(const Stmt& stmt, int step) override {
    Stmt result = descend(stmt);
    const auto jumps = loops_.find(step);
    if (jumps == loops_.end()) return result;
    if (jumps->second.continues) result = with_loop_body(result, JumpFlagger(Exit::next_trip).apply(loop_body(result)));
    return jumps->second.breaks ? JumpFlagger(Exit::loop).apply(result) : result;
  }

  std::unordered_map<int, Jumps> loops_;
  std::unordered_set<const StmtNode*> returns_;
};

/// Pushes conditions down to the statements between the meetings. `active` is null where all threads are.
class Splitter {
 public:
  Splitter(const Outline& outline, const Uniformity& uniformity, const std::vector<int>& meetings, bool votes)
      : outline_(outline), uniformity_(uniformity), meetings_(meetings), votes_(votes) {}

  /// Of the statements from the step `begin` up to `end`.
  Stmt split(int begin, int end, const Expr& active) {
    int last_meeting = none;
    for (int step = begin; step < end; step = outline_[step].last + 1) {
      if (meetings_[step] != none) last_meeting = step;
    }
    Stmts result, run;
    const auto end_run = [&] {
      if (!run.empty()) result.push_back(guard(active, sequence(std::exchange(run, {}))));
    };
    for (int step = begin; step < end; step = outline_[step].last + 1) {
      const Stmt& stmt = outline_[step].stmt;
      if (meetings_[step] != none) {
        end_run();
        result.push_back(split_item(step, active));
      } else if (active && is_declaration(stmt) && step < last_meeting) {
        // What is used after a meeting cannot be defined inside a branch that ends before it.
        const auto* let = stmt.as<Let>();
        if (let && let->value.reads_memory()) end_run();
        result.push_back(let ? Stmt(Let{let->var, only_if(active, let->value)}, stmt.span()) : stmt);
      } else {
        run.push_back(stmt);
      }
    }
    end_run();
    return sequence(std::move(result));
  }

 private:
  static Expr only_if(const Expr& active, const Expr& value) {
    if (!active || !value.reads_memory()) return value;
    if (!value.dtype().is_handle()) return if_then_else(active, value, constant(value.dtype(), 0), value.span());
    return rewrite_exprs(value, [&](const Expr& part) {
      return part.as<Load>() && !part.dtype().is_handle() ? only_if(active, part) : part;
    });
  }

  /// Names a value that could change before its next use.
  static Expr evaluate_once(const char* name, const Expr& value, Stmts& before) {
    if (!value.reads_memory()) return value;
    const Var var(name, value.dtype(), value.span());
    before.push_back(Stmt(Let{var, value}, value.span()));
    return var;
  }

  Stmt split_body(int step, const Expr& active) { return split(step + 1, outline_[step].else_step, active); }

  Stmt split_item(int step, const Expr& active) {
    const Stmt& stmt = outline_[step].stmt;
    if (meetings_[step] == step) return stmt;
    if (uniformity_.is_ragged(step)) {
      if (!votes_) throw refusal(step);
      return split_by_votes(step, active);
    }
    if (const auto* branch = stmt.as<If>()) return split_branch(*branch, step, active);
    if (const auto* loop = stmt.as<For>()) return split_loop(*loop, step, active);
    if (stmt.as<While>()) return with_loop_body(stmt, split_body(step, active));
    Attribute attribute = stmt.get<Attribute>();
    attribute.body = split_body(step, active);
    return Stmt(std::move(attribute), stmt.span());
  }

  Stmt split_branch(const If& branch, int step, const Expr& active) {
    const auto split_else = [&](const Expr& threads) {
      return branch.else_body ? split(outline_[step].else_step, outline_[step].last + 1, threads) : Stmt();
    };
    if (!uniformity_.diverges(step)) {
      return Stmt(If{branch.condition, split_body(step, active), split_else(active)}, outline_[step].stmt.span());
    }
    Stmts result;
    const Expr taken = evaluate_once("taken", logical_and(active, branch.condition), result);
    result.push_back(split_body(step, taken));
    result.push_back(split_else(logical_and(active, logical_not(taken))));
    return sequence(std::move(result));
  }

  Stmt split_loop(For loop, int step, const Expr& active) {
    const Span& span = outline_[step].stmt.span();
    if (loop.loop_kind == LoopKind::vectorized || loop.loop_kind == LoopKind::parallel)
      loop.loop_kind = LoopKind::serial;
    if (!uniformity_.diverges(step)) {
      loop.body = split_body(step, active);
      return Stmt(std::move(loop), span);
    }
    Stmts result;
    const Expr start = evaluate_once("start", only_if(active, loop.min), result);
    const Expr trips = evaluate_once("trips", only_if(active, loop.extent), result);
    const Var trip("trip", loop.var.dtype(), span);
    const Stmt body =
        sequence({Stmt(Let{loop.var, start + trip}, span), split_body(step, logical_and(active, lt(trip, trips)))});
    result.push_back(ir::loop(trip, uniformity_.most_trips(step), body, LoopKind::serial, span));
    return sequence(std::move(result));
  }

  /// The threads that want another trip all store its number, so the ballot never needs clearing between trips.
  Stmt split_by_votes(int step, const Expr& active) {
    const Stmt& stmt = outline_[step].stmt;
    const Span& span = stmt.span();
    const auto* counted = stmt.as<For>();

    Stmts result;
    const auto declare = [&](const char* name, Scope scope, const Expr& first) {
      const Buffer cell = scalar_buffer(name, first.dtype(), span).with_new_data(scope);
      result.insert(result.end(), {Stmt(Allocate{cell}, span), store(cell, {integer(0)}, first, span)});
      return load(cell, {integer(0)}, span);
    };
    const auto set = [&](const Expr& cell, const Expr& value) {
      return store(cell.get<Load>().buffer, {integer(0)}, value, span);
    };
    const Expr going = declare("going", Scope::local, active ? active : boolean(true));
    const Expr trip = declare("trip", Scope::local, constant(dtypes::u32, 0));
    const Expr ballot = declare("ballot", Scope::shared, constant(dtypes::u32, 0));
    Stmt counter;
    Expr wanted;
    if (counted) {
      const DType dtype = counted->var.dtype();
      counter =
          Stmt(Let{counted->var, evaluate_once("start", only_if(active, counted->min), result) + cast(dtype, trip - 1)},
               span);
      wanted = lt(cast(dtype, trip), evaluate_once("trips", only_if(active, counted->extent), result));
    } else {
      wanted = stmt.get<While>().condition;
    }
    const Stmt body = sequence(
        {set(going, logical_and(going, wanted)), set(trip, trip + 1), guard(going, set(ballot, trip), span),
         Stmt(If{eq(ballot, trip), sequence({counter, split_body(step, going)}), Stmt(Jump{true}, span)}, span)});
    result.emplace_back(While{boolean(true), body}, span);
    return sequence(std::move(result));
  }

  [[nodiscard]] Error refusal(int loop) const {
    const Stmt& meeting = outline_[meetings_[loop]].stmt;
    const auto* barrier = meeting.as<Barrier>();
    return Error(meeting.span(),
                 "not all threads of the block would reach this barrier, because the number of trips of "
                 "its loop may differ from thread to thread")
        .label(barrier ? barrier->reason : "")
        .also(outline_[loop].stmt.span(), "this loop is divergent")
        .help(ragged_loop_help);
  }

  const Outline& outline_;
  const Uniformity& uniformity_;
  const std::vector<int>& meetings_;
  bool votes_;
};

Stmt converge(const Stmt& kernel, MeetingTest is_meeting, Uniformity::Group group, bool votes) {
  const Outline outline(kernel);
  const std::vector<int> meetings = find_meetings(outline, is_meeting);
  if (meetings.empty() || meetings[0] == none) return kernel;
  const Uniformity uniformity(outline, group);
  const Stmt flagged = JumpRemover(outline, uniformity, meetings).run(kernel);
  if (!flagged.same_as(kernel)) return converge(flagged, is_meeting, group, votes);
  return Splitter(outline, uniformity, meetings, votes).split(0, outline.steps(), {});
}

/// Starts with `mark` each ragged loop whose bounds do not depend on the thread, and in which threads may exchange
/// values.
class VoteMarker final : public StepRewriter {
 public:
  VoteMarker(const Outline& outline, Stmt mark)
      : outline_(outline),
        block_(outline, Uniformity::Group::block),
        arrivals_(outline, Uniformity::Group::arrivals),
        mark_(std::move(mark)) {}

 private:
  Stmt visit_step(const Stmt& stmt, int step) override {
    Stmt result = descend(stmt);
    if (!block_.is_ragged(step) || arrivals_.is_ragged(step)) return result;
    const auto is_exchange = [&](const Outline::Use& use) {
      return outline_.is_within(use.step, step) && use.may_write() &&
             outline_.storages()[use.storage].scope != Scope::local;
    };
    if (!has_barrier(stmt) && std::none_of(outline_.uses().begin(), outline_.uses().end(), is_exchange)) return result;
    return with_loop_body(result, sequence({mark_, loop_body(result)}));
  }

  const Outline& outline_;
  Uniformity block_;
  Uniformity arrivals_;
  Stmt mark_;
};

/// Gives the kernel back if no loop needs a vote.
Stmt with_votes(const Stmt& kernel) {
  const Expr mark = Var("vote");
  const auto is_mark = [&](const Stmt& stmt) {
    return stmt.as<Evaluate>() && stmt.get<Evaluate>().value.same_as(mark);
  };
  const Outline outline(kernel);
  const Stmt marked = VoteMarker(outline, Stmt(Evaluate{mark})).rewrite(kernel);
  if (marked.same_as(kernel)) return kernel;
  return rewrite_stmts(converge(marked, is_mark, Uniformity::Group::block, true),
                       [&](const Stmt& stmt) { return is_mark(stmt) ? nothing() : stmt; });
}

}  // namespace

Stmt make_convergent(const Stmt& kernel, MeetingTest is_meeting, Uniformity::Group group) {
  return converge(kernel, is_meeting, group, false);
}

Stmt with_votes_if_refused(const Stmt& kernel, StmtMapping pass) {
  try {
    return pass(kernel);
  } catch (const Error&) {
    const Stmt voting = with_votes(kernel);
    if (voting.same_as(kernel)) throw;
    return pass(voting);
  }
}

}  // namespace stratir::memory
