#include "codegen/shader/shader.h"

#include "codegen/legalize/binder.h"
#include "codegen/memory_use.h"
#include "codegen/requirements.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Every device takes this many groups along each axis.
constexpr int64_t portable_grid_extent = 65535;
constexpr size_t grid_words = 4;

bool has_call(const Call& function, const Target& /*target*/) {
  const DType operand = function.args.empty() ? function.dtype : function.args[0].dtype();
  switch (function.intrinsic) {
    case Intrinsic::sqrt:
    case Intrinsic::rsqrt:
    case Intrinsic::floor:
    case Intrinsic::ceil:
    case Intrinsic::trunc:
    case Intrinsic::fma:
    case Intrinsic::bit_not:
    case Intrinsic::atomic_compare_exchange:
      return true;
    case Intrinsic::abs:
      return operand.is_float();
    case Intrinsic::exp:
    case Intrinsic::exp2:
    case Intrinsic::log:
    case Intrinsic::log2:
    case Intrinsic::pow:
    case Intrinsic::popcount:
    case Intrinsic::nearbyint:  // lavapipe rounds ties of float64 towards zero.
      return operand.bits == 32;
    case Intrinsic::atan2:  // It is undefined at the origin.
    case Intrinsic::tanh:   // Drivers divide two exponentials, which gives NaN for a large operand.
    case Intrinsic::sinh:   // Their plain formulas lose all digits near zero, or square a large operand.
    case Intrinsic::asinh:
    case Intrinsic::acosh:
    case Intrinsic::atanh:
      return false;
    default:
      if (info_of(function.intrinsic).group == IntrinsicInfo::Group::atomic) {
        return function.dtype.is_integer() && function.dtype.bits == 32;
      }
      return function.intrinsic >= Intrinsic::sin && function.intrinsic <= Intrinsic::cosh && operand.bits == 32;
  }
}

/// Takes out of a body what shaders declare at the top, and what they cannot say.
class BodyAdapter final : public Binder {
 public:
  BodyAdapter(Shader& shader, const Target& target, bool has_barriers)
      : shader_(shader), target_(target), has_barriers_(has_barriers) {}

  Buffer failure;

 private:
  Expr lower(const Expr& expr) override {
    Expr result = children(expr);
    const auto* function = result.as<Call>();
    if (!function) return result;
    if (function->intrinsic == Intrinsic::pow) return power(function->args[0], function->args[1]);
    if (info_of(function->intrinsic).group == IntrinsicInfo::Group::warp) {
      if (function->intrinsic == Intrinsic::active_mask) return max_value(dtypes::u32);
      check_shuffle_width(result, target_);
      shader_.uses_shuffles = true;
    }
    return result;
  }

  Stmt lower(const Stmt& stmt) override {
    if (const auto* allocate = stmt.as<Allocate>(); allocate && is_shared(allocate->buffer->scope)) {
      shader_.shared.push_back({allocate->buffer, true});
      return nothing();
    }
    Stmt result = children(stmt);
    const auto* assertion = result.as<Assert>();
    if (!assertion) return result;
    if (!failure) failure = Buffer(BufferFields{"failure", dtypes::i32, {integer(1)}});
    shader_.failures.push_back({assertion->message, stmt.span()});
    const Exprs report{address_of(failure, {integer(0)}), integer(static_cast<int64_t>(shader_.failures.size()))};
    // A thread that left would keep the others waiting at a barrier.
    const Stmt leave = has_barriers_ ? nothing() : Stmt(Return{});
    return guard(logical_not(assertion->condition),
                 sequence({Stmt(Evaluate{call(Intrinsic::atomic_max, report)}), leave}));
  }

