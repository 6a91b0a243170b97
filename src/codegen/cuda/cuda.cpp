#include <algorithm>

#include "codegen/cuda/copies.h"
#include "codegen/cuda/matrices.h"
#include "codegen/legalize/binder.h"
#include "codegen/text/printer.h"
#include "ir/async_copies.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/visit.h"
#include "support/error.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

constexpr int64_t pointer_bytes = 8;
/// From sm_70 and CUDA 12.1 on.
constexpr int64_t most_parameter_bytes = 32764;

constexpr std::string_view reserved_words =
    "alignas alignof and and_eq assert bitand bitor blockDim blockIdx catch char16_t char32_t char8_t class co_await "
    "co_return co_yield compl concept const_cast consteval constexpr constinit decltype delete dim3 double2 "
    "dynamic_cast errno explicit export fabs fabsf float2 float4 friend gridDim half int2 int4 longlong2 max min "
    "mutable namespace new noexcept not not_eq nullptr nv_bfloat16 offsetof operator or or_eq private protected "
    "public reinterpret_cast requires static_assert static_cast stderr stdin stdout template this thread_local "
    "threadIdx throw try typeid typename uint2 uint4 ulonglong2 using virtual warpSize wchar_t xor xor_eq";

bool is_reserved(std::string_view name) {
  const auto is_math = [](std::string_view word) {
    const std::optional<Intrinsic> intrinsic = find_intrinsic(word);
    return intrinsic && is_lanewise(*intrinsic);
  };
  if (is_math(name) || (name.ends_with('f') && is_math(name.substr(0, name.size() - 1)))) return true;
  return is_among(name, reserved_words) || name.starts_with("cuda") || name.starts_with("make_") ||
         name.starts_with("atomic");
}

bool has_call(const Call& function, const Target& /*target*/) {
  const DType dtype = function.dtype;
  switch (function.intrinsic) {
    case Intrinsic::sigmoid:
      return false;
    case Intrinsic::abs:
      return dtype.is_float();  // That of the lowest integer must wrap.
    case Intrinsic::atomic_add:
      return dtype.is_float() || dtype.bits >= 32;
    case Intrinsic::atomic_min:
    case Intrinsic::atomic_max:
      return dtype.is_integer() && dtype.bits >= 32;
    case Intrinsic::atomic_exchange:
      return dtype.bits >= 32;
    default:
      return true;
  }
}

constexpr std::string_view vector_helper = R"(template <class T, int N>
struct __align__(sizeof(T) * N) sr_vector {
  T lane[N];
};)";

constexpr std::string_view byte_exchange_helper =
    R"(static __device__ unsigned char sr_atomic_cas(unsigned char* place, unsigned char expected, unsigned char value) {
  const unsigned byte = (unsigned long long)place & 3;
  unsigned* const word = (unsigned*)(place - byte);
  for (unsigned others = 0;;) {
    const unsigned seen = atomicCAS(word, others | (unsigned)expected << byte * 8, others | (unsigned)value << byte * 8);
    const unsigned char old = seen >> byte * 8;
    if (old != expected || (seen & ~(0xffu << byte * 8)) == others) return old;
    others = seen & ~(0xffu << byte * 8);
  }
})";

constexpr std::string_view quotient_helper =
    R"(static __device__ float sr_quotient(float a, float b) {  // within 2 units of the last place
#ifdef __CUDA_ARCH__
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a / b;
#endif
})";

/// `name` is that of the helper, and `op` is `min` or `max`.
std::string extremum_helper(const std::string& name, const std::string& number, BinaryOp op) {
  const std::string head = cat("static __device__ ", number, ' ', name, '(', number, " a, ", number, " b) {");
  const std::string choice = cat("return a ", op == BinaryOp::min ? '<' : '>', " b || a != a ? a : b;");
  if (number != "float") return cat(head, ' ', choice, " }  // passes a NaN on");
  return cat(head, "  // passes a NaN on\n#if __CUDA_ARCH__ >= 800\n  asm(\"", symbol_of(op),
             ".NaN.f32 %0, %0, %1;\" : \"+f\"(a) : \"f\"(b));\n  return a;\n#else\n  ", choice, "\n#endif\n}");
}

