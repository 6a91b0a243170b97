#include "driver/formulas.h"

#include "ir/build.h"
#include "ir/layout.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::driver {
namespace {

using ir::BinaryOp;
using ir::Intrinsic;
using runtime::Formula;
using runtime::Term;

constexpr int64_t largest_host_array = 1 << 16;

Term::Op operation_of(BinaryOp op) {
  static_assert(static_cast<int>(BinaryOp::ge) == static_cast<int>(Term::Op::ge) - static_cast<int>(Term::Op::add));
  if (op == BinaryOp::logical_and) return Term::Op::logical_and;
  if (op == BinaryOp::logical_or) return Term::Op::logical_or;
  return static_cast<Term::Op>(static_cast<int>(Term::Op::add) + static_cast<int>(op));
}

}  // namespace

void refuse_on_host(const Span& span, std::string_view what) {
  throw Error(span, cat(what, " stands outside all thread loops, where the host cannot run it"))
      .help("move it into a kernel: a loop that is bound to blockIdx or threadIdx");
}

int FormulaWriter::define(const ir::Var& var) {
  plan_.variables.push_back(var.dtype());
  return variables_[var] = static_cast<int>(plan_.variables.size()) - 1;
}

void FormulaWriter::define_array(const ir::Buffer& buffer) {
  const std::optional<int64_t> count = ir::as_integer(ir::flat_size(buffer));
  if (!count || *count < 0 || *count > largest_host_array || buffer->dtype.is_vector()) {
    refuse_on_host(buffer->span, cat("the buffer '", buffer->name, "', which is no small array of scalars,"));
  }
  arrays_[buffer->data] = {static_cast<int>(plan_.variables.size()), *count, buffer->dtype};
  plan_.variables.insert(plan_.variables.end(), *count, buffer->dtype);
}

FormulaWriter::Element FormulaWriter::element(const ir::Buffer& buffer, const ir::Exprs& indices, const Span& span) {
  const auto array = arrays_.find(buffer->data);
  if (array == arrays_.end() || array->second.dtype != buffer->dtype) {
    refuse_on_host(span, cat("an access to '", buffer->name, "'"));
  }
  const Formula index = size(ir::flat_index(buffer, indices) + buffer->elem_offset);
  return {array->second.first, index, constant(dtypes::i64, array->second.count)};
}

Formula FormulaWriter::add(const Term& term) {
  plan_.terms.push_back(term);
  return static_cast<Formula>(plan_.terms.size()) - 1;
}

Formula FormulaWriter::constant(DType dtype, int64_t value) { return add({.dtype = dtype, .value = {value}}); }

Formula FormulaWriter::write(const ir::Expr& expr, bool is_size) {
  is_size = is_size && expr.dtype().is_signed() && expr.dtype().bits >= 32;
  auto& written = written_[is_size];
  if (const auto found = written.find(expr); found != written.end()) return found->second;
  if (expr.dtype().is_vector()) refuse_on_host(expr.span(), "a vector");
  const Formula formula = write_new(expr, is_size);
  written.emplace(expr, formula);
  return formula;
}

Formula FormulaWriter::write_new(const ir::Expr& expr, bool is_size) {
  const DType dtype = is_size ? dtypes::i64 : expr.dtype();
  switch (expr.kind()) {
    case ir::ExprKind::int_literal:
      return constant(dtype, expr.get<ir::IntLiteral>().value);
    case ir::ExprKind::float_literal:
      return add({.dtype = dtype, .value = {.real = round_to(dtype, expr.get<ir::FloatLiteral>().value)}});
    case ir::ExprKind::variable:
      return write_variable(expr.as_var());
    case ir::ExprKind::cast: {
      const ir::Expr& operand = expr.get<ir::Cast>().value;
      const bool widens = operand.dtype().bits < expr.dtype().bits;
      return add({Op::cast, expr.dtype(), write(operand, is_size && widens)});
    }
    case ir::ExprKind::logical_not:
      return add({Op::eq, dtype, value(expr.get<ir::Not>().value), constant(dtype, 0)});
    case ir::ExprKind::binary: {
      const auto& [op, a, b] = expr.get<ir::Binary>();
      return add({.op = operation_of(op),
                  .dtype = dtype,
                  .a = write(a, is_size),
                  .b = write(b, is_size),
                  .saturates = is_size});
    }
    case ir::ExprKind::select: {
      const auto& select = expr.get<ir::Select>();
      return add({Op::select, dtype, value(select.condition), write(select.if_true, is_size),
                  write(select.if_false, is_size)});
    }
    case ir::ExprKind::load: {
      const auto& load = expr.get<ir::Load>();
      const Element place = element(load.buffer, load.indices, expr.span());
      return add({.op = Op::element, .dtype = dtype, .a = place.index, .b = place.count, .value = {place.first}});
    }
    case ir::ExprKind::call:
      return write_call(expr, is_size);
    case ir::ExprKind::string_literal:
      refuse_on_host(expr.span(), "a string");
    case ir::ExprKind::address:
      refuse_on_host(expr.span(), "an address");
    case ir::ExprKind::ramp:
    case ir::ExprKind::broadcast:
    case ir::ExprKind::shuffle:
      refuse_on_host(expr.span(), "a vector");
  }
  STRATIR_UNREACHABLE();
}

Formula FormulaWriter::write_variable(const ir::Var& var) {
  const auto found = variables_.find(var);
  if (found != variables_.end()) return add({.op = Op::variable, .dtype = var.dtype(), .value = {found->second}});
  if (arrays_.contains(var)) {
    throw Error(var.span(), cat("the host's buffer '", var->name, "' is used inside a kernel, which cannot reach it"))
        .help("declare it inside the thread loops, or in the scope \"global\"");
  }
  throw Error(var.span(), cat("'", var->name, "' is needed before a kernel is launched, and has no value there"));
}

Formula FormulaWriter::write_call(const ir::Expr& expr, bool is_size) {
  const auto& call = expr.get<ir::Call>();
  const DType dtype = expr.dtype();
  const auto operand = [&](size_t i) { return i < call.args.size() ? value(call.args[i]) : runtime::no_formula; };
  switch (call.intrinsic) {
    case Intrinsic::likely:
    case Intrinsic::thread_invariant:
      return write(call.args[0], is_size);
    case Intrinsic::undef:
      return constant(dtype, 0);
    case Intrinsic::reinterpret:
      return add({Op::reinterpret, dtype, operand(0)});
    case Intrinsic::clz:
      return add({Op::leading_zeros, dtype, operand(0)});
    case Intrinsic::popcount:
      return add({Op::count_ones, dtype, operand(0)});
    case Intrinsic::bit_not:
      return add({Op::bit_xor, dtype, operand(0), constant(dtype, dtype.is_bool() ? 1 : -1)});
    default:
      break;
  }
  if (call.intrinsic == Intrinsic::abs && !dtype.is_float()) {
    return dtype.is_signed() ? write(ir::max(call.args[0], ir::negate(call.args[0])), is_size) : operand(0);
  }
  const std::string_view name = ir::info_of(call.intrinsic).name;
  const int function = runtime::find_math_function(name);
  if (function < 0) refuse_on_host(expr.span(), cat("a call of ", call.name.empty() ? cat("T.", name) : call.name));
  return add({Op::math, dtype, operand(0), operand(1), operand(2), {function}});
}

}  // namespace stratir::driver