  /// A shader's `pow` is undefined for a base that is not positive.
  Expr power(const Expr& given_base, const Expr& given_exponent) {
    if (given_base.as<FloatLiteral>() && given_base.get<FloatLiteral>().value > 0) {
      return call(Intrinsic::pow, {given_base, given_exponent});
    }
    const Expr base = share(given_base, "base"), exponent = share(given_exponent, "exponent");
    const auto is_whole = [](const Expr& value) { return eq(call(Intrinsic::floor, {value}), value); };
    const auto from_bits = [](int64_t bits) { return reinterpret(dtypes::f32, constant(dtypes::u32, bits)); };
    const Expr at_zero = select(lt(exponent, 0), from_bits(0x7f800000), real(0));
    const Expr size =
        share(select(eq(base, 0), at_zero, call(Intrinsic::pow, {call(Intrinsic::abs, {base}), exponent})), "size");
    const Expr below_zero =
        select(is_whole(exponent), select(is_whole(exponent * real(0.5)), size, negate(size)), from_bits(0x7fc00000));
    return select(eq(exponent, 0), real(1), select(lt(base, 0), below_zero, size));
  }

  Shader& shader_;
  const Target& target_;
  bool has_barriers_;
};

/// Defines the kernel's axes and scalars from what the device gives.
class Prologue {
 public:
  Prologue(Shader& shader, const Target& target) : shader_(shader), target_(target) {}

  Stmt finish() { return sequence(std::move(items_)); }

  void define_blocks(const Kernel& launch) {
    bool may_fold = false;
    for (const Kernel::Axis& axis : launch.axes) {
      may_fold |= is_block_axis(axis.axis) && as_integer(axis.extent).value_or(INT64_MAX) > portable_grid_extent;
    }
    std::array<Expr, 3> ids{shader_.group_id[0], shader_.group_id[1], shader_.group_id[2]};
    if (may_fold) {
      const Expr x = word(0, "grid_x"), y = word(1, "grid_y"), z = word(2, "grid_z");
      const Var group("group", dtypes::u32);
      items_.emplace_back(Let{group, (ids[2] * shader_.group_count[1] + ids[1]) * shader_.group_count[0] + ids[0]});
      items_.push_back(guard(ge(group, x * y * z), Stmt(Return{})));
      ids = digits(group, x, y);
    }
    define_axes(launch, ThreadAxis::block_x, ids);
  }

  void define_threads(const Kernel& launch) {
    std::array<Expr, 3> ids{shader_.thread_id[0], shader_.thread_id[1], shader_.thread_id[2]};
    if (shader_.uses_shuffles)
      ids = digits(ids[0], cast(dtypes::u32, shader_.block[0]), cast(dtypes::u32, shader_.block[1]));
    define_axes(launch, ThreadAxis::thread_x, ids);
  }

  /// `settle_types` sees to the upper bits of a narrow one.
  void define_scalar(const Var& scalar, size_t first_word) {
    const DType dtype = scalar.dtype();
    const Expr low = word(first_word, scalar->name);
    Expr bits = cast(unsigned_like(dtype), low);
    if (dtype.bits == 64) {
      if (!target_.has_int64) throw Error(scalar.span(), cat(target_.name, " does not support ", dtype, " arguments"));
      const Expr high = cast(dtypes::u64, word(first_word + 1, scalar->name + "_high"));
      bits = apply(BinaryOp::bit_or, bits, apply(BinaryOp::shift_left, high, 32));
    }
    items_.emplace_back(
        Let{scalar, dtype.is_bool() ? ne(apply(BinaryOp::bit_and, low, 0xff), 0) : reinterpret(dtype, bits)});
  }

 private:
  Var word(size_t at, std::string name) {
    if (shader_.words.size() <= at) shader_.words.resize(at + 1);
    return shader_.words[at] = Var(std::move(name), dtypes::u32);
  }

  static std::array<Expr, 3> digits(const Expr& number, const Expr& x, const Expr& y) {
    return {apply(BinaryOp::mod, number, x), apply(BinaryOp::mod, apply(BinaryOp::div, number, x), y),
            apply(BinaryOp::div, number, x * y)};
  }

