#include "lower/ragged_edges.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "arith/inequalities.h"
#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/jumps.h"
#include "lower/accumulators.h"
#include "lower/unroll.h"
#include "support/numbers.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// Each edge doubles the code inside it, and the C compiler's time with it.
constexpr size_t max_nested_edges = 3;
/// For each nest.
constexpr int64_t max_added_statements = 600;
constexpr int64_t max_serial_tile = 16;

/// The conditions `position + offset < 0` that share one position, which stands still in a tile.
struct Edge {
  struct Condition {
    Expr expr;
    arith::Linear offset;
  };
  arith::Linear position;
  DType dtype;
  bool crosses_lanes = false;
  std::vector<Condition> conditions{};
  arith::Interval offsets{arith::Interval::no_max, arith::Interval::no_min};

  [[nodiscard]] Expr where() const { return position.to_expr(dtype); }

  /// `body` with each of the conditions replaced.
  [[nodiscard]] Stmt rewrite(const Stmt& body, FunctionRef<Expr(const Condition&)> replacement) const {
    return renew_definitions(rewrite_exprs(body, [&](const Expr& expr) {
      const auto found =
          std::find_if(conditions.begin(), conditions.end(), [&](const Condition& it) { return equal(it.expr, expr); });
      return found == conditions.end() ? expr : replacement(*found);
    }));
  }
};

/// Finds the edges whose position is last moved by `var`, the variable of the loop around a body.
class EdgeFinder {
 public:
  EdgeFinder(const Var& var, arith::Analyzer& analyzer) : var_(var), analyzer_(analyzer) {}

  std::vector<Edge> find(const Stmt& body) {
    const arith::Analyzer::Scope scope(analyzer_);
    walk(body);
    return std::move(edges_);
  }

 private:
  void walk(const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) {
      const arith::Analyzer::Scope scope(analyzer_);
      analyzer_.bind(loop->var, {loop->min, loop->extent});
      inner_[loop->var] = loop;
      return walk(loop->body);
    }
    if (const auto* let = stmt.as<Let>()) {
      analyzer_.define(let->var, let->value);
      inner_[let->var] = nullptr;
    } else if (const auto* branch = stmt.as<If>()) {
      for (const Expr& part : conjuncts(branch->condition)) add(part);
    }
    for_each_child(stmt, {}, [&](const Stmt& child) { walk(child); });
  }

  void add(const Expr& condition) {
    const auto sum = arith::as_inequality(condition, analyzer_);
    if (!sum) return;
    arith::Linear position, offset{{}, sum->constant};
    arith::Interval offsets{sum->constant, sum->constant};
    bool is_serial = false, crosses_lanes = false;
    for (const auto& term : sum->terms) {
      if (!any_expr(term.atom, [&](const Expr& part) { return inner_.contains(part.as_var()); })) {
        position.terms.push_back(term);
        continue;
      }
      const For* loop = term.atom.as_var() ? inner_.at(term.atom.as_var()) : nullptr;
      if (!loop || !as_integer(loop->min) || !as_integer(loop->extent)) return;
      if (loop->loop_kind != LoopKind::vectorized && loop->loop_kind != LoopKind::unrolled) {
        if (as_integer(loop->extent) > max_serial_tile) return;
        is_serial = true;
      }
      const int64_t first = *as_integer(loop->min), last = first + *as_integer(loop->extent) - 1;
      offsets = offsets + arith::Interval{first, last} * arith::Interval{term.coefficient, term.coefficient};
      offset.terms.push_back(term);
      crosses_lanes |= loop->loop_kind == LoopKind::vectorized;
    }
    if (offset.terms.empty() || (is_serial && offset.terms.size() > 1)) return;
    const Edge edge{position, offsets.within(-INT32_MAX, INT32_MAX) ? condition.get<Binary>().a.dtype() : dtypes::i64};
    if (!offsets.is_bounded() || !uses(edge.where(), var_)) return;
    auto known =
        std::find_if(edges_.begin(), edges_.end(), [&](const Edge& it) { return equal(it.where(), edge.where()); });
    if (known == edges_.end()) known = edges_.insert(known, edge);
    known->crosses_lanes |= crosses_lanes;
    known->conditions.push_back({condition, std::move(offset)});
    known->offsets = {std::min(known->offsets.min, offsets.min), std::max(known->offsets.max, offsets.max)};
  }

  Var var_;
  arith::Analyzer& analyzer_;
  std::unordered_map<Var, const For*> inner_;  ///< Null for a binding.
  std::vector<Edge> edges_;
};

/// Only a whole square is transposed in registers. A part of one would be written out lane by lane, which is no faster
/// than a loop, and takes seconds to compile.
Stmt without_transposed_tiles(const Stmt& body) {
  return rewrite_stmts(body, [](const Stmt& stmt) {
    const auto* outer = stmt.as<For>();
    const auto* inner = outer && outer->loop_kind == LoopKind::unrolled ? outer->body.as<For>() : nullptr;
    if (!inner || inner->loop_kind != LoopKind::vectorized || !equal(inner->extent, outer->extent)) return stmt;
    const auto is_transposed = [&](const Expr& expr) {
      const auto* read = expr.as<Load>();
      return read && !read->indices.empty() && uses(read->indices.back(), outer->var) &&
             !uses(read->indices.back(), inner->var) && uses(expr, inner->var);
    };
    if (!any_expr(inner->body, is_transposed)) return stmt;
    For rows = *outer, lanes = *inner;
    rows.loop_kind = lanes.loop_kind = LoopKind::serial;
    rows.body = Stmt(std::move(lanes), outer->body.span());
    return Stmt(std::move(rows), stmt.span());
  });
}

