#include "lower/pipelines/steps.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "lower/pipelines/marks.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// A copy in two halves, into registers and out of them, so that other work can stand between the two.
struct StagedCopy {
  Stmt allocation;
  Stmt fetch;
  Stmt put;
};

/// `trips` are the loops around `stmt`. It gives null statements for what is no nest around one store.
StagedCopy stage_in_registers(const Stmt& stmt, std::vector<const For*> trips) {
  if (const auto* copy = stmt.as<Store>(); copy && !copy->predicate && copy->value.dtype() == copy->buffer->dtype) {
    Exprs shape{integer(1)}, indices{integer(0)};
    for (const For* loop : trips) {
      shape.push_back(loop->extent);
      indices.push_back(loop->var - loop->min);
    }
    const Buffer held({.name = copy->buffer->name + "_held",
                       .dtype = copy->buffer->dtype,
                       .shape = shape,
                       .scope = Scope::local,
                       .span = stmt.span()});
    return {Stmt(Allocate{held}, stmt.span()), store(held, indices, copy->value, stmt.span()),
            store(copy->buffer, copy->indices, load(held, indices, stmt.span()), stmt.span())};
  }
  StagedCopy staged;
  if (const auto* branch = stmt.as<If>(); branch && !branch->else_body && !branch->condition.reads_memory()) {
    staged = stage_in_registers(branch->then_body, std::move(trips));
    for (Stmt* half : {&staged.fetch, &staged.put}) {
      if (*half) *half = guard(branch->condition, *half, stmt.span());
    }
  } else if (const auto* loop = stmt.as<For>(); loop && as_integer(loop->extent) > 0 && !loop->min.reads_memory()) {
    if (loop->loop_kind != LoopKind::thread) trips.push_back(loop);
    staged = stage_in_registers(loop->body, std::move(trips));
    for (Stmt* half : {&staged.fetch, &staged.put}) {
      For around = *loop;
      around.body = *half;
      if (around.loop_kind == LoopKind::serial) around.loop_kind = LoopKind::unrolled;
      if (*half) *half = Stmt(std::move(around), stmt.span());
    }
  }
  return staged;
}

class PipelineReader {
 public:
  PipelineReader(const Stmt& loop, InnerPipelines& inner)
      : inner_(inner), pipeline_{loop.get<For>(), loop.span(), {}, {}} {}

  Pipeline run() && {
    const Stmt& body = pipeline_.header.body;
    for (const Stmt& item : items_of(body)) add(item);
    std::vector<PipelineStep>& steps = pipeline_.steps;
    if (!strays_.empty()) add_step({}, steps.empty() ? 0 : last_stage_, INT32_MAX, false, pipeline_.span);
    int64_t& first_stage = pipeline_.first_stage = last_stage_;
    for (const PipelineStep& step : steps) first_stage = std::min(first_stage, step.stage);
    for (PipelineStep& step : steps) pipeline_.last_stage = std::max(pipeline_.last_stage, step.stage -= first_stage);
    return std::move(pipeline_);
  }

 private:
  void add(const Stmt& item) {
    if (is_marked_step(item)) return add_marked(item);
    if (item.as<Allocate>()) return add_allocation(item);
    if (!item.as<Let>() && !item.as<View>()) return strays_.push_back(inner_.write_out(item));
    if (item.as<Let>()) check_binding(item);
    bindings_.push_back(item);
  }

  void add_allocation(const Stmt& item) {
    const auto is_inner = [&](const Stmt& binding) { return binding.as<Let>() && uses(item, binding.get<Let>().var); };
    if (uses(item, pipeline_.header.var) || std::any_of(bindings_.begin(), bindings_.end(), is_inner)) {
      throw Error(item.span(), cat("the size of '", item.get<Allocate>().buffer->name,
                                   "' differs from trip to trip, so a pipeline cannot keep copies of it"));
    }
    pipeline_.allocations.push_back(item);
  }

  /// Each step works a binding out again, in its own round.
  void check_binding(const Stmt& item) const {
    const auto& [var, value] = item.get<Let>();
    bool changes = value.has_effect();
    for_each_access(value, [&](const Access& read) {
      for_each_access(pipeline_.header.body, [&](const Access& other) {
        changes |= read.kind == Access::Kind::load && other.kind != Access::Kind::load &&
                   other.buffer->data == read.buffer->data;
      });
    });
    if (!changes) return;
    throw Error(item.span(), cat("'", var->name, "' depends on what the pipelined loop changes, and has no stage"))
        .help("store it in a local buffer, in a statement with a stage of its own");
  }

