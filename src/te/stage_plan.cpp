#include "te/stage_plan.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "ir/build.h"
#include "ir/printer.h"
#include "support/error.h"
#include "te/needed_region.h"
#include "te/scan.h"

namespace stratir::te {
namespace {

bool is_real_thread(const Leaf& leaf) { return leaf.kind == ir::LoopKind::thread && !ir::is_virtual_axis(leaf.thread); }

/// The narrowest scope that serves all the threads inside `loops`.
ir::Scope scope_within(const std::vector<Loop>& loops) {
  ir::Scope scope = ir::Scope::global;
  for (const Loop& loop : loops) {
    if (loop.kind != ir::LoopKind::thread) continue;
    if (!ir::is_block_axis(loop.thread)) return ir::Scope::local;
    scope = ir::Scope::shared;
  }
  return scope;
}

class Planner {
 public:
  Planner(const StageGraph& graph, const Storage& storage, arith::Analyzer& analyzer)
      : graph_(graph), storage_(storage), analyzer_(analyzer) {}

  std::list<StagePlan> run() {
    for (const Stage& stage : graph_.stages()) {
      definitions_[&stage] = with_inlined_stages(*stage.op);
      for (const Leaf& leaf : stage.leaves) {
        if (is_real_thread(leaf)) thread_axes_.emplace_back(leaf.thread_axis.var, leaf.thread);
      }
    }
    std::vector<std::pair<Operation, const Definition*>> ops;
    for (const Stage& stage : graph_.stages()) ops.emplace_back(stage.origin, &*stage.op);
    cells_.emplace(ops, [&](const Operation& op) {
      return is_output(graph_.stage_of(op)) && op->kind != Definition::Kind::placeholder;
    });
    for (auto stage = graph_.stages().rbegin(); stage != graph_.stages().rend(); ++stage) visit(*stage);
    for (StagePlan& plan : plans_) name_threads(plan);
    return std::move(plans_);
  }

 private:
  Definition with_inlined_stages(Definition definition) const {
    const auto paste = [&](const ir::Expr& expr) {
      const auto* load = expr.as<ir::Load>();
      const Tensor* tensor = load != nullptr ? tensor_of(load->buffer) : nullptr;
      if (tensor == nullptr || graph_.stage_of(tensor->op).place != Stage::Place::inlined) return expr;
      const Definition& inlined = definitions_.at(&graph_.stage_of(tensor->op));
      ir::Substitution indices;
      for (size_t i = 0; i < inlined.axes.size(); ++i) indices[inlined.axes[i].var] = load->indices[i];
      return ir::substitute(inlined.values[tensor->index], indices);
    };
    for_each_part(definition, [&](ir::Expr& part) { part = ir::rewrite_exprs(part, paste); });
    return definition;
  }

  [[nodiscard]] bool is_argument(const Stage& stage) const {
    for (size_t i = 0; i < stage.origin->outputs.size(); ++i) {
      if (storage_.find({stage.origin, i})) return true;
    }
    return false;
  }

  [[nodiscard]] bool is_output(const Stage& stage) const {
    return is_argument(stage) || std::ranges::count(graph_.outputs(), stage.origin) != 0;
  }

  /// Whether the stage is an init or an update, and so writes straight into the result of a scan.
  [[nodiscard]] bool fills_a_scan(const Stage& stage) const {
    const auto readers = readers_.find(&stage);
    const auto is_scan = [](const StagePlan* plan) { return plan->definition.kind == Definition::Kind::scan; };
    return readers != readers_.end() && std::ranges::any_of(readers->second, is_scan);
  }

  std::vector<ir::Range> region_of(const StagePlan& plan, bool is_result) {
    const auto is_in_steps = [&](const StagePlan* reader) {
      return reader->scan != nullptr && reader->scan != plan.scan;
    };
    if (!is_result && std::ranges::none_of(plan.readers, is_in_steps)) return needed_region(plan, analyzer_);
    std::vector<ir::Range> region = whole_tensor(plan.definition);
    if (is_result && plan.scan) {
      const DType dtype = region.front().extent.dtype();
      region.front() = {ir::cast(dtype, plan.scan->time.var), ir::constant(dtype, 1)};
    }
    return region;
  }

