#include <algorithm>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

/// Notes whether any part of a node came back as another.
class Changes {
 public:
  explicit operator bool() const { return changed_; }

  template <class Part>
  Part operator()(const Part& before, Part after) {
    changed_ = changed_ || !same(before, after);
    return after;
  }

 private:
  static bool same(const Expr& a, const Expr& b) { return a.same_as(b); }
  static bool same(const Stmt& a, const Stmt& b) { return a.same_as(b); }
  static bool same(const Buffer& a, const Buffer& b) { return a == b; }
  static bool same(const Range& a, const Range& b) { return same(a.min, b.min) && same(a.extent, b.extent); }
  static bool same(const Region& a, const Region& b) { return a.buffer == b.buffer && same(a.ranges, b.ranges); }
  template <class Part>
  static bool same(const std::vector<Part>& a, const std::vector<Part>& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Part& x, const Part& y) { return same(x, y); });
  }

  bool changed_ = false;
};

Expr rebuild_call(const Expr& before, Exprs args) {
  const auto& old = before.get<Call>();
  const bool same_types = std::equal(args.begin(), args.end(), old.args.begin(),
                                     [](const Expr& a, const Expr& b) { return a.dtype() == b.dtype(); });
  if (!same_types && info_of(old.intrinsic).group != IntrinsicInfo::Group::special) {
    return call(old.intrinsic, std::move(args), before.span());
  }
  return Expr(Call{old.dtype, old.intrinsic, std::move(args), old.name}, before.span());
}

}  // namespace

Exprs Rewriter::rewrite(const Exprs& exprs) {
  Exprs result;
  result.reserve(exprs.size());
  for (const Expr& expr : exprs) result.push_back(rewrite(expr));
  return result;
}

Exprs Rewriter::rewrite_indices(const Exprs& indices) {
  Exprs result;
  result.reserve(indices.size());
  for (const Expr& index : indices) result.push_back(visit_index(index));
  return result;
}

Range Rewriter::rewrite(const Range& range) { return {visit_index(range.min), visit_index(range.extent)}; }

Region Rewriter::rewrite(const Region& region) {
  Region result{current(region.buffer), {}};
  for (const Range& range : region.ranges) result.ranges.push_back(rewrite(range));
  return result;
}

Function Rewriter::rewrite(const Function& function) { return function.with_body(rewrite(function.body)); }

void Rewriter::replace(const Buffer& from, const Buffer& to) {
  requested_buffers_[from] = to;
  buffers_[from] = to;
  if (from->data != to->data) vars_[from->data] = to->data;
}

void Rewriter::replace(const Var& from, Expr to) { vars_[from] = std::move(to); }

const Buffer& Rewriter::current(const Buffer& buffer) const {
  if (buffers_.empty()) return buffer;
  const auto found = buffers_.find(buffer);
  return found == buffers_.end() ? buffer : found->second;
}

Buffer Rewriter::declare(const Buffer& buffer, bool owns_data) {
  const auto requested = requested_buffers_.find(buffer);
  Buffer result = requested == requested_buffers_.end() ? buffer : requested->second;
  Changes changes;
  Exprs shape = changes(result->shape, rewrite_indices(result->shape));
  Exprs strides = changes(result->strides, rewrite_indices(result->strides));
  Expr offset = changes(result->elem_offset, visit_index(result->elem_offset));
  const Var data = changes(result->data, owns_data ? define(result->data) : descend(result->data).as_var());
  STRATIR_ASSERT(data);
  if (changes) {
    BufferFields fields = *result;
    fields.shape = std::move(shape);
    fields.strides = std::move(strides);
    fields.elem_offset = std::move(offset);
    if (data->scope != fields.data->scope) fields.scope = data->scope;
    fields.data = data;
    result = Buffer(std::move(fields));
  }
  if (result == buffer) {
    buffers_.erase(buffer);
  } else {
    buffers_[buffer] = result;
  }
  return result;
}

Stmt Rewriter::visit_body(const Stmt& body, const For& /*parent*/) { return visit(body); }
Stmt Rewriter::visit_body(const Stmt& body, const Block& /*parent*/) { return visit(body); }
Stmt Rewriter::visit_under(const Stmt& body, const Expr& /*condition*/, bool /*holds*/) { return visit(body); }
Expr Rewriter::visit_under(const Expr& value, const Expr& /*condition*/, bool /*holds*/) { return visit(value); }

