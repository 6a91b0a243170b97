#include "codegen/cpu/expressions.h"

#include <algorithm>

#include "codegen/legalize/approximations.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;

namespace {

bool is_mask(DType dtype) { return dtype.is_bool() && dtype.is_vector(); }

/// How a variable holds a vector of bools: as wide as a float32's lanes, unless no register would hold that.
DType held_mask(DType dtype) { return dtypes::i32.with_bits(std::min(32, 512 / dtype.lanes)).with_lanes(dtype.lanes); }

/// A division by a literal mostly stands among other work, which hides it, or else the compiler makes a product of it.
bool is_worth_inverting(const Expr& divisor) {
  return divisor.as<Broadcast>() && !unbroadcast(divisor).as<FloatLiteral>();
}

bool is_part_of_one_vector(const Shuffle& shuffle) {
  const auto skips = [](int lane, int next) { return next != lane + 1; };
  return shuffle.vectors.size() == 1 && std::ranges::adjacent_find(shuffle.indices, skips) == shuffle.indices.end();
}

Code invoke(const std::string& function, const std::string& arguments) { return {cat(function, '(', arguments, ')')}; }

}  // namespace

CpuExpressionPrinter::CpuExpressionPrinter(const Function& kernel) : Printer(kernel, is_reserved) {}

/// The names of vector types, such as f32x8.
bool CpuExpressionPrinter::is_reserved(std::string_view name) {
  return name.size() > 3 && (name[0] == 'f' || name[0] == 'i' || name[0] == 'u') && name.find('x') != name.npos &&
         name.find_first_not_of("0123456789x", 1) == name.npos;
}

bool CpuExpressionPrinter::has_call(const Call& call, const Target& /*target*/) {
  const DType operand = call.args[0].dtype();
  switch (call.intrinsic) {
    case Intrinsic::exp2:
    case Intrinsic::log:
    case Intrinsic::tanh:
    case Intrinsic::erf:
      return operand.bits == 64;
    case Intrinsic::exp:
    case Intrinsic::rsqrt:
    case Intrinsic::sigmoid:
    case Intrinsic::exp10:
    case Intrinsic::copysign:
    case Intrinsic::isnan:
    case Intrinsic::isinf:
    case Intrinsic::isfinite:
    case Intrinsic::clz:
    case Intrinsic::atomic_min:
    case Intrinsic::atomic_max:
      return false;
    case Intrinsic::abs:
      return operand.is_float();
    case Intrinsic::atomic_add:
      return call.dtype.is_integer();
    default:
      return true;
  }
}

std::string CpuExpressionPrinter::type(DType dtype) { return helpers_.type(is_mask(dtype) ? held_mask(dtype) : dtype); }

Code CpuExpressionPrinter::print_integer(const Expr& expr) {
  return expr.dtype().is_bool() ? Code{cat(expr.get<IntLiteral>().value)} : Printer::print_integer(expr);
}

Code CpuExpressionPrinter::print_float(const Expr& expr) {
  if (expr.dtype().bits != 16) return Printer::print_float(expr);
  const double value = expr.get<FloatLiteral>().value;
  return print(constant(dtypes::u16, expr.dtype() == dtypes::f16 ? float16_bits(value) : bfloat16_bits(value)));
}

Code CpuExpressionPrinter::convert(DType to, DType from, const Code& value) {
  if (to == from) return value;
  if (to.is_integer() && from.is_integer() && to.bits == from.bits) return c_cast(type(to), value);
  return invoke(helpers_.convert(to, from), value.text);
}

Code CpuExpressionPrinter::bit_cast(DType to, DType from, const Code& value) {
  if (short_name(to) == short_name(from)) return value;
  const bool changes_number = to.is_float() != from.is_float() && to.bits > 16;
  return changes_number && !to.is_vector() ? invoke(helpers_.bit_cast(to, from), value.text) : c_cast(type(to), value);
}

