#include "te/lower_stages.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/mend.h"
#include "te/scan.h"
#include "te/stage_nest.h"

namespace stratir::te {
namespace {

/// Strides that meet the stage's `storage_align` calls, or none if there were no such calls.
ir::Exprs aligned_strides(const StagePlan& plan, const ir::Exprs& shape, arith::Analyzer& analyzer) {
  if (plan.stage->alignments.empty()) return {};
  const size_t extra = shape.size() - plan.region.size();
  ir::Exprs strides(shape.size());
  ir::Expr stride = ir::integer(1);
  for (size_t i = shape.size(); i-- > 0;) {
    for (const Stage::Alignment& alignment : plan.stage->alignments) {
      if (i < extra || alignment.axis != plan.definition.axes[i - extra].var) continue;
      stride = stride + ir::floormod(alignment.offset - stride, alignment.factor);
    }
    strides[i] = analyzer.simplify_index(stride);
    stride = strides[i] * shape[i];
  }
  return strides;
}

class Assembler {
 public:
  Assembler(const StageGraph& graph, Storage& storage, arith::Analyzer& analyzer)
      : graph_(graph), storage_(storage), analyzer_(analyzer), plans_(plan_stages(graph, storage, analyzer)) {}

  ir::Stmt run() {
    for (const StagePlan& plan : plans_) homes_[plan.stage] = {&plan, {}};
    ir::Stmts root;
    for (const StagePlan& plan : plans_) {
      if (plan.definition.kind == Definition::Kind::scan) root.push_back(allocate_scan(plan));
    }
    std::unordered_map<const Definition*, ir::Stmts> steps;
    for (const StagePlan& plan : plans_) {
      if (plan.definition.kind == Definition::Kind::scan) {
        root.push_back(loop_over_time(plan.definition, ir::sequence(steps[&*plan.stage->op])));
        continue;
      }
      const arith::Analyzer::Scope scope(analyzer_);
      bind_step(plan, analyzer_);
      if (can_double_buffer(plan)) homes_[plan.stage].step = plan.loops[plan.depth - 1].var;
      const ir::Stmt allocations = allocate(plan);
      const ir::Stmt work = compute(plan);
      if (plan.depth == 0) {
        ir::Stmts& list = plan.scan ? steps[plan.scan] : root;
        list.insert(list.end(), {allocations, work});
      } else {
        attach(plan, allocations, work);
      }
    }
    return ir::sequence(std::move(root));
  }

 private:
  struct Home {
    const StagePlan* plan;
    ir::Var step;  ///< Of a stage with two buffers: the loop variable whose parity picks one.
  };

  /// The next step's values can be computed early only from what is ready before the loop.
  [[nodiscard]] bool can_double_buffer(const StagePlan& plan) const {
    if (!plan.stage->double_buffered || plan.depth == 0 || plan.definition.kind != Definition::Kind::compute)
      return false;
    const Loop& loop = plan.loops[plan.depth - 1];
    if (loop.kind != ir::LoopKind::serial && loop.kind != ir::LoopKind::unrolled) return false;
    const auto shares_the_loop = [&](const StagePlan& other) {
      if (other.depth != plan.depth || other.loops[other.depth - 1].leaf != loop.leaf) return false;
      return std::ranges::any_of(other.readers,
                                 [&](const StagePlan* reader) { return is_within(*reader->stage, plan); });
    };
    return !loop.extent.reads_memory() && std::ranges::none_of(plans_, shares_the_loop);
  }

  static bool is_within(const Stage& stage, const StagePlan& plan) {
    return &stage == plan.stage || (stage.place == Stage::Place::attached && is_within(*stage.parent, plan));
  }

  ir::Stmt allocate(const StagePlan& plan) {
    ir::Stmts allocations;
    for (size_t i = 0; i < plan.definition.outputs.size(); ++i) {
      const Tensor tensor{plan.stage->origin, i};
      if (storage_.find(tensor)) continue;
      ir::BufferFields fields{.name = plain_name(tensor.name()),
                              .dtype = tensor.op->outputs[i].dtype,
                              .shape = tensor.op->outputs[i].shape,
                              .scope = plan.scope,
                              .span = tensor.op->span};
      if (plan.definition.kind == Definition::Kind::compute) {
        for (size_t axis = 0; axis < plan.region.size(); ++axis) fields.shape[axis] = plan.region[axis].extent;
        if (homes_.at(plan.stage).step) fields.shape.insert(fields.shape.begin(), ir::integer(2));
        fields.strides = aligned_strides(plan, fields.shape, analyzer_);
      }
      storage_.set(tensor, ir::Buffer(std::move(fields)));
      allocations.emplace_back(ir::Allocate{storage_.find(tensor)}, tensor.op->span);
    }
    return ir::sequence(std::move(allocations));
  }

