#include <bit>
#include <charconv>
#include <cmath>

#include "codegen/text/printer.h"
#include "ir/build.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;

namespace {

Precedence precedence_of(BinaryOp op) {
  if (is_logical(op)) return Precedence::logical;
  if (is_comparison(op)) return Precedence::comparison;
  if (op >= BinaryOp::shift_left) return Precedence::shift;
  if (op >= BinaryOp::bit_and) return Precedence::bits;
  return op <= BinaryOp::sub ? Precedence::sum : Precedence::product;
}

std::string_view c_symbol_of(BinaryOp op) {
  if (is_logical(op)) return op == BinaryOp::logical_and ? "&&" : "||";
  if (op == BinaryOp::div) return "/";
  return op == BinaryOp::mod ? "%" : symbol_of(op);
}

Code signed_code(std::string text) {
  const Precedence precedence = text[0] == '-' ? Precedence::prefix : Precedence::atom;
  return {std::move(text), precedence};
}

/// Masks read best in hexadecimal.
std::string unsigned_digits(uint64_t value) {
  if (value < 0x8000) return cat(value);
  char digits[16];
  return cat("0x", std::string_view(digits, std::to_chars(std::begin(digits), std::end(digits), value, 16).ptr));
}

std::string float_digits(double value, DType dtype) {
  char digits[32];
  const char* end = dtype.bits == 64
                        ? std::to_chars(std::begin(digits), std::end(digits), value).ptr
                        : std::to_chars(std::begin(digits), std::end(digits), static_cast<float>(value)).ptr;
  const std::string_view text(digits, end);
  return cat(text, text.find_first_of(".e") == std::string_view::npos ? ".0" : "");
}

std::string c_string(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= ' ' && byte < 127 && letter != '"' && letter != '\\' && letter != '?') {
      out += letter;
    } else {
      append(out, '\\', byte >> 6, (byte >> 3) & 7, byte & 7);
    }
  }
  return out + '"';
}

bool is_minus_one(const Expr& expr) {
  const auto* lanes = expr.as<Broadcast>();
  if (lanes) return is_minus_one(lanes->value);
  return expr.as<FloatLiteral>() ? expr.get<FloatLiteral>().value == -1 : is_integer(expr, -1);
}

}  // namespace

void append_text(std::string& out, const Code& code) { out += code.text; }

std::string_view c_type_of(DType dtype) {
  switch (dtype.code) {
    case DType::Code::none:
      return "void";
    case DType::Code::handle:
      return "void*";
    case DType::Code::boolean:
      return "bool";
    case DType::Code::signed_int:
      return dtype.bits == 8 ? "signed char" : dtype.bits == 16 ? "short" : dtype.bits == 32 ? "int" : "long";
    case DType::Code::unsigned_int:
      return dtype.bits == 8    ? "unsigned char"
             : dtype.bits == 16 ? "unsigned short"
             : dtype.bits == 32 ? "unsigned"
                                : "unsigned long";
    case DType::Code::floating:
    case DType::Code::bfloat:
      break;
  }
  return dtype.bits == 32 ? "float" : "double";
}

std::string_view c_name_of(Intrinsic intrinsic) {
  return intrinsic == Intrinsic::abs ? "fabs" : info_of(intrinsic).name;
}

Code Printer::print(const Expr& expr) {
  switch (expr.kind()) {
    case ExprKind::int_literal:
      return print_integer(expr);
    case ExprKind::float_literal:
      return print_float(expr);
    case ExprKind::string_literal:
      return {c_string(expr.get<StringLiteral>().value)};
    case ExprKind::variable:
      return {name_of(expr.as_var())};
    case ExprKind::cast:
      return print_cast(expr);
    case ExprKind::logical_not:
      return print_not(expr);
    case ExprKind::binary:
      return print_binary(expr);
    case ExprKind::select:
      return print_select(expr);
    case ExprKind::load:
      return print_load(expr);
    case ExprKind::address:
      return print_address(expr);
    case ExprKind::ramp:
    case ExprKind::broadcast:
    case ExprKind::shuffle:
      return print_lanes(expr);
    case ExprKind::call:
      return print_call(expr);
  }
  STRATIR_UNREACHABLE();
}

std::string_view Printer::literal_suffix(DType dtype) {
  if (dtype.is_float()) return dtype.bits == 32 ? "f" : "";
  if (dtype.bits == 64) return dtype.is_signed() ? "L" : "UL";
  return dtype.is_signed() ? "" : "u";
}

Code Printer::print_integer(const Expr& expr) {
  const auto [dtype, value] = expr.get<IntLiteral>();
  if (dtype.is_bool()) return {value != 0 ? "true" : "false"};
  if (dtype.bits < 32) return print_cast(Expr(Cast{dtype, integer(value)}));
  if (dtype.is_unsigned()) return {cat(unsigned_digits(static_cast<uint64_t>(value)), literal_suffix(dtype))};
  // The lowest integer has no literal, since its digits alone are too large for the type.
  if (value == lowest_integer(dtype)) return {cat(value + 1, literal_suffix(dtype), " - 1"), Precedence::sum};
  return signed_code(cat(value, literal_suffix(dtype)));
}