Code CpuExpressionPrinter::print_cast(const Expr& expr) {
  const Expr& value = expr.get<Cast>().value;
  const DType to = expr.dtype();
  if (value.dtype().scalar() == dtypes::f16) return invoke(helpers_.from_float16(to.lanes), print(value).text);
  if (to.scalar() == dtypes::f16) return invoke(helpers_.to_float16(to.lanes), print(value).text);
  if (!to.is_vector() && (to != dtypes::f32 || value.dtype() != dtypes::f64)) return Printer::print_cast(expr);
  if (!value.dtype().is_bool()) return convert(to, value.dtype(), print(value));
  return convert(to, mask_like(to), infix(BinaryOp::bit_and, print_mask(value, to), {"1"}));
}

Code CpuExpressionPrinter::print_not(const Expr& expr) {
  return is_mask(expr.dtype()) ? print_mask(expr, held_mask(expr.dtype())) : Printer::print_not(expr);
}

/// GNU C broadcasts a scalar operand by itself.
Code CpuExpressionPrinter::vector_operation(const Binary& operation) {
  const auto operand = [&](const Expr& side, const Expr& other) {
    if (!side.as<Broadcast>() || other.as<Broadcast>() || side.dtype().bits < 32) return print(side);
    return print(unbroadcast(side));
  };
  const Code a = operand(operation.a, operation.b);
  return infix(operation.op, a, operand(operation.b, operation.a));
}

Code CpuExpressionPrinter::print_binary(const Expr& expr) {
  const auto& operation = expr.get<Binary>();
  if (is_mask(expr.dtype())) return print_mask(expr, held_mask(expr.dtype()));
  if (operation.op == BinaryOp::min || operation.op == BinaryOp::max) {
    const bool swaps = unbroadcast(operation.a).as<FloatLiteral>() != nullptr;
    return invoke(helpers_.extreme(operation.op, expr.dtype()),
                  arguments(swaps ? Exprs{operation.b, operation.a} : Exprs{operation.a, operation.b}));
  }
  if (operation.op == BinaryOp::div && expr.dtype() == dtypes::f32.with_lanes(16) && is_worth_inverting(operation.b))
    return invoke(helpers_.divide_by_scalar(), arguments({operation.a, unbroadcast(operation.b)}));
  if (expr.dtype().is_vector()) return vector_operation(operation);
  const int weight = is_logical(operation.op) ? 2 : 0;
  logic_depth_ += weight;
  const Code code = Printer::print_binary(expr);
  logic_depth_ -= weight;
  // gcc's front end takes `x >= y` for the opposite of `x < y` in `x < y || (c && x >= y)`, though NaN fails both.
  const bool may_be_misread = logic_depth_ > 1 && is_comparison(operation.op) && operation.a.dtype().is_float();
  return may_be_misread ? invoke(helpers_.truth(), code.text) : code;
}

Code CpuExpressionPrinter::print_select(const Expr& expr) {
  const auto& choice = expr.get<Select>();
  if (!choice.condition.dtype().is_vector()) {
    ++logic_depth_;
    const Code code = Printer::print_select(expr);
    --logic_depth_;
    return code;
  }
  const DType held = is_mask(expr.dtype()) ? held_mask(expr.dtype()) : expr.dtype();
  const Code mask = print_mask(choice.condition, held);
  return invoke(helpers_.select(held), cat(mask, ", ", arguments({choice.if_true, choice.if_false})));
}

