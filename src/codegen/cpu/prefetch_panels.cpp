#include <algorithm>

#include "arith/analyzer.h"
#include "codegen/cpu/optimize.h"
#include "codegen/legalize/slices.h"
#include "codegen/memory_use.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "target/cpu_features.h"

namespace stratir::codegen {

using namespace ir;

namespace {

constexpr int64_t prefetched_line_bytes = 64;
/// Smaller panels are not waited for long enough to pay for the prefetches.
constexpr int64_t least_panel_bytes = 16 << 10;
/// The rows of a smaller input come from the last cache, and the processor's own prefetcher keeps up.
constexpr int64_t least_rows_bytes = 6 << 20;
constexpr int64_t least_row_terms = 128;

class PanelPrefetcher final : public Rewriter {
 public:
  PanelPrefetcher(const Function& kernel, const Target& target)
      : memory_(kernel), analyzer_(kernel), cache_bytes_(static_cast<int64_t>(cpu_facts_of(target).l2_bytes)) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    const auto* loop = stmt.as<For>();
    if (!loop) return descend(stmt);
    const auto defines = [](const Stmt& inner) { return inner.as<For>() || inner.as<Let>(); };
    if (any_stmt(loop->body, defines)) {
      around_.push_back(loop);
      Stmt result = descend(stmt);
      around_.pop_back();
      return result;
    }
    Expr address;
    for_each_access(loop->body, [&](const Access& access) {
      if (!address && is_streamed(access))
        address = address_ahead(access.buffer, contiguous_base(access.indices[0]), *loop);
    });
    if (!address) address = address_in_next_rows(*loop);
    if (!address) return stmt;
    For changed = *loop;
    const Expr prefetch(Call{dtypes::none, Intrinsic::call_extern, {address}, std::string(prefetch_function)});
    changed.body = sequence({Stmt(Evaluate{prefetch}), loop->body});
    return Stmt(std::move(changed), stmt.span());
  }

  [[nodiscard]] bool reads_input_above(const Access& access, int64_t bytes) const {
    const MemoryUse::Facts facts = memory_.of(access.buffer->data);
    return facts.origin == MemoryUse::Origin::tensor && !facts.is_written && !access.indices[0].reads_memory() &&
           as_integer(access.buffer->shape[0]).value_or(INT64_MAX) > bytes / access.buffer->dtype.bytes();
  }

  /// A vector of an input that is too large to stay in the core's own cache.
  [[nodiscard]] bool is_streamed(const Access& access) const {
    return access.indices[0].dtype().is_vector() && contiguous_base(access.indices[0]) &&
           reads_input_above(access, cache_bytes_);
  }

  /// The loops around the one in hand that have more than one trip.
  [[nodiscard]] std::vector<const For*> repeating_loops() const {
    std::vector<const For*> loops = around_;
    std::erase_if(loops, [](const For* loop) { return is_integer(loop->extent, 1); });
    return loops;
  }

  /// Null unless `walk` goes along a few rows of a large input, the loop around it repeats that for each panel, and the
  /// next one out changes the rows. Each repeat fetches one of the next rows.
  Expr address_in_next_rows(const For& walk) {
    const std::vector<const For*> loops = repeating_loops();
    if (loops.size() < 2 || as_integer(walk.extent).value_or(INT64_MAX) < least_row_terms) return {};
    const For &repeat = *loops.back(), &outer = *loops[loops.size() - 2];
    Buffer input;
    Exprs rows;
    bool has_vectors = false;
    for_each_access(walk.body, [&](const Access& access) {
      const Expr& index = access.indices[0];
      has_vectors |= index.dtype().is_vector();
      const auto is_same = [&](const Expr& known) { return equal(known, index); };
      if (index.dtype().is_vector() || (input && access.buffer != input) || std::ranges::any_of(rows, is_same) ||
          !reads_input_above(access, least_rows_bytes) || uses(index, repeat.var) || !uses(index, outer.var) ||
          step_of(index, walk) != 1)
        return;
      input = access.buffer;
      rows.push_back(index);
    });
    if (!has_vectors || rows.size() < 2) return {};
    const Substitution next{{outer.var, outer.var + 1}}, start{{walk.var, walk.min}};
    const Expr first = cast(dtypes::i64, substitute(substitute(rows[0], start), next));
    const Expr distance = cast(dtypes::i64, substitute(rows[1] - rows[0], start));
    const Expr row = floormod(cast(dtypes::i64, repeat.var), std::ssize(rows));
    return address_of(input, {first + row * distance + cast(dtypes::i64, walk.var - walk.min)});
  }

  /// How far `index` moves in one trip of `loop`, or 0 if that is no constant.
  int64_t step_of(const Expr& index, const For& loop) {
    return analyzer_.constant(substitute(index, {{loop.var, loop.var + 1}}) - index).value_or(0);
  }

  /// Null unless `walk` goes along a panel, the loop around it repeats that, and the next one out changes the panel.
  Expr address_ahead(const Buffer& buffer, const Expr& index, const For& walk) {
    const std::vector<const For*> loops = repeating_loops();
    if (loops.size() < 2 || uses(index, loops.back()->var)) return {};
    const For& repeat = *loops.back();
    const int64_t bytes = buffer->dtype.bytes();
    const int64_t width = step_of(index, walk);
    const int64_t depth = as_integer(walk.extent).value_or(0);
    const int64_t next = step_of(index, *loops[loops.size() - 2]);
    const bool is_panel = width > 0 && width <= 4 * prefetched_line_bytes / bytes && depth <= cache_bytes_ &&
                          width * depth * bytes >= least_panel_bytes && width * depth * bytes <= cache_bytes_ / 3;
    if (!is_panel || next < width * depth || !is_read_densely(buffer, walk, width)) return {};

    // The repeats share the next panel out evenly, at a line a trip at most.
    const auto wide = [](const Expr& value) { return cast(dtypes::i64, value); };
    const Expr repeats = max(wide(repeat.extent), 1);
    const Expr pace =
        min(floordiv(repeats + (width - 1), repeats), std::max<int64_t>(prefetched_line_bytes / bytes, 1));
    const Expr trips = wide(repeat.var - repeat.min) * depth + wide(walk.var - walk.min);
    return address_of(buffer, {wide(substitute(index, {{walk.var, walk.min}})) + next + trips * pace});
  }

  static bool is_read_densely(const Buffer& buffer, const For& walk, int64_t width) {
    int64_t lanes = 0;
    for_each_access(walk.body, [&](const Access& access) {
      if (access.buffer == buffer) lanes += access.indices[0].dtype().lanes;
    });
    return lanes >= width;
  }

  MemoryUse memory_;
  arith::Analyzer analyzer_;
  int64_t cache_bytes_;
  std::vector<const For*> around_;
};

}  // namespace

Function prefetch_panels(const Function& kernel, const Target& target) {
  return PanelPrefetcher(kernel, target).rewrite(kernel);
}

}  // namespace stratir::codegen
