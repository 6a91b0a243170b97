#include "lower/check_bounds.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

class BoundsChecker {
 public:
  explicit BoundsChecker(const Function& function) : analyzer_(function) {
    is_sure_ = !any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<Jump>() || stmt.as<Return>(); });
    // What is right for empty tensors alone is wrong.
    for (const Param& param : function.params) {
      for (const Expr& extent : param.buffer ? param.buffer->shape : Exprs()) {
        if (extent.as_var()) analyzer_.assume(gt(extent, 0));
      }
    }
  }

  void walk(const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) return walk_loop(*loop);
    if (const auto* branch = stmt.as<If>()) {
      walk(branch->condition);
      walk_under(branch->condition, branch->then_body);
      return walk_under(logical_not(branch->condition), branch->else_body);
    }
    if (const auto* loop = stmt.as<While>()) return walk_under(loop->condition, loop->body);
    if (const auto* reduce = stmt.as<Allreduce>()) {
      for (const Expr& value : reduce->values) walk_under(reduce->condition, value);
      return;
    }
    for_each_child(stmt, [&](const Expr& expr) { walk(expr); }, [&](const Stmt& child) { walk(child); });
    if (const auto* let = stmt.as<Let>()) {
      inner_.insert(let->var);
      if (!let->value.reads_memory()) analyzer_.define(let->var, let->value);
    } else if (const auto* store = stmt.as<Store>(); store && !store->predicate) {
      check({Access::Kind::store, store->buffer, store->indices, stmt.span()});
    }
  }

 private:
  void walk_loop(const For& loop) {
    walk(loop.extent);
    if (as_integer(loop.extent).value_or(1) <= 0) return;
    const auto varies = [&](const Expr& part) { return part.as<Load>() || inner_.contains(part.as_var()); };
    const bool was_sure = is_sure_;
    is_sure_ = is_sure_ && !any_expr(loop.min, varies) && !any_expr(loop.extent, varies);
    const arith::Analyzer::Scope scope(analyzer_);
    // A loop that has no trips does no harm, so no proof may rest on its having one.
    const bool has_trips = analyzer_.prove_quickly(gt(loop.extent, 0));
    analyzer_.bind(loop.var, {loop.min, has_trips ? loop.extent : max(loop.extent, 1)});
    inner_.insert(loop.var);
    conditions_.push_back(gt(loop.extent, 0));
    loops_.push_back(&loop);
    walk(loop.body);
    loops_.pop_back();
    conditions_.pop_back();
    is_sure_ = was_sure;
  }

  template <class Node>
  void walk_under(const Expr& condition, const Node& node) {
    const bool was_sure = std::exchange(is_sure_, false);
    conditions_.push_back(condition && !condition.dtype().is_vector() ? condition : boolean(true));
    if (node) walk(node);
    conditions_.pop_back();
    is_sure_ = was_sure;
  }

  void walk(const Expr& expr) {
    if (expr.as<Binary>()) check_operand(expr);
    if (!expr.reads_memory()) return;
    if (const auto* choice = expr.as<Select>()) {
      walk(choice->condition);
      walk_under(choice->condition, choice->if_true);
      return walk_under(logical_not(choice->condition), choice->if_false);
    }
    if (const auto* pair = expr.as<Binary>(); pair && is_logical(pair->op)) {
      walk(pair->a);
      return walk_under(pair->op == BinaryOp::logical_and ? pair->a : logical_not(pair->a), pair->b);
    }
    for_each_child(expr, [&](const Expr& child) { walk(child); });
    if (const auto* load = expr.as<Load>(); load && !load->predicate) {
      check({Access::Kind::load, load->buffer, load->indices, expr.span()});
    }
  }

  void check_operand(const Expr& expr) {
    const auto& pair = expr.get<Binary>();
    const auto value = as_integer(pair.b);
    if (!value) return;
    const int bits = pair.a.dtype().bits;
    const bool shifts = pair.op == BinaryOp::shift_left || pair.op == BinaryOp::shift_right;
    if (is_division(pair.op) && *value == 0 && analyzer_.may_hold(conditions_)) {
      throw Error(expr.span(), cat("integer division by zero: the divisor of ", pair.a, " is always 0"));
    }
    if (shifts && (*value < 0 || *value >= bits) && analyzer_.may_hold(conditions_)) {
      throw Error(expr.span(), cat("this shift of ", pair.a.dtype(), " by ", *value, " bits is out of range"))
          .help(cat("keep the count from 0 to ", bits - 1, ", or cast to a wider type first"));
    }
  }

  void check(const Access& access) {
    for (size_t axis = 0; axis < access.indices.size(); ++axis) {
      const Expr &index = access.indices[axis], &extent = access.buffer->shape[axis];
      if (const auto value = as_integer(index)) {
        if (*value >= 0 && *value < as_integer(extent).value_or(INT64_MAX)) continue;
        if (analyzer_.may_hold(conditions_)) refuse(access, axis, "is", index);
      } else if (is_sure_ && !index.reads_memory() && !index.dtype().is_vector()) {
        check_sweep(access, axis);
      }
    }
  }

  /// Each variable of a sum takes each of its values, whatever the others are, so the extremes are reached.
  void check_sweep(const Access& access, size_t axis) {
    const Expr &index = access.indices[axis], &extent = access.buffer->shape[axis];
    if (analyzer_.bounds(index).within(0, as_integer(extent).value_or(0) - 1)) return;
    const arith::Linear sum = analyzer_.linear(index);
    Expr least = constant(dtypes::i64, sum.constant), most = least;
    for (const auto& [atom, coefficient] : sum.terms) {
      const For* loop = loop_of(atom);
      if (!loop && any_expr(atom, [&](const Expr& part) { return inner_.contains(part.as_var()); })) return;
      Expr low = cast(dtypes::i64, loop ? loop->min : atom), high = loop ? low + loop->extent - 1 : low;
      if (coefficient < 0) std::swap(low, high);
      least = least + low * coefficient;
      most = most + high * coefficient;
    }
    const bool is_below = analyzer_.prove_quickly(lt(least, 0));
    if ((!is_below && !analyzer_.prove_quickly(ge(most, extent))) || !analyzer_.may_hold(conditions_)) return;
    if (is_below) refuse(access, axis, "reaches", analyzer_.simplify_index(least));
    refuse(access, axis, "reaches", analyzer_.simplify_index(cast(extent.dtype(), most)));
  }

  /// Null unless `atom` is a loop's variable, and no other loop around it names the same thread.
  [[nodiscard]] const For* loop_of(const Expr& atom) const {
    const auto found =
        std::find_if(loops_.begin(), loops_.end(), [&](const For* loop) { return atom.same_as(loop->var); });
    if (found == loops_.end()) return nullptr;
    const auto is_twin = [&](const For* loop) {
      return loop != *found && loop->loop_kind == LoopKind::thread && loop->axis == (*found)->axis;
    };
    return (*found)->loop_kind == LoopKind::thread && std::any_of(loops_.begin(), loops_.end(), is_twin) ? nullptr
                                                                                                         : *found;
  }

  [[noreturn]] static void refuse(const Access& access, size_t axis, std::string_view verb, const Expr& value) {
    const Buffer& buffer = access.buffer;
    const auto shown = [](const Expr& expr) { return as_integer(expr) ? cat(*as_integer(expr)) : cat(expr); };
    throw Error(access.span, cat("this ", access.kind == Access::Kind::store ? "write to '" : "read of '", buffer->name,
                                 "' is out of bounds: the index ", verb, " ", shown(value), ", and ",
                                 buffer->shape.size() == 1 ? "the buffer" : cat("axis ", axis), " has the extent ",
                                 shown(buffer->shape[axis])))
        .help("an index counts from 0, and must be less than the extent");
  }

  arith::Analyzer analyzer_;
  std::vector<const For*> loops_;
  Exprs conditions_;
  std::unordered_set<Var> inner_;  ///< What the body defines.
  bool is_sure_;                   ///< The node in hand runs for every value of the loops around it.
};

}  // namespace

void check_bounds(const Function& function) { BoundsChecker(function).walk(function.body); }

}  // namespace stratir::lower
