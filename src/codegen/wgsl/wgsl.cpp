#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/requirements.h"
#include "codegen/shader/shader.h"
#include "codegen/text/printer.h"
#include "codegen/wgsl/uniformity.h"
#include "ir/build.h"
#include "support/error.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// The specification's keywords and reserved words, and the built-in names that this emitter uses.
constexpr std::string_view reserved_words =
    "alias const_assert continuing diagnostic discard enable fn let loop override requires var NULL Self abstract "
    "active alignas alignof as asm asm_fragment async attribute await become binding_array cast catch class co_await "
    "co_return co_yield coherent column_major common compile compile_fragment concept const_cast consteval constexpr "
    "constinit crate debugger decltype delete demote demote_to_helper dynamic_cast explicit export extends external "
    "fallthrough filter final finally friend from fxgroup get groupshared highp impl implements import instanceof "
    "interface layout lowp macro macro_rules match mediump meta mod module move mut mutable namespace new nil "
    "noexcept noinline nointerpolation non_coherent noncoherent noperspective null nullptr of operator package "
    "packoffset partition pass patch pixelfragment precise precision premerge priv protected pub public readonly ref "
    "regardless reinterpret_cast require resource self set shared smooth snorm static_assert static_cast std "
    "subroutine super target template this thread_local throw trait try type typeid typename typeof unless unorm "
    "unsafe unsized use using varying virtual wgsl where with writeonly yield array bitcast countOneBits f16 f32 "
    "function i32 inverseSqrt max min private read read_write select storage storageBarrier u32 uniform "
    "unpack2x16float vec2 vec3 vec4 workgroup workgroupBarrier workgroupUniformLoad";

bool is_reserved(std::string_view name) {
  const std::optional<Intrinsic> intrinsic = find_intrinsic(name);
  return (intrinsic && is_lanewise(*intrinsic)) || name.starts_with("atomic") || is_among(name, reserved_words);
}

std::string_view function_name(Intrinsic intrinsic) {
  constexpr std::string_view atomics[] = {"atomicAdd", "atomicMin", "atomicMax", "atomicExchange"};
  if (intrinsic >= Intrinsic::atomic_add)
    return atomics[static_cast<int>(intrinsic) - static_cast<int>(Intrinsic::atomic_add)];
  if (intrinsic == Intrinsic::rsqrt) return "inverseSqrt";
  if (intrinsic == Intrinsic::nearbyint) return "round";
  return intrinsic == Intrinsic::popcount ? "countOneBits" : info_of(intrinsic).name;
}

bool is_constant(const Expr& expr) {
  return !any_expr(expr, [](const Expr& part) { return part.as<Variable>() || part.as<Load>() || part.has_effect(); });
}

/// WGSL refuses a constant index outside its array, even in a branch that the sizes at launch never let run.
Stmt without_stray_constants(const Stmt& body) {
  return rewrite_accesses(body, [](Buffer& buffer, Exprs& indices) {
    const int64_t index = as_integer(indices[0]).value_or(0);
    const int64_t length =
        buffer->scope == Scope::global ? INT64_MAX : as_integer(buffer->shape[0]).value_or(INT64_MAX);
    if (index < 0 || index >= length) indices[0] = integer(0);
  });
}

class WgslPrinter final : public Printer {
 public:
  WgslPrinter(const Function& body, const Shader& shader) : Printer(body, is_reserved), shader_(shader) {}