  ir::Stmt allocate_scan(const StagePlan& plan) {
    ir::Stmt allocations = allocate(plan);
    for (size_t i = 0; i < plan.definition.outputs.size(); ++i) {
      scan_results_.push_back(memory_of({plan.stage->origin, i}));
      share_memory(plan.definition, i, scan_results_.back(), storage_);
    }
    return allocations;
  }

  [[nodiscard]] ir::Buffer memory_of(const Tensor& tensor) const {
    return storage_.find({graph_.stage_of(tensor.op).origin, tensor.index});
  }

  /// Turns an access to a tensor into one to the memory that holds a part of it.
  void relocate(ir::Buffer& buffer, ir::Exprs& indices) const {
    const Tensor* handle = tensor_of(buffer);
    if (handle == nullptr) return;
    const auto home = homes_.find(&graph_.stage_of(handle->op));
    buffer = memory_of(*handle);
    if (home == homes_.end() || home->first->op->kind != Definition::Kind::compute) return;
    if (std::ranges::count(scan_results_, buffer) != 0) return;
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = indices[i] - home->second.plan->region[i].min;
    if (const ir::Var& step = home->second.step) indices.insert(indices.begin(), ir::floormod(step, 2));
  }

  ir::Stmt compute(const StagePlan& plan) {
    const Definition& definition = plan.definition;
    if (definition.kind == Definition::Kind::external) {
      std::vector<ir::Buffer> buffers;
      for (const ir::Buffer& input : definition.inputs) buffers.push_back(memory_of(*tensor_of(input)));
      for (size_t i = 0; i < definition.outputs.size(); ++i) buffers.push_back(memory_of({plan.stage->origin, i}));
      return external_body(definition, buffers);
    }
    std::vector<Attached> attached(plan.loops.size());
    for (size_t i = plan.depth; i < plan.loops.size(); ++i) attached[i] = attached_[plan.loops[i].leaf];
    return ir::rewrite_accesses(stage_nest(plan, attached, analyzer_),
                                [&](ir::Buffer& buffer, ir::Exprs& indices) { relocate(buffer, indices); });
  }

  void attach(const StagePlan& plan, const ir::Stmt& allocations, const ir::Stmt& work) {
    const Loop& loop = plan.loops[plan.depth - 1];
    Attached& spot = attached_[loop.leaf];
    if (!homes_.at(plan.stage).step) {
      spot.inside.insert(spot.inside.end(), {allocations, work});
      return;
    }
    const auto for_step = [&](const ir::Expr& step) {
      return ir::guard(ir::lt(step, loop.extent), ir::substitute(work, {{loop.var, step}}), work.span());
    };
    spot.before.insert(spot.before.end(), {allocations, for_step(ir::constant(loop.var.dtype(), 0))});
    spot.inside.push_back(for_step(loop.var + 1));
  }

  const StageGraph& graph_;
  Storage& storage_;
  arith::Analyzer& analyzer_;
  std::list<StagePlan> plans_;
  std::unordered_map<const Stage*, Home> homes_;
  std::unordered_map<const Leaf*, Attached> attached_;
  std::vector<ir::Buffer> scan_results_;  ///< Whole, though an update computes one row of its own at a time.
};

}  // namespace

ir::Function lower_stages(const StageGraph& graph, const std::vector<Argument>& arguments) {
  std::vector<Argument> by_origin = arguments;
  for (Argument& argument : by_origin) {
    // A tensor that the schedule does not know is a parameter that nothing touches.
    if (const Stage* stage = graph.find(argument.tensor.op)) argument.tensor.op = stage->origin;
  }
  Storage storage;
  const ir::Function function = declare_function(by_origin, storage);
  arith::Analyzer analyzer(function);
  return arith::simplify(ir::mend(function.with_body(Assembler(graph, storage, analyzer).run())));
}

std::vector<Axis> infer_bounds(const StageGraph& graph) {
  Storage storage;
  for (const Stage& stage : graph.stages()) {
    if (stage.op->kind == Definition::Kind::placeholder) storage.add({stage.origin});
  }
  arith::Analyzer analyzer;
  std::vector<Axis> bounds;
  for (const StagePlan& plan : plan_stages(graph, storage, analyzer)) {
    const auto add = [&](const ir::Var& axis, const ir::Expr& start) {
      bounds.push_back({axis, {start, analyzer.simplify_index(plan.extents.at(axis))}});
    };
    for (const Relation& relation : plan.stage->relations) {
      for (const ir::Var& axis : {relation.whole, relation.outer, relation.inner}) add(axis, ir::integer(0));
    }
    const Definition& definition = plan.definition;
    for (size_t i = 0; i < definition.axes.size(); ++i) add(definition.axes[i].var, plan.region[i].min);
    for (const Axis& axis : definition.reduce_axes) add(axis.var, axis.domain.min);
  }
  return bounds;
}

}  // namespace stratir::te