  void add_marked(const Stmt& item) {
    const auto& once = item.get<For>();
    const std::vector<Value>&stages = once.annotations.find(stages_key)->list(),
          &orders = once.annotations.find(orders_key)->list();
    const Stmt body = substitute(once.body, {{once.var, once.min}});
    const Stmts parts = stages.size() == 3   ? inner_parts(body)
                        : stages.size() == 2 ? halves(body)
                                             : Stmts{inner_.write_out(body)};
    for (size_t at = 0; at < parts.size(); ++at) {
      const bool is_doubled = once.annotations.find(doubled_key) && at + 1 == parts.size();
      if (parts[at]) add_step(parts[at], stages[at].integer(), orders[at].integer(), is_doubled, item.span());
    }
  }

  Stmts halves(const Stmt& body) {
    const StagedCopy staged = stage_in_registers(body, {});
    if (!staged.allocation) return {Stmt(), inner_.write_out(body)};
    add_allocation(staged.allocation);
    return {staged.fetch, staged.put};
  }

  /// A reduction's init may have come to stand beside the inner loop. It goes with that loop's body.
  Stmts inner_parts(const Stmt& body) {
    Stmt prologue;
    Stmts middle, epilogue;
    for (const Stmt& item : items_of(body)) {
      if (is_declaration(item)) {
        add(item);
      } else if (is_pipelined_loop(item) && !prologue) {
        const PipelineParts parts = inner_.write_in_parts(item);
        for (const Stmt& declaration : parts.declarations) add(declaration);
        prologue = parts.prologue;
        middle.push_back(parts.body);
        epilogue.push_back(parts.epilogue);
      } else {
        (prologue ? epilogue : middle).push_back(inner_.write_out(item));
      }
    }
    return {prologue, sequence(std::move(middle)), sequence(std::move(epilogue))};
  }

  void add_step(const Stmt& statement, int64_t stage, int64_t order, bool is_doubled, const Span& span) {
    strays_.push_back(statement);
    Stmt body = sequence(std::exchange(strays_, {}));
    for (auto binding = bindings_.rbegin(); binding != bindings_.rend(); ++binding) {
      if (is_needed(*binding, body)) body = sequence({*binding, body});
    }
    const For& header = pipeline_.header;
    const Var trip(header.var->name, header.var.dtype(), header.var.span());
    body = renew_definitions(body, {{header.var, header.min + trip}});
    pipeline_.steps.push_back({body, trip, last_stage_ = stage, order, is_doubled, span});
  }

  static bool is_needed(const Stmt& binding, const Stmt& body) {
    if (const auto* let = binding.as<Let>()) return let->var.dtype().is_handle() || uses(body, let->var);
    bool is_accessed = false;
    for_each_access(body, [&](const Access& access) { is_accessed |= access.buffer == binding.get<View>().buffer; });
    return is_accessed;
  }

  InnerPipelines& inner_;
  Pipeline pipeline_;
  Stmts bindings_;
  Stmts strays_;  ///< What other passes have put between the steps. It goes with the next.
  int64_t last_stage_ = 0;
};

}  // namespace

bool is_pipelined_loop(const Stmt& stmt) { return stmt.as<For>() && stmt.get<For>().annotations.find(pipeline_key); }

bool is_marked_step(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  const Value* stages = loop ? loop->annotations.find(stages_key) : nullptr;
  const Value* orders = loop ? loop->annotations.find(orders_key) : nullptr;
  if (!stages || !orders || stages->list().empty() || stages->list().size() != orders->list().size()) return false;
  const auto is_stage = [](const Value& stage) { return stage.integer() >= 0 && stage.integer() <= max_stage; };
  return is_integer(loop->extent, 1) && std::all_of(stages->list().begin(), stages->list().end(), is_stage);
}

Pipeline read_pipeline(const Stmt& loop, InnerPipelines& inner) { return PipelineReader(loop, inner).run(); }

}  // namespace stratir::lower