  PrintedKernel run(const std::string& entry) {
    reserve(entry);
    declare_arrays();
    declare_words();
    std::vector<std::string> sizes;
    for (size_t axis = 0; axis < 3; ++axis) {
      const std::optional<int64_t> extent = as_integer(shader_.block[axis]);
      sizes.push_back(extent ? cat(std::max<int64_t>(*extent, 1)) : declare_override(static_cast<int>(axis)));
      for (const Shader::Triple* ids : {&shader_.thread_id, &shader_.group_id, &shader_.group_count}) {
        name_exactly((*ids)[axis], (*ids)[axis]->name);
      }
    }
    line("\n@compute @workgroup_size(", join(sizes), ')');
    const bool is_folded = uses(kernel_.body, shader_.group_count[0]);
    open(cat("fn ", entry,
             "(@builtin(workgroup_id) sr_group: vec3<u32>, @builtin(local_invocation_id) sr_thread: vec3<u32>",
             is_folded ? ", @builtin(num_workgroups) sr_groups: vec3<u32>)" : ")"));
    print(kernel_.body);
    close();
    PrintedKernel printed = finish();
    if (uses_half_) printed.helpers.insert(printed.helpers.begin(), "enable f16;");
    return printed;
  }

 private:
  std::string declare_override(int id) {
    line("@id(", id, ") override sr_size_", id, ": u32 = 1u;");
    return cat("sr_size_", id);
  }

  std::string cell_type(const Shader::Array& array) {
    return array.is_atomic ? cat("atomic<", type(array.buffer->dtype), '>') : type(array.element());
  }

  void declare_arrays() {
    for (size_t at = 0; at < shader_.bindings.size(); ++at) {
      const Shader::Array& array = shader_.bindings[at];
      line("@group(0) @binding(", at, ") var<storage, ", array.is_written ? "read_write> " : "read> ",
           define(array.buffer), ": array<", cell_type(array), ">;");
    }
    for (const Shader::Array& array : shader_.shared) {
      const std::string size = array.size_id >= 0 ? declare_override(array.size_id)
                                                  : cat(std::max<int64_t>(*as_integer(array.buffer->shape[0]), 1));
      line("var<workgroup> ", define(array.buffer), ": array<", cell_type(array), ", ", size, ">;");
    }
  }

  void declare_words() {
    const std::vector<Var>& words = shader_.words;
    if (std::none_of(words.begin(), words.end(), [](const Var& word) { return static_cast<bool>(word); })) return;
    line("@group(0) @binding(", shader_.bindings.size(), ") var<uniform> sr_words: array<vec4<u32>, ",
         ceil_div(static_cast<int64_t>(words.size()), 4), ">;");
    for (size_t at = 0; at < words.size(); ++at) {
      if (words[at]) name_exactly(words[at], cat("sr_words[", at / 4, "].", "xyzw"[at % 4]));
    }
  }

  std::string type(DType dtype) override {
    if (dtype.is_vector()) return cat("vec", dtype.lanes, '<', type(dtype.scalar()), '>');
    if (dtype.is_bool()) return "bool";
    uses_half_ |= dtype == dtypes::f16;
    return cat(dtype.is_float() ? 'f' : dtype.is_signed() ? 'i' : 'u', dtype.bits);
  }

  std::string declaration(DType dtype, const std::string& name, bool is_constant) override {
    return is_constant ? cat("let ", name) : cat("var ", name, ": ", type(dtype));
  }

  std::string_view literal_suffix(DType dtype) override {
    return dtype.is_float() ? "f" : dtype.is_signed() ? "i" : "u";
  }

  /// A constant expression that overflows or is not finite is an error in WGSL, and a call of a function is none.
  Code at_run_time(const Expr& value) {
    const std::string name = type(value.dtype());
    require(cat("fn sr_keep_", name, "(x: ", name, ") -> ", name, " { return x; }"));
    return {cat("sr_keep_", name, '(', print(value), ')')};
  }

  Code operand(const Expr& value, const Expr& whole) { return is_constant(whole) ? at_run_time(value) : print(value); }

  Code print_float(const Expr& expr) override {
    const auto value = static_cast<float>(round_to(expr.dtype(), expr.get<FloatLiteral>().value));
    if (expr.dtype() == dtypes::f16)
      return {cat(type(dtypes::f16), '(', print(float_constant(dtypes::f32, value)), ')')};
    // The shortest digits of the largest float lie just above it.
    if (std::fabs(value) < highest_float(dtypes::f32)) return Printer::print_float(expr);
    return print(
        Expr(Call{dtypes::f32, Intrinsic::reinterpret, {constant(dtypes::u32, std::bit_cast<uint32_t>(value))}}));
  }