  /// No region is inferred for what a predicate reads, so that must be whole, and there already.
  void check_store_predicate(const Stage& stage) const {
    ir::for_each_access(stage.store_predicate, [&](const ir::Access& access) {
      const Tensor* tensor = tensor_of(access.buffer);
      if (tensor == nullptr) return;
      const Stage& source = graph_.stage_of(tensor->op);
      if (storage_.find({source.origin, tensor->index}) &&
          (source.op->kind == Definition::Kind::placeholder || (&source != &stage && !plan_of_.contains(&source))))
        return;
      refuse(cat("the store predicate of '", stage.op->name, "' reads '", tensor->name(), "'"),
             "it may read only arguments that are inputs, or are computed earlier", access.span);
    });
  }

  void visit(const Stage& stage) {
    const std::string& name = stage.op->name;
    const bool is_result = is_output(stage) || fills_a_scan(stage);
    if (!is_result && !readers_.contains(&stage)) return;
    const Definition* scan = cells_->scan_of(stage.origin);
    if (stage.op->kind == Definition::Kind::placeholder) return scan ? void() : storage_.check_given(stage.origin);
    if (is_result && stage.place != Stage::Place::root) {
      refuse(cat("'", name, "' is a result of ", is_output(stage) ? "the function" : "a scan",
                 ", so it must be computed whole, at the root"),
             "use cache_write, and move the cache", stage.attach_span);
    }
    if (stage.place == Stage::Place::inlined) {
      refuse(
          cat("'", name, "' cannot be inlined: '", readers_[&stage].front()->definition.name, "' needs it in memory"));
    }
    check_store_predicate(stage);
    StagePlan& plan = plans_.emplace_front();
    plan.stage = &stage;
    plan.definition = definitions_.at(&stage);
    plan.readers = readers_[&stage];
    place(plan);
    plan.scan = scan || plan.depth == 0 ? scan : plan_of_.at(stage.parent)->scan;
    const arith::Analyzer::Scope scope(analyzer_);
    bind_step(plan, analyzer_);
    plan.scope =
        is_argument(stage) || fills_a_scan(stage) ? ir::Scope::global : stage.scope.value_or(scope_within(plan.loops));
    plan.region = region_of(plan, is_result);
    add_missing_threads(plan);
    add_own_loops(plan);
    check_threads_meet(plan);
    plan_of_[&stage] = &plan;
    for (const Tensor& input : inputs_of(plan.definition)) {
      std::vector<const StagePlan*>& readers = readers_[&graph_.stage_of(input.op)];
      if (std::ranges::count(readers, &plan) == 0) readers.push_back(&plan);
    }
  }

  /// Finds the loops around the stage, all of which must be around its readers too.
  void place(StagePlan& plan) const {
    const Stage& stage = *plan.stage;
    plan.launch = std::make_shared<Launch>();
    if (stage.place != Stage::Place::attached) return;
    const std::string what = cat("'", stage.op->name, "' cannot be computed at '", stage.parent_axis->name, "' of '",
                                 stage.parent->op->name, "': ");
    const auto parent = plan_of_.find(stage.parent);
    if (parent == plan_of_.end()) {
      refuse(what + "that stage is inlined, or does not come after it", "choose a stage that needs it",
             stage.attach_span);
    }
    const std::vector<Loop>& loops = parent->second->loops;
    const auto spot =
        std::find_if(loops.begin() + static_cast<ptrdiff_t>(parent->second->depth), loops.end(),
                     [&](const Loop& loop) { return loop.leaf && loop.leaf->axis.var == stage.parent_axis; });
    if (spot == loops.end()) {
      refuse(what + "that loop has been replaced since", "call compute_at last", stage.attach_span);
    }
    plan.loops.assign(loops.begin(), spot + 1);
    plan.depth = plan.loops.size();
    plan.in_kernel = std::ranges::any_of(plan.loops, &Loop::is_hardware);
    if (plan.in_kernel) plan.launch = parent->second->launch;
    for (const StagePlan* reader : plan.readers) {
      if (reader->loops.size() < plan.depth || reader->loops[plan.depth - 1].leaf != spot->leaf) {
        refuse(cat(what, "'", reader->definition.name, "' reads it outside that loop"),
               cat("choose an outer loop, or compute '", reader->definition.name, "' inside this one"),
               stage.attach_span);
      }
    }
  }

  /// A stage outside one of its kernel's thread loops still runs in each thread that has a copy of its tensors.
  void add_missing_threads(StagePlan& plan) const {
    for (Loop loop : *plan.launch) {
      if (!loop.var || plan.has_loop(loop.var) || plan.is_shared_by(loop)) continue;
      if (plan.scope == ir::Scope::global) {
        refuse(cat("'", plan.definition.name, "' is in global memory, and is computed outside the loop over ",
                   ir::name_of(loop.thread)),
               "compute it inside all the loops over blocks, or at the root", plan.stage->attach_span);
      }
      const auto binds_it = [&](const Leaf& leaf) {
        return is_real_thread(leaf) && leaf.thread == loop.thread && leaf.axis.reduces;
      };
      if (std::ranges::any_of(plan.stage->leaves, binds_it)) continue;
      loop.leaf = nullptr;
      plan.loops.push_back(loop);
    }
  }

