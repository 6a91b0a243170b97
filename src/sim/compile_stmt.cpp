#include <utility>

#include "ir/build.h"
#include "sim/compiler.h"

namespace stratir::sim {

using ir::BinaryOp;

void Compiler::tick() {
  if (context_.in_kernel && !frame_->function->explicit_barriers) as_.emit({.op = Op::tick});
}

void Compiler::scoped(const ir::Stmt& stmt) {
  const int mark = as_.mark();
  for (const ir::Stmt& item : items_of(stmt)) statement(item);
  forget_since(0);
  as_.release(mark);
}

void Compiler::statement(const ir::Stmt& stmt) {
  const int mark = as_.mark();
  forget_since(0);
  try {
    dispatch(stmt);
  } catch (Error& error) {
    error.locate(stmt.span());
    throw;
  }
  tick();
  const ir::StmtKind kind = stmt.kind();
  if (kind != ir::StmtKind::let && kind != ir::StmtKind::allocate && kind != ir::StmtKind::view) as_.release(mark);
}

void Compiler::labelled(Label*& slot, FunctionRef<void()> write) {
  Label label{program_.labels++};
  Label* const outer = std::exchange(slot, &label);
  Code body = as_.capture(write);
  slot = outer;
  if (!label.used) return as_.emit(std::move(body));
  as_.emit({.op = Op::label, .number = label.number, .body = std::move(body)});
}

void Compiler::leave(Label* label, const Span& span) {
  if (!label) throw Error(span, "'break' or 'continue' stands outside all loops that it could leave");
  label->used = true;
  as_.emit({.op = Op::leave, .number = label->number});
}

Reg Compiler::condition_of(const ir::Expr& expr, const Span& span) {
  const Reg condition = scalar(expr);
  as_.require(condition, expr.span() ? expr.span() : span);
  if (expr.reads_memory()) tick();
  return condition;
}

void Compiler::branch(Reg condition, FunctionRef<void()> then_part, const ir::Stmt& else_body) {
  const Axes outer = std::exchange(context_.decided_by, context_.decided_by | condition.axes);
  Instruction instruction{.op = Op::branch, .a = condition};
  instruction.body = as_.capture(then_part);
  instruction.other = as_.capture([&] { scoped(else_body); });
  as_.emit(std::move(instruction));
  context_.decided_by = outer;
}

void Compiler::loop(const ir::Stmt& stmt) {
  const auto& loop = stmt.get<ir::For>();
  const Reg first = index(loop.min);
  Instruction instruction{.op = Op::loop, .a = index(loop.extent), .site = as_.site({stmt.span(), loop.var->name})};
  as_.require(instruction.a, stmt.span());
  probe_control(Count::Kind::branch, instruction.a, stmt.span());
  if (loop.min.reads_memory() || loop.extent.reads_memory()) tick();
  const Context outer = context_;
  context_.decided_by |= instruction.a.axes;
  if (loop.loop_kind == ir::LoopKind::parallel && context_.region < 0) {
    instruction.op = Op::parallel;
    instruction.number = context_.region = add_region();
    instruction.b = first;
  }
  instruction.out = as_.make(false);
  labelled(frame_->on_break, [&] {
    instruction.body = as_.capture([&] {
      Reg value = as_.add(instruction.out, first);
      value.is_data = false;
      frame_->bindings[loop.var] = {{value}, {}, context_.in_kernel};
      labelled(frame_->on_continue, [&] { scoped(loop.body); });
    });
    as_.emit(std::move(instruction));
  });
  context_ = outer;
}

void Compiler::while_loop(const ir::Stmt& stmt) {
  const auto& loop = stmt.get<ir::While>();
  Instruction instruction{.op = Op::while_loop, .site = as_.site({stmt.span()})};
  instruction.other = as_.capture([&] {
    instruction.a = condition_of(loop.condition, stmt.span());
    probe_control(Count::Kind::branch, instruction.a, stmt.span());
  });
  labelled(frame_->on_break, [&] {
    instruction.body = as_.capture([&] { labelled(frame_->on_continue, [&] { scoped(loop.body); }); });
    as_.emit(std::move(instruction));
  });
}

void Compiler::return_from(const ir::Stmt& stmt) {
  const ir::Expr& value = stmt.get<ir::Return>().value;
  for (size_t lane = 0; value && lane < frame_->result.size(); ++lane) {
    const Reg result = frame_->result[lane];
    const DType dtype = frame_->function->return_type.scalar();
    const Reg given = as_.convert(value.dtype().scalar(), dtype, scalar(value, static_cast<int>(lane)), stmt.span());
    if (!frame_->caller) as_.require(given, stmt.span());
    // In a kernel of the function's own, `return` ends the thread and gives nothing.
    if (result.varying == context_.in_kernel) as_.emit({.op = Op::assign, .out = result, .a = given});
  }
  leave(frame_->on_return, stmt.span());
}

void Compiler::block_contents(const ir::Block& block) {
  for (const ir::Buffer& buffer : block.buffers) allocate(buffer, false, true);
  for (const ir::Match& each : block.matches) match(each);
  if (block.init) {
    Reg at_start = as_.constant(1);
    for (const ir::BlockAxis& axis : block.axes) {
      if (axis.axis_kind != ir::AxisKind::reduce) continue;
      const Reg is_first = as_.binary(BinaryOp::eq, dtypes::i64, scalar(axis.var), index(axis.domain.min));
      at_start = as_.binary(BinaryOp::bit_and, dtypes::u8, at_start, is_first);
    }
    branch(at_start, [&] { scoped(block.init); });
  }
  scoped(block.body);
}

void Compiler::block(const ir::Stmt& stmt) {
  const auto& block = stmt.get<ir::Block>();
  const auto run = [&] {
    Axes reduced = 0;
    Axes used = context_.decided_by;
    for (const ir::BlockAxis& axis : block.axes) {
      const Reg value = index(axis.value);
      frame_->bindings[axis.var] = {{value}, {}, context_.in_kernel};
      if (context_.in_kernel) frame_->definitions[axis.var.node()] = axis.value;
      used |= value.axes;
      if (axis.axis_kind == ir::AxisKind::reduce) reduced |= value.axes & context_.under & ~block_axes;
    }
    if ((reduced & ~context_.reduced) == 0) return block_contents(block);
    // A reduction across threads: they take turns, and each passes its local results on to all the others. Threads
    // that only repeat the work of others store nothing to the memory that they share.
    const Context outer = context_;
    context_.reduced |= reduced;
    context_.first_storage_of_reduction = static_cast<int>(usages_.size());
    context_.under &= used | ~thread_axes;
    as_.emit({.op = Op::in_turn, .number = reduced, .body = as_.capture([&] { block_contents(block); })});
    context_ = outer;
  };
  if (!block.predicate) return run();
  const Reg wanted = index(block.predicate);
  as_.require(wanted, stmt.span());
  if (block.predicate.reads_memory()) tick();
  branch(wanted, run);
}

void Compiler::dispatch(const ir::Stmt& stmt) {
  switch (stmt.kind()) {
    case ir::StmtKind::sequence:
      return scoped(stmt);
    case ir::StmtKind::store: {
      const auto& fields = stmt.get<ir::Store>();
      if (context_.in_kernel && fields.buffer->shape.size() == 1 && ir::is_integer(fields.buffer->shape[0], 1)) {
        frame_->definitions[fields.buffer.node()] = fields.value;
      }
      return store(stmt);
    }
    case ir::StmtKind::let: {
      const auto& let = stmt.get<ir::Let>();
      if (context_.in_kernel) frame_->definitions[let.var.node()] = let.value;
      return bind(let.var, let.value, *frame_);
    }
    case ir::StmtKind::allocate: {
      const auto& fields = stmt.get<ir::Allocate>();
      const Value* arena = fields.annotations.find("stratir.arena");
      return allocate(fields.buffer, arena && arena->truthy(), fields.annotations.find("stratir.movable") != nullptr);
    }
    case ir::StmtKind::view:
      return view(stmt.get<ir::View>().buffer);
    case ir::StmtKind::branch: {
      const auto& fields = stmt.get<ir::If>();
      const Reg condition = condition_of(fields.condition, stmt.span());
      probe_control(Count::Kind::branch, condition, stmt.span());
      return branch(condition, [&] { scoped(fields.then_body); }, fields.else_body);
    }
    case ir::StmtKind::loop:
      if (stmt.get<ir::For>().loop_kind != ir::LoopKind::thread) return loop(stmt);
      return context_.in_kernel ? thread_loop(stmt) : kernel(stmt);
    case ir::StmtKind::while_loop:
      return while_loop(stmt);
    case ir::StmtKind::jump:
      return leave(stmt.get<ir::Jump>().leaves_loop ? frame_->on_break : frame_->on_continue, stmt.span());
    case ir::StmtKind::return_value:
      return return_from(stmt);
    case ir::StmtKind::evaluate:
      if (const ir::Expr& value = stmt.get<ir::Evaluate>().value; value.has_effect()) all_lanes(value);
      return;
    case ir::StmtKind::assertion: {
      const auto& fields = stmt.get<ir::Assert>();
      const Reg holds = condition_of(fields.condition, stmt.span());
      return as_.emit({.op = Op::assertion, .a = holds, .site = as_.site({stmt.span(), fields.message})});
    }
    case ir::StmtKind::attribute:
      return scoped(stmt.get<ir::Attribute>().body);
    case ir::StmtKind::block:
      return block(stmt);
    case ir::StmtKind::barrier:
      if (!context_.in_kernel) return;
      if (stmt.get<ir::Barrier>().scope != ir::Scope::warp) probe_control(Count::Kind::barrier, {}, stmt.span());
      program_.has_warp_barriers |= stmt.get<ir::Barrier>().scope == ir::Scope::warp;
      return as_.emit({.op = Op::barrier,
                       .number = static_cast<int32_t>(stmt.get<ir::Barrier>().scope),
                       .site = as_.site({stmt.span()})});
    case ir::StmtKind::allreduce:
      return allreduce(stmt);
  }
}

}  // namespace stratir::sim
