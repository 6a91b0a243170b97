#include <algorithm>

#include "codegen/legalize/binder.h"
#include "codegen/requirements.h"
#include "codegen/text/printer.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "support/error.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

constexpr std::string_view reserved_words =
    "barrier complex constant cl_mem_fence_flags event_t fabs generic global imaginary intptr_t kernel local main max "
    "min pipe private ptrdiff_t read_only read_write rint sampler_t size_t uintptr_t uniform vec_step write_only";
constexpr std::string_view number_types = "bool char uchar short ushort int uint long ulong half float double quad";
constexpr std::string_view reserved_prefixes[] = {"as_",     "atom",    "cl_",     "convert_", "get_",
                                                  "image1d", "image2d", "image3d", "vload",    "vstore"};

bool is_reserved(std::string_view name) {
  const std::optional<Intrinsic> intrinsic = find_intrinsic(name);
  return (intrinsic && is_lanewise(*intrinsic)) || is_among(name, reserved_words) ||
         is_among(name.substr(0, name.find_last_not_of("0123456789") + 1), number_types) ||
         std::any_of(std::begin(reserved_prefixes), std::end(reserved_prefixes),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool has_call(const Call& function, const Target& /*target*/) {
  if (function.intrinsic >= Intrinsic::atomic_add && function.intrinsic <= Intrinsic::atomic_exchange) {
    return function.dtype.is_integer() && function.dtype.bits == 32;
  }
  return function.intrinsic == Intrinsic::abs ? function.dtype.is_float() : function.intrinsic != Intrinsic::sigmoid;
}

std::string_view space_of(const Buffer& buffer) {
  return buffer->scope == Scope::global ? "__global " : is_shared(buffer->scope) ? "__local " : "";
}

class OpenclPrinter final : public Printer {
 public:
  OpenclPrinter(const Function& kernel, const Target& target) : Printer(kernel, is_reserved), target_(target) {}

  PrintedKernel run(const std::string& entry) {
    const Kernel launch = as_kernel(kernel_.body);
    survey();
    const Exprs block{launch.extent(ThreadAxis::thread_x), launch.extent(ThreadAxis::thread_y),
                      launch.extent(ThreadAxis::thread_z)};
    if (std::all_of(block.begin(), block.end(),
                    [](const Expr& extent) { return as_integer(extent).value_or(0) > 0; })) {
      line("__attribute__((reqd_work_group_size(", *as_integer(block[0]), ", ", *as_integer(block[1]), ", ",
           *as_integer(block[2]), ")))");
    }
    open(cat("__kernel void ", entry, '(', parameters(), ')'));
    // OpenCL has shared arrays at the top of a kernel alone.
    for (const Buffer& buffer : shared_) {
      if (buffer->scope == Scope::shared) declare_array(buffer);
    }
    for (const Kernel::Axis& axis : launch.axes) {
      if (!uses(launch.body, axis.var)) continue;
      line(declaration(axis.var.dtype(), define(axis.var), true),
           is_block_axis(axis.axis) ? " = get_group_id(" : " = get_local_id(", dimension_of(axis.axis), ");");
    }
    print(launch.body);
    close();
    return finish();
  }

 private:
  void survey() {
    for_each_stmt(kernel_.body, [&](const Stmt& stmt) {
      const auto* allocate = stmt.as<Allocate>();
      if (allocate && is_shared(allocate->buffer->scope)) shared_.push_back(allocate->buffer);
      has_barriers_ |= stmt.as<Barrier>() != nullptr;
      can_fail_ |= stmt.as<Assert>() != nullptr;
    });
    for_each_access(kernel_.body, [&](const Access& access) {
      DType& seen = accessed_as_.emplace(access.buffer->data, access.buffer->dtype).first->second;
      if (seen != access.buffer->dtype) seen = dtypes::none;
    });
  }

  std::string parameters() {
    std::vector<std::string> list;
    for (const Param& param : kernel_.params) {
      const DType dtype = param.var.dtype();
      if (param.buffer) {
        list.push_back(cat(pointer_type(param.buffer, element_type(param.buffer)),
                           memory_.may_restrict(param.var) ? " restrict " : " ", define(param.buffer)));
      } else {
        list.push_back(cat(dtype.is_bool() ? "uchar" : type(dtype), ' ', define(param.var)));
      }
    }
    if (can_fail_) list.emplace_back("__global int* sr_failure");
    for (const Buffer& buffer : shared_) {
      if (buffer->scope == Scope::shared_dynamic)
        list.push_back(cat("__local ", element_type(buffer), "* ", define(buffer)));
    }
    return join(list);
  }

  /// A 16-bit float is held by its bits, since few devices can compute on `half`.
  std::string type(DType dtype) override {
    if (dtype.is_handle()) return "__global void*";
    if (dtype.is_vector()) return cat(type(dtype.is_bool() ? dtypes::u8 : dtype.scalar()), dtype.lanes);
    if (dtype == dtypes::f64) require("#pragma OPENCL EXTENSION cl_khr_fp64 : enable");
    if (dtype.is_float() && dtype.bits == 16) return "ushort";
    if (!dtype.is_integer()) return cat(c_type_of(dtype));
    return cat(dtype.is_unsigned() ? "u" : "", dtype.bits == 8 ? "char" : c_type_of(dtypes::i32.with_bits(dtype.bits)));
  }

  /// Memory that is accessed under two types must say so, or the compiler may reorder the accesses.
  std::string element_type(const Buffer& buffer) override {
    std::string plain = buffer->dtype.is_bool() ? "uchar" : type(buffer->dtype);
    const auto seen = accessed_as_.find(buffer->data);
    if (seen == accessed_as_.end() || !seen->second.is_void() || buffer->dtype.bits == 8) return plain;
    return aliasing(plain);
  }

  std::string aliasing(const std::string& plain) {
    require(cat("typedef ", plain, " __attribute__((may_alias)) sr_", plain, ';'));
    return "sr_" + plain;
  }

  std::string pointer_type(const Buffer& buffer, const std::string& element) override {
    return cat(space_of(buffer), Printer::pointer_type(buffer, element));
  }

  void declare_array(const Buffer& buffer) {
    // An atomic on a small element works on its whole word.
    const int64_t length = round_up(constant_length(buffer), std::max(1, 4 / buffer->dtype.bytes()));
    line(space_of(buffer), element_type(buffer), ' ', define(buffer), '[', length, "] __attribute__((aligned(16)));");
  }

  void print_allocate(const Buffer& buffer) override {
    if (is_shared(buffer->scope)) return;
    memory_.of(buffer->data).has_views ? declare_array(buffer) : Printer::print_allocate(buffer);
  }

  std::string vector_in_memory(DType dtype) override { return aliasing(type(dtype)); }

  Code print_lanes(const Expr& expr) override {
    std::vector<std::string> lanes;
    for (int lane = 0; lane < expr.dtype().lanes; ++lane) {
      const Expr picked = lane_of(expr, lane);
      const auto* of_vector = picked.as<Shuffle>();
      lanes.push_back(of_vector ? cat(print(of_vector->vectors[0]).at(Precedence::atom), ".s",
                                      "0123456789abcdef"[of_vector->indices[0]])
                                : print(picked).text);
    }
    return lanes.size() == 1 ? Code{lanes[0]}
                             : Code{cat('(', type(expr.dtype()), ")(", join(lanes), ')'), Precedence::prefix};
  }

  Code print_float(const Expr& expr) override {
    if (expr.dtype().bits > 16) return Printer::print_float(expr);
    const double value = expr.get<FloatLiteral>().value;
    return print(constant(dtypes::u16, expr.dtype() == dtypes::f16 ? float16_bits(value) : bfloat16_bits(value)));
  }

  Code print_cast(const Expr& expr) override {
    const Expr& value = expr.get<Cast>().value;
    if (value.dtype() == dtypes::f16) {
      if (const auto* load = value.as<Load>(); load && !is_scalar(load->buffer)) {
        return {cat("vload_half(0, (", space_of(load->buffer), "const half*)&", print(value), ')')};
      }
      require("float sr_half_to_float(ushort bits) { return vload_half(0, (const half*)&bits); }");
      return {cat("sr_half_to_float(", print(value), ')')};
    }
    if (expr.dtype() != dtypes::f16) return Printer::print_cast(expr);
    require(
        "ushort sr_float_to_half(float value) {\n"
        "  ushort bits;\n"
        "  vstore_half_rte(value, 0, (half*)&bits);\n"
        "  return bits;\n"
        "}");
    return {cat("sr_float_to_half(", print(value), ')')};
  }

  Code bit_cast(DType to, DType from, const Code& value) {
    if (to == from) return value;
    return to.bits < 32 ? c_cast(type(to), value) : Code{cat("as_", type(to), '(', value, ')')};
  }

  Code print_call(const Expr& expr) override {
    const auto& function = expr.get<Call>();
    const Intrinsic intrinsic = function.intrinsic;
    if (info_of(intrinsic).group == IntrinsicInfo::Group::atomic) return print_atomic(expr);
    if (intrinsic == Intrinsic::active_mask) return print(max_value(dtypes::u32));
    if (info_of(intrinsic).group == IntrinsicInfo::Group::warp) check_shuffle_width(expr, target_);
    if (!is_lanewise(intrinsic) || intrinsic == Intrinsic::bit_not) return Printer::print_call(expr);
    if (intrinsic == Intrinsic::reinterpret)
      return bit_cast(function.dtype, function.args[0].dtype(), print(function.args[0]));
    Exprs args = function.args;
    if (intrinsic == Intrinsic::ldexp) args[1] = cast(dtypes::i32, args[1]);
    const Code result{
        cat(intrinsic == Intrinsic::nearbyint ? "rint" : c_name_of(intrinsic), '(', arguments(args), ')')};
    return intrinsic == Intrinsic::clz ? c_cast("int", result) : result;
  }

  /// A compare-and-exchange of a part of a word, which tries again when only the neighbours have changed.
  std::string narrow_exchange(std::string_view space, const std::string& held) {
    const std::string name = cat("sr_exchange_", space.substr(2, space.size() - 3), '_', held);
    require(cat(held, ' ', name, "(volatile ", space, held, "* place, ", held, " expected, ", held, " value) {\n",
                "  const uint byte = (size_t)place & 3, mask = (uint)(", held, ")~0u << byte * 8;\n", "  volatile ",
                space, "uint* const word = (volatile ", space, "uint*)((volatile ", space, "uchar*)place - byte);\n",
                "  for (uint others = 0;;) {\n"
                "    const uint seen = atomic_cmpxchg(word, others | (uint)expected << byte * 8, others | (uint)value "
                "<< byte * 8);\n"
                "    if ((seen & mask) >> byte * 8 != expected || (seen & ~mask) == others) return seen >> byte * 8;\n"
                "    others = seen & ~mask;\n"
                "  }\n"
                "}"));
    return name;
  }

  Code print_atomic(const Expr& expr) {
    static constexpr std::string_view names[] = {"add", "min", "max", "xchg", "cmpxchg"};
    const auto& atomic = expr.get<Call>();
    const auto* address = atomic.args[0].as<Address>();
    const std::string_view space = address ? space_of(address->buffer) : "__global ";
    if (space.empty())
      throw Error(expr.span(), cat(target_.name, " has no atomics on local buffers")).help("use a shared buffer");
    const DType dtype = atomic.dtype, held = dtype == dtypes::i32 ? dtype : unsigned_like(dtype);
    if (held.bits == 64) require("#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable");
    const std::string name =
        held.bits < 32 ? narrow_exchange(space, type(held))
                       : cat(held.bits == 64 ? "atom_" : "atomic_",
                             names[static_cast<int>(atomic.intrinsic) - static_cast<int>(Intrinsic::atomic_add)]);
    std::string text = cat(name, '(', c_cast(cat("volatile ", space, type(held), '*'), print(atomic.args[0])));
    for (size_t at = 1; at < atomic.args.size(); ++at)
      append(text, ", ", bit_cast(held, dtype, print(atomic.args[at])));
    return bit_cast(dtype, held, {text + ')'});
  }

  void print_loop(const For& loop) override {
    if (loop.loop_kind == LoopKind::unrolled && as_integer(loop.extent) && !loop.min.reads_memory())
      line("#pragma unroll");
    Printer::print_loop(loop);
  }

  void print_barrier(const Barrier& barrier) override {
    line("barrier(CLK_LOCAL_MEM_FENCE", barrier.scope == Scope::global ? " | CLK_GLOBAL_MEM_FENCE);" : ");",
         comment(barrier.reason));
  }

  void print_failure(int number) override {
    line("atomic_cmpxchg(sr_failure, 0, ", number, ");");
    // A thread that left would keep the others waiting at a barrier.
    if (!has_barriers_) line("return;");
  }

  const Target& target_;
  std::vector<Buffer> shared_;
  std::unordered_map<Var, DType> accessed_as_;  ///< Void for memory that is accessed under several types.
  bool has_barriers_ = false;
  bool can_fail_ = false;
};

PrintedKernel print_opencl(const Function& kernel, const std::string& entry, const Target& target) {
  return OpenclPrinter(kernel, target).run(entry);
}

std::vector<std::string> compiler_options(const Target& target) {
  if (target.fast_math) return {"-cl-std=CL1.2", "-w", "-cl-fast-relaxed-math"};
  return {"-cl-std=CL1.2", "-w"};
}

}  // namespace

Emitter opencl_emitter() {
  return {{.vectors = Abilities::Vectors::accesses, .has_call = has_call}, is_reserved, print_opencl, compiler_options};
}

}  // namespace stratir::codegen
