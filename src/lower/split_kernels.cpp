#include "lower/split_kernels.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "support/text.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// A CPU kernel keeps a temporary of at most this size to itself, where it can live in registers.
constexpr int64_t small_temporary_bytes = 1024;

/// What the host has declared that a kernel may need.
struct HostMemory {
  std::unordered_map<Var, Buffer> roots;
  std::unordered_map<Buffer, Stmt> views;
  std::unordered_map<Var, Stmt> pointers;  ///< Bindings, which only a kernel can compute.
};

/// Finds what a kernel takes from the host.
class Capture {
 public:
  explicit Capture(const HostMemory& host) : host_(host) {}

  DeviceKernel make_kernel(const Stmt& body, bool has_threads) {
    walk(body);
    DeviceKernel kernel;
    for (size_t at = 0; at < memories_.size(); ++at) {
      const Var data = memories_[at];
      const Buffer buffer = parameter_for(data);
      if (buffer) walk_sizes(buffer);
      kernel.function.params.push_back({data, buffer});
      kernel.writes.push_back(written_.contains(data));
    }
    for (const Var& scalar : scalars_) kernel.function.params.push_back({scalar});
    kernel.writes.resize(kernel.function.params.size());
    Kernel nest = has_threads ? as_kernel(body) : Kernel{{}, body};
    declarations_.push_back(nest.body);
    nest.body = sequence(std::move(declarations_));
    kernel.function.body = nest.to_stmt();
    return kernel;
  }

 private:
  void walk(const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) known_.insert(loop->var);
    if (const auto* let = stmt.as<Let>()) known_.insert(let->var);
    if (const auto* allocate = stmt.as<Allocate>()) known_.insert(allocate->buffer->data);
    if (const auto* view = stmt.as<View>()) use(view->buffer->data);
    for_each_child(stmt, [&](const Expr& expr) { walk(expr); }, [&](const Stmt& child) { walk(child); });
    if (const auto* store = stmt.as<Store>()) use(store->buffer, true);
  }

  void walk(const Expr& root) {
    for_each_expr(root, [&](const Expr& expr) {
      if (const auto* load = expr.as<Load>()) use(load->buffer, false);
      if (const auto* address = expr.as<Address>()) use(address->buffer, true);
      if (!expr.as<Variable>()) return;
      use(expr.as_var());
      if (expr.dtype().is_handle()) written_.insert(expr.as_var());
    });
  }

  void walk_sizes(const Buffer& buffer) {
    for (const Expr& extent : buffer->shape) walk(extent);
    walk(buffer->elem_offset);
  }

  void use(const Buffer& buffer, bool writes) {
    if (writes) written_.insert(buffer->data);
    if (!buffers_.insert(buffer).second) return;
    use(buffer->data);
    const auto view = host_.views.find(buffer);
    if (view == host_.views.end()) return;
    walk_sizes(buffer);
    declarations_.push_back(view->second);
  }

  void use(const Var& var) {
    if (!known_.insert(var).second) return;
    if (const auto pointer = host_.pointers.find(var); pointer != host_.pointers.end()) {
      walk(pointer->second);
      declarations_.push_back(pointer->second);
    } else {
      (var.dtype().is_handle() ? memories_ : scalars_).push_back(var);
    }
  }

  /// A view from the start of the memory serves as the parameter, where the kernel does not use the buffer itself.
  Buffer parameter_for(const Var& data) {
    const auto found = host_.roots.find(data);
    const Buffer root = found == host_.roots.end() ? Buffer() : found->second;
    if (root && buffers_.contains(root)) return root;
    const auto view = std::find_if(declarations_.begin(), declarations_.end(), [&](const Stmt& stmt) {
      const Buffer& buffer = stmt.as<View>() ? stmt.get<View>().buffer : root;
      return buffer != root && buffer->data == data && is_integer(buffer->elem_offset, 0);
    });
    if (view != declarations_.end()) {
      Buffer buffer = view->get<View>().buffer;
      declarations_.erase(view);
      return buffer;
    }
    if (!root) return root;
    const Expr size = product({root->elem_offset + flat_size(root), integer(root->dtype.lanes)});
    return Buffer(
        {.name = root->name, .dtype = root->dtype.scalar(), .shape = {size}, .data = data, .span = root->span});
  }

  const HostMemory& host_;
  std::unordered_set<Var> known_;
  std::unordered_set<Buffer> buffers_;
  std::unordered_set<Var> written_;
  std::vector<Var> memories_;
  std::vector<Var> scalars_;
  Stmts declarations_;
};

