#include "lower/check_races.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "arith/analyzer.h"
#include "arith/witness.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// These keep the time in proportion to the program.
constexpr int max_pairs_of_a_region = 48;
constexpr int max_nodes_of_a_pair = 1500;
constexpr int max_enclosures = 64;

/// A loop or a condition around an access.
struct Enclosure {
  const Enclosure* outer;
  const For* loop;
  Expr condition{};
  bool is_in_region = false;
  int depth = 0;
};

struct Touch {
  Buffer buffer;
  const Exprs* indices;
  Span span;
  const Enclosure* around;
  const StmtNode* statement;
  Expr stored{};  ///< Null for a load.
};

/// Whether `value` is one of the loads that are `wanted`, or picks among values of which one is.
bool may_pick(const Expr& value, FunctionRef<bool(const Load&)> wanted) {
  if (const auto* load = value.as<Load>()) return wanted(*load);
  if (const auto* choice = value.as<Select>())
    return may_pick(choice->if_true, wanted) || may_pick(choice->if_false, wanted);
  const auto* pair = value.as<Binary>();
  const bool picks = pair && (pair->op == BinaryOp::min || pair->op == BinaryOp::max || is_logical(pair->op) ||
                              pair->op == BinaryOp::bit_and || pair->op == BinaryOp::bit_or);
  return picks && (may_pick(pair->a, wanted) || may_pick(pair->b, wanted));
}

/// Whether the store may write what it has read at `indices` of its own buffer.
bool may_copy_from(const Touch& write, const Exprs& indices) {
  return may_pick(write.stored,
                  [&](const Load& load) { return load.buffer == write.buffer && equal(load.indices, indices); });
}

/// Who runs the two sides of a race.
enum class Rivals : uint8_t { threads, blocks, iterations };

/// The conditions under which two rivals touch one element, the first with `write` and the second with `other`.
class Collision {
 public:
  Collision(const std::unordered_map<Var, Expr>& bindings, Rivals rivals, const Touch& write, const Touch& other)
      : bindings_(bindings), rivals_(rivals), touches_{&write, &other} {
    enter(0, write.around);
    enter(1, other.around);
    Expr differ = boolean(false);
    for (const For* loop : owners_) differ = logical_or(differ, ne(trips_[0][loop], trips_[1][loop]));
    conditions_.push_back(differ);
    is_known_ &= !owners_.empty();
    for (size_t axis = 0; axis < write.indices->size() && is_known_; ++axis) {
      place_.push_back(seen_by(0, (*write.indices)[axis]));
      const Expr theirs = seen_by(1, (*other.indices)[axis]);
      // An index with an argument in it may collide for some of its values alone.
      is_known_ = is_known_ && is_over_trips(place_.back(), theirs);
      if (is_known_) conditions_.push_back(eq(place_.back(), theirs));
    }
  }

  [[nodiscard]] bool is_impossible() const { return is_known_ && !arith::Analyzer().may_hold(conditions_); }

  /// Raises an error if there is an example. Two stores race only if their values differ.
  void refuse_example() {
    if (touches_[1]->stored && is_known_) {
      const Expr mine = seen_by(0, touches_[0]->stored), theirs = seen_by(1, touches_[1]->stored);
      if (!is_known_ || mine.dtype().is_bool() || equal(mine, theirs)) return;
      conditions_.push_back(logical_or(lt(mine, theirs), lt(theirs, mine)));
    }
    if (!touches_[1]->stored && is_known_) spare_pivots();
    if (!is_known_) return;
    if (const auto witness = arith::find_witness(conditions_)) throw describe(*witness);
  }

 private:
  /// Floyd and Warshall's shortest paths rewrite the row that all the others read, with the values that it has. So a
  /// store that may keep its value is no example where its own statement reads that element in the same way.
  void spare_pivots() {
    const Exprs &written = *touches_[0]->indices, &read = *touches_[1]->indices;
    if (equal(written, read) || !(may_copy_from(*touches_[0], written) || may_copy_from(*touches_[0], read))) return;
    is_known_ = touches_[0]->statement == touches_[1]->statement;
    Expr is_elsewhere = boolean(false);
    for (size_t axis = 0; axis < read.size() && is_known_; ++axis)
      is_elsewhere = logical_or(is_elsewhere, ne(seen_by(0, read[axis]), place_[axis]));
    conditions_.push_back(is_elsewhere);
  }