/// A division of 16-bit floats is done in float32, and must be exact there to round as it should.
bool is_division_of_wide_values(const Expr& value) {
  const auto* pair = value.as<Binary>();
  const auto is_widened = [](const Expr& part) { return part.as<Cast>() && part.get<Cast>().value.dtype().bits == 16; };
  return pair && pair->op == BinaryOp::div && value.dtype() == dtypes::f32 && !is_widened(pair->b) &&
         !pair->b.as<FloatLiteral>();
}

class CudaPrinter final : public Printer {
 public:
  CudaPrinter(const Function& kernel, const Target& target) : Printer(kernel, is_reserved), target_(target) {}

  PrintedKernel run(const std::string& entry) {
    const Kernel launch = as_kernel(kernel_.body);
    const std::optional<int64_t> threads = as_integer(launch.threads_per_block());
    const std::string bounds = threads && *threads > 0 ? cat("__launch_bounds__(", *threads, ") ") : "";
    open(cat("extern \"C\" __global__ void ", bounds, entry, '(', parameters(), ')'));
    for (const Kernel::Axis& axis : launch.axes) {
      if (uses(launch.body, axis.var)) {
        line(declaration(axis.var.dtype(), define(axis.var), true), " = ", ir::name_of(axis.axis), ';');
      }
    }
    print(launch.body);
    close();
    return finish();
  }

 private:
  std::string parameters() {
    const bool can_fail = any_stmt(kernel_.body, [](const Stmt& stmt) { return stmt.as<Assert>() != nullptr; });
    std::vector<std::string> list;
    for (const Param& param : kernel_.params) {
      if (!param.buffer) {
        list.push_back(declaration(param.var.dtype(), define(param.var), false));
        continue;
      }
      const bool is_alone = memory_.may_restrict(param.var);
      list.push_back(cat(pointer_type(param.buffer, element_type(param.buffer)), is_alone ? " __restrict__ " : " ",
                         define(param.buffer)));
    }
    if (can_fail) list.emplace_back("int* sr_failure");
    check_parameter_bytes(can_fail);
    return join(list);
  }

  void check_parameter_bytes(bool can_fail) const {
    int64_t bytes = 0;
    const auto add = [&](int64_t size) { bytes = round_up(bytes, size) + size; };
    for (const Param& param : kernel_.params)
      add(param.buffer || param.var.dtype().is_handle() ? pointer_bytes : param.var.dtype().bytes());
    if (can_fail) add(pointer_bytes);
    if (bytes <= most_parameter_bytes) return;
    throw Error(kernel_.span,
                cat("the arguments of this kernel take ", bytes, " bytes, and CUDA allows ", most_parameter_bytes))
        .help("each tensor takes 8 bytes, so join small tensors into one, or part the kernel");
  }

  std::string type(DType dtype) override {
    if (dtype.is_vector()) {
      if (dtype.bits >= 32) return cat(vector_stem(dtype), dtype.lanes);
      const std::string lane = type(dtype.scalar());
      require(std::string(vector_helper));
      return cat("sr_vector<", lane, ", ", dtype.lanes, '>');
    }
    if (dtype.is_float() && dtype.bits == 16) {
      require(dtype == dtypes::f16 ? "#include <cuda_fp16.h>" : "#include <cuda_bf16.h>");
      return dtype == dtypes::f16 ? "half" : "__nv_bfloat16";
    }
    return cat(c_type_of(dtype), dtype.is_integer() && dtype.bits == 64 ? " long" : "");
  }

  static std::string vector_stem(DType dtype) {
    if (dtype.is_float()) return dtype.bits == 32 ? "float" : "double";
    return cat(dtype.is_unsigned() ? "u" : "", dtype.bits == 32 ? "int" : "longlong");
  }

  std::string_view literal_suffix(DType dtype) override {
    if (dtype.is_integer() && dtype.bits == 64) return dtype.is_signed() ? "LL" : "ULL";
    return Printer::literal_suffix(dtype);
  }

