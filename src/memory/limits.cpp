#include "memory/limits.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "memory/kernels.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// The first six are in the order of `ThreadAxis`.
enum Limit : uint8_t {
  block_x,
  block_y,
  block_z,
  thread_x,
  thread_y,
  thread_z,
  threads,
  virtual_threads,
  shared,
  local,
  vector,
  kernels,
  limit_count
};

constexpr const char* limit_names[limit_count] = {"max_block_x",
                                                  "max_block_y",
                                                  "max_block_z",
                                                  "max_thread_x",
                                                  "max_thread_y",
                                                  "max_thread_z",
                                                  "max_threads_per_block",
                                                  "max_vthread",
                                                  "max_shared_memory_per_block",
                                                  "max_local_memory_per_block",
                                                  "max_vector_bytes",
                                                  "max_kernels"};

/// How many of the buffers behind a violation its message shows.
constexpr size_t buffers_shown = 4;

struct Limits {
  Limits() { most.fill(INT64_MAX); }
  std::array<int64_t, limit_count> most{};
  Target target{};  ///< Without a name, the limits are the caller's own.
};

class Checker {
 public:
  Checker(const Function& function, const Limits& limits) : function_(function), limits_(limits), analyzer_(function) {}

  std::vector<Violation> run() && {
    for_each_stmt(function_.body, [&](const Stmt& stmt) {
      if (const auto* allocate = stmt.as<Allocate>()) add_declared(allocate->buffer);
      if (!stmt.as<Block>()) return;
      for (const Buffer& buffer : stmt.get<Block>().buffers) add_declared(buffer);
    });
    const Stmts all = find_kernels(function_.body);
    for (const Stmt& kernel : all) {
      check_threads(kernel);
      check_memory(kernel);
    }
    if (limits_.most[vector] != INT64_MAX) check_vectors(function_.body, nullptr);
    if (const auto count = static_cast<int64_t>(all.size()); count > limits_.most[kernels]) {
      std::vector<Span> spans;
      for (const Stmt& kernel : all) spans.push_back(kernel.span());
      add(kernels, count, {}, spans,
          Error(spans.back(), cat("'", function_.name, "' has ", count, " kernels", allowance(kernels))));
    }
    return std::move(violations_);
  }

 private:
  void add_declared(const Buffer& buffer) {
    if (is_shared(buffer->scope) || buffer->scope == Scope::local) declared_.emplace(buffer->data, buffer);
  }

  int64_t least(const Expr& size) { return std::max<int64_t>(analyzer_.bounds(size).min, 0); }
  int64_t least_bytes(const Buffer& buffer) {
    return saturating_product(least(flat_size(buffer)), storage_bytes(buffer->dtype, limits_.target));
  }

  [[nodiscard]] std::string allowance(Limit limit) const {
    return cat(", and ", limits_.target.name.empty() ? limit_names[limit] : limits_.target.name, " allows at most ",
               limits_.most[limit]);
  }
  [[nodiscard]] std::string subject() const { return cat("a kernel of '", function_.name, "'"); }

  void add(Limit limit, int64_t used, std::vector<Buffer> buffers, std::vector<Span> spans, Error error) {
    violations_.push_back(
        {limit_names[limit], used, limits_.most[limit], std::move(buffers), std::move(spans), std::move(error)});
  }

  void check_agreement(const Stmt& first, const Stmt& second) {
    const auto &a = first.get<For>(), &b = second.get<For>();
    if (equal(a.extent, b.extent) || analyzer_.prove_equal(a.extent, b.extent)) return;
    Error error = Error(second.span(),
                        cat(subject(), " gives ", name_of(a.axis), " different extents: ", a.extent, " and ", b.extent))
                      .also(first.span(), "first bound here")
                      .help("use one extent, and guard the shorter loop with an 'if'");
    violations_.push_back(
        {extents_constraint, least(b.extent), least(a.extent), {}, {first.span(), second.span()}, std::move(error)});
  }

