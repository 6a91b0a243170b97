#include "ir/structural_equal.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "ir/printer.h"
#include "ir/visit.h"
#include "support/numbers.h"
#include "support/text.h"

namespace stratir::ir {
namespace {

std::string first_line(const Stmt& stmt) {
  const std::string text = to_script(stmt);
  return cat(std::string_view(text).substr(0, text.find('\n')), stmt.span() ? cat("  # ", stmt.span().location()) : "");
}

/// Each method gives false at the first difference, which it records.
class Comparer {
 public:
  explicit Comparer(EqualityOptions options) : options_(options), pairs_free_(options.map_free_variables) {}

  template <class Node>
  std::optional<Difference> run(const Node& a, const Node& b) {
    if (same(a, b, "a value")) return std::nullopt;
    return std::move(difference_);
  }

 private:
  template <class Left, class Right>
  bool differ(std::string_view what, const Left& a, const Right& b) {
    difference_.what = cat(what, ": ", a, " against ", b);
    return false;
  }
  template <class Plain>
  bool same_plain(const Plain& a, const Plain& b, std::string_view what) {
    return a == b || differ(what, a, b);
  }
  bool holds(bool condition, std::string_view what) {
    if (!condition) difference_.what = what;
    return condition;
  }

  void pair(const void* a, const void* b) {
    forward_[a] = b;
    backward_[b] = a;
  }
  [[nodiscard]] bool is_unpaired(const void* a, const void* b) const {
    return !forward_.contains(a) && !backward_.contains(b);
  }
  [[nodiscard]] bool is_pair(const void* a, const void* b) const {
    const auto found = forward_.find(a);
    return found != forward_.end() && found->second == b && backward_.at(b) == a;
  }

  bool define(const Var& a, const Var& b) {
    pair(a.node(), b.node());
    return same_plain(a.dtype(), b.dtype(), cat("the type of '", a->name, "'"));
  }
  bool define(const std::vector<Var>& a, const std::vector<Var>& b) {
    for (size_t at = 0; at < a.size() && at < b.size(); ++at) {
      if (!define(a[at], b[at])) return false;
    }
    return same_plain(a.size(), b.size(), "the number of variables");
  }

  bool declare(const Buffer& a, const Buffer& b, bool owns_data) {
    const auto of = [&](const char* part) { return cat("the ", part, " of '", a->name, "'"); };
    const auto said = [](int given, int usual) { return given == 0 ? usual : given; };
    pair(a.node(), b.node());
    return (owns_data ? define(a->data, b->data) : same(a->data, b->data, of("data"))) &&
           same_plain(a->dtype, b->dtype, of("dtype")) &&
           same_plain(name_of(a->scope), name_of(b->scope), of("scope")) && same(a->shape, b->shape, of("shape")) &&
           same(a->strides, b->strides, of("strides")) && same_size(a->elem_offset, b->elem_offset, of("offset")) &&
           same_plain(said(a->alignment, 64), said(b->alignment, 64), of("alignment")) &&
           same_plain(said(a->offset_factor, 1), said(b->offset_factor, 1), of("offset factor"));
  }

  /// A parameter or a match also defines the sizes that stand in it.
  bool declare_with_sizes(const Buffer& a, const Buffer& b) {
    const bool before = std::exchange(pairs_free_, true);
    const bool result = declare(a, b, true);
    pairs_free_ = before;
    return result;
  }

  bool same(const Buffer& a, const Buffer& b, std::string_view what) {
    if (!a || !b) return holds(a == b, cat(what, ": only one side has a buffer"));
    if (is_pair(a.node(), b.node())) return true;
    if (!is_unpaired(a.node(), b.node())) return differ(what, a->name, b->name);
    return a == b || declare(a, b, false);
  }

  /// The type of a constant size is not written in scripts, so it does not count.
  bool same_size(const Expr& a, const Expr& b, std::string_view what) {
    const auto *x = a.as<IntLiteral>(), *y = b.as<IntLiteral>();
    return x && y ? same_plain(x->value, y->value, what) : same(a, b, what);
  }