Expr Rewriter::descend(const Expr& expr) {
  Changes changes;
  const Span& span = expr.span();
  switch (expr.kind()) {
    case ExprKind::int_literal:
    case ExprKind::float_literal:
    case ExprKind::string_literal:
      return expr;
    case ExprKind::variable: {
      if (vars_.empty()) return expr;
      const auto found = vars_.find(expr.as_var());
      return found == vars_.end() ? expr : found->second;
    }
    case ExprKind::cast: {
      const auto& old = expr.get<Cast>();
      const Expr value = changes(old.value, visit(old.value));
      if (!changes) return expr;
      const DType dtype = old.dtype.with_lanes(value.dtype().lanes);
      return value.dtype() == dtype ? value : Expr(Cast{dtype, value}, span);
    }
    case ExprKind::logical_not: {
      Expr value = changes(expr.get<Not>().value, visit(expr.get<Not>().value));
      return changes ? Expr(Not{std::move(value)}, span) : expr;
    }
    case ExprKind::binary: {
      const auto& old = expr.get<Binary>();
      Expr a = changes(old.a, visit(old.a));
      Expr b =
          changes(old.b, is_logical(old.op) ? visit_under(old.b, a, old.op == BinaryOp::logical_and) : visit(old.b));
      if (!changes) return expr;
      promote(a, b, span);
      return Expr(Binary{old.op, std::move(a), std::move(b)}, span);
    }
    case ExprKind::select: {
      const auto& old = expr.get<Select>();
      const Expr condition = changes(old.condition, visit(old.condition));
      Expr a = changes(old.if_true, old.lazy ? visit_under(old.if_true, condition, true) : visit(old.if_true));
      Expr b = changes(old.if_false, old.lazy ? visit_under(old.if_false, condition, false) : visit(old.if_false));
      if (!changes) return expr;
      if (condition.dtype().is_vector()) a = broadcast(a, condition.dtype().lanes);
      promote(a, b, span);
      return Expr(Select{condition, std::move(a), std::move(b), old.lazy}, span);
    }
    case ExprKind::load: {
      const auto& old = expr.get<Load>();
      Load load{changes(old.buffer, current(old.buffer)), changes(old.indices, rewrite_indices(old.indices)),
                changes(old.predicate, rewrite(old.predicate))};
      return changes ? Expr(std::move(load), span) : expr;
    }
    case ExprKind::address: {
      const auto& old = expr.get<Address>();
      Address address{changes(old.buffer, current(old.buffer)), changes(old.indices, rewrite_indices(old.indices))};
      return changes ? Expr(std::move(address), span) : expr;
    }
    case ExprKind::ramp: {
      const auto& old = expr.get<Ramp>();
      const Expr base = changes(old.base, visit(old.base));
      const Expr stride = changes(old.stride, visit(old.stride));
      return changes ? ramp(base, stride, old.lanes, span) : expr;
    }
    case ExprKind::broadcast: {
      const auto& old = expr.get<Broadcast>();
      const Expr value = changes(old.value, visit(old.value));
      return changes ? broadcast(value, old.lanes, span) : expr;
    }
    case ExprKind::shuffle: {
      const auto& old = expr.get<Shuffle>();
      Exprs vectors = changes(old.vectors, rewrite(old.vectors));
      return changes ? Expr(Shuffle{std::move(vectors), old.indices}, span) : expr;
    }
    case ExprKind::call: {
      Exprs args = changes(expr.get<Call>().args, rewrite(expr.get<Call>().args));
      return changes ? rebuild_call(expr, std::move(args)) : expr;
    }
  }
  STRATIR_UNREACHABLE();
}

