#include "lower/remove_returns.h"

#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "memory/kernels.h"

namespace stratir::lower {
namespace {

using namespace ir;

class ReturnRemover final : public Rewriter {
 public:
  explicit ReturnRemover(const Buffer& result) : result_(result) {}

  Stmt run(const Stmt& body) {
    Stmt removed = visit(body);
    if (!uses_flag_) return removed;
    return sequence({Stmt(Allocate{flag_}), store(flag_, {integer(0)}, boolean(false)), removed});
  }

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (is_thread_loop(stmt)) return stmt;
    if (const auto* leaving = stmt.as<Return>()) return leave(leaving->value, stmt.span());
    if (const auto* list = stmt.as<Sequence>()) return visit_items(list->items);
    if (!stmt.as<For>() && !stmt.as<While>()) return descend(stmt);
    const int before = returns_;
    const bool was_in_loop = std::exchange(in_loop_, true);
    Stmt loop = descend(stmt);
    in_loop_ = was_in_loop;
    if (returns_ == before) return stmt;
    if (loop.as<For>()) loop = memory::with_loop_kind(loop.get<For>(), LoopKind::serial, stmt.span());
    return in_loop_ ? sequence({loop, guard(has_returned(), Stmt(Jump{true}))}) : loop;
  }

  Stmt visit_items(std::span<const Stmt> items) {
    Stmts done;
    const bool ends_body = is_last_;
    for (size_t at = 0; at < items.size(); ++at) {
      const int before = returns_;
      const bool is_end = at + 1 == items.size() || items[at].as<Return>();
      is_last_ = ends_body && is_end;
      done.push_back(visit(items[at]));
      is_last_ = ends_body;
      if (is_end) break;
      if (returns_ == before || in_loop_) continue;
      done.push_back(guard(logical_not(has_returned()), visit_items(items.subspan(at + 1))));
      break;
    }
    return sequence(std::move(done));
  }

  Stmt leave(const Expr& value, const Span& span) {
    ++returns_;
    Stmts steps;
    if (value && result_) steps.push_back(store(result_, {integer(0)}, value, span));
    if (value && !result_ && value.has_effect()) steps.emplace_back(Evaluate{value}, span);
    if (in_loop_ || !is_last_) {
      uses_flag_ = true;
      steps.push_back(store(flag_, {integer(0)}, boolean(true), span));
    }
    if (in_loop_) steps.emplace_back(Jump{true}, span);
    return sequence(std::move(steps));
  }

  [[nodiscard]] Expr has_returned() const { return load(flag_, {integer(0)}); }

  const Buffer& result_;
  Buffer flag_ = scalar_buffer("returned", dtypes::boolean);
  int returns_ = 0;
  bool in_loop_ = false;
  bool is_last_ = true;  ///< Nothing follows the statement in hand, but for more trips of a loop.
  bool uses_flag_ = false;
};

}  // namespace

Stmt remove_returns(const Stmt& body, const Buffer& result) { return ReturnRemover(result).run(body); }

}  // namespace stratir::lower
