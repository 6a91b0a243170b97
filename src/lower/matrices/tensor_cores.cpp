#include "lower/matrices/tensor_cores.h"

#include <array>
#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"
#include "lower/matrices/fragments.h"
#include "lower/matrices/ptx_calls.h"
#include "memory/placement/placement.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

class TensorCoreLowering final : public Rewriter {
 public:
  explicit TensorCoreLowering(const Function& function) : fragments_(function), pointers_(function) {}

 private:
  Stmt visit(const Stmt& stmt) override {
    if (is_thread_loop(stmt)) return visit_thread_loop(stmt);
    if (const auto* allocate = stmt.as<Allocate>(); allocate && is_fragment(allocate->buffer->scope)) {
      if (const Buffer registers = fragments_.registers_of(allocate->buffer->data)) {
        Dict annotations = allocate->annotations;
        annotations.erase(memory::padding_key);
        return Stmt(Allocate{registers, std::move(annotations)}, stmt.span());
      }
      // One that no intrinsic uses is an array that belongs to the warp, like any other.
      replace(allocate->buffer, allocate->buffer.with_new_data(Scope::warp));
    }
    if (stmt.as<View>() && fragments_.registers_of(stmt.get<View>().buffer->data)) return nothing();
    if (stmt.as<Store>()) require_no_fragment(stmt.get<Store>().buffer, stmt.span());
    if (!stmt.as<Evaluate>() || !is_fragment_call(stmt.get<Evaluate>().value)) return descend(stmt);
    try {
      return lower_call(stmt.get<Evaluate>().value);
    } catch (Error& error) {
      error.locate(stmt.span());
      throw;
    }
  }

  Expr visit(const Expr& expr) override {
    if (is_fragment_call(expr))
      throw Error(expr.span(), cat("T.", info_of(expr.get<Call>().intrinsic).name, " gives no value"));
    if (expr.as<Load>()) require_no_fragment(expr.get<Load>().buffer, expr.span());
    if (expr.as<Address>()) require_no_fragment(expr.get<Address>().buffer, expr.span());
    return descend(expr);
  }

  void require_no_fragment(const Buffer& buffer, const Span& span) const {
    if (!fragments_.registers_of(buffer->data)) return;
    throw Error(span, cat("'", buffer->name, "' holds fragments, whose elements cannot be read or written one by one"))
        .help("tensorize this block too, or pass the values through shared memory");
  }

  Stmt visit_thread_loop(const Stmt& stmt) {
    const auto& loop = stmt.get<For>();
    if (depth_++ == 0) {
      extents_ = {};
      for_each_stmt(stmt, [&](const Stmt& inner) {
        if (!is_thread_loop(inner) || !is_thread_axis(inner.get<For>().axis)) return;
        extents_[dimension_of(inner.get<For>().axis)] = inner.get<For>().extent;
      });
    }
    const std::array<Expr, 3> outer = threads_;
    if (is_thread_axis(loop.axis)) threads_[dimension_of(loop.axis)] = loop.var - loop.min;
    Stmt result = descend(stmt);
    threads_ = outer;
    --depth_;
    return result;
  }