  std::string lane_text(const Expr& vector, int lane) {
    const Expr picked = lane_of(vector, lane);
    if (!picked.as<Shuffle>()) return print(picked).text;
    const Expr& source = picked.get<Shuffle>().vectors[0];
    const int at = picked.get<Shuffle>().indices[0];
    const std::string whole = print(source).at(Precedence::atom);
    return source.dtype().bits >= 32 ? cat(whole, '.', "xyzw"[at]) : cat(whole, ".lane[", at, ']');
  }

  Code print_lanes(const Expr& expr) override {
    const DType dtype = expr.dtype();
    if (!dtype.is_vector()) return {lane_text(expr.get<Shuffle>().vectors[0], expr.get<Shuffle>().indices[0])};
    std::vector<std::string> lanes;
    for (int lane = 0; lane < dtype.lanes; ++lane) lanes.push_back(lane_text(expr, lane));
    return {dtype.bits >= 32 ? cat("make_", type(dtype), '(', join(lanes), ')')
                             : cat(type(dtype), "{{", join(lanes), "}}")};
  }

  Code print_cast(const Expr& expr) override {
    const Expr& value = expr.get<Cast>().value;
    const bool widens = value.dtype().is_float() && value.dtype().bits == 16;
    const DType half = widens ? value.dtype() : expr.dtype();
    if (!half.is_float() || half.bits != 16) return Printer::print_cast(expr);
    type(half);
    const char* name = half == dtypes::f16 ? "half" : "bfloat16";
    if (!widens && is_division_of_wide_values(value)) {
      // The exact division takes ten instructions, which is more than a softmax of 16-bit floats has to spare.
      require(std::string(quotient_helper));
      return {cat("__float2", name, "(sr_quotient(", arguments({value.get<Binary>().a, value.get<Binary>().b}), "))")};
    }
    return {widens ? cat("__", name, "2float(", print(value), ')') : cat("__float2", name, '(', print(value), ')')};
  }

  Code print_binary(const Expr& expr) override {
    const auto& [op, a, b] = expr.get<Binary>();
    if ((op != BinaryOp::min && op != BinaryOp::max) || !expr.dtype().is_float()) return Printer::print_binary(expr);
    const std::string number = type(expr.dtype());
    const std::string name = cat("sr_", symbol_of(op));
    require(extremum_helper(name, number, op));
    return {cat(name, '(', arguments({a, b}), ')')};
  }

  /// The bits of `value`, which has the type `from`, as the type `to`.
  Code bit_cast(DType to, DType from, const Code& value) {
    if (to == from) return value;
    if (to.is_float() == from.is_float() && !to.is_float()) return c_cast(type(to), value);
    const DType word = to.bits == 64 ? dtypes::i64 : unsigned_like(to);
    if (from != word && to != word) return bit_cast(to, word, bit_cast(word, from, value));
    const DType real = to.is_float() ? to : from;
    type(real);
    const char* real_name = real == dtypes::f16    ? "half"
                            : real == dtypes::bf16 ? "bfloat16"
                            : real.bits == 32      ? "float"
                                                   : "double";
    const char* word_name = word.bits == 16 ? "ushort" : word.bits == 32 ? "uint" : "longlong";
    return {cat("__", to == real ? word_name : real_name, "_as_", to == real ? real_name : word_name, '(', value, ')')};
  }

  Code print_call(const Expr& expr) override {
    const auto& function = expr.get<Call>();
    const Intrinsic intrinsic = function.intrinsic;
    const IntrinsicInfo::Group group = info_of(intrinsic).group;
    if (intrinsic == Intrinsic::async_copy) return print(function.args[0]);
    if (intrinsic == Intrinsic::commit_group) return {cat(use(commit_function()), "()")};
    if (intrinsic == Intrinsic::wait_group) return print_wait(function.args[0]);
    if (group == IntrinsicInfo::Group::warp) return print_shuffle(function);
    if (group == IntrinsicInfo::Group::matrix)
      return {bits_as(function.dtype, in_words(function.dtype), print_matrix(function))};
    if (group == IntrinsicInfo::Group::atomic) return print_atomic(function);
    if (!is_lanewise(intrinsic) || intrinsic == Intrinsic::bit_not) return Printer::print_call(expr);

    const Expr& x = function.args[0];
    const bool is_wide = x.dtype().bits == 64;
    if (intrinsic == Intrinsic::reinterpret) return bit_cast(function.dtype, x.dtype(), print(x));
    if (intrinsic == Intrinsic::clz) return {cat(is_wide ? "__clzll(" : "__clz(", print(x), ')')};
    if (intrinsic == Intrinsic::popcount) {
      const Code count{cat(is_wide ? "__popcll(" : "__popc(", print(x), ')')};
      return function.dtype == dtypes::i32 ? count : c_cast(type(function.dtype), count);
    }
    Exprs args = function.args;
    if (intrinsic == Intrinsic::ldexp) args[1] = cast(dtypes::i32, args[1]);
    const bool is_overloaded = is_wide || group == IntrinsicInfo::Group::float_test;
    return {cat(c_name_of(intrinsic), is_overloaded ? "(" : "f(", arguments(args), ')')};
  }

