#include "codegen/cpu/loop_plan.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "ir/build.h"
#include "ir/visit.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Past this a body is left alone, which also bounds the time that a nest of loops takes to plan.
constexpr int max_nodes = 1000;
constexpr int heavy_nodes = 150;
constexpr int64_t max_private_elements = 16;
constexpr uint64_t min_trips = 4;
constexpr uint64_t min_reduction_trips = 16;
constexpr int registers_for_a_chain = 4;

bool can_reorder(BinaryOp op) {
  return op == BinaryOp::add || op == BinaryOp::mul || (op >= BinaryOp::min && op <= BinaryOp::bit_xor);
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
    const int registers = std::clamp(2 * registers_for_a_chain / chains, 1, registers_for_a_chain);
    const int wanted = plan_.register_lanes * (is_chain && !plan_.is_heavy ? registers : 1);
    const uint64_t most = plan_.reductions.empty() ? std::bit_ceil(trips) : std::bit_floor(trips);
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
    if (!update || !can_reorder(update->op) || store->value.dtype().bits < 32 || store->predicate) return;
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

std::optional<LoopPlan> plan_loop(const For& loop, const MemoryUse& memory, const Target& target) {
  if (loop.var.dtype().bits < 32 || loop.min.reads_memory() || loop.extent.reads_memory()) return std::nullopt;
  return LoopSurvey(loop).run(memory, target);
}

}  // namespace stratir::codegen
