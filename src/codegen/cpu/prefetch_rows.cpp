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

bool is_innermost_loop(const Stmt& stmt) {
  return stmt.as<For>() && !any_stmt(stmt.get<For>().body, [](const Stmt& part) { return part.as<For>() != nullptr; });
}

bool computes_long(const Stmt& stmt) {
  return any_expr(stmt, [](const Expr& expr) {
    return expr.as<Call>() && expr.get<Call>().intrinsic <= Intrinsic::pow && expr.dtype().is_vector();
  });
}

class RowPrefetcher final : public Rewriter {
 public:
  RowPrefetcher(const Function& kernel, const Target& target)
      : memory_(kernel), analyzer_(kernel), cache_bytes_(static_cast<int64_t>(cpu_facts_of(target).l2_bytes)) {}

 private:
  struct Stream {
    Buffer buffer;
    Expr index;
    bool is_store;
  };

  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    const auto* loop = stmt.as<For>();
    if (!loop) return descend(stmt);
    if (!is_innermost_loop(stmt)) {
      around_.push_back(loop);
      Stmt result = descend(stmt);
      around_.pop_back();
      return result;
    }
    if (!computes_long(loop->body)) return stmt;
    for (auto rows = around_.rbegin(); rows != around_.rend(); ++rows) {
      const std::vector<Stream> others = streams_of_short_passes(**rows);
      if (!others.empty()) return with_prefetches(stmt, **rows, others);
    }
    return stmt;
  }

  /// The whole vectors of tensors that are too large to stay in the core's own cache.
  void add_streams(const Stmt& body, std::vector<Stream>& streams) const {
    for_each_access(body, [&](const Access& access) {
      const Expr first = contiguous_base(access.indices[0]);
      const int64_t size = as_integer(access.buffer->shape[0]).value_or(INT64_MAX);
      if (!first || first.reads_memory() || memory_.of(access.buffer->data).origin != MemoryUse::Origin::tensor ||
          size <= cache_bytes_ / 2 / access.buffer->dtype.bytes())
        return;
      const auto is_known = [&](const Stream& stream) { return stream.buffer == access.buffer; };
      if (std::ranges::none_of(streams, is_known))
        streams.push_back({access.buffer, first, access.kind == Access::Kind::store});
    });
  }

  [[nodiscard]] std::vector<Stream> streams_of_short_passes(const For& rows) const {
    std::vector<Stream> streams;
    for_each_stmt(rows.body, [&](const Stmt& stmt) {
      if (is_innermost_loop(stmt) && !computes_long(stmt)) add_streams(stmt, streams);
    });
    return streams;
  }

  Expr row_step(const Expr& index, const For& rows) {
    return analyzer_.simplify_index(substitute(index, {{rows.var, rows.var + 1}}) - index);
  }

  /// Strips of columns, and long rows, would push what is still needed out of the cache.
  bool is_short_row(const Stream& input, const Expr& step, const For& rows) {
    const auto length = as_integer(step);
    if (!length) return true;
    const auto leaves_row = [&](const For* inner) {
      return as_integer(row_step(input.index, *inner)).value_or(INT64_MAX) > *length;
    };
    return *length > 0 && *length <= cache_bytes_ / 4 / input.buffer->dtype.bytes() &&
           std::none_of(std::ranges::find(around_, &rows), around_.end(), leaves_row);
  }

  Stmt with_prefetches(const Stmt& stmt, const For& rows, const std::vector<Stream>& others) {
    For loop = stmt.get<For>();
    const auto is_local = [&](const Expr& part) {
      return part.as_var() &&
             any_stmt(loop.body, [&](const Stmt& it) { return it.as<Let>() && it.get<Let>().var.same_as(part); });
    };
    std::vector<Stream> own;
    add_streams(loop.body, own);
    Stmts items;
    const auto prefetch = [&](const Buffer& buffer, const Expr& index, int is_for_writing) {
      const Exprs operands{address_of(buffer, {index}), integer(is_for_writing), integer(3)};
      items.emplace_back(
          Evaluate{Expr(Call{dtypes::none, Intrinsic::call_extern, operands, std::string(prefetch_function)})});
    };
    for (const Stream& input : own) {
      if (input.is_store || any_expr(input.index, is_local)) continue;
      const Expr step = row_step(input.index, rows);
      if (!is_short_row(input, step, rows)) continue;
      const bool is_first = items.empty();
      prefetch(input.buffer, cast(dtypes::i64, input.index) + cast(dtypes::i64, step), 0);
      // A result of the input's size and pace is taken to have its layout.
      for (const Stream& output : others) {
        if (is_first && output.is_store && equal(output.buffer->shape, input.buffer->shape) &&
            equal(row_step(output.index, rows), step))
          prefetch(output.buffer, input.index, 1);
      }
    }
    if (items.empty()) return stmt;
    items.push_back(loop.body);
    loop.body = sequence(std::move(items));
    return Stmt(std::move(loop), stmt.span());
  }

  MemoryUse memory_;
  arith::Analyzer analyzer_;
  int64_t cache_bytes_;
  std::vector<const For*> around_;
};

}  // namespace

Function prefetch_rows(const Function& kernel, const Target& target) {
  return computes_long(kernel.body) ? RowPrefetcher(kernel, target).rewrite(kernel) : kernel;
}

}  // namespace stratir::codegen