Code CpuExpressionPrinter::print_mask(const Expr& expr, DType like) {
  const DType mask = mask_like(like);
  if (const auto* negation = expr.as<Not>()) {
    return {cat('~', print_mask(negation->value, like).at(Precedence::prefix)), Precedence::prefix};
  }
  if (const auto* lanes = expr.as<Broadcast>()) {
    return invoke(helpers_.splat(mask), cat('-', print(lanes->value).at(Precedence::atom)));
  }
  if (const auto* load = expr.as<Load>()) {
    const DType bytes = dtypes::u8.with_lanes(like.lanes);
    return c_cast(type(mask), infix(BinaryOp::ne, convert(mask, bytes, load_lanes(*load, bytes)), {"0"}));
  }
  const auto* operation = expr.as<Binary>();
  if (!operation) return convert(mask, held_mask(like), print(expr));
  if (is_logical(operation->op)) {
    const Code a = print_mask(operation->a, like);
    return infix(operation->op == BinaryOp::logical_and ? BinaryOp::bit_and : BinaryOp::bit_or, a,
                 print_mask(operation->b, like));
  }
  const DType natural = mask_like(operation->a.dtype());
  const Code compared = vector_operation(*operation);
  // Compilers differ on whether these lanes are char or signed char, and long or long long.
  return convert(mask, natural, natural.bits == 8 || natural.bits == 64 ? c_cast(type(natural), compared) : compared);
}

Code CpuExpressionPrinter::load_lanes(const Load& load, DType dtype) {
  const std::string first = element(load.buffer, load.indices[0]);
  if (!load.predicate) return {cat("*(const ", type(dtype), "*)&", first), Precedence::prefix};
  return invoke(helpers_.masked_load(dtype), cat('&', first, ", ", print_mask(load.predicate, dtype)));
}

Code CpuExpressionPrinter::print_load(const Expr& expr) {
  if (is_mask(expr.dtype())) return print_mask(expr, held_mask(expr.dtype()));
  return expr.dtype().is_vector() ? load_lanes(expr.get<Load>(), expr.dtype()) : Printer::print_load(expr);
}

void CpuExpressionPrinter::print_store(const Store& store) {
  if (!store.value.dtype().is_vector()) return Printer::print_store(store);
  const Expr value =
      is_mask(store.value.dtype()) ? Expr(Cast{unsigned_like(store.value.dtype()), store.value}) : store.value;
  const DType dtype = value.dtype();
  const std::string first = element(store.buffer, store.indices[0]);
  const Code lanes = print(value);
  if (!store.predicate) return line("*(", type(dtype), "*)&", first, " = ", lanes, ';');
  const Code mask = print_mask(store.predicate, dtype);
  line(helpers_.masked_store(dtype), "(&", first, ", ", lanes, ", ", mask, ");");
}

Code CpuExpressionPrinter::print_lane(const Expr& vector, int lane) {
  const Expr picked = lane_of(vector, lane);
  const auto* shuffle = picked.as<Shuffle>();
  if (!shuffle) return print(picked);

  const Code value{cat(print(shuffle->vectors[0]).at(Precedence::atom), '[', shuffle->indices[0], ']')};
  return vector.dtype().is_bool() ? infix(BinaryOp::ne, value, {"0"}) : value;
}

Code CpuExpressionPrinter::print_lanes(const Expr& expr) {
  const DType dtype = expr.dtype();
  if (!dtype.is_vector()) return print_lane(expr, 0);
  if (const auto* lanes = expr.as<Broadcast>()) {
    return dtype.is_bool() ? print_mask(expr, held_mask(dtype))
                           : invoke(helpers_.splat(dtype), print(lanes->value).text);
  }
  if (const auto* shuffle = expr.as<Shuffle>(); shuffle && !dtype.is_bool() && shuffle->vectors.size() <= 2 &&
                                                shuffle->vectors.front().dtype() == dtype &&
                                                shuffle->vectors.back().dtype() == dtype) {
    const std::string sources = arguments({shuffle->vectors.front(), shuffle->vectors.back()});
    return invoke(helpers_.shuffle(), cat(type(mask_like(dtype)), ", ", sources, ", ", join(shuffle->indices)));
  }
  if (const auto* shuffle = expr.as<Shuffle>(); shuffle && !dtype.is_bool() && is_part_of_one_vector(*shuffle)) {
    const Expr& source = shuffle->vectors[0];
    return invoke(helpers_.part(dtype, source.dtype(), shuffle->indices[0]), print(source).text);
  }
  const auto* steps = expr.as<Ramp>();
  std::string text = cat('(', type(dtype), "){");
  for (int lane = 0; lane < dtype.lanes; ++lane) {
    const Code value = steps ? Code{cat(lane)} : print_lane(expr, lane);
    append(text, lane > 0 ? ", " : "", dtype.is_bool() ? '-' + value.at(Precedence::atom) : value.text);
  }
  Code lanes{text + '}'};
  if (!steps) return lanes;
  if (!is_integer(steps->stride, 1)) lanes = infix(BinaryOp::mul, lanes, print(broadcast(steps->stride, dtype.lanes)));
  return is_integer(steps->base, 0) ? lanes : infix(BinaryOp::add, print(broadcast(steps->base, dtype.lanes)), lanes);
}