Stmt Rewriter::descend(const Stmt& stmt) {
  Changes changes;
  const auto rebuilt = [&](auto fields) { return changes ? Stmt(std::move(fields), stmt.span()) : stmt; };
  switch (stmt.kind()) {
    case StmtKind::sequence: {
      Stmts items;
      items.reserve(stmt.get<Sequence>().items.size());
      for (const Stmt& item : stmt.get<Sequence>().items) items.push_back(changes(item, visit(item)));
      return changes ? sequence(std::move(items)) : stmt;
    }
    case StmtKind::store: {
      const auto& old = stmt.get<Store>();
      Expr value = changes(old.value, visit(old.value));
      Store store{changes(old.buffer, current(old.buffer)), changes(old.indices, rewrite_indices(old.indices)),
                  std::move(value), changes(old.predicate, rewrite(old.predicate))};
      return rebuilt(std::move(store));
    }
    case StmtKind::let: {
      const auto& old = stmt.get<Let>();
      const Expr value = changes(old.value, visit(old.value));
      const Var var = changes(old.var, define(old.var));
      return rebuilt(Let{var, cast(var.dtype(), value)});
    }
    case StmtKind::allocate: {
      const auto& old = stmt.get<Allocate>();
      return rebuilt(Allocate{changes(old.buffer, declare(old.buffer, true)), old.annotations});
    }
    case StmtKind::view:
      return rebuilt(View{changes(stmt.get<View>().buffer, declare(stmt.get<View>().buffer, false))});
    case StmtKind::branch: {
      const auto& old = stmt.get<If>();
      If branch{changes(old.condition, visit(old.condition)), {}};
      branch.then_body = changes(old.then_body, visit_under(old.then_body, branch.condition, true));
      if (old.else_body) branch.else_body = changes(old.else_body, visit_under(old.else_body, branch.condition, false));
      return rebuilt(std::move(branch));
    }
    case StmtKind::loop:
      return descend_loop(stmt);
    case StmtKind::while_loop: {
      const auto& old = stmt.get<While>();
      const Expr condition = changes(old.condition, visit(old.condition));
      return rebuilt(While{condition, changes(old.body, visit_under(old.body, condition, true))});
    }
    case StmtKind::jump:
    case StmtKind::barrier:
      return stmt;
    case StmtKind::return_value:
      return rebuilt(Return{changes(stmt.get<Return>().value, rewrite(stmt.get<Return>().value))});
    case StmtKind::evaluate:
      return rebuilt(Evaluate{changes(stmt.get<Evaluate>().value, visit(stmt.get<Evaluate>().value))});
    case StmtKind::assertion: {
      const auto& old = stmt.get<Assert>();
      return rebuilt(Assert{changes(old.condition, visit(old.condition)), old.message});
    }
    case StmtKind::attribute: {
      Attribute attribute = stmt.get<Attribute>();
      attribute.subject = changes(attribute.subject, rewrite(attribute.subject));
      attribute.buffer = changes(attribute.buffer, current(attribute.buffer));
      attribute.value = changes(attribute.value, rewrite(attribute.value));
      attribute.body = changes(attribute.body, rewrite(attribute.body));
      return rebuilt(std::move(attribute));
    }
    case StmtKind::block:
      return descend_block(stmt);
    case StmtKind::allreduce:
      return descend_allreduce(stmt);
  }
  STRATIR_UNREACHABLE();
}

Stmt Rewriter::descend_loop(const Stmt& stmt) {
  Changes changes;
  For loop = stmt.get<For>();
  const Range range = rewrite(Range{loop.min, loop.extent});
  loop.var = changes(loop.var, define(loop.var));
  loop.min = changes(loop.min, cast(loop.var.dtype(), range.min));
  loop.extent = changes(loop.extent, cast(loop.var.dtype(), range.extent));
  loop.body = changes(loop.body, visit_body(loop.body, loop));
  return changes ? Stmt(std::move(loop), stmt.span()) : stmt;
}

Stmt Rewriter::descend_block(const Stmt& stmt) {
  Changes changes;
  Block block = stmt.get<Block>();
  block.predicate = changes(block.predicate, rewrite(block.predicate));
  for (BlockAxis& axis : block.axes) {
    axis.domain = changes(axis.domain, rewrite(axis.domain));
    axis.value = changes(axis.value, visit_index(axis.value));
    axis.var = changes(axis.var, define(axis.var));
  }
  for (Buffer& buffer : block.buffers) buffer = changes(buffer, declare(buffer, true));
  for (Match& match : block.matches) {
    match.source = changes(match.source, rewrite(match.source));
    match.buffer = changes(match.buffer, declare(match.buffer, true));
  }
  for (Region& region : block.reads) region = changes(region, rewrite(region));
  for (Region& region : block.writes) region = changes(region, rewrite(region));
  if (block.init) block.init = changes(block.init, visit_body(block.init, block));
  if (block.body) block.body = changes(block.body, visit_body(block.body, block));
  return changes ? Stmt(std::move(block), stmt.span()) : stmt;
}

Stmt Rewriter::descend_allreduce(const Stmt& stmt) {
  Changes changes;
  Allreduce reduce = stmt.get<Allreduce>();
  reduce.condition = changes(reduce.condition, rewrite(reduce.condition));
  reduce.values = changes(reduce.values, rewrite(reduce.values));
  reduce.reducer.identity = changes(reduce.reducer.identity, rewrite(reduce.reducer.identity));
  for (Var& var : reduce.reducer.lhs) var = changes(var, define(var));
  for (Var& var : reduce.reducer.rhs) var = changes(var, define(var));
  reduce.reducer.results = changes(reduce.reducer.results, rewrite(reduce.reducer.results));
  reduce.destinations = changes(reduce.destinations, rewrite(reduce.destinations));
  reduce.threads = changes(reduce.threads, rewrite(reduce.threads));
  return changes ? Stmt(std::move(reduce), stmt.span()) : stmt;
}

}  // namespace stratir::ir
