#include <algorithm>
#include <bit>

#include "arith/scoped_rewriter.h"
#include "codegen/cpu/optimize.h"
#include "codegen/legalize/slices.h"
#include "codegen/memory_use.h"
#include "ir/build.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Shuffles are cheapest within this many bytes, and between whole groups of them.
constexpr int shuffle_group_bytes = 16;

/// The loads that `value` always makes, and that take their lanes from far apart.
void collect_gathers(const Expr& value, Exprs& gathers) {
  if (guards_memory(value)) return;
  const auto* read = value.as<Load>();
  if (!read) return for_each_child(value, [&](const Expr& child) { collect_gathers(child, gathers); });
  const Expr& index = read->indices[0];
  if (index.as<Ramp>() && !index.reads_memory() && !has_short_stride(index) && !read->predicate &&
      !value.dtype().is_bool())
    gathers.push_back(value);
}

Exprs gathers_of(const Stmt& stmt) {
  Exprs gathers;
  const auto* store = stmt.as<Store>();
  if (store && !store->predicate && !store->value.has_effect()) collect_gathers(store->value, gathers);
  return gathers;
}

/// Transposes a square of vectors, whose side is a power of two, by that side times its logarithm in shuffles.
class ShuffleNetwork {
 public:
  ShuffleNetwork(Stmts& items, std::string name, DType dtype)
      : items_(items),
        name_(std::move(name)),
        side_(dtype.lanes),
        group_(std::min<int>(side_, shuffle_group_bytes / dtype.scalar().bytes())) {}

  Exprs transpose(Exprs rows) {
    for (Expr& row : rows) row = named(row);
    // Interleaving the halves of a list of rows, as often as their number has bits, transposes them.
    for (int round = 1; round < group_; round *= 2) {
      Exprs next(rows.size());
      for (int base = 0; base < side_; base += group_) {
        for (int i = 0; i < group_; ++i) {
          next[base + i] = shuffled(rows[base + i / 2], rows[base + i / 2 + group_ / 2], [&](int lane) {
            return lane % 2 * side_ + lane / group_ * group_ + i % 2 * (group_ / 2) + lane % group_ / 2;
          });
        }
      }
      rows = std::move(next);
    }
    // So does parting the even groups from the odd ones.
    const int groups = side_ / group_;
    for (int round = 1; round < groups; round *= 2) {
      Exprs next(rows.size());
      for (int i = 0; i < side_; ++i) {
        const int place = i / group_, first = place % (groups / 2) * 2 * group_ + i % group_;
        next[i] = shuffled(rows[first], rows[first + group_], [&](int lane) {
          return (lane / group_ * 2 + place / (groups / 2)) * group_ + lane % group_;
        });
      }
      rows = std::move(next);
    }
    return rows;
  }

 private:
  Expr named(const Expr& value) {
    const Var var(name_, value.dtype());
    items_.emplace_back(Let{var, value});
    return var;
  }

  Expr shuffled(const Expr& a, const Expr& b, FunctionRef<int(int)> source_of) {
    std::vector<int> picks(side_);
    for (int lane = 0; lane < side_; ++lane) picks[lane] = source_of(lane);
    return named(Expr(Shuffle{{a, b}, std::move(picks)}));
  }

  Stmts& items_;
  std::string name_;
  int side_;
  int group_;
};

class Transposer final : public arith::ScopedRewriter {
 public:
  Transposer(const Function& kernel, const Target& target, arith::Analyzer& analyzer)
      : ScopedRewriter(analyzer), memory_(kernel), vector_bytes_(target.vector_bytes) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& before) override {
    const Stmt stmt = ScopedRewriter::visit(before);
    if (!stmt.as<Sequence>()) return stmt;
    Stmts old = stmt.get<Sequence>().items, items;
    for (size_t at = 0; at < old.size(); ++at) {
      for (const Expr& gather : gathers_of(old[at])) transpose_from(gather, std::span(old).subspan(at), items);
      items.push_back(old[at]);
    }
    return items.size() == old.size() ? stmt : sequence(std::move(items));
  }

  /// The gather in `stmt` that starts `offset` elements after `first` does, or null.
  Expr find_column(const Stmt& stmt, const Expr& first, int offset) {
    const auto& model = first.get<Load>();
    for (const Expr& gather : gathers_of(stmt)) {
      if (gather.get<Load>().buffer != model.buffer || gather.dtype() != first.dtype()) continue;
      const Ramp &a = model.indices[0].get<Ramp>(), &b = gather.get<Load>().indices[0].get<Ramp>();
      if (equal(a.stride, b.stride) && analyzer().constant(b.base - a.base) == offset) return gather;
    }
    return {};
  }

  void transpose_from(const Expr& first, std::span<Stmt> stores, Stmts& items) {
    const int lanes = first.dtype().lanes, side = static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)));
    const DType whole = first.dtype().with_lanes(side);
    const auto& model = first.get<Load>();
    if (side < 4 || whole.bytes() > vector_bytes_ || std::ssize(stores) < side) return;
    Exprs columns;
    for (int i = 0; i < side; ++i) {
      columns.push_back(find_column(stores[i], first, i));
      if (!columns.back() || memory_.may_overlap(stores[i].get<Store>().buffer, model.buffer)) return;
    }
    const auto& index = model.indices[0].get<Ramp>();
    Exprs rows;
    for (int i = 0; i < side; ++i) {
      const Expr start = analyzer().simplify_index(index.base + index.stride * std::min(i, lanes - 1));
      rows.push_back(load(model.buffer, {ramp(start, constant(start.dtype(), 1), side)}, first.span()));
    }
    Exprs turned = ShuffleNetwork(items, model.buffer->name + "_lanes", whole).transpose(std::move(rows));
    for (Expr& column : turned) column = lanes == side ? column : shuffle_range({column}, {0, lanes});
    for (int i = 0; i < side; ++i)
      stores[i] =
          rewrite_exprs(stores[i], [&](const Expr& expr) { return equal(expr, columns[i]) ? turned[i] : expr; });
  }

  MemoryUse memory_;
  int vector_bytes_;
};

}  // namespace

Function transpose_in_registers(const Function& kernel, const Target& target) {
  if (!any_stmt(kernel.body, [](const Stmt& stmt) { return !gathers_of(stmt).empty(); })) return kernel;
  arith::Analyzer analyzer(kernel);
  return Transposer(kernel, target, analyzer).rewrite(kernel);
}

}  // namespace stratir::codegen
