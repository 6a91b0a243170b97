#include "ir/expr_printer.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "ir/build.h"
#include "ir/script_format.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

constexpr std::string_view reserved_words[] = {
    "False", "I",     "Module", "None",  "T",        "True", "and",   "as",     "assert",   "async",
    "await", "break", "class",  "def",   "continue", "del",  "elif",  "else",   "except",   "finally",
    "for",   "from",  "global", "if",    "import",   "in",   "is",    "lambda", "nonlocal", "not",
    "or",    "pass",  "raise",  "range", "return",   "try",  "while", "with",   "yield"};

std::string identifier(std::string_view hint) {
  std::string name;
  for (const unsigned char letter : hint)
    name += letter >= 0x80 || std::isalnum(letter) ? static_cast<char>(letter) : '_';
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0]))) name.insert(0, "v");
  if (std::find(std::begin(reserved_words), std::end(reserved_words), name) != std::end(reserved_words)) name += '_';
  return name;
}

std::string print_integer(const IntLiteral& literal) {
  if (literal.dtype == dtypes::i32) return cat(literal.value);
  if (literal.dtype.is_bool()) return literal.value != 0 ? "T.bool(True)" : "T.bool(False)";
  if (literal.dtype == dtypes::u64) return cat("T.uint64(", static_cast<uint64_t>(literal.value), ")");
  return cat("T.", literal.dtype, "(", literal.value, ")");
}

std::string print_float(const FloatLiteral& literal) {
  const double value = literal.value;
  if (std::isfinite(value)) return cat("T.", literal.dtype, "(", Value(value), ")");
  return cat("T.", literal.dtype, "(", quote(std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf"), ")");
}

/// Whether writing the operator would give something other than this node.
bool would_fold(const Binary& node) {
  const bool left = node.a.kind() <= ExprKind::string_literal;
  const bool right = node.b.kind() <= ExprKind::string_literal;
  if (left == right) return left;
  if (node.a.dtype() != node.b.dtype() || node.a.dtype().is_float()) return false;
  const Expr built = binary(node.op, node.a, node.b);
  return !built.as<Binary>() || built.same_as(node.a) || built.same_as(node.b);
}

}  // namespace

ScriptNames::Scope::~Scope() {
  for (; names_.given_.size() > mark_; names_.given_.pop_back()) {
    const Given& given = names_.given_.back();
    names_.taken_.erase(given.name);
    names_.names_.erase(given.node);
    names_.next_suffix_[given.stem] = given.suffix_before;
  }
}

std::string ScriptNames::fresh(std::string_view hint) {
  std::string stem = identifier(hint);
  int& suffix = next_suffix_[stem];
  const int before = suffix;
  std::string name = stem;
  while (!taken_.insert(name).second) name = cat(stem, "_", ++suffix);
  given_.push_back({name, std::move(stem), before});
  return name;
}

std::string ScriptNames::name_for_good(std::string_view hint) {
  std::string name = fresh(hint);
  given_.pop_back();
  return name;
}

std::string ScriptNames::define(const Var& var) {
  const std::string name = fresh(var->name);
  given_.back().node = var.node();
  return names_[var.node()] = name;
}

std::string ScriptNames::declare(const Buffer& buffer, bool owns_data) {
  const std::string name = fresh(buffer->name);
  given_.back().node = buffer.node();
  if (owns_data) names_[buffer->data.node()] = name + ".data";
  return names_[buffer.node()] = name;
}

std::string ScriptNames::of(const Var& var) {
  std::string& name = names_[var.node()];
  if (name.empty()) {
    name = name_for_good(var->name);
    free_variables.push_back(var);
  }
  return name;
}

std::string ScriptNames::of(const Buffer& buffer) {
  std::string& name = names_[buffer.node()];
  if (name.empty()) {
    name = name_for_good(buffer->name);
    free_buffers.push_back(buffer);
    names_.emplace(buffer->data.node(), name + ".data");
  }
  return name;
}

ExprPrinter::Precedence ExprPrinter::precedence_of(BinaryOp op) {
  if (is_comparison(op)) return Precedence::comparison;
  switch (op) {
    case BinaryOp::logical_or:
      return Precedence::logical_or;
    case BinaryOp::logical_and:
      return Precedence::logical_and;
    case BinaryOp::bit_or:
      return Precedence::bit_or;
    case BinaryOp::bit_xor:
      return Precedence::bit_xor;
    case BinaryOp::bit_and:
      return Precedence::bit_and;
    case BinaryOp::shift_left:
    case BinaryOp::shift_right:
      return Precedence::shift;
    case BinaryOp::add:
    case BinaryOp::sub:
      return Precedence::sum;
    default:
      return Precedence::product;
  }
}

std::string ExprPrinter::print(const Exprs& exprs) {
  std::string text;
  for (const Expr& expr : exprs) append(text, text.empty() ? "" : ", ", print(expr));
  return text;
}

std::string ExprPrinter::tuple(const Exprs& exprs) { return cat("(", print(exprs), exprs.size() == 1 ? ",)" : ")"); }

std::string ExprPrinter::element(const Buffer& buffer, const Exprs& indices) {
  const std::string name = names.of(buffer);
  return cat(name, "[", indices.empty() ? "()" : print(indices), "]");
}

