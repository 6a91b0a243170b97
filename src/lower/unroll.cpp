#include "lower/unroll.h"

#include <algorithm>
#include <utility>

#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/jumps.h"
#include "memory/kernels.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

constexpr std::string_view max_step_key = "pragma_auto_unroll_max_step";
constexpr std::string_view explicit_key = "pragma_unroll_explicit";

/// GPU compilers unroll as well as we do, and our own time counts there. A C compiler needs its register tiles written.
constexpr int64_t max_written_for_gpu = 8;
constexpr int64_t max_written_for_cpu = 256;
/// A loop that would unroll to more statements stays a loop, or the target's compiler would take minutes.
constexpr int64_t max_unrolled_statements = 4096;

bool is_undefined(const Expr& value) {
  return any_expr(value, [](const Expr& part) { return is_call_of(part, Intrinsic::undef); });
}

/// How many plain stores a statement is worth to a compiler, whose time grows steeply with length and with branches.
int64_t weight_of(const Stmt& stmt) {
  constexpr int64_t nodes_in_a_store = 48, nodes_for_a_branch = 8 * nodes_in_a_store;
  int64_t nodes = stmt.as<If>() ? nodes_for_a_branch : 0;
  const auto count = [&](const Expr& part) {
    nodes += part.as<Select>() && part.get<Select>().lazy ? nodes_for_a_branch : 1;
  };
  for_each_child(stmt, [&](const Expr& expr) { for_each_expr(expr, count); }, {});
  return nodes / nodes_in_a_store;
}

class HintApplier final : public Rewriter {
 public:
  /// A pragma counts stores, as in TVM. A target's own `max_steps` also weighs them.
  explicit HintApplier(int64_t max_steps) : weighs_(max_steps > 0) { pragmas_.max_steps = max_steps; }

 private:
  struct Pragmas {
    int64_t max_steps = 0;
    bool is_explicit = true;
  };

  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* attribute = stmt.as<Attribute>()) {
      Dict hints;
      if (const auto value = as_integer(attribute->value)) hints.set(attribute->key, *value);
      const Pragmas outer = enter(hints, stmt.span());
      Stmt body = rewrite(attribute->body);
      pragmas_ = outer;
      return body;
    }
    if (stmt.as<For>()) return visit_loop(stmt);
    if (const auto* evaluate = stmt.as<Evaluate>()) {
      const auto* call = evaluate->value.as<Call>();
      if (call && call->intrinsic == Intrinsic::assume) return nothing();
    }
    if (const auto* store = stmt.as<Store>(); store && !store->value.has_effect() && is_undefined(store->value)) {
      return nothing();
    }
    if (stmt.as<Store>() || stmt.as<Evaluate>()) steps_ = add_steps(steps_, 1);
    if (weighs_) steps_ = add_steps(steps_, weight_of(stmt));
    if (stmt.as<While>() || stmt.as<Barrier>()) steps_ = endless;
    return descend(stmt);
  }

  Stmt visit_loop(const Stmt& stmt) {
    const Pragmas outer = enter(stmt.get<For>().annotations, stmt.span());
    const int64_t earlier = std::exchange(steps_, 0);
    Stmt result = descend(stmt);
    const auto& loop = result.get<For>();
    const auto trips = as_integer(loop.extent);
    bool is_covered = false;
    if (runs_in_order(loop)) {
      steps_ = trips ? std::min(endless, steps_ * std::clamp<int64_t>(*trips, 0, endless)) : endless;
      is_covered = loop.loop_kind == LoopKind::serial && steps_ > 0 && steps_ <= pragmas_.max_steps && trips > 1;
      if (is_covered || (loop.loop_kind == LoopKind::unrolled && !pragmas_.is_explicit)) {
        For marked = loop;
        marked.loop_kind = LoopKind::unrolled;
        if (!pragmas_.is_explicit) marked.annotations.set(explicit_key, 0);
        result = Stmt(std::move(marked), stmt.span());
      }
    } else if (loop.loop_kind == LoopKind::parallel) {
      steps_ = endless;
    }
    steps_ = add_steps(earlier, steps_);
    pragmas_ = outer;
    return result;
  }

  /// Gives the pragmas that held before.
  Pragmas enter(const Dict& hints, const Span& span) {
    const Pragmas outer = pragmas_;
    try {
      if (const Value* steps = hints.find(max_step_key)) pragmas_.max_steps = std::min(steps->integer(), endless - 1);
    } catch (Error& error) {
      error.locate(span);
      throw;
    }
    if (const Value* is_explicit = hints.find(explicit_key)) pragmas_.is_explicit = is_explicit->truthy();
    return outer;
  }

  static int64_t add_steps(int64_t a, int64_t b) { return std::min(a + b, endless); }

  static constexpr int64_t endless = max_unrolled_statements + 1;
  bool weighs_;
  Pragmas pragmas_;
  int64_t steps_ = 0;  ///< The stores that the loop body in hand has run so far.
};

class Unroller final : public arith::ScopedRewriter {
 public:
  Unroller(arith::Analyzer& analyzer, int64_t max_written) : ScopedRewriter(analyzer), max_written_(max_written) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    const auto* loop = stmt.as<For>();
    if (!loop || loop->loop_kind != LoopKind::unrolled) return stmt;
    const auto trips = as_integer(loop->extent);
    const int64_t size = unrolled_size(stmt);
    if (!trips || size > max_unrolled_statements) return memory::with_loop_kind(*loop, LoopKind::serial, stmt.span());
    const Value* is_explicit = loop->annotations.find(explicit_key);
    if (size > max_written_ || (is_explicit && !is_explicit->truthy()) || jumps_out(loop->body) ||
        loop->min.reads_memory())
      return stmt;
    Stmts copies;
    for (int64_t trip = 0; trip < *trips; ++trip) {
      copies.push_back(renew_definitions(loop->body, {{loop->var, loop->min + trip}}));
    }
    return arith::simplify(sequence(std::move(copies)), analyzer());
  }

  int64_t max_written_;
};

}  // namespace

int64_t unrolled_size(const Stmt& stmt) {
  int64_t size = stmt.as<Sequence>() || stmt.as<For>() || stmt.as<If>() ? 0 : 1;
  for_each_child(stmt, {}, [&](const Stmt& child) { size += unrolled_size(child); });
  const auto* loop = stmt.as<For>();
  if (!loop || loop->loop_kind != LoopKind::unrolled) return size;
  return std::max<int64_t>(size, 1) * std::clamp<int64_t>(as_integer(loop->extent).value_or(1), 0, INT32_MAX);
}

Function apply_hints(const Function& function) { return HintApplier(0).rewrite(function); }

Function unroll_loops(const Function& given, const Target& target) {
  const Function function = target.unrolled_steps > 0 ? HintApplier(target.unrolled_steps).rewrite(given) : given;
  const auto is_unrolled = [](const Stmt& stmt) {
    return stmt.as<For>() && stmt.get<For>().loop_kind == LoopKind::unrolled;
  };
  if (!any_stmt(function.body, is_unrolled)) return function;
  arith::Analyzer analyzer(function);
  const int64_t max_written = !target.has_threads         ? max_written_for_cpu
                              : target.unrolled_steps > 0 ? max_unrolled_statements
                                                          : max_written_for_gpu;
  return Unroller(analyzer, max_written).rewrite(function);
}

}  // namespace stratir::lower