  bool same(const Range& a, const Range& b, std::string_view what) {
    return same_size(a.min, b.min, what) && same_size(a.extent, b.extent, what);
  }
  bool same(const Region& a, const Region& b, std::string_view what) {
    return same(a.buffer, b.buffer, what) && same(a.ranges, b.ranges, cat(what, " of '", a.buffer->name, "'"));
  }
  bool same(const Dict& a, const Dict& b, std::string_view what) { return a == b || differ(what, Value(a), Value(b)); }
  bool same(const BlockAxis& a, const BlockAxis& b, std::string_view /*what*/) {
    const std::string axis = cat("axis '", a.var->name, "'");
    return holds(a.axis_kind == b.axis_kind, "the kind of " + axis) &&
           same(a.domain, b.domain, "the domain of " + axis) && same(a.value, b.value, "the binding of " + axis) &&
           define(a.var, b.var);
  }
  bool same(const Match& a, const Match& b, std::string_view what) {
    return same(a.source, b.source, what) && declare_with_sizes(a.buffer, b.buffer);
  }
  bool same(const Param& a, const Param& b, std::string_view /*what*/) {
    if (!a.buffer && !b.buffer) return true;
    return holds(a.buffer && b.buffer, cat("parameter '", a.var->name, "' is a tensor on one side only")) &&
           declare_with_sizes(a.buffer, b.buffer);
  }

  template <class Item>
  bool same(const std::vector<Item>& a, const std::vector<Item>& b, std::string_view what) {
    for (size_t at = 0; at < a.size() && at < b.size(); ++at) {
      if (!same(a[at], b[at], what)) return false;
    }
    return a.size() == b.size() || differ(what, cat(a.size(), " items"), b.size());
  }

  bool same(const Expr& a, const Expr& b, std::string_view what) {
    if (!a || !b) return (!a && !b) || differ(what, a ? cat(a) : "none", b ? cat(b) : "none");
    if (a.kind() != b.kind() || !same_head(a, b)) return differ(what, a, b);
    if (a.dtype() != b.dtype()) return differ(what, cat(a, " of ", a.dtype()), cat(b, " of ", b.dtype()));
    Exprs left, right;
    for_each_child(a, [&](const Expr& child) { left.push_back(child); });
    for_each_child(b, [&](const Expr& child) { right.push_back(child); });
    return left.size() == right.size() ? same(left, right, what) : differ(what, a, b);
  }

  /// All but the children, of two nodes of one kind.
  bool same_head(const Expr& a, const Expr& b) {
    switch (a.kind()) {
      case ExprKind::int_literal:
        return a.get<IntLiteral>().value == b.get<IntLiteral>().value;
      case ExprKind::float_literal: {
        const double x = round_to(a.dtype(), a.get<FloatLiteral>().value);
        const double y = round_to(b.dtype(), b.get<FloatLiteral>().value);
        return x == y || (std::isnan(x) && std::isnan(y));
      }
      case ExprKind::string_literal:
        return a.get<StringLiteral>().value == b.get<StringLiteral>().value;
      case ExprKind::variable:
        if (!is_unpaired(a.node(), b.node())) return is_pair(a.node(), b.node());
        if (pairs_free_) pair(a.node(), b.node());
        return pairs_free_ || a.same_as(b);
      case ExprKind::binary:
        return a.get<Binary>().op == b.get<Binary>().op;
      case ExprKind::select:
        return a.get<Select>().lazy == b.get<Select>().lazy;
      case ExprKind::load:
        return same(a.get<Load>().buffer, b.get<Load>().buffer, "a buffer");
      case ExprKind::address:
        return same(a.get<Address>().buffer, b.get<Address>().buffer, "a buffer");
      case ExprKind::shuffle:
        return a.get<Shuffle>().indices == b.get<Shuffle>().indices;
      case ExprKind::call:
        return a.get<Call>().intrinsic == b.get<Call>().intrinsic && a.get<Call>().name == b.get<Call>().name;
      case ExprKind::cast:
      case ExprKind::logical_not:
      case ExprKind::ramp:
      case ExprKind::broadcast:
        return true;
    }
    return false;
  }

  /// Scripts spell an empty body `T.evaluate(0)`, so that counts as no statement.
  static Stmts real_items(const Stmt& stmt) {
    Stmts items;
    for (const Stmt& item : items_of(stmt)) {
      const auto* evaluate = item.as<Evaluate>();
      const auto* literal = evaluate ? evaluate->value.as<IntLiteral>() : nullptr;
      if (!literal || literal->value != 0) items.push_back(item);
    }
    return items;
  }