  Code print_shuffle(const Call& shuffle) {
    if (shuffle.intrinsic == Intrinsic::active_mask) return {"__activemask()"};
    const std::string_view direction =
        info_of(shuffle.intrinsic).name.substr(std::string_view("tvm_warp_shuffle").size());
    const bool is_narrow = !shuffle.dtype.is_float() && shuffle.dtype.bits < 32;
    Exprs args{cast(dtypes::u32, shuffle.args[0]), is_narrow ? cast(dtypes::i32, shuffle.args[1]) : shuffle.args[1],
               shuffle.args[2]};
    if (!is_integer(shuffle.args[3], 32)) args.push_back(shuffle.args[3]);
    const Code result{cat("__shfl", direction, "_sync(", arguments(args), ')')};
    return is_narrow ? c_cast(type(shuffle.dtype), result) : result;
  }

  /// Whole registers of a thread's array, as tensor cores take them.
  std::string words_at(const Buffer& buffer, const Expr& index) {
    return cat("*(", type(in_words(buffer->dtype.with_lanes(index.dtype().lanes))), "*)&", element(buffer, index));
  }

  std::string bits_as(DType to, DType from, const std::string& value) {
    return to == from ? value : cat(use(bits_function()), '<', type(to), ">(", value, ')');
  }

  /// It gives its result in words.
  std::string print_matrix(const Call& matrix) {
    std::vector<std::string> operands;
    if (matrix.intrinsic == Intrinsic::warp_load_matrix) {
      const auto& row = matrix.args[0].get<Load>();
      operands.push_back('&' + element(row.buffer, row.indices[0]));
    }
    for (size_t at = 0; at < 3 && matrix.intrinsic == Intrinsic::warp_mma; ++at) {
      const Expr& arg = matrix.args[at];
      const auto* held = arg.dtype().is_vector() ? arg.as<Load>() : nullptr;
      operands.push_back(held ? words_at(held->buffer, held->indices[0])
                              : bits_as(in_words(arg.dtype()), arg.dtype(), print(arg).text));
    }
    return cat(use(matrix_function(matrix, target_.tensor_cores, [&](DType dtype) { return type(dtype); })), '(',
               join(operands), ')');
  }

  Code print_atomic(const Call& atomic) {
    static constexpr std::string_view names[] = {"atomicAdd", "atomicMin", "atomicMax", "atomicExch", "atomicCAS"};
    std::string_view name = names[static_cast<int>(atomic.intrinsic) - static_cast<int>(Intrinsic::atomic_add)];
    const DType dtype = atomic.dtype;
    // CUDA has some of these for unsigned integers alone.
    const bool exchanges = atomic.intrinsic >= Intrinsic::atomic_exchange;
    const bool needs_bits =
        exchanges ? dtype != dtypes::i32 : dtype == dtypes::i64 && atomic.intrinsic == Intrinsic::atomic_add;
    const DType held = needs_bits ? unsigned_like(dtype) : dtype;
    if (held.bits == 8) {
      require(std::string(byte_exchange_helper));
      name = "sr_atomic_cas";
    }
    const Code place = print(atomic.args[0]);
    std::string text =
        cat(name, '(', held == dtype && atomic.args[0].as<Address>() ? place : c_cast(type(held) + '*', place));
    for (size_t at = 1; at < atomic.args.size(); ++at)
      append(text, ", ", bit_cast(held, dtype, print(atomic.args[at])));
    return bit_cast(dtype, held, {text + ')'});
  }