  [[nodiscard]] bool is_owner(const Enclosure& enclosure) const {
    if (!enclosure.is_in_region) return false;
    if (rivals_ == Rivals::iterations) return !enclosure.outer || !enclosure.outer->is_in_region;
    return enclosure.loop->loop_kind == LoopKind::thread &&
           (rivals_ == Rivals::blocks ? is_block_axis : is_thread_axis)(enclosure.loop->axis);
  }

  /// Threads go through a block's loops together. Other rivals share only what is outside the region.
  void enter(int side, const Enclosure* enclosure) {
    is_known_ &= !enclosure || enclosure->depth < max_enclosures;
    if (!enclosure || !is_known_) return;
    enter(side, enclosure->outer);
    const For* loop = enclosure->loop;
    if (!loop) return conditions_.push_back(seen_by(side, enclosure->condition));
    if (loop->loop_kind == LoopKind::thread && !is_virtual_axis(loop->axis)) {
      const unsigned bit = 1U << static_cast<unsigned>(loop->axis);
      is_known_ &= (axes_[side] & bit) == 0;
      axes_[side] |= bit;
    }
    const bool is_common = side == 1 && trips_[0].contains(loop);
    if (is_common && is_owner(*enclosure)) owners_.push_back(loop);
    const bool is_own = rivals_ == Rivals::threads ? is_owner(*enclosure) : enclosure->is_in_region;
    const Var trip = is_common && !is_own ? trips_[0][loop] : Var(loop->var->name, loop->var.dtype());
    trips_[side][loop] = trip;
    counters_.insert(trip);
    conditions_.push_back(logical_and(ge(trip, 0), lt(trip, seen_by(side, loop->extent))));
    values_[side][loop->var] = seen_by(side, loop->min) + trip;
  }

  /// `expr` over trips and arguments.
  Expr seen_by(int side, const Expr& expr) {
    is_known_ &= !expr.reads_memory() && !expr.dtype().is_vector();
    if (!is_known_) return expr;
    is_known_ = !any_expr(expr, [&](const Expr&) { return --nodes_left_ < 0; });
    if (!is_known_) return expr;
    return rewrite_exprs(expr, [&](const Expr& part) -> Expr {
      const Var var = part.as_var();
      if (!var) return part;
      if (const auto found = values_[side].find(var); found != values_[side].end()) return found->second;
      const auto bound = bindings_.find(var);
      if (bound == bindings_.end()) return part;
      nodes_left_ -= 16;
      return seen_by(side, bound->second);
    });
  }

  [[nodiscard]] bool is_over_trips(const Expr& mine, const Expr& theirs) const {
    const auto has_argument = [&](const Expr& index) {
      return any_expr(index, [&](const Expr& part) { return part.as_var() && !counters_.contains(part.as_var()); });
    };
    return !has_argument(mine - theirs) || !has_argument(arith::Analyzer().simplify_index(mine - theirs));
  }

  [[nodiscard]] Error describe(const Substitution& witness) const {
    const auto shown = [&](const Expr& expr) {
      const Expr value = arith::Analyzer().simplify_index(substitute(expr, witness));
      return as_integer(value) ? cat(*as_integer(value)) : cat(value);
    };
    const auto who = [&](int side) {
      std::vector<std::string> places;
      for (const For* loop : owners_) places.push_back(cat(loop->var->name, " = ", shown(values_[side].at(loop->var))));
      constexpr const char* nouns[] = {"thread", "block", "iteration"};
      return cat("the ", nouns[static_cast<int>(rivals_)], " with ", join(places));
    };
    constexpr const char* reasons[] = {"in one statement", "and the blocks of a launch have no order",
                                       "and the iterations of a parallel loop have no order"};
    constexpr const char* remedies[] = {
        "read into a local value in one statement and write in the next, let one thread do it, or use an atomic",
        "give each block elements of its own, finish in a second kernel, or use an atomic",
        "give each iteration elements of its own, make the loop serial, or use an atomic"};
    std::vector<std::string> index;
    for (const Expr& part : place_) index.push_back(shown(part));
    const Touch &write = *touches_[0], &other = *touches_[1];
    Error error = Error(write.span, cat("race on '", write.buffer->name, "' at [", join(index), "]: ", who(0),
                                        " writes and ", who(1), other.stored ? " writes another value, " : " reads, ",
                                        reasons[static_cast<int>(rivals_)]))
                      .label("writes here");
    if (!other.stored) error = Error(std::move(error).also(other.span, "reads here"));
    return std::move(error).help(remedies[static_cast<int>(rivals_)]);
  }