  /// The first loop on an axis sets its extent. A later one may be shorter, and is then guarded.
  Loop hardware_loop(const StagePlan& plan, const Leaf& leaf, const ir::Expr& extent) const {
    Loop& axis = (*plan.launch)[static_cast<size_t>(leaf.thread)];
    const std::string_view tag = ir::name_of(leaf.thread);
    if (!axis.var) {
      const ir::Expr& declared = leaf.thread_axis.domain.extent;
      const ir::Expr count = declared ? ir::cast(extent.dtype(), declared) : extent;
      // A pass of the user's may name the variable of the thread axis.
      const ir::Var& users = leaf.thread_axis.var;
      const ir::Var var = users.dtype() == count.dtype() ? users : ir::Var(users->name, count.dtype());
      axis = {var, count, ir::LoopKind::thread, leaf.thread};
    }
    if (!analyzer_.prove(ir::le(extent, axis.extent))) {
      refuse(cat("the extents of ", tag, " disagree: '", leaf.axis.var->name, "' of '", plan.definition.name,
                 "' needs ", extent, ", and the kernel has ", axis.extent),
             "split the loop, and bind the part that has the kernel's extent", leaf.thread_axis.var.span());
    }
    const auto moves_with_it = [&](const ir::Range& range) { return ir::uses(range.min, axis.var); };
    if (leaf.axis.reduces && std::ranges::any_of(plan.region, moves_with_it)) {
      refuse(cat("'", plan.definition.name, "' reduces across ", tag,
                 ", and each of those threads needs other elements of it"),
             "give it the scope \"shared\"", plan.stage->attach_span);
    }
    Loop loop = axis;
    loop.leaf = &leaf;
    return loop;
  }

  Loop loop_for(const StagePlan& plan, const Leaf& leaf) const {
    const ir::Var& axis = leaf.axis.var;
    const ir::Expr extent = analyzer_.simplify_index(plan.extents.at(axis));
    Loop loop{ir::Var(plain_name(axis->name), extent.dtype()), extent, leaf.kind, leaf.thread, &leaf};
    if (!loop.is_hardware()) return loop;
    if (leaf.axis.reduces || !plan.in_kernel || plan.is_shared_by(loop)) return hardware_loop(plan, leaf, extent);
    // Each thread has a copy of its own, and must fill all of it.
    loop.kind = ir::LoopKind::serial;
    return loop;
  }

  void add_own_loops(StagePlan& plan) const {
    const Stage& stage = *plan.stage;
    const Definition& definition = plan.definition;
    for (size_t i = 0; i < definition.axes.size(); ++i) plan.extents[definition.axes[i].var] = plan.region[i].extent;
    for (const Axis& axis : definition.reduce_axes) plan.extents[axis.var] = axis.domain.extent;
    for (const Axis& axis : stage.units) plan.extents[axis.var] = axis.domain.extent;
    derive_extents(stage.relations, plan.extents);
    const auto first = static_cast<ptrdiff_t>(plan.loops.size());
    for (const Leaf& leaf : stage.leaves) plan.loops.push_back(loop_for(plan, leaf));
    if (plan.reduces_across_threads()) {
      // Each thread finishes its own part of one element before the threads combine theirs.
      std::stable_partition(plan.loops.begin() + first, plan.loops.end(),
                            [](const Loop& loop) { return !loop.reduces() || loop.is_hardware(); });
    }
    resolve_extents(plan);
  }

  /// Threads can work together only inside loops that they all run equally often.
  static void check_threads_meet(const StagePlan& plan) {
    for (size_t i = 0; i < plan.depth; ++i) {
      for (const Loop& thread : plan.loops) {
        if (thread.kind != ir::LoopKind::thread || ir::is_block_axis(thread.thread)) continue;
        if (!plan.is_shared_by(thread) && !plan.reduces_across_threads()) continue;
        if (!ir::uses(plan.loops[i].extent, thread.var)) continue;
        refuse(cat("threads compute '", plan.definition.name, "' together inside '", plan.loops[i].var->name,
                   "', whose extent differs between them"),
               "compute it at an outer loop, or in the scope \"local\"", plan.stage->attach_span);
      }
    }
  }

