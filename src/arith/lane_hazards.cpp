#include "arith/lane_hazards.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "arith/inequalities.h"
#include "ir/build.h"
#include "ir/rewrite.h"

namespace stratir::arith {
namespace {

using namespace ir;

constexpr int max_questions = 1000;

/// The accesses of one kind at one index.
struct Touch {
  Buffer buffer;
  Expr index;
  bool writes;
  int first;
  int last;
};

class HazardFinder {
 public:
  HazardFinder(const For& loop, Analyzer& analyzer) : loop_(loop), analyzer_(analyzer) {}

  bool is_free() {
    const Analyzer::Scope scope(analyzer_);
    add_loop(loop_);
    walk(loop_.body);
    for (const Var& data : written_) {
      const std::vector<Touch>& touches = touches_.at(data);
      for (const Touch& earlier : touches) {
        for (const Touch& later : touches) {
          const bool is_ordered = earlier.first < later.last || &earlier == &later;
          if (is_ordered && (earlier.writes || later.writes) && may_swap(earlier, later)) return false;
        }
      }
    }
    return true;
  }

 private:
  /// The second access of a pair has variables of its own.
  void add_loop(const For& loop) {
    const Var twin(loop.var->name, loop.var.dtype());
    analyzer_.bind(loop.var, {loop.min, max(loop.extent, 1)});
    analyzer_.bind(twin, {substitute(loop.min, twins_), max(substitute(loop.extent, twins_), 1)});
    twins_[loop.var] = twin;
  }

  void walk(const Stmt& stmt) {
    const auto* inner = stmt.as<For>();
    if (inner) add_loop(*inner);
    // All that one inner loop does may come before and after each other.
    const bool starts_loop = inner && !std::exchange(in_loop_, true);
    if (starts_loop) loop_start_ = ++clock_;
    for_each_child(
        stmt, [&](const Expr& expr) { for_each_access(expr, [&](const Access& access) { add(access); }); },
        [&](const Stmt& child) { walk(child); });
    if (starts_loop) in_loop_ = false;
    if (const auto* store = stmt.as<Store>()) add({Access::Kind::store, store->buffer, store->indices, stmt.span()});
    if (const auto* let = stmt.as<Let>()) twins_[let->var] = Var(let->var->name, let->var.dtype());
    if (const auto* allocate = stmt.as<Allocate>()) own_.insert(allocate->buffer->data);
  }

  void add(const Access& access) {
    const Var& data = access.buffer->data;
    if (own_.contains(data)) return;
    const bool writes = access.kind == Access::Kind::store;
    if (writes && std::find(written_.begin(), written_.end(), data) == written_.end()) written_.push_back(data);
    std::vector<Touch>& touches = touches_[data];
    ++clock_;
    for (Touch& touch : touches) {
      if (touch.buffer != access.buffer || touch.writes != writes || !equal(touch.index, access.indices[0])) continue;
      touch.last = clock_;
      return;
    }
    touches.push_back({access.buffer, access.indices[0], writes, in_loop_ ? loop_start_ : clock_, clock_});
  }

  /// Whether a higher lane's `earlier` may meet a lower lane's `later`, which the loop would have done first.
  bool may_swap(const Touch& earlier, const Touch& later) {
    const auto is_inner = [&](const Expr& part) { return !part.same_as(loop_.var) && twins_.contains(part.as_var()); };
    const bool is_same = earlier.buffer == later.buffer && equal(earlier.index, later.index);
    if (is_same && !any_expr(later.index, is_inner) && slope_of(analyzer_.linear(later.index), loop_.var) != 0)
      return false;
    if (++questions_ > max_questions) return true;
    Exprs conditions{gt(loop_.var, twins_.at(loop_.var))};
    const auto first_byte = [&](const Buffer& buffer, const Expr& index) {
      conditions.push_back(logical_and(ge(index, 0), lt(index, buffer->shape[0])));
      return (cast(dtypes::i64, index) + buffer->elem_offset) * buffer->dtype.bytes();
    };
    const Expr a = first_byte(earlier.buffer, earlier.index),
               b = first_byte(later.buffer, substitute(later.index, twins_));
    conditions.push_back(lt(a, b + later.buffer->dtype.bytes()));
    conditions.push_back(lt(b, a + earlier.buffer->dtype.bytes()));
    return analyzer_.may_hold(conditions);
  }

  const For& loop_;
  Analyzer& analyzer_;
  Substitution twins_;
  std::unordered_set<Var> own_;  ///< Each lane has its own copy of these.
  std::unordered_map<Var, std::vector<Touch>> touches_;
  std::vector<Var> written_;
  int clock_ = 0;
  int loop_start_ = 0;
  bool in_loop_ = false;
  int questions_ = 0;
};

}  // namespace

bool lanes_are_independent(const For& loop, Analyzer& analyzer) { return HazardFinder(loop, analyzer).is_free(); }

}  // namespace stratir::arith
