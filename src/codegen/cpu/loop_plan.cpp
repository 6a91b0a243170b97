#include "codegen/cpu/loop_plan.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Past this a body is left alone, which also bounds the time that a nest of loops takes to plan.
constexpr int max_nodes = 1000;
constexpr size_t max_direct_items = 32;
constexpr int heavy_nodes = 150;
constexpr int64_t max_private_elements = 16;
constexpr uint64_t min_trips = 4;
constexpr uint64_t min_reduction_trips = 8;
constexpr int registers_for_a_chain = 4;
/// Each register of partial results costs a step at the end, and a short chain overlaps with what follows it anyway.
constexpr uint64_t steps_for_a_register = 4;

bool can_reorder(BinaryOp op) {
  return op == BinaryOp::add || op == BinaryOp::mul || (op >= BinaryOp::min && op <= BinaryOp::bit_xor);
}

bool changes(const Stmt& stmt, const Expr& value, const MemoryUse& memory) {
  const auto* store = stmt.as<Store>();
  return store && any_expr(value, [&](const Expr& part) {
           return part.as<Load>() && memory.may_overlap(part.get<Load>().buffer, store->buffer);
         });
}

/// Leaves null in the binding's place if its one use is to be stored.
void sink_into_store(Stmts& items, size_t at, const MemoryUse& memory) {
  const Let let = items[at].get<Let>();
  const auto is_use = [&](const Stmt& item) { return uses(item, let.var); };
  const auto next = items.begin() + static_cast<ptrdiff_t>(at) + 1, user = std::find_if(next, items.end(), is_use);
  if (user == items.end() || !user->as<Store>() || std::any_of(user + 1, items.end(), is_use)) return;
  if (!user->get<Store>().value.same_as(let.var)) return;
  if (std::any_of(next, user, [&](const Stmt& item) { return changes(item, let.value, memory); })) return;
  *user = substitute(*user, {{let.var, let.value}});
  items[at] = {};
}

/// Gives the next statement the value that it would load again.
void forward_store(Stmts& items, size_t at, const MemoryUse& memory) {
  Store store = items[at].get<Store>();
  const Expr place = load(store.buffer, store.indices);
  const auto is_place = [&](const Expr& part) { return equal(part, place); };
  if (at + 1 == items.size() || changes(items[at], store.indices[0], memory) || !any_expr(items[at + 1], is_place))
    return;
  const Var value(store.buffer->name, store.value.dtype());
  items[at + 1] = rewrite_exprs(items[at + 1], [&](const Expr& part) { return is_place(part) ? value : part; });
  const Stmt let(Let{value, std::exchange(store.value, value)}, items[at].span());
  items[at] = Stmt(std::move(store), let.span());
  items.insert(items.begin() + static_cast<ptrdiff_t>(at), let);
}

class LoopSurvey {
 public:
  explicit LoopSurvey(const For& loop) : loop_(loop), defined_{loop.var} {}

  std::optional<LoopPlan> run(const MemoryUse& memory, const Target& target) {
    if (!survey(loop_.body) || writes_through_an_alias(memory)) return std::nullopt;
    for (const Stmt& item : items_of(loop_.body)) add_reduction(item);
    const bool is_chain = !plan_.reductions.empty() || plan_.has_inner_loop;
    const auto trips = static_cast<uint64_t>(std::max<int64_t>(as_integer(loop_.extent).value_or(INT32_MAX), 0));
    if (trips < (plan_.reductions.empty() ? min_trips : min_reduction_trips)) return std::nullopt;
    if (loop_.loop_kind == LoopKind::parallel && is_chain) return std::nullopt;

    plan_.is_heavy = plan_.is_heavy || nodes_ > heavy_nodes;
    plan_.register_lanes = target.vector_bytes / widest_;
    const auto chains = static_cast<int>(std::bit_ceil(plan_.reductions.size()));
    int registers = std::clamp(2 * registers_for_a_chain / chains, 1, registers_for_a_chain);
    while (!plan_.reductions.empty() && registers > 1 &&
           trips < steps_for_a_register * registers * plan_.register_lanes)
      registers /= 2;
    // AVX2 masks loads of words cheaply, but not stores. A narrower tail would send partial results through memory.
    const auto is_of_words = [](const Use& use) { return use.buffer->dtype.bits >= 32; };
    const bool masks_loads = target.vector_bytes == 32 && plan_.reductions.size() == items_of(loop_.body).size() &&
                             std::ranges::all_of(uses_, is_of_words);
    plan_.masks_tail = plan_.is_heavy || masks_loads || (target.vector_bytes == 64 && !plan_.has_inner_loop);
    const int wanted = plan_.register_lanes * (is_chain && !plan_.is_heavy ? registers : 1);
    const uint64_t most = plan_.reductions.empty() || plan_.masks_tail ? std::bit_ceil(trips) : std::bit_floor(trips);
    plan_.lanes = static_cast<int>(std::min<uint64_t>(wanted, most));
    plan_.register_lanes = std::min(plan_.register_lanes, plan_.lanes);
    return std::move(plan_);
  }