class EdgeSplitter final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    const auto* loop = stmt.as<For>();
    if (!loop) return ScopedRewriter::visit(stmt);
    const bool is_tile = loop->loop_kind == LoopKind::vectorized || loop->loop_kind == LoopKind::unrolled;
    if (split_.size() == max_nested_edges || finished_.contains(loop->var) ||
        !any_stmt(loop->body, [](const Stmt& part) { return part.as<If>() != nullptr; })) {
      return stmt;
    }
    if (split_.empty()) budget_ = max_added_statements;
    const Stmt split = is_tile ? Stmt() : split_first_edge(stmt);
    if (!split) return descend(stmt);
    Stmt result = rewrite(split);
    split_.pop_back();
    return result;
  }

  /// Null if the loop has no edge that is worth it.
  Stmt split_first_edge(const Stmt& stmt) {
    For loop = stmt.get<For>();
    const arith::Analyzer::Scope scope(analyzer());
    analyzer().bind(loop.var, {loop.min, loop.extent});
    const int64_t size = unrolled_size(loop.body);
    if (size > budget_) return {};
    for (const Edge& edge : EdgeFinder(loop.var, analyzer()).find(loop.body)) {
      const Expr where = edge.where();
      if (std::any_of(split_.begin(), split_.end(), [&](const Expr& done) { return equal(done, where); })) continue;
      if (analyzer().bounds(where).min + edge.offsets.max >= 0) continue;
      split_.push_back(where);
      budget_ -= size;
      const Stmt full = edge.rewrite(loop.body, [](const Edge::Condition&) { return boolean(true); });
      const Stmt partial = at_edge(edge, without_transposed_tiles(loop.body));
      const bool is_plain = !jumps_out(loop.body) && !loop.min.reads_memory() && !loop.extent.reads_memory();
      if (loop.loop_kind == LoopKind::serial && is_plain && arith::slope_of(edge.position, loop.var) > 0) {
        return two_loops(stmt, max(arith::trips_below_zero({edge.position.terms, edge.offsets.max}, loop), 0), full,
                         partial);
      }
      loop.body = Stmt(If{lt(where, -edge.offsets.max), full, partial}, stmt.span());
      return Stmt(std::move(loop), stmt.span());
    }
    return {};
  }

  /// Where only one position gives a tile that is partly inside, that tile has a constant shape.
  Stmt at_edge(const Edge& edge, const Stmt& body) {
    const Expr where = edge.where();
    const arith::Interval reach = analyzer().bounds(where);
    const auto [modulus, remainder] = analyzer().stride(where);
    if (modulus <= 0) return body;
    const int64_t first = round_up(-edge.offsets.max - remainder, modulus) + remainder;
    const int64_t last = std::min(reach.max, -edge.offsets.min - 1);
    if (first + modulus <= last) return rolled(edge, body);
    Stmt partial = edge.rewrite(body, [&](const Edge::Condition& condition) {
      return lt(arith::Linear{condition.offset.terms}.to_expr(edge.dtype), -first - condition.offset.constant);
    });
    if (reach.max < first + modulus) return partial;
    return Stmt(
        If{le(where, first), partial, edge.rewrite(body, [](const Edge::Condition&) { return boolean(false); })},
        body.span());
  }

  /// An edge of unknown size is a small part of the work, so its code is kept small, but for tiles that need registers.
  Stmt rolled(const Edge& edge, const Stmt& body) {
    std::unordered_set<Var> in_registers;
    for_each_stmt(body, [&](const Stmt& stmt) {
      if (!updates_a_tile(stmt)) return;
      for_each_stmt(stmt, [&](const Stmt& part) {
        if (part.as<For>()) in_registers.insert(part.get<For>().var);
      });
    });
    const auto accumulates = [](const Stmt& stmt) {
      const auto* store = stmt.as<Store>();
      return store && any_expr(store->value, [&](const Expr& part) {
               return part.as<Load>() && part.get<Load>().buffer == store->buffer;
             });
    };
    if (edge.crosses_lanes && any_stmt(body, accumulates)) return body;
    return rewrite_stmts(body, [&](const Stmt& stmt) {
      if (!stmt.as<For>()) return stmt;
      For loop = stmt.get<For>();
      if (loop.loop_kind == LoopKind::unrolled && !in_registers.contains(loop.var)) loop.loop_kind = LoopKind::serial;
      finished_.insert(loop.var);
      return Stmt(std::move(loop), stmt.span());
    });
  }

  static Stmt two_loops(const Stmt& stmt, const Expr& full_trips, const Stmt& full, const Stmt& partial) {
    For head = stmt.get<For>(), tail = head;
    head.extent = full_trips;
    head.body = full;
    tail.min = tail.min + full_trips;
    tail.extent = tail.extent - full_trips;
    tail.body = partial;
    return sequence({renew_definitions(Stmt(std::move(head), stmt.span())), Stmt(std::move(tail), stmt.span())});
  }

  std::unordered_set<Var> finished_;  ///< The loops that are not to be split.
  Exprs split_;                       ///< The positions of the edges that have been split around the statement in hand.
  int64_t budget_ = max_added_statements;
};

}  // namespace

Function split_ragged_edges(const Function& function) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<If>() != nullptr; })) return function;
  arith::Analyzer analyzer(function);
  const Function result = EdgeSplitter(analyzer).rewrite(function);
  return result.body.same_as(function.body) ? function : arith::simplify(result);
}

}  // namespace stratir::lower