  void define_axes(const Kernel& launch, ThreadAxis first, const std::array<Expr, 3>& ids) {
    for (const Kernel::Axis& axis : launch.axes) {
      if (is_block_axis(axis.axis) == is_block_axis(first) && uses(launch.body, axis.var)) {
        items_.emplace_back(Let{axis.var, cast(axis.var.dtype(), ids[dimension_of(axis.axis)])});
      }
    }
  }

  Shader& shader_;
  const Target& target_;
  Stmts items_;
};

Shader::Triple triple(std::string_view name) {
  return {Var(cat(name, ".x"), dtypes::u32), Var(cat(name, ".y"), dtypes::u32), Var(cat(name, ".z"), dtypes::u32)};
}

bool is_used(const Var& scalar, const Shader& shader) {
  for (const Shader::Array& binding : shader.bindings) {
    if (uses(binding.buffer->elem_offset, scalar)) return true;
  }
  return uses(shader.body, scalar) ||
         (shader.uses_shuffles && (uses(shader.block[0], scalar) || uses(shader.block[1], scalar)));
}

}  // namespace

DType Shader::Array::element() const {
  return buffer->dtype.with_lanes(buffer->shape.size() > 1 ? static_cast<int>(*as_integer(buffer->shape[1])) : 1);
}

const Shader::Array* Shader::find(const Buffer& buffer) const {
  for (const Array& array : is_shared(buffer->scope) ? shared : bindings) {
    if (array.buffer == buffer) return &array;
  }
  return nullptr;
}

Abilities shader_abilities() {
  return {.vectors = Abilities::Vectors::accesses,
          .signed_overflow_wraps = true,
          .has_lazy_operators = false,
          .has_call = has_call};
}

Shader make_shader(const Function& kernel, const Target& target, int words_per_scalar) {
  const Kernel launch = as_kernel(kernel.body);
  Shader shader{.block = {launch.extent(ThreadAxis::thread_x), launch.extent(ThreadAxis::thread_y),
                          launch.extent(ThreadAxis::thread_z)},
                .thread_id = triple("sr_thread"),
                .group_id = triple("sr_group"),
                .group_count = triple("sr_groups")};
  BodyAdapter adapter(shader, target, has_barrier(launch.body));
  shader.body = adapter.rewrite(launch.body);

  const MemoryUse memory(kernel);
  for (const Param& param : kernel.params) {
    if (!param.var.dtype().is_handle()) continue;
    const DType pointee = param.var->pointee.is_void() ? dtypes::u8 : param.var->pointee;
    const Buffer buffer = param.buffer
                              ? param.buffer
                              : Buffer(BufferFields{param.var->name, pointee, {integer(1)}, Scope::global, param.var});
    shader.bindings.push_back({buffer, memory.of(param.var).is_written});
  }
  if (adapter.failure) shader.bindings.push_back({adapter.failure, true});

  Prologue prologue(shader, target);
  Substitution narrowed;
  size_t next_word = grid_words;
  for (const Param& param : kernel.params) {
    if (param.var.dtype().is_handle()) continue;
    if (is_used(param.var, shader)) {
      // Without 64-bit integers such a scalar is only ever cast to an index, and the launch checks that it fits.
      const bool is_narrowed = param.var.dtype() == dtypes::i64 && !target.has_int64;
      const Var scalar = is_narrowed ? Var(param.var->name, dtypes::i32) : param.var;
      if (is_narrowed) narrowed.emplace(param.var, scalar);
      prologue.define_scalar(scalar, next_word);
    }
    next_word += words_per_scalar;
  }
  shader.words.resize(next_word);
  prologue.define_blocks(launch);
  prologue.define_threads(launch);
  shader.body = sequence({prologue.finish(), shader.body});
  settle_types(shader, target, narrowed);
  return shader;
}

}  // namespace stratir::codegen