  void check_threads(const Stmt& kernel) {
    std::array<Stmt, threads> loops;
    for_each_stmt(kernel, [&](const Stmt& stmt) {
      if (!is_thread_loop(stmt) || is_virtual_axis(stmt.get<For>().axis)) return;
      Stmt& first = loops[static_cast<size_t>(stmt.get<For>().axis)];
      first ? check_agreement(first, stmt) : void(first = stmt);
    });
    int64_t total = 1;
    std::vector<int64_t> extents;
    std::vector<Span> spans;
    for (const Stmt& stmt : loops) {
      if (!stmt) continue;
      const auto& loop = stmt.get<For>();
      const auto limit = static_cast<Limit>(loop.axis);
      const int64_t extent = least(loop.extent);
      const bool is_thread = is_thread_axis(loop.axis);
      if (extent > limits_.most[limit]) {
        add(limit, extent, {}, {stmt.span()},
            Error(stmt.span(), cat(subject(), " has ", extent, is_thread ? " threads" : " blocks", " along ",
                                   name_of(loop.axis), allowance(limit)))
                .help("split the loop, and bind only a part of it to this axis"));
      }
      if (!is_thread) continue;
      total = saturating_product(total, extent);
      extents.push_back(extent);
      spans.push_back(stmt.span());
    }
    if (total > limits_.most[threads] && !spans.empty()) {
      const std::string shape = extents.size() > 1 ? cat(" (", join(extents, " x "), ")") : "";
      Error error(spans.front(), cat(subject(), " has ", total, " threads in a block", shape, allowance(threads)));
      for (size_t at = 1; at < spans.size(); ++at) error = Error(std::move(error).also(spans[at], ""));
      add(threads, total, {}, spans, std::move(error).help("bind fewer iterations to threadIdx, and more to blockIdx"));
    }
    if (limits_.most[virtual_threads] != INT64_MAX) check_virtual_threads(kernel, 1);
  }

  void check_virtual_threads(const Stmt& stmt, int64_t count) {
    if (is_thread_loop(stmt) && is_virtual_axis(stmt.get<For>().axis)) {
      count = saturating_product(count, least(stmt.get<For>().extent));
      if (count > limits_.most[virtual_threads]) {
        return add(virtual_threads, count, {}, {stmt.span()},
                   Error(stmt.span(), cat(subject(), " has ", count, " virtual threads", allowance(virtual_threads))));
      }
    }
    for_each_child(stmt, {}, [&](const Stmt& child) { check_virtual_threads(child, count); });
  }

  /// A buffer counts for each kernel that declares or uses it.
  void check_memory(const Stmt& kernel) {
    std::vector<Buffer> owned;
    std::unordered_set<Var> seen;
    const auto count = [&](const Buffer& buffer) {
      const auto found = declared_.find(buffer->data);
      if (found != declared_.end() && seen.insert(buffer->data).second) owned.push_back(found->second);
    };
    for_each_stmt(kernel, [&](const Stmt& stmt) {
      if (const auto* allocate = stmt.as<Allocate>()) count(allocate->buffer);
    });
    if (function_.level < Level::kernels) for_each_access(kernel, [&](const Access& access) { count(access.buffer); });
    check_bytes(kernel, owned, shared);
    check_bytes(kernel, owned, local);
  }

  void check_bytes(const Stmt& kernel, std::vector<Buffer> buffers, Limit limit) {
    std::erase_if(buffers, [&](const Buffer& buffer) { return is_shared(buffer->scope) != (limit == shared); });
    int64_t total = 0;
    for (const Buffer& buffer : buffers) total += std::min(least_bytes(buffer), INT64_MAX - total);
    if (total <= limits_.most[limit]) return;
    buffers = users_buffers(kernel, buffers);
    std::stable_sort(buffers.begin(), buffers.end(),
                     [&](const Buffer& a, const Buffer& b) { return least_bytes(a) > least_bytes(b); });
    std::vector<Span> spans;
    for (const Buffer& buffer : buffers) spans.push_back(buffer->span);
    Error error(spans.empty() ? kernel.span() : spans.front(),
                cat(subject(), " needs ", total, " bytes of ",
                    limit == shared ? "shared memory" : "local memory a thread", allowance(limit)));
    for (size_t at = 0; at < std::min(buffers.size(), buffers_shown); ++at) {
      std::string label = cat("'", buffers[at]->name, "' takes ", least_bytes(buffers[at]), " of them");
      error = Error(at == 0 ? std::move(error).label(std::move(label))
                            : std::move(error).also(spans[at], std::move(label)));
    }
    add(limit, total, buffers, spans, std::move(error).help("use a smaller tile, or stage fewer tiles at a time"));
  }