  bool same(const Stmt& a, const Stmt& b, std::string_view /*what*/) {
    const Stmts left = real_items(a), right = real_items(b);
    for (size_t at = 0; at < std::max(left.size(), right.size()); ++at) {
      const Stmt x = at < left.size() ? left[at] : Stmt(), y = at < right.size() ? right[at] : Stmt();
      if (holds(x && y, "one side has a statement more") && same_item(x, y)) continue;
      if (!difference_.left && !difference_.right) {
        difference_.left = x;
        difference_.right = y;
      }
      return false;
    }
    return true;
  }

  bool same_item(const Stmt& a, const Stmt& b) {
    if (!holds(a.kind() == b.kind(), "the kind of a statement")) return false;
    switch (a.kind()) {
      case StmtKind::sequence:
        return same(a, b, "");
      case StmtKind::store: {
        const auto &x = a.get<Store>(), &y = b.get<Store>();
        return same(x.buffer, y.buffer, "the buffer of a store") &&
               same(x.indices, y.indices, "the index of a store") && same(x.value, y.value, "the value of a store") &&
               same(x.predicate, y.predicate, "a store's predicate");
      }
      case StmtKind::let:
        return same(a.get<Let>().value, b.get<Let>().value, "a bound value") &&
               define(a.get<Let>().var, b.get<Let>().var);
      case StmtKind::allocate: {
        const auto &x = a.get<Allocate>(), &y = b.get<Allocate>();
        return declare(x.buffer, y.buffer, true) && same(x.annotations, y.annotations, "a buffer's annotations");
      }
      case StmtKind::view:
        return declare(a.get<View>().buffer, b.get<View>().buffer, false);
      case StmtKind::branch: {
        const auto &x = a.get<If>(), &y = b.get<If>();
        return same(x.condition, y.condition, "a condition") && same(x.then_body, y.then_body, "") &&
               same(x.else_body, y.else_body, "");
      }
      case StmtKind::loop:
        return same_loop(a.get<For>(), b.get<For>());
      case StmtKind::while_loop:
        return same(a.get<While>().condition, b.get<While>().condition, "a condition") &&
               same(a.get<While>().body, b.get<While>().body, "");
      case StmtKind::jump:
        return holds(a.get<Jump>().leaves_loop == b.get<Jump>().leaves_loop, "break against continue");
      case StmtKind::return_value:
        return same(a.get<Return>().value, b.get<Return>().value, "a returned value");
      case StmtKind::evaluate:
        return same(a.get<Evaluate>().value, b.get<Evaluate>().value, "a value");
      case StmtKind::assertion:
        return same(a.get<Assert>().condition, b.get<Assert>().condition, "an assertion") &&
               same_plain(a.get<Assert>().message, b.get<Assert>().message, "an assertion's message");
      case StmtKind::attribute: {
        const auto &x = a.get<Attribute>(), &y = b.get<Attribute>();
        return same_plain(x.key, y.key, "an attribute's key") && same(x.subject, y.subject, "an attribute's node") &&
               same(x.buffer, y.buffer, "an attribute's node") &&
               same_plain(x.constant, y.constant, "an attribute's node") &&
               same(x.value, y.value, "an attribute's value") && same(x.body, y.body, "");
      }
      case StmtKind::block:
        return same_block(a.get<Block>(), b.get<Block>());
      case StmtKind::barrier:
        return same_plain(name_of(a.get<Barrier>().scope), name_of(b.get<Barrier>().scope), "the scope of a barrier");
      case StmtKind::allreduce:
        return same_allreduce(a.get<Allreduce>(), b.get<Allreduce>());
    }
    return false;
  }

  bool same_loop(const For& a, const For& b) {
    return holds(a.loop_kind == b.loop_kind, "the kind of a loop") &&
           (a.loop_kind != LoopKind::thread || same_plain(name_of(a.axis), name_of(b.axis), "the axis of a loop")) &&
           same(a.min, b.min, "the start of a loop") && same(a.extent, b.extent, "the extent of a loop") &&
           same(a.annotations, b.annotations, "the annotations of a loop") && define(a.var, b.var) &&
           same(a.body, b.body, "");
  }

