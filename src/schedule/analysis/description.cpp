#include "schedule/analysis/description.h"

#include <algorithm>

#include "ir/build.h"
#include "schedule/refusal.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Plain loops and statements, without blocks, bindings of indices and loops of one trip.
Stmt plain_form(const Stmt& root) {
  return rewrite_stmts(root, [](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) {
      const bool is_needless = is_integer(loop->extent, 1) && loop->loop_kind != LoopKind::thread;
      return is_needless ? substitute(loop->body, {{loop->var, loop->min}}) : stmt;
    }
    const auto* block = stmt.as<Block>();
    if (!block) return stmt;
    if (!block->matches.empty() || !block->buffers.empty())
      throw Refusal{
          stmt.span(), cat("block '", block->name, "' has views or buffers of its own, so it cannot be compared"), {}};
    Substitution values;
    Expr at_start;
    for (const BlockAxis& axis : block->axes) {
      values[axis.var] = axis.value;
      if (axis.axis_kind == AxisKind::reduce) at_start = logical_and(at_start, eq(axis.var, axis.domain.min));
    }
    const Stmt init =
        block->init ? Stmt(Attribute{"init", at_start ? at_start : boolean(true), block->init}, block->init.span())
                    : Stmt();
    return guard(block->predicate, substitute(sequence({init, block->body}), values), stmt.span());
  });
}

std::string wording(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return cat("the loop '", loop->var->name, "' of ", loop->extent, " trips");
  if (const auto* store = stmt.as<Store>()) return cat("a store to '", store->buffer->name, "'");
  if (const auto* branch = stmt.as<If>()) return cat("the condition ", branch->condition);
  if (const auto* let = stmt.as<Let>()) return cat("the binding of '", let->var->name, "'");
  if (stmt.as<Sequence>()) return items_of(stmt).empty() ? "nothing" : cat(wording(items_of(stmt)[0]), " and more");
  return stmt.as<Attribute>() ? "an init" : "a statement of another kind";
}

class DescriptionMatcher {
 public:
  DescriptionMatcher(const Tree& tree, const Site& block, const Function& description)
      : facts_(tree, block), unknowns_(symbolic_sizes(description)), span_(block.stmt.span()) {
    for (const Param& param : description.params) {
      if (!param.buffer) unknowns_.push_back(param.var);
    }
  }

  void compare(const Stmt& given, const Stmt& wanted) {
    if (given.span()) span_ = given.span();
    const auto ours = items_of(given), theirs = items_of(wanted);
    if (given.kind() != wanted.kind() || ours.size() != theirs.size()) differ(given, wanted);
    if (given.as<Sequence>()) {
      for (size_t at = 0; at < ours.size(); ++at) compare(ours[at], theirs[at]);
    } else if (const auto* loop = given.as<For>()) {
      const auto& other = wanted.get<For>();
      if (loop->loop_kind == LoopKind::thread || !same(loop->min, other.min) || !same(loop->extent, other.extent))
        differ(given, wanted);
      inner_.push_back({loop->var, {loop->min, loop->extent}});
      facts_.bind(loop->var, inner_.back().range);
      found_.scalars[other.var] = loop->var;
      compare(loop->body, other.body);
    } else if (const auto* store = given.as<Store>()) {
      const auto& other = wanted.get<Store>();
      require(Expr(Load{store->buffer, store->indices, store->predicate}),
              Expr(Load{other.buffer, other.indices, other.predicate}));
      require(store->value, other.value);
    } else if (const auto* branch = given.as<If>()) {
      const auto& other = wanted.get<If>();
      require(branch->condition, other.condition);
      compare(branch->then_body, other.then_body);
      compare(sequence({branch->else_body}), sequence({other.else_body}));
    } else if (const auto* let = given.as<Let>()) {
      require(let->value, wanted.get<Let>().value);
      inner_.push_back({let->var, {constant(let->var.dtype(), 0), {}}});
      found_.scalars[wanted.get<Let>().var] = let->var;
    } else if (const auto* init = given.as<Attribute>()) {
      require(init->value, wanted.get<Attribute>().value);
      compare(init->body, wanted.get<Attribute>().body);
    } else {
      refuse("only loops, stores, bindings and conditions can be compared with a description");
    }
  }

  DescriptionMatch finish() && {
    for (const Var& size : unknowns_) {
      const auto needs_it = [&](const auto& entry) { return uses(product(entry.first->shape), size); };
      if (!found_.scalars.contains(size) && std::ranges::any_of(found_.regions, needs_it))
        refuse(cat("no loop or index of the intrinsic's description gives its size '", size->name, "' a value"));
    }
    for (auto& [buffer, region] : found_.regions) {
      for (size_t back = 1; back <= buffer->shape.size(); ++back)
        region.ranges.end()[-back].extent = substitute(buffer->shape.end()[-back], found_.scalars);
    }
    return std::move(found_);
  }

 private:
  [[noreturn]] void differ(const Stmt& given, const Stmt& wanted) const {
    const bool has_init = !items_of(given).empty() && items_of(given)[0].as<Attribute>();
    throw Refusal{span_, cat("it has ", wording(given), " where the intrinsic's description has ", wording(wanted)),
                  has_init         ? "take the init out with decompose_reduction"
                  : given.as<If>() ? "pad the block with pad_einsum, or split its loops evenly"
                                   : ""};
  }