  /// An allocation that the kernel only takes views of stands for those views.
  static std::vector<Buffer> users_buffers(const Stmt& kernel, const std::vector<Buffer>& allocations) {
    std::vector<Buffer> buffers;
    for (const Buffer& allocation : allocations) {
      const size_t before = buffers.size();
      bool is_accessed = false;
      for_each_access(kernel, [&](const Access& access) { is_accessed = is_accessed || access.buffer == allocation; });
      for_each_stmt(kernel, [&](const Stmt& stmt) {
        const auto* view = stmt.as<View>();
        if (!is_accessed && view && view->buffer->data == allocation->data) buffers.push_back(view->buffer);
      });
      if (buffers.size() == before) buffers.push_back(allocation);
    }
    return buffers;
  }

  /// `loop` is the vectorized loop around the statement, if there is one.
  void check_vectors(const Stmt& stmt, const For* loop) {
    const auto check = [&](DType dtype, const Buffer& buffer, bool follows_loop, const Span& span) {
      const int64_t lanes = saturating_product(dtype.lanes, follows_loop ? least(loop->extent) : 1),
                    bytes = saturating_product(lanes, dtype.scalar().bytes());
      if (lanes == 1 || bytes <= limits_.most[vector]) return;
      add(vector, bytes, buffer ? std::vector{buffer} : std::vector<Buffer>{}, {span},
          Error(span, cat("a vector of ", lanes, " ", dtype.scalar(), buffer ? cat(" in '", buffer->name, "'") : "",
                          " takes ", bytes, " bytes", allowance(vector))));
    };
    const auto is_constant = [](const Expr& index) { return index.as<IntLiteral>() != nullptr; };
    const auto follows = [&](const Exprs& indices) {
      return loop && !std::all_of(indices.begin(), indices.end(), is_constant);
    };
    if (const auto* store = stmt.as<Store>())
      check(store->value.dtype(), store->buffer, follows(store->indices), stmt.span());
    if (const auto* allocate = stmt.as<Allocate>())
      check(allocate->buffer->dtype, allocate->buffer, false, stmt.span());
    const auto* own = stmt.as<For>();
    for_each_child(
        stmt,
        [&](const Expr& root) {
          for_each_expr(root, [&](const Expr& expr) {
            if (const auto* load = expr.as<Load>())
              check(expr.dtype(), load->buffer, follows(load->indices), expr.span());
            if (expr.as<Cast>()) check(expr.dtype(), {}, false, expr.span());
          });
        },
        [&](const Stmt& child) { check_vectors(child, own && own->loop_kind == LoopKind::vectorized ? own : loop); });
  }

  const Function& function_;
  const Limits& limits_;
  arith::Analyzer analyzer_;
  std::unordered_map<Var, Buffer> declared_;
  std::vector<Violation> violations_;
};

}  // namespace

std::vector<Violation> find_violations(const Function& function, const Target& target) {
  if (!target.has_threads) return {};
  Limits limits;
  limits.target = target;
  std::copy(target.max_grid_extent.begin(), target.max_grid_extent.end(), &limits.most[block_x]);
  std::copy(target.max_block_extent.begin(), target.max_block_extent.end(), &limits.most[thread_x]);
  limits.most[threads] = target.max_threads_per_block;
  limits.most[shared] = target.max_shared_bytes;
  limits.most[local] = target.max_local_bytes;
  return Checker(function, limits).run();
}

std::vector<Violation> find_violations(const Function& function, const Dict& constraints) {
  Limits limits;
  const std::vector<std::string> names(limit_names + thread_x, limit_names + limit_count);
  for (const Dict::Entry& entry : constraints) {
    const auto name = std::find(names.begin(), names.end(), entry.key);
    if (name == names.end())
      throw Error(cat("there is no constraint '", entry.key, "'")).help("the constraints are " + join(names));
    limits.most[thread_x + (name - names.begin())] = entry.value.integer();
  }
  return Checker(function, limits).run();
}

void check_limits(const Function& function, const Target& target) {
  std::vector<Violation> violations = find_violations(function, target);
  if (!violations.empty()) throw std::move(violations.front().error);
}

}  // namespace stratir::memory