  bool same_block(const Block& a, const Block& b) {
    const auto written = [](const Expr& predicate) {
      const auto* literal = predicate.as<IntLiteral>();
      return literal && literal->value != 0 ? Expr() : predicate;
    };
    if (!same(a.axes, b.axes, "the axes of a block") ||
        !same(written(a.predicate), written(b.predicate), "the predicate of a block") ||
        !same_plain(a.buffers.size(), b.buffers.size(), "the number of a block's buffers")) {
      return false;
    }
    for (size_t at = 0; at < a.buffers.size(); ++at) {
      if (!declare(a.buffers[at], b.buffers[at], true)) return false;
    }
    return same(a.matches, b.matches, "a matched region") && same(a.reads, b.reads, "a block's reads") &&
           same(a.writes, b.writes, "a block's writes") &&
           same(a.annotations, b.annotations, "a block's annotations") && same(a.init, b.init, "") &&
           same(a.body, b.body, "");
  }

  bool same_allreduce(const Allreduce& a, const Allreduce& b) {
    return define(a.reducer.lhs, b.reducer.lhs) && define(a.reducer.rhs, b.reducer.rhs) &&
           same(a.reducer.results, b.reducer.results, "a combiner") &&
           same(a.reducer.identity, b.reducer.identity, "an identity") && same(a.values, b.values, "a reduced value") &&
           same(a.condition, b.condition, "a reduction's condition") &&
           same(a.destinations, b.destinations, "a reduction's result") &&
           same(a.threads, b.threads, "a reduction's threads");
  }

  bool same(const Function& a, const Function& b, std::string_view /*what*/) {
    if (!options_.ignore_exported_names) {
      if (!holds(a.is_private == b.is_private, "only one function is private")) return false;
      if (!a.is_private && !same_plain(a.name, b.name, "the exported name")) return false;
    }
    if (!same_plain(a.params.size(), b.params.size(), "the number of parameters")) return false;
    for (size_t at = 0; at < a.params.size(); ++at) {
      if (!define(a.params[at].var, b.params[at].var)) return false;
    }
    return same(a.params, b.params, "") && same_plain(a.return_type, b.return_type, "the return type") &&
           same(a.attrs, b.attrs, "the function's attributes") &&
           same_plain(name_of(a.level), name_of(b.level), "the level") &&
           holds(a.explicit_barriers == b.explicit_barriers, "only one function has explicit barriers") &&
           same(a.body, b.body, "");
  }

  bool same(const Module& a, const Module& b, std::string_view /*what*/) {
    for (const Module::Entry& entry : a.functions) {
      const Function* other = b.find(entry.key);
      if (!holds(other != nullptr, cat("only one module has '", entry.key, "'")) || !same(entry.function, *other, "")) {
        return false;
      }
    }
    return same_plain(a.functions.size(), b.functions.size(), "the number of functions") &&
           same(a.attrs, b.attrs, "the module's attributes");
  }

  EqualityOptions options_;
  bool pairs_free_;
  std::unordered_map<const void*, const void*> forward_;
  std::unordered_map<const void*, const void*> backward_;
  Difference difference_;
};

}  // namespace

std::string Difference::describe() const {
  std::string text = what;
  if (left) append(text, "\n  left:  ", first_line(left));
  if (right) append(text, "\n  right: ", first_line(right));
  return text;
}

std::optional<Difference> first_difference(const Module& a, const Module& b, EqualityOptions options) {
  return Comparer(options).run(a, b);
}
std::optional<Difference> first_difference(const Function& a, const Function& b, EqualityOptions options) {
  return Comparer(options).run(a, b);
}
std::optional<Difference> first_difference(const Stmt& a, const Stmt& b, EqualityOptions options) {
  return Comparer(options).run(a, b);
}
std::optional<Difference> first_difference(const Expr& a, const Expr& b, EqualityOptions options) {
  return Comparer(options).run(a, b);
}
std::optional<Difference> first_difference(const Buffer& a, const Buffer& b, EqualityOptions options) {
  return Comparer(options).run(a, b);
}

}  // namespace stratir::ir