  Code print_cast(const Expr& expr) override {
    return {cat(type(expr.dtype()), '(', operand(expr.get<Cast>().value, expr), ')')};
  }

  Code print_binary(const Expr& expr) override {
    const auto& [op, a, b] = expr.get<Binary>();
    // Some drivers make `!=` false on a NaN.
    if (op == BinaryOp::ne && a.dtype().is_float()) return print_not(Expr(Not{Expr(Binary{BinaryOp::eq, a, b})}));
    if (op == BinaryOp::shift_left || op == BinaryOp::shift_right)
      return infix(op, operand(a, expr), print(cast(dtypes::u32, b)));
    if (is_constant(expr) && op != BinaryOp::min && op != BinaryOp::max) return infix(op, at_run_time(a), print(b));
    return Printer::print_binary(expr);
  }

  Code print_select(const Expr& expr) override {
    const auto& choice = expr.get<Select>();
    // Bare comparisons in a list would read as a template's brackets.
    const std::string if_false = print(choice.if_false).at(Precedence::sum);
    return {
        cat("select(", if_false, ", ", print(choice.if_true).at(Precedence::sum), ", ", print(choice.condition), ')')};
  }

  [[nodiscard]] bool is_atomic(const Buffer& buffer) const {
    const Shader::Array* array = shader_.find(buffer);
    return array && array->is_atomic;
  }

  std::string place(const Buffer& buffer, const Exprs& indices) {
    const std::string whole = element(buffer, indices[0]);
    const bool is_component = indices.size() > 1 && !indices[1].dtype().is_vector();
    return is_component ? cat(whole, '[', print_operand(indices[1]), ']') : whole;
  }

  Code print_load(const Expr& expr) override {
    const auto& load = expr.get<Load>();
    const std::string plain = place(load.buffer, load.indices);
    return {is_atomic(load.buffer) ? cat("atomicLoad(&", plain, ')') : plain};
  }

  void print_store(const Store& store) override {
    const std::string target = place(store.buffer, store.indices);
    if (is_atomic(store.buffer)) return line("atomicStore(&", target, ", ", print(store.value), ");");
    line(target, " = ", print(store.value), ';');
  }

  /// One component of a vector, or a vector of scalars.
  Code print_lanes(const Expr& expr) override {
    const auto& lanes = expr.get<Shuffle>();
    if (!expr.dtype().is_vector()) return {cat(print(lanes.vectors[0]), '.', "xyzw"[lanes.indices[0]])};
    std::vector<std::string> parts;
    for (const Expr& part : lanes.vectors) parts.push_back(print(part).at(Precedence::sum));
    return {cat(type(expr.dtype()), '(', join(parts), ')')};
  }

  /// WGSL's own exchange may fail although the values are equal.
  Code print_compare_exchange(const Call& exchange) {
    const auto& place = exchange.args[0].get<Address>();
    const std::string &array = name_of(place.buffer), word = type(exchange.dtype);
    require(cat("fn sr_exchange_", array, "(sr_at: i32, sr_expected: ", word, ", sr_value: ", word, ") -> ", word,
                " {\n",
                "  var sr_old = sr_expected;\n"
                "  while (sr_old == sr_expected) {\n"
                "    let sr_result = atomicCompareExchangeWeak(&",
                array,
                "[sr_at], sr_expected, sr_value);\n"
                "    if (sr_result.exchanged) { break; }\n"
                "    sr_old = sr_result.old_value;\n"
                "  }\n"
                "  return sr_old;\n"
                "}"));
    return {cat("sr_exchange_", array, '(',
                arguments({cast(dtypes::i32, place.indices[0]), exchange.args[1], exchange.args[2]}), ')')};
  }