Code CpuExpressionPrinter::print_call(const Expr& expr) {
  const auto& call = expr.get<Call>();
  if (info_of(call.intrinsic).group == IntrinsicInfo::Group::atomic) return print_atomic(call);
  if (call.name == scale_function) return invoke(helpers_.scale(call.dtype), arguments(call.args));
  if (call.intrinsic == Intrinsic::call_extern || call.intrinsic == Intrinsic::call_pure_extern)
    return print_extern(call);
  if (!is_lanewise(call.intrinsic) || call.intrinsic == Intrinsic::bit_not) return Printer::print_call(expr);
  return print_math(call);
}

Code CpuExpressionPrinter::print_math(const Call& call) {
  const Expr& x = call.args[0];
  const DType operand = x.dtype();
  if (call.intrinsic == Intrinsic::reinterpret) return bit_cast(call.dtype, operand, print(x));
  if (call.intrinsic == Intrinsic::abs && operand.is_vector()) {
    const Expr size = bit_and(bits_of(x), highest_integer(mask_like(operand)));
    return bit_cast(operand, size.dtype(), print(size));
  }
  const char* suffix = operand.is_float() ? (operand.bits == 32 ? "f" : "") : (operand.bits == 64 ? "l" : "");
  const std::string scalar = cat("__builtin_", c_name_of(call.intrinsic), suffix);
  if (operand.is_vector()) {
    const int arity = static_cast<int>(call.args.size());
    return invoke(helpers_.lanewise(info_of(call.intrinsic).name, scalar, call.dtype, operand, arity),
                  arguments(call.args));
  }
  const Code result = invoke(scalar, arguments(call.args));
  return operand.is_float() ? result : c_cast(type(call.dtype), result);
}

Code CpuExpressionPrinter::print_atomic(const Call& call) {
  const DType word = call.dtype.is_float() ? unsigned_like(call.dtype) : call.dtype;
  std::string text = c_cast(type(word) + '*', print(call.args[0])).text;
  for (size_t at = 1; at < call.args.size(); ++at) append(text, ", ", bit_cast(word, call.dtype, print(call.args[at])));
  if (call.intrinsic == Intrinsic::atomic_compare_exchange) {
    return bit_cast(call.dtype, word, invoke(helpers_.compare_exchange(word), text));
  }
  const char* name = call.intrinsic == Intrinsic::atomic_add ? "__atomic_fetch_add" : "__atomic_exchange_n";
  return bit_cast(call.dtype, word, invoke(name, text + ", __ATOMIC_RELAXED"));
}

/// Declared under a name of our own, so that it cannot clash with a builtin or with a call of other types.
Code CpuExpressionPrinter::print_extern(const Call& call) {
  if (call.name == prefetch_function)
    return invoke(call.name, cat(arguments(call.args), call.args.size() == 1 ? ", 0, 2" : ""));
  std::string alias = cat("sr_extern_", call.name, '_', short_name(call.dtype));
  std::vector<std::string> types;
  for (const Expr& arg : call.args) {
    append(alias, '_', short_name(arg.dtype()));
    types.push_back(arg.dtype().is_handle() ? "const void*" : type(arg.dtype()));
  }
  require(cat("extern ", type(call.dtype), ' ', alias, '(', types.empty() ? "void" : join(types), ") __asm__(\"",
              call.name, "\");"));
  return invoke(alias, arguments(call.args));
}

}  // namespace stratir::codegen