  void require(const Expr& given, const Expr& wanted) {
    if (!same(given, wanted)) throw Refusal{span_, std::move(reason_), {}};
  }

  bool unlike(const Expr& given, const Expr& wanted) {
    reason_ = cat("it has ", given, " where the intrinsic's description has ", wanted);
    if (given.dtype() != wanted.dtype()) append(reason_, ", which is ", wanted.dtype(), " and not ", given.dtype());
    return false;
  }

  bool same(const Expr& given, const Expr& wanted) {
    if (!given || !wanted)
      return (!given && !wanted) || unlike(given ? given : boolean(true), wanted ? wanted : boolean(true));
    const Var var = wanted.as_var();
    const bool are_indices =
        given.dtype().is_integer() && wanted.dtype().is_integer() && !given.reads_memory() && !wanted.reads_memory();
    if (var && !found_.scalars.contains(var) && std::find(unknowns_.begin(), unknowns_.end(), var) != unknowns_.end()) {
      if (uses_any(given, inner_) || given.reads_memory() || (!are_indices && given.dtype() != var.dtype()))
        return unlike(given, wanted);
      found_.scalars[var] = given;
      return true;
    }
    if (are_indices) return facts_.prove_equal(given, substitute(wanted, found_.scalars)) || unlike(given, wanted);
    if (var) return equal(given, substitute(wanted, found_.scalars)) || unlike(given, wanted);
    if (given.as<Load>() && wanted.as<Load>()) return same_element(given, wanted);
    if (given.kind() != wanted.kind() || given.dtype() != wanted.dtype() || !same_operator(given, wanted))
      return unlike(given, wanted);
    Exprs ours, theirs;
    for_each_child(given, [&](const Expr& child) { ours.push_back(child); });
    for_each_child(wanted, [&](const Expr& child) { theirs.push_back(child); });
    if (ours.size() != theirs.size()) return unlike(given, wanted);
    const auto all_same = [&] {
      return std::equal(ours.begin(), ours.end(), theirs.begin(),
                        [&](const Expr& a, const Expr& b) { return same(a, b); });
    };
    const auto* operation = given.as<Binary>();
    if (!operation || (operation->op != BinaryOp::add && operation->op != BinaryOp::mul) || swaps_left_ == 0)
      return all_same();
    DescriptionMatch before = found_;
    if (all_same()) return true;
    std::string first_reason = std::move(reason_);
    found_ = std::move(before);
    std::swap(ours[0], ours[1]);
    swaps_left_ = std::max(swaps_left_ - 1, 0);
    if (all_same()) return true;
    reason_ = std::move(first_reason);
    return false;
  }

  static bool same_operator(const Expr& given, const Expr& wanted) {
    if (const auto* operation = given.as<Binary>()) return operation->op == wanted.get<Binary>().op;
    if (const auto* call = given.as<Call>())
      return call->intrinsic == wanted.get<Call>().intrinsic && call->name == wanted.get<Call>().name;
    if (const auto* shuffle = given.as<Shuffle>()) return shuffle->indices == wanted.get<Shuffle>().indices;
    return given.as<Address>() ? false : given.node()->depth > 1 || equal(given, wanted);
  }

  /// The region of a buffer has the description's axes last, and starts where the first of its accesses says.
  bool same_element(const Expr& given, const Expr& wanted) {
    const auto &ours = given.get<Load>(), &theirs = wanted.get<Load>();
    if (given.dtype() != wanted.dtype() || ours.indices.size() < theirs.indices.size()) return unlike(given, wanted);
    const auto [entry, is_new] = found_.regions.try_emplace(theirs.buffer, Region{ours.buffer, {}});
    if (entry->second.buffer != ours.buffer) return unlike(given, wanted);
    const size_t dropped = ours.indices.size() - theirs.indices.size();
    for (size_t axis = 0; axis < ours.indices.size(); ++axis) {
      const Expr& index = ours.indices[axis];
      const Expr inside = axis < dropped ? integer(0) : substitute(theirs.indices[axis - dropped], found_.scalars);
      if (index.reads_memory() || index.dtype().is_vector()) return unlike(given, wanted);
      std::vector<Range>& ranges = entry->second.ranges;
      if (is_new) ranges.push_back({facts_.tidy(substitute(index - inside, at_start(inner_))), integer(1)});
      if (!facts_.prove_equal(index, ranges[axis].min + inside)) return unlike(given, wanted);
    }
    return same(ours.predicate, theirs.predicate);
  }

  Facts facts_;
  std::vector<Var> unknowns_;
  Iterators inner_;
  DescriptionMatch found_;
  Span span_;
  std::string reason_;
  int swaps_left_ = 256;  ///< Trying both orders at every level of a long sum would never end.
};

}  // namespace

DescriptionMatch match_description(const Tree& tree, const Site& block, const Function& description) {
  DescriptionMatcher matcher(tree, block, description);
  matcher.compare(plain_form(block.block()->body), plain_form(description.body));
  return std::move(matcher).finish();
}

}  // namespace stratir::schedule