  Code print_builtin(const Expr& expr) {
    const auto& function = expr.get<Call>();
    if (function.name == builtin::atomic_and) return {cat("atomicAnd(", arguments(function.args), ')')};
    if (function.name == builtin::atomic_or) return {cat("atomicOr(", arguments(function.args), ')')};
    if (function.name == builtin::unpack_half) return {cat("unpack2x16float(", operand(function.args[0], expr), ").x")};
    if (function.name == builtin::half_bits)
      return {cat("pack2x16float(vec2(f32(", operand(function.args[0], expr), "), 0.0f))")};
    if (function.name == builtin::half_from_bits) {
      return {cat(type(dtypes::f16), "(unpack2x16float(", operand(function.args[0], expr), ").x)")};
    }
    if (function.name != builtin::uniform) return Printer::print_call(expr);
    require(
        "var<workgroup> sr_agreed: i32;\n"
        "fn sr_uniform(value: i32, id: vec3<u32>) -> i32 {\n"
        "  if ((id.x | id.y | id.z) == 0u) { sr_agreed = value; }\n"
        "  return workgroupUniformLoad(&sr_agreed);\n"
        "}");
    return {cat("sr_uniform(", print(function.args[0]), ", sr_thread)")};
  }

  Code print_call(const Expr& expr) override {
    const auto& function = expr.get<Call>();
    const Intrinsic intrinsic = function.intrinsic;
    if (intrinsic == Intrinsic::atomic_compare_exchange) return print_compare_exchange(function);
    if (intrinsic == Intrinsic::call_extern || intrinsic == Intrinsic::call_pure_extern) return print_builtin(expr);
    if (intrinsic == Intrinsic::bit_not ||
        !(is_lanewise(intrinsic) || info_of(intrinsic).group == IntrinsicInfo::Group::atomic)) {
      return Printer::print_call(expr);
    }
    const Exprs rest(function.args.begin() + 1, function.args.end());
    const std::string name = intrinsic == Intrinsic::reinterpret ? cat("bitcast<", type(function.dtype), '>')
                                                                 : cat(function_name(intrinsic));
    const Code first = operand(function.args[0], expr);
    return {cat(name, '(', first, rest.empty() ? "" : ", ", arguments(rest), ')')};
  }

  void print_allocate(const Buffer& buffer) override {
    const std::string cell = type(buffer->dtype);
    line("var ", define(buffer), ": ",
         is_scalar(buffer) ? cell : cat("array<", cell, ", ", constant_length(buffer), '>'), ';');
  }

  void print_evaluate(const Expr& value) override { line(value.dtype().is_void() ? "" : "_ = ", print(value), ';'); }

  void print_barrier(const Barrier& barrier) override {
    if (barrier.scope == Scope::global) line("storageBarrier();");
    line("workgroupBarrier();", comment(barrier.reason));
  }

  void print_failure(int /*number*/) override { STRATIR_UNREACHABLE(); }

  const Shader& shader_;
  bool uses_half_ = false;
};

void check_nesting(std::string_view source, const Span& kernel) {
  constexpr int most_braces = 127;
  int depth = 0;
  for (const char letter : source) {
    depth += letter == '{' ? 1 : letter == '}' ? -1 : 0;
    if (depth <= most_braces) continue;
    throw Error(kernel,
                cat("this kernel nests its branches and loops too deeply for WGSL, whose limit is ", most_braces))
        .help("write a long chain of T.if_then_else as 'elif', or look the value up in a buffer");
  }
}

PrintedKernel print_wgsl(const Function& kernel, const std::string& entry, const Target& target) {
  Shader shader = make_shader(kernel, target, 1);
  const Function body{.body = without_stray_constants(show_uniformity(shader))};
  PrintedKernel printed = WgslPrinter(body, shader).run(entry);
  check_nesting(printed.code, kernel.body.span() ? kernel.body.span() : kernel.span);
  printed.failures = std::move(shader.failures);
  printed.dynamic_shared = std::move(shader.dynamic_shared);
  return printed;
}

}  // namespace

Emitter wgsl_emitter() { return {shader_abilities(), is_reserved, print_wgsl}; }

}  // namespace stratir::codegen
