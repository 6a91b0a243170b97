#include "lower/remove_blocks.h"

#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "memory/placement/placement.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

class BlockRemover final : public Rewriter {
 public:
  explicit BlockRemover(const Function& function) {
    for (const Param& param : function.params) defined_.insert(param.var);
    for (const Var& size : symbolic_sizes(function)) defined_.insert(size);
  }

 private:
  Var define(const Var& var) override {
    defined_.insert(var);
    return var;
  }

  Expr visit(const Expr& before) override {
    Expr expr = descend(before);
    if (matches_.empty()) return expr;
    if (expr.as<Load>()) return redirected<Load>(expr);
    if (expr.as<Address>()) return redirected<Address>(expr);
    if (expr.dtype().is_handle() && expr.as_var()) pointers_.insert(expr.as_var());
    return expr;
  }

  Stmt visit(const Stmt& before) override {
    if (before.as<Block>()) return remove(before.get<Block>(), before.span());
    if (before.as<View>()) pointers_.insert(before.get<View>().buffer->data);
    Stmt stmt = descend(before);
    return stmt.as<Store>() && !matches_.empty() ? redirected<Store>(stmt) : stmt;
  }

  template <class Fields, class Node>
  [[nodiscard]] Node redirected(const Node& node) const {
    if (!matches_.contains(node.template get<Fields>().buffer)) return node;
    Fields access = node.template get<Fields>();
    redirect(access.buffer, access.indices);
    return Node(std::move(access), node.span());
  }

  void redirect(Buffer& buffer, Exprs& indices) const {
    const auto found = matches_.find(buffer);
    if (found == matches_.end()) return;
    Exprs moved = found->second.indices;
    const size_t dropped = moved.size() - indices.size();
    for (size_t axis = 0; axis < indices.size(); ++axis) moved[dropped + axis] = moved[dropped + axis] + indices[axis];
    buffer = found->second.buffer;
    indices = std::move(moved);
  }

  Stmt remove(const Block& block, const Span& span) {
    const Expr predicate = rewrite(block.predicate);
    Stmts items;
    const Expr at_start = bind_axes(block, items);
    std::vector<Buffer> buffers;
    for (const Buffer& buffer : block.buffers) buffers.push_back(declare(buffer, true));
    std::vector<Var> sizes;
    Exprs pointers;
    for (const Match& match : block.matches) pointers.push_back(bind_match(match, sizes));
    note_padding(block, span);
    const Stmt init = block.init ? guard(at_start, rewrite(block.init), block.init.span()) : Stmt();
    const Stmt body = rewrite(block.body);

    for (const Buffer& buffer : buffers) items.emplace_back(Allocate{buffer, annotations_of(buffer)}, buffer->span);
    for (size_t at = 0; at < pointers.size(); ++at) {
      const Buffer& view = block.matches[at].buffer;
      if (pointers_.contains(view->data)) items.emplace_back(Let{view->data, pointers[at]}, view->span);
    }
    for (const Var& size : sizes) defined_.erase(size);
    items.push_back(init);
    items.push_back(body);
    return guard(predicate, sequence(std::move(items)));
  }

  /// Gives the condition under which the init runs.
  Expr bind_axes(const Block& block, Stmts& items) {
    Expr at_start;
    for (const BlockAxis& axis : block.axes) {
      Expr value = cast(axis.var.dtype(), rewrite(axis.value));
      if (value.reads_memory()) {
        items.emplace_back(Let{axis.var, value}, value.span());
        value = axis.var;
      }
      replace(define(axis.var), value);
      if (block.init && axis.axis_kind == AxisKind::reduce) {
        at_start = logical_and(at_start, eq(value, rewrite(axis.domain.min)));
      }
    }
    return at_start;
  }

  /// Gives the view's `data`, and adds the variables that the match defines to `sizes`.
  Expr bind_match(const Match& match, std::vector<Var>& sizes) {
    const Buffer& view = match.buffer;
    const Region region = rewrite(match.source);
    check_match(view, region);
    Address start{region.buffer, {}};
    for (const Range& range : region.ranges) start.indices.push_back(range.min);
    redirect(start.buffer, start.indices);
    const auto bind = [&](const Expr& size, const Expr& value) {
      const Var var = size.as_var();
      if (!var || !defined_.insert(var).second) return false;
      replace(var, cast(var.dtype(), value));
      sizes.push_back(var);
      return true;
    };
    const Exprs strides = strides_of(start.buffer);
    for (size_t back = 1; back <= view->shape.size(); ++back) {
      bind(view->shape.end()[-back], region.ranges.end()[-back].extent);
      if (!view->strides.empty()) bind(view->strides.end()[-back], strides.end()[-back]);
    }
    const bool has_offset =
        bind(view->elem_offset, start.buffer->elem_offset + flat_index(start.buffer, start.indices));
    matches_[view] = start;
    return has_offset ? Expr(start.buffer->data) : Expr(start, view->span);
  }

  static void check_match(const Buffer& view, const Region& region) {
    if (view->dtype != region.buffer->dtype) {
      throw Error(view->span, cat("'", view->name, "' holds ", view->dtype, ", but it matches a region of '",
                                  region.buffer->name, "', which holds ", region.buffer->dtype));
    }
    if (view->shape.size() > region.ranges.size()) {
      throw Error(view->span, cat("'", view->name, "' has more dimensions than the region that it matches"));
    }
    for (size_t back = 1; back <= region.ranges.size(); ++back) {
      const auto given = as_integer(region.ranges.end()[-back].extent);
      const auto wanted = back > view->shape.size() ? 1 : as_integer(view->shape.end()[-back]);
      if (given && wanted && given != wanted) {
        throw Error(view->span, cat("'", view->name, "' needs the extent ", *wanted, " where the region of '",
                                    region.buffer->name, "' that it matches has ", *given));
      }
    }
  }

  void note_padding(const Block& block, const Span& span) {
    const Value* rules = block.annotations.find(memory::padding_key);
    if (!rules) return;
    for (const Value& rule : rules->list()) {
      const std::vector<Value>& fields = rule.list();
      const auto below = [&](size_t at, size_t end) { return static_cast<size_t>(fields[at].integer()) < end; };
      if (fields.size() != 4 || !below(0, block.writes.size()) ||
          !below(1, block.writes[fields[0].integer()].buffer->shape.size()) || fields[2].integer() < 0) {
        throw Error(span, cat(memory::padding_key, " takes [write index, axis, factor, offset], and ", rule,
                              " does not fit block '", block.name, "'"));
      }
      const Buffer& buffer = current(block.writes[fields[0].integer()].buffer);
      padding_[buffer].emplace_back(std::vector<Value>(fields.begin() + 1, fields.end()));
    }
  }

  [[nodiscard]] Dict annotations_of(const Buffer& buffer) const {
    Dict annotations;
    annotations.set(memory::movable_key, true);
    if (const auto found = padding_.find(buffer); found != padding_.end()) {
      annotations.set(memory::padding_key, found->second);
    }
    return annotations;
  }

  std::unordered_set<Var> defined_;
  std::unordered_set<Var> pointers_;             ///< Those that are used other than by an access.
  std::unordered_map<Buffer, Address> matches_;  ///< Where each view starts.
  std::unordered_map<Buffer, std::vector<Value>> padding_;
};

}  // namespace

Function remove_blocks(const Function& function) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<Block>() != nullptr; })) return function;
  return BlockRemover(function).rewrite(function);
}

}  // namespace stratir::lower
