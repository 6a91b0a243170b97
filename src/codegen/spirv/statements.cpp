#include "codegen/requirements.h"
#include "codegen/spirv/generator.h"
#include "ir/build.h"
#include "support/error.h"

namespace stratir::codegen::spirv {

using namespace ir;

void Generator::start_block(Id label) {
  out_.write(Writer::code, OpLabel, {label});
  is_reachable_ = true;
}

/// A block that a jump has ended already stays as it is.
void Generator::end_block(Constant op, const Words& operands) {
  if (is_reachable_) out_.write(Writer::code, op, operands);
  is_reachable_ = false;
}

void Generator::emit(const Stmt& stmt) {
  if (!stmt || !is_reachable_) return;
  switch (stmt.kind()) {
    case StmtKind::sequence:
      for (const Stmt& item : stmt.get<Sequence>().items) emit(item);
      return;
    case StmtKind::store: {
      const auto& store = stmt.get<Store>();
      const Id stored = value(store.value), target = place(store.buffer, store.indices);
      if (!variables_.at(store.buffer).is_atomic) return out_.write(Writer::code, OpStore, {target, stored});
      return out_.write(Writer::code, OpAtomicStore, {target, atomic_scope(store.buffer), out_.word(0), stored});
    }
    case StmtKind::let:
      values_[stmt.get<Let>().var] = value(stmt.get<Let>().value);
      return;
    case StmtKind::allocate: {
      const Buffer& buffer = stmt.get<Allocate>().buffer;
      const Id array = out_.type(OpTypeArray, {out_.type(buffer->dtype), out_.word(constant_length(buffer))});
      const Id id =
          out_.define(Writer::locals, OpVariable, out_.pointer(StorageClassFunction, array), {StorageClassFunction});
      out_.name(id, buffer->name);
      variables_[buffer] = {id, StorageClassFunction};
      return;
    }
    case StmtKind::branch:
      return emit_branch(stmt.get<If>());
    case StmtKind::loop:
      return emit_for(stmt.get<For>());
    case StmtKind::while_loop:
      return emit_loop(0, [&] { return value(stmt.get<While>().condition); }, stmt.get<While>().body, [] {});
    case StmtKind::jump:
      return end_block(OpBranch, {stmt.get<Jump>().leaves_loop ? loops_.back().exit : loops_.back().next});
    case StmtKind::return_value:
      return end_block(OpReturn, {});
    case StmtKind::evaluate:
      value(stmt.get<Evaluate>().value);
      return;
    case StmtKind::barrier: {
      const Scope scope = stmt.get<Barrier>().scope;
      const uint32_t orders = MemorySemanticsAcquireReleaseMask | MemorySemanticsWorkgroupMemoryMask |
                              (scope == Scope::global ? uint32_t{MemorySemanticsUniformMemoryMask} : 0);
      return out_.write(Writer::code, OpControlBarrier,
                        {out_.word(ScopeWorkgroup), out_.word(ScopeWorkgroup), out_.word(orders)});
    }
    case StmtKind::view:
    case StmtKind::assertion:
    case StmtKind::attribute:
    case StmtKind::block:
    case StmtKind::allreduce:
      break;
  }
  STRATIR_UNREACHABLE();
}

void Generator::emit_branch(const If& branch) {
  const Id condition = value(branch.condition);
  const Id taken = out_.new_id(), after = out_.new_id(), otherwise = branch.else_body ? out_.new_id() : after;
  out_.write(Writer::code, OpSelectionMerge, {after, 0});
  end_block(OpBranchConditional, {condition, taken, otherwise});
  for (const auto& [label, body] : {std::pair(taken, branch.then_body), std::pair(otherwise, branch.else_body)}) {
    if (label == after) continue;
    start_block(label);
    emit(body);
    end_block(OpBranch, {after});
  }
  start_block(after);
}

void Generator::emit_for(const For& loop) {
  const DType dtype = loop.var.dtype();
  const Id counter = out_.define(Writer::locals, OpVariable, out_.pointer(StorageClassFunction, out_.type(dtype)),
                                 {StorageClassFunction});
  out_.name(counter, loop.var->name);
  const Id first = value(loop.min), extent = value(loop.extent);
  const Id end = is_integer(loop.min, 0) ? extent : compute(OpIAdd, dtype, {first, extent});
  out_.write(Writer::code, OpStore, {counter, first});
  const auto test = [&] {
    const Id now = values_[loop.var] = compute(OpLoad, dtype, {counter});
    return compute(dtype.is_signed() ? OpSLessThan : OpULessThan, dtypes::boolean, {now, end});
  };
  const auto advance = [&] {
    const Id now = compute(OpLoad, dtype, {counter});
    out_.write(Writer::code, OpStore, {counter, compute(OpIAdd, dtype, {now, out_.constant(dtype, 1)})});
  };
  emit_loop(loop.loop_kind == LoopKind::unrolled ? uint32_t{LoopControlUnrollMask} : 0, test, loop.body, advance);
}

void Generator::emit_loop(uint32_t control, FunctionRef<Id()> condition, const Stmt& body,
                          FunctionRef<void()> advance) {
  const Id header = out_.new_id(), inside = out_.new_id();
  const Loop loop{out_.new_id(), out_.new_id()};
  end_block(OpBranch, {header});
  start_block(header);
  const Id goes_on = condition();
  out_.write(Writer::code, OpLoopMerge, {loop.exit, loop.next, control});
  end_block(OpBranchConditional, {goes_on, inside, loop.exit});

  start_block(inside);
  loops_.push_back(loop);
  emit(body);
  loops_.pop_back();
  end_block(OpBranch, {loop.next});

  start_block(loop.next);
  advance();
  end_block(OpBranch, {header});
  start_block(loop.exit);
}

}  // namespace stratir::codegen::spirv