  const std::unordered_map<Var, Expr>& bindings_;
  Rivals rivals_;
  const Touch* touches_[2];
  std::unordered_map<const For*, Var> trips_[2];
  Substitution values_[2];
  unsigned axes_[2] = {};
  std::unordered_set<Var> counters_;
  std::vector<const For*> owners_;  ///< The loops around both sides in which rivals differ.
  Exprs conditions_;
  Exprs place_;
  int nodes_left_ = max_nodes_of_a_pair;
  bool is_known_ = true;
};

class RaceChecker {
 public:
  explicit RaceChecker(const Target& target) : runs_parallel_loops_(!target.has_threads) {}

  void walk(const Stmt& stmt, const Enclosure* around) {
    if (const auto* list = stmt.as<Sequence>()) {
      for (const Stmt& item : list->items) {
        walk(item, around);
        if (item.as<Assert>()) around = under(around, item.get<Assert>().condition);
      }
      return;
    }
    if (const auto* loop = stmt.as<For>()) return walk_loop(*loop, around);
    if (const auto* loop = stmt.as<While>()) return walk(loop->body, under(around, loop->condition));
    if (const auto* let = stmt.as<Let>()) bindings_[let->var] = let->value;
    if (const auto* allocate = stmt.as<Allocate>(); allocate && region_) inner_.insert(allocate->buffer->data);
    if (region_ && !stmt.as<Allreduce>()) for_each_child(stmt, [&](const Expr& expr) { walk(expr, stmt, around); }, {});
    if (const auto* store = stmt.as<Store>(); store && region_) {
      const Enclosure* place = store->predicate ? under(around, store->predicate) : around;
      note({store->buffer, &store->indices, stmt.span(), place, stmt.node(), store->value});
    } else if (const auto* branch = stmt.as<If>()) {
      walk(branch->then_body, under(around, branch->condition));
      if (branch->else_body) walk(branch->else_body, under(around, logical_not(branch->condition)));
    } else {
      for_each_child(stmt, {}, [&](const Stmt& child) { walk(child, around); });
    }
  }

 private:
  /// The accesses to one piece of memory in the present region.
  struct History {
    std::vector<Touch> touches;
    int writers = 0;
  };

  const Enclosure* under(const Enclosure* around, const Expr& condition) {
    const int depth = around ? around->depth + 1 : 0;
    return &enclosures_.emplace_back(Enclosure{around, nullptr, condition, region_ != nullptr, depth});
  }

  void walk_loop(const For& loop, const Enclosure* around) {
    const bool starts_region = !region_ && (loop.loop_kind == LoopKind::thread ||
                                            (loop.loop_kind == LoopKind::parallel && runs_parallel_loops_));
    if (starts_region) region_ = &loop;
    const int depth = around ? around->depth + 1 : 0;
    walk(loop.body, &enclosures_.emplace_back(Enclosure{around, &loop, {}, region_ != nullptr, depth}));
    if (!starts_region) return;
    pairs_left_ = max_pairs_of_a_region;
    for (const History& history : histories_) examine(history);
    histories_.clear();
    history_of_ = {};
    region_ = nullptr;
  }