  std::string use(DeviceFunction function) {
    require(std::move(function.definition));
    return std::move(function.name);
  }

  Code print_wait(const Expr& groups_left) {
    const std::string name = use(wait_function());
    if (const auto known = as_integer(groups_left)) return {cat(name, '<', std::clamp<int64_t>(*known, 0, 63), ">()")};
    return {cat(use(variable_wait_function()), '(', print(groups_left), ')')};
  }

  void print_store(const Store& store) override {
    const auto* matrix = store.value.dtype().is_vector() ? store.value.as<Call>() : nullptr;
    if (matrix && info_of(matrix->intrinsic).group == IntrinsicInfo::Group::matrix)
      return line(words_at(store.buffer, store.indices[0]), " = ", print_matrix(*matrix), ';');
    const int bytes = store.value.dtype().bytes();
    const auto source = is_call_of(store.value, Intrinsic::async_copy) ? source_of_copy(store) : std::nullopt;
    if (!source || bytes < 4) return Printer::print_store(store);
    const auto& from = source->load.get<Load>();
    std::string rest = cat('&', element(from.buffer, from.indices[0]));
    if (source->condition) {
      const std::string wanted = print(source->condition).at(Precedence::logical);
      if (from.indices[0].reads_memory()) rest = cat(wanted, " ? ", rest, " : ", name_of(from.buffer));
      append(rest, ", ", wanted);
    }
    line(use(copy_function(bytes, static_cast<bool>(source->condition))), "(&", element(store.buffer, store.indices[0]),
         ", ", rest, ");");
  }

  void print_allocate(const Buffer& buffer) override {
    const MemoryUse::Facts facts = memory_.of(buffer->data);
    if (buffer->scope == Scope::shared_dynamic) {
      // All of a module's declarations of one name must agree in type.
      const bool is_bytes = buffer->dtype == dtypes::u8;
      const std::string name = is_bytes ? define(buffer) : claim("arena");
      line("extern __shared__ __align__(16) unsigned char ", name, "[];");
      if (!is_bytes)
        line(element_type(buffer), "* const ", define(buffer), " = (", element_type(buffer), "*)", name, ';');
      return;
    }
    const std::optional<int64_t> size = as_integer(buffer->shape[0]);
    const bool needs_alignment = facts.has_views || facts.escapes || facts.widest_access > buffer->dtype.bytes();
    if (!size || (buffer->scope != Scope::shared && !needs_alignment)) return Printer::print_allocate(buffer);
    line(buffer->scope == Scope::shared ? "__shared__ " : "", needs_alignment ? "__align__(16) " : "",
         element_type(buffer), ' ', define(buffer), '[', std::max<int64_t>(*size, 1), "];");
  }

  void print_loop(const For& loop) override {
    if (loop.loop_kind == LoopKind::unrolled && as_integer(loop.extent) && !loop.min.reads_memory())
      line("#pragma unroll");
    Printer::print_loop(loop);
  }

  void print_barrier(const Barrier& barrier) override {
    line(barrier.scope == Scope::warp ? "__syncwarp();" : "__syncthreads();", comment(barrier.reason));
  }

  void print_failure(int number) override {
    line("atomicCAS(sr_failure, 0, ", number, ");");
    line("return;");
  }

  const Target& target_;
};

PrintedKernel print_cuda(const Function& kernel, const std::string& entry, const Target& target) {
  return CudaPrinter(kernel, target).run(entry);
}

std::vector<std::string> compiler_options(const Target& target) {
  if (target.fast_math) return {"--use_fast_math"};
  return {};
}

}  // namespace

Emitter cuda_emitter() {
  const Abilities abilities{.vectors = Abilities::Vectors::accesses,
                            .min_and_max_pass_nan = true,
                            .has_bfloat16_casts = true,
                            .has_call = has_call};
  return {abilities, is_reserved, print_cuda, compiler_options};
}

}  // namespace stratir::codegen