class Splitter final : public Rewriter {
 public:
  Splitter(const Function& function, const Target& target) : function_(function), target_(target) {
    for (const Param& param : function.params) {
      if (param.buffer) memory_.roots[param.var] = param.buffer;
    }
  }

  SplitFunction split() {
    const Stmt host = target_.has_threads ? rewrite(function_.body) : split_for_cpu();
    return {function_.with_body(host), std::move(kernels_)};
  }

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (is_thread_loop(stmt)) return Stmt(Evaluate{launch(stmt, dtypes::none)}, stmt.span());
    if (const auto* allocate = stmt.as<Allocate>()) memory_.roots[allocate->buffer->data] = allocate->buffer;
    if (const auto* view = stmt.as<View>(); view && view->buffer->scope == Scope::global) {
      memory_.views[view->buffer] = stmt;
      return nothing();
    }
    if (const auto* let = stmt.as<Let>(); let && let->var.dtype().is_handle()) {
      memory_.pointers[let->var] = stmt;
      return nothing();
    }
    return descend(stmt);
  }

  Stmt split_for_cpu() {
    std::unordered_set<Var> arguments;
    for (const Param& param : function_.params) arguments.insert(param.var);
    for (const Var& size : symbolic_sizes(function_)) arguments.insert(size);
    const auto is_unknown = [&](const Expr& part) {
      return part.reads_memory() || part.as<Call>() || (part.as<Variable>() && !arguments.contains(part.as_var()));
    };
    const auto is_for_host = [&](const Stmt& item) {
      if (!item.as<View>() && !item.as<Allocate>()) return false;
      const Buffer& buffer = item.as<View>() ? item.get<View>().buffer : item.get<Allocate>().buffer;
      if (buffer->scope != Scope::global || any_expr(item, is_unknown)) return false;
      if (item.as<View>()) return arguments.contains(buffer->data);
      return as_integer(flat_size(buffer)).value_or(INT64_MAX) > small_temporary_bytes / buffer->dtype.bytes();
    };
    Stmts host, kernel;
    bool may_stop = false;
    for (const Stmt& item : items_of(function_.body)) {
      if (!may_stop && is_for_host(item)) {
        host.push_back(rewrite(item));
        if (item.as<Allocate>()) arguments.insert(item.get<Allocate>().buffer->data);
        continue;
      }
      kernel.push_back(item);
      may_stop = may_stop || any_stmt(item, [](const Stmt& part) { return part.as<Assert>() || part.as<Return>(); });
    }
    const Expr call = launch(sequence(std::move(kernel)), function_.return_type);
    host.push_back(call.dtype().is_void() ? Stmt(Evaluate{call}, function_.span) : Stmt(Return{call}, function_.span));
    return sequence(std::move(host));
  }

  Expr launch(const Stmt& body, DType return_type) {
    DeviceKernel kernel = Capture(memory_).make_kernel(body, target_.has_threads);
    Function& function = kernel.function;
    function.name =
        kernels_.empty() ? cat(function_.name, "_kernel") : cat(function_.name, "_kernel_", kernels_.size());
    function.return_type = return_type;
    function.attrs = function_.attrs;
    function.level = function_.level;
    function.explicit_barriers = function_.explicit_barriers;
    function.span = function_.span;
    Call call{return_type, Intrinsic::launch, {}, function.name};
    for (const Param& param : function.params) call.args.push_back(param.var);
    kernels_.push_back(std::move(kernel));
    return Expr(std::move(call), body.span());
  }

  const Function& function_;
  const Target& target_;
  HostMemory memory_;
  std::vector<DeviceKernel> kernels_;
};

}  // namespace

SplitFunction split_kernels(const Function& function, const Target& target) {
  return Splitter(function, target).split();
}

}  // namespace stratir::lower