std::string ExprPrinter::stop_of(const Range& range) {
  if (is_integer(range.min, 0)) return print(range.extent);
  const Expr stop = range.min + range.extent;
  const auto first = as_integer(range.min), count = as_integer(range.extent);
  int64_t exact = 0;
  if (first && count && !__builtin_add_overflow(*first, *count, &exact) && is_integer(stop, exact)) return print(stop);
  if ((first && count) || count == 0) return cat("T.Add(", print(Exprs{range.min, range.extent}), ")");
  const std::string start = print(range.min, Precedence::sum);
  return cat(start, " + ", print(range.extent, Precedence::product));
}

std::string ExprPrinter::print(const Region& region) {
  std::string text = names.of(region.buffer) + (region.ranges.empty() ? "[()" : "[");
  for (const Range& range : region.ranges) {
    append(text, &range == &region.ranges.front() ? "" : ", ", print(range.min));
    if (!is_integer(range.extent, 1)) append(text, ":", stop_of(range));
  }
  return text + "]";
}

std::string ExprPrinter::print_binary(const Binary& node, Precedence least) {
  const auto as_call = [&](std::string_view name) { return cat("T.", name, "(", print(Exprs{node.a, node.b}), ")"); };
  if (would_fold(node)) return as_call(node_name_of(node.op));
  if (node.op == BinaryOp::div && !node.a.dtype().is_float()) return as_call("truncdiv");
  if (node.op == BinaryOp::mod || node.op == BinaryOp::min || node.op == BinaryOp::max) {
    return as_call(symbol_of(node.op));
  }
  const Precedence own = precedence_of(node.op);
  const auto tighter = static_cast<Precedence>(static_cast<int>(own) + 1);
  // Python chains comparisons, so one that is compared needs brackets on the left as well.
  std::string text = print(node.a, is_comparison(node.op) ? tighter : own);
  append(text, " ", symbol_of(node.op), " ", print(node.b, tighter));
  return own < least ? cat("(", text, ")") : text;
}

std::string ExprPrinter::print_call(const Call& call) {
  const std::string_view name = info_of(call.intrinsic).name;
  const auto with_leading = [&](const std::string& leading) {
    return cat("T.", name, "(", leading, call.args.empty() ? "" : ", ", print(call.args), ")");
  };
  const std::string dtype = quote(call.dtype.name());
  switch (call.intrinsic) {
    case Intrinsic::reinterpret:
      return with_leading(dtype);
    case Intrinsic::call_extern:
    case Intrinsic::call_pure_extern:
      return with_leading(cat(dtype, ", ", quote(call.name)));
    case Intrinsic::unsupported:
      return with_leading(cat(dtype, ", ", quote("tirx." + call.name)));
    case Intrinsic::launch:
      return with_leading(quote(call.name));
    case Intrinsic::call_function:
      return cat("Module.", identifier(call.name), "(", print(call.args), ")");
    case Intrinsic::undef:
      return call.dtype == dtypes::i32 ? "T.undef()" : cat("T.undef(dtype=", dtype, ")");
    case Intrinsic::access_ptr:
      return cat("T.", name, "(T.type_annotation(", quote(call.args[0].dtype().name()), "), ",
                 print(Exprs(call.args.begin() + 1, call.args.end())), ")");
    default:
      return cat("T.", name, "(", print(call.args), ")");
  }
}

std::string ExprPrinter::print(const Expr& expr, Precedence least) {
  if (!expr) return "None";
  switch (expr.kind()) {
    case ExprKind::int_literal:
      return print_integer(expr.get<IntLiteral>());
    case ExprKind::float_literal:
      return print_float(expr.get<FloatLiteral>());
    case ExprKind::string_literal:
      return quote(expr.get<StringLiteral>().value);
    case ExprKind::variable:
      return names.of(expr.as_var());
    case ExprKind::cast:
      return cat("T.Cast(", quote(expr.dtype().name()), ", ", print(expr.get<Cast>().value), ")");
    case ExprKind::logical_not: {
      const Expr& value = expr.get<Not>().value;
      if (value.as<IntLiteral>()) return cat("T.Not(", print(value), ")");
      const std::string text = "not " + print(value, Precedence::logical_not);
      return Precedence::logical_not < least ? cat("(", text, ")") : text;
    }
    case ExprKind::binary:
      return print_binary(expr.get<Binary>(), least);
    case ExprKind::select: {
      const auto& select = expr.get<Select>();
      return cat(select.lazy ? "T.if_then_else(" : "T.Select(",
                 print(Exprs{select.condition, select.if_true, select.if_false}), ")");
    }
    case ExprKind::load: {
      const auto& load = expr.get<Load>();
      if (!load.predicate) return element(load.buffer, load.indices);
      return cat(names.of(load.buffer), ".vload([", print(load.indices), "], predicate=", print(load.predicate), ")");
    }
    case ExprKind::address:
      return cat("T.address_of(", element(expr.get<Address>().buffer, expr.get<Address>().indices), ")");
    case ExprKind::ramp: {
      const auto& ramp = expr.get<Ramp>();
      return cat("T.Ramp(", print(Exprs{ramp.base, ramp.stride}), ", ", ramp.lanes, ")");
    }
    case ExprKind::broadcast:
      return cat("T.Broadcast(", print(expr.get<Broadcast>().value), ", ", expr.get<Broadcast>().lanes, ")");
    case ExprKind::shuffle:
      return cat("T.Shuffle([", print(expr.get<Shuffle>().vectors), "], [", join(expr.get<Shuffle>().indices), "])");
    case ExprKind::call:
      return print_call(expr.get<Call>());
  }
  STRATIR_UNREACHABLE();
}

}  // namespace stratir::ir