Code Printer::print_float(const Expr& expr) {
  const DType dtype = expr.dtype();
  const double value = round_to(dtype, expr.get<FloatLiteral>().value);
  if (dtype.bits == 16) return print_cast(Expr(Cast{dtype, float_constant(dtypes::f32, value)}));
  if (std::isfinite(value)) return signed_code(cat(float_digits(value, dtype), literal_suffix(dtype)));
  const Expr bits = dtype.bits == 32 ? constant(dtypes::u32, std::bit_cast<uint32_t>(static_cast<float>(value)))
                                     : constant(dtypes::u64, std::bit_cast<int64_t>(value));
  return print_call(Expr(Call{dtype, Intrinsic::reinterpret, {bits}}));
}

Code Printer::print_operand(const Expr& expr) {
  const std::optional<int64_t> value = as_integer(expr);
  const bool is_small = value && expr.dtype().is_signed() && *value > INT32_MIN && *value <= INT32_MAX;
  return is_small ? signed_code(cat(*value)) : print(expr);
}

Code Printer::c_cast(const std::string& type, const Code& value) {
  return {cat('(', type, ')', value.at(Precedence::prefix)), Precedence::prefix};
}

Code Printer::print_cast(const Expr& expr) { return c_cast(type(expr.dtype()), print(expr.get<Cast>().value)); }

Code Printer::print_not(const Expr& expr) {
  return {cat('!', print(expr.get<Not>().value).at(Precedence::prefix)), Precedence::prefix};
}

Code Printer::infix(BinaryOp op, const Code& a, const Code& b) {
  const Precedence own = precedence_of(op);
  Precedence left = Precedence::prefix;
  Precedence right = Precedence::prefix;
  if (own == Precedence::sum) left = own, right = Precedence::product;
  if (own == Precedence::product) left = own;
  if (own == Precedence::comparison) left = right = Precedence::sum;
  if (own == Precedence::logical) left = right = Precedence::comparison;
  return {cat(a.at(left), ' ', c_symbol_of(op), ' ', b.at(right)), own};
}

Code Printer::print_binary(const Expr& expr) {
  const auto& [op, a, b] = expr.get<Binary>();
  if (op == BinaryOp::min || op == BinaryOp::max) return {cat(symbol_of(op), '(', arguments({a, b}), ')')};
  if (op == BinaryOp::mul && is_minus_one(b) && !expr.dtype().is_unsigned()) {
    return {cat('-', print(a).at(Precedence::atom)), Precedence::prefix};
  }
  Code left = as_integer(b) || precedence_of(op) == Precedence::shift ? print(a) : print_operand(a);
  const int64_t number = b.dtype().is_signed() ? as_integer(b).value_or(0) : 0;
  if (op == BinaryOp::add && number < 0 && number > INT32_MIN) return infix(BinaryOp::sub, left, {cat(-number)});
  // A chain of one logical operator needs no brackets.
  if (is_logical(op) && a.as<Binary>() && a.get<Binary>().op == op) left.precedence = Precedence::atom;
  return infix(op, left, print_operand(b));
}

Code Printer::print_select(const Expr& expr) {
  const auto& choice = expr.get<Select>();
  const std::string condition = print(choice.condition).at(Precedence::logical);
  const std::string if_true = print(choice.if_true).at(Precedence::logical);
  return {cat(condition, " ? ", if_true, " : ", print(choice.if_false)), Precedence::choice};
}

std::string Printer::element(const Buffer& buffer, const Expr& index) {
  if (is_scalar(buffer)) return name_of(buffer);
  const Expr first = index.as<Ramp>() ? index.get<Ramp>().base : index;
  return cat(name_of(buffer), '[', print_operand(is_view(buffer) ? first : first + buffer->elem_offset), ']');
}

Code Printer::place_of(const Buffer& buffer, const Expr& index) {
  if (!index.dtype().is_vector()) return {element(buffer, index)};
  const std::string pointer = pointer_type(buffer, vector_in_memory(buffer->dtype.with_lanes(index.dtype().lanes)));
  return {cat("*(", pointer, ")&", element(buffer, index)), Precedence::prefix};
}

Code Printer::print_load(const Expr& expr) { return place_of(expr.get<Load>().buffer, expr.get<Load>().indices[0]); }

Code Printer::print_address(const Expr& expr) {
  return {cat('&', element(expr.get<Address>().buffer, expr.get<Address>().indices[0])), Precedence::prefix};
}

std::string Printer::arguments(const Exprs& args) {
  std::string out;
  for (const Expr& arg : args) append(out, out.empty() ? "" : ", ", print(arg));
  return out;
}

Code Printer::print_call(const Expr& expr) {
  const auto& function = expr.get<Call>();
  switch (function.intrinsic) {
    case Intrinsic::bit_not:
      return {cat('~', print(function.args[0]).at(Precedence::prefix)), Precedence::prefix};
    case Intrinsic::access_ptr: {
      const Code start = c_cast(type(function.args[0].dtype().scalar()) + '*', print(function.args[1]));
      return infix(BinaryOp::add, start, print(function.args[2] * function.args[0].dtype().lanes));
    }
    case Intrinsic::call_extern:
    case Intrinsic::call_pure_extern:
      return {cat(function.name, '(', arguments(function.args), ')')};
    default:
      throw Error(expr.span(), cat("T.", function.name.empty() ? info_of(function.intrinsic).name : function.name,
                                   " cannot be built for this target"));
  }
}

Code Printer::print_lanes(const Expr& /*expr*/) { STRATIR_UNREACHABLE(); }

}  // namespace stratir::codegen