 private:
  struct Use {
    Buffer buffer;
    bool is_written = false;
  };

  bool survey(const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) defined_.insert(let->var);
    if (const auto* store = stmt.as<Store>()) use(store->buffer).is_written = true;
    if (const auto* allocate = stmt.as<Allocate>()) {
      defined_.insert(allocate->buffer->data);
      return as_integer(allocate->buffer->shape[0]).value_or(INT64_MAX) <= max_private_elements;
    }
    if (const auto* inner = stmt.as<For>()) {
      if (inner->loop_kind == LoopKind::parallel) return false;
      plan_.has_inner_loop = true;
    }
    bool is_small = true;
    for_each_child(
        stmt, [&](const Expr& child) { is_small = is_small && survey(child); },
        [&](const Stmt& child) { is_small = is_small && survey(child); });
    return is_small;
  }

  bool survey(const Expr& root) {
    return !any_expr(root, [&](const Expr& expr) {
      const DType dtype = expr.dtype();
      if (const auto* read = expr.as<Load>()) use(read->buffer);
      // 16-bit floats are computed on in float32.
      if (dtype.is_float() || expr.reads_memory())
        widest_ = std::max({widest_, dtype.bytes(), dtype.is_float() ? 4 : 1});
      if (expr.as<Call>() && expr.get<Call>().intrinsic <= Intrinsic::pow) plan_.is_heavy = true;
      return ++nodes_ > max_nodes || dtype.is_vector();
    });
  }

  Use& use(const Buffer& buffer) {
    widest_ = std::max(widest_, buffer->dtype.bytes());
    auto found =
        std::find_if(uses_.begin(), uses_.end(), [&](const Use& use) { return use.buffer->data == buffer->data; });
    if (found == uses_.end()) found = uses_.insert(found, {buffer});
    return *found;
  }

  [[nodiscard]] bool writes_through_an_alias(const MemoryUse& memory) const {
    return std::any_of(uses_.begin(), uses_.end(), [&](const Use& written) {
      return written.is_written && std::any_of(uses_.begin(), uses_.end(), [&](const Use& other) {
               return &other != &written && memory.may_overlap(written.buffer, other.buffer);
             });
    });
  }

  void add_reduction(const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    const auto* update = store ? store->value.as<Binary>() : nullptr;
    if (!update || !can_reorder(update->op) || store->predicate) return;
    // Partial sums of 16-bit floats would round very differently.
    const DType dtype = store->value.dtype();
    if (dtype.is_bool() || (dtype.is_float() && dtype.bits < 32 && update->op <= BinaryOp::mul)) return;
    const auto moves = [&](const Expr& part) { return part.as<Load>() || defined_.contains(part.as_var()); };
    if (defined_.contains(store->buffer->data) || any_expr(store->indices[0], moves)) return;
    int touches = 0;
    for_each_access(loop_.body, [&](const Access& access) {
      if (access.buffer->data != store->buffer->data) return;
      const auto place = as_integer(access.indices[0]), own = as_integer(store->indices[0]);
      touches += access.buffer == store->buffer && place && own && place != own ? 0 : 1;
    });
    if (touches > 2) return;
    const Expr cell = load(store->buffer, store->indices);
    if (equal(update->a, cell) || equal(update->b, cell)) {
      plan_.reductions.push_back({stmt, update->op, cell, equal(update->a, cell) ? update->b : update->a});
    }
  }

  const For& loop_;
  std::unordered_set<Var> defined_;  ///< The loop's variable, its lets, and the `data` of each trip's own buffers.
  std::vector<Use> uses_;            ///< One for each pointer.
  LoopPlan plan_;
  int nodes_ = 0;
  int widest_ = 1;
};

}  // namespace

Stmt with_direct_values(const Stmt& body, const MemoryUse& memory) {
  const auto old = items_of(body);
  const auto is_simple = [](const Stmt& item) {
    const auto* store = item.as<Store>();
    const auto is_odd = [](const Expr& part) {
      return part.has_effect() || part.dtype().is_vector() || part.dtype().is_handle();
    };
    return (item.as<Let>() || (store && !store->predicate)) && !any_expr(item, is_odd);
  };
  if (old.size() < 2 || old.size() > max_direct_items || !std::all_of(old.begin(), old.end(), is_simple)) return body;
  Stmts items(old.begin(), old.end());
  for (size_t at = 0; at < items.size(); ++at) {
    if (items[at].as<Let>()) sink_into_store(items, at, memory);
  }
  std::erase_if(items, [](const Stmt& item) { return !item; });
  for (size_t at = items.size(); at-- > 0;) {
    if (items[at].as<Store>()) forward_store(items, at, memory);
  }
  return sequence(std::move(items));
}

std::optional<LoopPlan> plan_loop(const For& loop, const MemoryUse& memory, const Target& target) {
  if (loop.var.dtype().bits < 32 || loop.min.reads_memory() || loop.extent.reads_memory()) return std::nullopt;
  return LoopSurvey(loop).run(memory, target);
}

}  // namespace stratir::codegen