  /// A call belongs to a whole warp, so it need not stand in the thread loops that tell its lanes apart.
  Stmt lower_call(const Expr& call) {
    const Intrinsic intrinsic = call.get<Call>().intrinsic;
    if (depth_ == 0) {
      throw Error(call.span(), cat("T.", info_of(intrinsic).name,
                                   " needs the tensor cores of a GPU, and stands outside all thread loops"))
          .help("bind a loop around it to blockIdx.x");
    }
    std::vector<For> added;
    Expr thread = integer(0), stride = integer(1);
    for (int axis = 0; axis < 3 && as_integer(stride).value_or(1) % threads_per_warp != 0; ++axis) {
      const Expr extent = extents_[axis] ? extents_[axis] : integer(axis == 0 ? threads_per_warp : 1);
      Expr place = threads_[axis];
      if (!place && !is_integer(extent, 1)) {
        const auto bound = static_cast<ThreadAxis>(static_cast<int>(ThreadAxis::thread_x) + axis);
        added.push_back(
            {Var("lane", extent.dtype()), constant(extent.dtype(), 0), extent, {}, LoopKind::thread, bound});
        place = added.back().var;
      }
      if (place) thread = place * stride + thread;
      stride = stride * extent;
    }
    const Expr lane = is_integer(stride, threads_per_warp) ? thread : floormod(thread, threads_per_warp);
    const Stmt work = intrinsic <= Intrinsic::store_matrix_sync ? fragments_.lower(call, lane, pointers_)
                                                                : lower_ptx_call(call, lane, pointers_);
    Stmt body = sequence({sequence(pointers_.take_views()), work});
    for (For& loop : added) {
      loop.body = std::move(body);
      body = Stmt(std::move(loop), call.span());
    }
    return body;
  }

  Fragments fragments_;
  PointerTable pointers_;
  int depth_ = 0;                ///< Of thread loops.
  std::array<Expr, 3> extents_;  ///< Of the kernel's blocks.
  std::array<Expr, 3> threads_;  ///< Null for an axis whose loop is not around the statement in hand.
};

/// The first compute capability that has the call. The emitter builds large float16 and int8 shapes from small ones.
int generation_needed(const Call& call) {
  if (call.intrinsic == Intrinsic::warp_load_matrix) return 75;
  const DType factor = call.args[0].dtype().scalar();
  return factor == dtypes::f16 || factor.is_integer() ? 75 : 80;
}

void check_matrix_call(const Expr& expr, const Kernel& kernel, const Target& target) {
  const Call& call = expr.get<Call>();
  const bool multiplies = call.intrinsic == Intrinsic::warp_mma;
  const std::string what = multiplies ? cat("mma.sync on ", call.args[0].dtype().scalar()) : "ldmatrix";
  if (target.tensor_cores < generation_needed(call)) {
    throw Error(expr.span(), cat("this needs the tensor cores' ", what, ", which ", target.name, " does not have"))
        .help(cat("build for \"cuda -arch=sm_", generation_needed(call),
                  "\" or later, or schedule it without tensor cores"));
  }
  const std::optional<int64_t> threads = as_integer(kernel.threads_per_block());
  if (threads.value_or(0) % threads_per_warp != 0) {
    throw Error(expr.span(), cat(what, " needs whole warps of 32 threads, and a block of this kernel has ", *threads));
  }
  if (!multiplies && !is_shared(call.args[0].get<Load>().buffer->scope)) {
    throw Error(expr.span(),
                cat("ldmatrix reads shared memory, and '", call.args[0].get<Load>().buffer->name, "' is not in it"));
  }
}

}  // namespace

Function lower_tensor_cores(const Function& function) {
  const bool has_work = has_fragment_calls(function) || any_stmt(function.body, [](const Stmt& stmt) {
                          return stmt.as<Allocate>() && is_fragment(stmt.get<Allocate>().buffer->scope);
                        });
  return has_work ? TensorCoreLowering(function).rewrite(function) : function;
}

void check_tensor_cores(const Function& function, const Target& target) {
  for (const Stmt& stmt : find_kernels(function.body)) {
    const Kernel kernel = as_kernel(stmt);
    for_each_stmt(stmt, [&](const Stmt& part) {
      const auto check = [&](const Expr& root) {
        if (!root.has_effect()) return;
        for_each_expr(root, [&](const Expr& expr) {
          const auto* call = expr.as<Call>();
          if (call && info_of(call->intrinsic).group == IntrinsicInfo::Group::matrix)
            check_matrix_call(expr, kernel, target);
        });
      };
      for_each_child(part, check, {});
    });
  }
}

}  // namespace stratir::lower