  /// Lets a store predicate or an element name the variable of a thread axis.
  void name_threads(StagePlan& plan) const {
    for (const auto& [users, thread] : thread_axes_) {
      const ir::Var& ours = (*plan.launch)[static_cast<size_t>(thread)].var;
      plan.thread_variables[users] = ours ? ir::Expr(ours) : ir::integer(0);
    }
  }

  /// Writes the extents of reduce loops that depend on other axes over the loops.
  static void resolve_extents(StagePlan& plan) {
    const ir::Substitution values = plan.values(plan.offsets());
    for (size_t i = plan.depth; i < plan.loops.size(); ++i) {
      Loop& loop = plan.loops[i];
      const ir::Expr extent = ir::substitute(loop.extent, values);
      if (extent.same_as(loop.extent)) continue;
      for (size_t inner = loop.is_hardware() ? plan.depth : i; inner < plan.loops.size(); ++inner) {
        if (!loop.is_hardware() && !ir::uses(extent, plan.loops[inner].var)) continue;
        refuse(cat("the extent of '", loop.var->name, "' in '", plan.definition.name, "' depends on another axis"),
               "keep this loop inside that axis, and do not bind it to threads", plan.definition.span);
      }
      loop.extent = extent;
    }
  }

  const StageGraph& graph_;
  const Storage& storage_;
  arith::Analyzer& analyzer_;
  std::list<StagePlan> plans_;
  std::optional<Cells> cells_;
  std::unordered_map<const Stage*, Definition> definitions_;
  std::unordered_map<const Stage*, const StagePlan*> plan_of_;
  std::unordered_map<const Stage*, std::vector<const StagePlan*>> readers_;
  std::vector<std::pair<ir::Var, ir::ThreadAxis>> thread_axes_;
};

}  // namespace

bool StagePlan::is_shared_by(const Loop& loop) const {
  if (loop.kind != ir::LoopKind::thread || ir::is_block_axis(loop.thread)) return false;
  switch (ir::owner_of(scope)) {
    case ir::Owner::block:
      return true;
    case ir::Owner::warp:
      return loop.thread == ir::ThreadAxis::thread_x;
    case ir::Owner::thread:
      return false;
    case ir::Owner::grid:
      break;
  }
  // A global temporary has a copy for each iteration of the loops around it.
  return std::none_of(loops.begin(), loops.begin() + static_cast<ptrdiff_t>(depth), [&](const Loop& outer) {
    return loop.is_hardware() ? outer.is_hardware() && outer.thread == loop.thread : outer.var == loop.var;
  });
}

bool StagePlan::has_loop(const ir::Var& var) const { return std::ranges::count(loops, var, &Loop::var) != 0; }

bool StagePlan::reduces_across_threads() const {
  return std::any_of(loops.begin() + static_cast<ptrdiff_t>(depth), loops.end(),
                     [](const Loop& loop) { return loop.reduces() && loop.is_hardware(); });
}

ir::Substitution StagePlan::offsets(ir::Substitution known) const {
  for (size_t i = depth; i < loops.size(); ++i) {
    if (loops[i].leaf != nullptr) known.try_emplace(loops[i].leaf->axis.var, loops[i].var);
  }
  derive_offsets(stage->relations, extents, known);
  return known;
}

ir::Substitution StagePlan::values(const ir::Substitution& offsets) const {
  ir::Substitution result = thread_variables;
  for (size_t i = 0; i < definition.axes.size(); ++i) {
    const ir::Var& axis = definition.axes[i].var;
    result[axis] = region[i].min + offsets.at(axis);
  }
  for (const Axis& axis : definition.reduce_axes) {
    result[axis.var] = ir::substitute(axis.domain.min + offsets.at(axis.var), result);
  }
  return result;
}

void bind_step(const StagePlan& plan, arith::Analyzer& analyzer) {
  if (plan.scan) analyzer.bind(plan.scan->time.var, plan.scan->time.domain);
}

void bind_loops(const std::vector<Loop>& loops, size_t count, arith::Analyzer& analyzer) {
  std::unordered_set<ir::Var> bound;
  for (size_t i = 0; i < count; ++i) {
    const Loop& loop = loops[i];
    if (bound.insert(loop.var).second) analyzer.bind(loop.var, {ir::constant(loop.var.dtype(), 0), loop.extent});
  }
}

std::list<StagePlan> plan_stages(const StageGraph& graph, const Storage& storage, arith::Analyzer& analyzer) {
  return Planner(graph, storage, analyzer).run();
}

}  // namespace stratir::te