  void walk(const Expr& expr, const Stmt& stmt, const Enclosure* around) {
    if (const auto* address = expr.as<Address>()) ++history(address->buffer->data).writers;
    if (expr.as_var() && expr.dtype().is_handle()) ++history(expr.as_var()).writers;
    if (!expr.reads_memory() && !expr.dtype().is_handle()) return;
    if (const auto* choice = expr.as<Select>()) {
      walk(choice->condition, stmt, around);
      walk(choice->if_true, stmt, under(around, choice->condition));
      return walk(choice->if_false, stmt, under(around, logical_not(choice->condition)));
    }
    if (const auto* pair = expr.as<Binary>(); pair && is_logical(pair->op)) {
      walk(pair->a, stmt, around);
      return walk(pair->b, stmt, under(around, pair->op == BinaryOp::logical_and ? pair->a : logical_not(pair->a)));
    }
    for_each_child(expr, [&](const Expr& child) { walk(child, stmt, around); });
    if (const auto* load = expr.as<Load>(); load && !load->predicate) {
      note({load->buffer, &load->indices, expr.span(), around, stmt.node()});
    }
  }

  History& history(const Var& data) {
    const auto [found, is_new] = history_of_.emplace(data, histories_.size());
    return is_new ? histories_.emplace_back() : histories_[found->second];
  }

  void note(Touch touch) {
    if (touch.buffer->scope == Scope::local && region_->loop_kind == LoopKind::thread) return;
    History& known = history(touch.buffer->data);
    known.writers += touch.stored ? 1 : 0;
    known.touches.push_back(std::move(touch));
  }

  void examine(const History& history) {
    const std::vector<Touch>& touches = history.touches;
    const Rivals unordered = region_->loop_kind == LoopKind::parallel ? Rivals::iterations : Rivals::blocks;
    for (size_t at = 0; at < touches.size() && pairs_left_ > 0; ++at) {
      const Touch& write = touches[at];
      if (!write.stored) continue;
      const Scope scope = write.buffer->scope;
      const bool is_common = !inner_.contains(write.buffer->data) && !has_copies(write, unordered);
      const auto try_pair = [&](const Touch& other) {
        if (other.buffer != write.buffer || (other.stored && other.stored.reads_memory())) return;
        if (is_shared(scope) || (scope == Scope::global && !inner_.contains(write.buffer->data)))
          try_rivals(Rivals::threads, write, other);
        if (is_common) try_rivals(unordered, write, other);
      };
      try_pair(write);
      for (size_t read = at; read-- > 0 && touches[read].statement == write.statement;) try_pair(touches[read]);
      // Whoever has stored an equal value may read it back, so other statements count only where none can have.
      const auto is_elsewhere = [&](const Touch& other) {
        return other.statement != write.statement && other.buffer == write.buffer;
      };
      if (!is_common || history.writers != 1 || std::none_of(touches.begin(), touches.end(), is_elsewhere) ||
          !Collision(bindings_, unordered, write, write).is_impossible()) {
        continue;
      }
      for (const Touch& other : touches) {
        if (is_elsewhere(other)) try_rivals(unordered, write, other);
      }
    }
  }

  /// Inside a kernel, only global memory is the same for all blocks and iterations.
  static bool has_copies(const Touch& touch, Rivals rivals) {
    if (touch.buffer->scope == Scope::global) return false;
    bool is_in_kernel = rivals == Rivals::blocks;
    for (const Enclosure* around = touch.around; around; around = around->outer)
      is_in_kernel |= around->loop && around->loop->loop_kind == LoopKind::thread;
    return is_in_kernel;
  }

  void try_rivals(Rivals rivals, const Touch& write, const Touch& other) {
    if (pairs_left_-- > 0) Collision(bindings_, rivals, write, other).refuse_example();
  }

  bool runs_parallel_loops_;
  std::deque<Enclosure> enclosures_;
  std::unordered_map<Var, Expr> bindings_;
  std::unordered_set<Var> inner_;  ///< Memory that a region declares.
  const For* region_ = nullptr;    ///< The kernel, or the outermost parallel loop.
  std::deque<History> histories_;
  std::unordered_map<Var, size_t> history_of_;
  int pairs_left_ = 0;
};

}  // namespace

void check_races(const Function& function, const Target& target) {
  // After a jump, the loops and conditions around an access no longer say whether it happens.
  if (any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<Jump>() || stmt.as<Return>(); })) return;
  RaceChecker(target).walk(function.body, nullptr);
}

}  // namespace stratir::lower
