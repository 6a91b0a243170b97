#include <utility>

#include "ir/rewrite.h"
#include "sim/compiler.h"

namespace stratir::sim {

int Compiler::add_region() {
  program_.regions.push_back({.function = frame_->function->name});
  return static_cast<int>(program_.regions.size()) - 1;
}

void Compiler::kernel(const ir::Stmt& stmt) {
  const Context outer = context_;
  Label* const on_break = std::exchange(frame_->on_break, nullptr);
  context_ = {.region = add_region(), .in_kernel = true};
  sized_axes_ = 0;
  Instruction launch{.op = Op::launch, .number = context_.region, .site = as_.site({stmt.span()})};
  launch.body = as_.capture([&] {
    labelled(frame_->on_return, [&] {
      program_.regions[context_.region].exit = frame_->on_return->number;
      thread_loop(stmt);
    });
  });
  launch.other = std::exchange(extents_, {});
  as_.emit(std::move(launch));
  frame_->on_break = on_break;
  context_ = outer;
}

int Compiler::axis_of(const ir::Stmt& stmt) const {
  auto axis = static_cast<int>(stmt.get<ir::For>().axis);
  if (stmt.get<ir::For>().axis != ir::ThreadAxis::virtual_any) return axis;
  while ((context_.under >> axis & 1) != 0) ++axis;
  if (axis == axis_count) throw Error(stmt.span(), "the simulator runs at most 7 nested \"vthread\" loops");
  return axis;
}

/// The extent over what the host knows.
ir::Expr Compiler::at_launch(const ir::Expr& extent, const ir::Stmt& loop) {
  return ir::rewrite_exprs(extent, [&](const ir::Expr& expr) {
    const auto* load = expr.as<ir::Load>();
    const ir::Var var = load ? load->buffer->data : expr.as_var();
    if (!var || !binding_of(var, loop.span()).in_kernel) return expr;
    // It is taken out while it is followed, since a scalar may be defined by its own earlier value.
    auto definition = frame_->definitions.extract(load ? load->buffer.node() : var.node());
    if (!definition) {
      throw Error(loop.span(), cat("the extent of ", name_of(loop.get<ir::For>().axis), " depends on '", var->name,
                                   "', which is not known when the kernel is launched"));
    }
    const ir::Expr result = at_launch(definition.mapped(), loop);
    frame_->definitions.insert(std::move(definition));
    return result;
  });
}

void Compiler::thread_loop(const ir::Stmt& stmt) {
  const auto& loop = stmt.get<ir::For>();
  const int axis = axis_of(stmt);
  const auto bit = static_cast<Axes>(1 << axis);
  const int site = as_.site({stmt.span(), std::string(name_of(loop.axis))});
  const Context outer = context_;
  if ((sized_axes_ & bit) == 0) {
    sized_axes_ |= bit & ~virtual_axes;
    const ir::Expr extent = at_launch(loop.extent, stmt);
    context_ = {};
    Code code = as_.capture([&] { as_.emit({.op = Op::extent, .a = index(extent), .number = axis, .site = site}); });
    for (Instruction& instruction : code) extents_.push_back(std::move(instruction));
    context_ = outer;
    forget_since(0);
  }
  const Reg extent = index(loop.extent);
  const Reg place = as_.make((bit & block_axes) == 0, bit);
  as_.require(extent, stmt.span());
  as_.emit({.op = Op::coordinate, .out = place, .a = extent, .number = axis, .site = site});
  frame_->bindings[loop.var] = {{as_.add(place, index(loop.min))}, {}, true};

  context_.under |= bit;
  Label* const on_break = std::exchange(frame_->on_break, nullptr);
  Code body = as_.capture([&] { labelled(frame_->on_continue, [&] { scoped(loop.body); }); });
  frame_->on_break = on_break;
  context_ = outer;
  // A real axis has its loop's extent, unless that is zero. A virtual one has the largest of its loops'.
  const Reg inside = as_.binary(ir::BinaryOp::lt, dtypes::i64, (bit & virtual_axes) != 0 ? place : Reg{}, extent);
  as_.emit({.op = Op::branch, .a = inside, .body = std::move(body)});
}

void Compiler::allreduce(const ir::Stmt& stmt) {
  const auto& [reducer, values, condition, destinations, threads] = stmt.get<ir::Allreduce>();
  Instruction reduce{.op = Op::reduce, .site = as_.site({stmt.span()})};
  for (const ir::Expr& thread : threads) reduce.number |= scalar(thread).axes;
  if ((reduce.number & block_axes) != 0) {
    throw Error(stmt.span(), "a reduction across threads cannot reach across blocks");
  }
  const Reg wanted = condition ? condition_of(condition, stmt.span()) : as_.constant(1);
  Regs totals;
  Regs others;
  for (size_t i = 0; i < values.size(); ++i) {
    Regs& left = frame_->bindings[reducer.lhs[i]].lanes = {};
    Regs& right = frame_->bindings[reducer.rhs[i]].lanes = {};
    for (int lane = 0; lane < values[i].dtype().lanes; ++lane) {
      const Reg given = as_.select(wanted, lazy(wanted, true, values[i], lane), scalar(reducer.identity[i], lane));
      totals.push_back(left.emplace_back(as_.make(context_.in_kernel, given.axes & ~reduce.number)));
      others.push_back(right.emplace_back(as_.make(context_.in_kernel)));
      as_.emit({.op = Op::assign, .out = totals.back(), .a = given});
    }
  }
  const size_t known = frame_->known_order.size();
  reduce.body = as_.capture([&] {
    Regs results;
    for (const ir::Expr& result : reducer.results) {
      // A result may be one of the totals as it is, which the assignments below overwrite.
      for (const Reg lane : all_lanes(result)) results.push_back(as_.compute(operations::copy, dtypes::i64, {lane}));
    }
    for (size_t i = 0; i < totals.size(); ++i) as_.emit({.op = Op::assign, .out = totals[i], .a = results[i]});
  });
  forget_since(known);
  reduce.extra = totals;
  reduce.extra.insert(reduce.extra.end(), others.begin(), others.end());
  if (context_.in_kernel) as_.emit(std::move(reduce));
  tick();

  auto total = totals.begin();
  for (size_t i = 0; i < values.size(); ++i) {
    emit_once(pointer(destinations[i]).storage, as_.capture([&] {
      const size_t outside = frame_->known_order.size();
      for (int lane = 0; lane < values[i].dtype().lanes; ++lane) {
        write(locate(destinations[i], values[i].dtype(), lane, stmt.span()), *total++);
      }
      forget_since(outside);
    }));
  }
}

}  // namespace stratir::sim
