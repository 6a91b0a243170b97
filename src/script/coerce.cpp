#include "script/coerce.h"

#include <algorithm>

#include "arith/access_regions.h"
#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/function.h"
#include "ir/printer.h"
#include "ir/sharing.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::script {
namespace {

bool fits(DType dtype, Integer number) {
  return number >= lowest_integer(dtype) &&
         number <= (dtype == dtypes::u64 ? Integer{UINT64_MAX} : highest_integer(dtype));
}

ir::Expr integer_literal(Integer number, const Span& span) {
  if (fits(dtypes::i64, number)) return ir::integer(static_cast<int64_t>(number), span);
  if (fits(dtypes::u64, number)) return ir::constant(dtypes::u64, static_cast<int64_t>(number), span);
  throw Error(span, "this integer does not fit in 64 bits");
}

ir::Range range_of(const ir::Expr& index) {
  if (const auto* ramp = index.as<ir::Ramp>()) return {ramp->base, ramp->stride * ramp->lanes};
  if (!index.dtype().is_integer() || index.dtype().is_vector()) refuse("an index or a slice in a region", index);
  return {index, ir::constant(index.dtype(), 1)};
}

Selection::Axis slice_of(const ir::Expr& size, const Objects& parts, const Span& span) {
  const ir::Expr stop = parts[1].is_none() ? size : to_size(parts[1], span);
  ir::Expr start = parts[0].is_none() ? ir::integer(0) : to_size(parts[0], span);
  if (!parts[0].expr() && start.dtype().bits < stop.dtype().bits) start = ir::cast(stop.dtype(), start);
  return {start, extent_between(start, stop), parts[2].is_none() ? ir::Expr() : to_size(parts[2], span)};
}

Dict sorted_entries(const Objects& pairs) {
  // A `Dict` takes its keys fastest in order.
  std::map<std::string, const Object*> sorted;
  for (const Object& pair : pairs) sorted[to_text(pair.as<List>()->items[0])] = &pair.as<List>()->items[1];
  Dict entries;
  for (const auto& [key, value] : sorted) entries.set(key, to_value(*value));
  return entries;
}

Objects count_through(const Loops::Loop& loop) {
  const auto first = ir::as_integer(loop.min);
  const auto count = ir::as_integer(loop.extent);
  const auto step = loop.step ? ir::as_integer(loop.step) : 1;
  if (!first || !count || !step) throw Error("this range is unrolled while parsing, so its bounds must be constants");
  check_item_count(*count);
  Objects items;
  for (Integer at = 0; at < *count; ++at) items.push_back(Object::integer(*first + at * *step));
  return items;
}

}  // namespace

std::string describe(const Object& object) {
  if (object.is_none()) return "None";
  if (object.is_number()) return object.is_integer() ? "an integer" : "a float";
  if (object.expr()) return cat("an expression of the type ", object.expr().dtype());
  if (const auto* text = object.as<std::string>()) return cat("the text ", quote(*text));
  if (const auto* list = object.as<List>()) {
    constexpr const char* names[] = {"a tuple", "a list", "a dict", "a slice"};
    return names[static_cast<int>(list->kind)];
  }
  if (const Foreign* foreign = as_foreign(object)) return foreign->description();
  if (const ir::Buffer buffer = try_buffer(object)) return cat("the buffer '", buffer->name, "'");
  if (const auto* type = object.as<Type>()) return type->is_let ? "T.let" : cat("the type T.", type->dtype);
  if (const auto* package = object.as<Package>()) return package->path;
  if (const auto* missing = object.as<Unavailable>()) return cat("'", missing->name, "', which needs Python");
  if (object.as<Value>()) return "a target";
  if (object.as<Selection>()) return "a region of a buffer";
  if (object.as<Loops>()) return "the range of a loop";
  if (object.as<ir::Stmt>()) return "a statement";
  if (object.as<ir::Reducer>()) return "a combiner";
  if (object.as<ir::Module>() || object.as<OpenModule>()) return "a module";
  return "a function";
}

void refuse(std::string_view wanted, const Object& got) {
  throw Error(cat("expected ", wanted, ", and got ", describe(got)));
}

const Foreign* as_foreign(const Object& object) {
  const auto* foreign = object.as<Ref<Foreign>>();
  return foreign ? foreign->get() : nullptr;
}

Object unwrapped(const Object& object) {
  const Foreign* foreign = as_foreign(object);
  return foreign ? foreign->unwrapped().value_or(object) : object;
}

ir::Expr try_expr(const Object& object, const Span& span) {
  switch (object.kind()) {
    case Object::Kind::none:
    case Object::Kind::expr:
      return object.expr();
    case Object::Kind::boolean:
      return ir::boolean(object.integer() != 0, span);
    case Object::Kind::integer:
      return integer_literal(object.integer(), span);
    case Object::Kind::real:
      return ir::real(object.real(), span);
    case Object::Kind::boxed:
      break;
  }
  if (const auto* text = object.as<std::string>()) return ir::Expr(ir::StringLiteral{*text}, span);
  if (const auto* allocation = object.as<Allocation>()) return allocation->buffer->data;
  if (const auto* part = object.as<Selection>()) return ir::load(part->buffer, indices_of(*part, span), span);
  return unwrapped(object).expr();
}

ir::Expr to_expr(const Object& object, const Span& span) {
  if (ir::Expr expr = try_expr(object, span)) return expr;
  if (const auto* buffer = object.as<ir::Buffer>()) {
    throw Error(cat("'", (*buffer)->name, "' is a buffer, and a value is needed here"))
        .help(cat("give it indices, or write ", (*buffer)->name, ".data for its pointer"));
  }
  refuse("a number or an expression", object);
}

ir::Expr to_size(const Object& object, const Span& span) {
  ir::Expr expr = try_expr(object, span);
  if (!expr || !expr.dtype().is_integer() || expr.dtype().is_vector()) refuse("an integer", object);
  ir::check_expression_size(expr);
  return expr;
}

ir::Expr to_condition(const Object& object, const Span& span) {
  const ir::Expr expr = to_expr(object, span);
  if (expr.dtype() == dtypes::boolean) return expr;
  if (expr.dtype().is_vector() || !(expr.dtype().is_integer() || expr.dtype().is_float())) {
    refuse("a scalar condition", object);
  }
  return ir::ne(expr, 0);
}

ir::Expr to_flags(const Object& object, const Span& span) {
  const ir::Expr expr = to_expr(object, span);
  return expr.dtype().is_bool() ? expr : to_condition(object, span);
}

ir::Expr to_typed(DType dtype, const Object& object, const Span& span) {
  if (object.is_number() && (dtype.is_float() || !object.is_integer())) {
    return ir::float_constant(dtype, object.real(), span);
  }
  if (object.is_integer() && (dtype.is_integer() || dtype.is_bool()) && !fits(dtype.scalar(), object.integer())) {
    throw Error(cat(integer_literal(object.integer(), span), " does not fit in ", dtype.scalar()))
        .help("use T.Cast if it is meant to wrap");
  }
  return ir::cast(dtype, to_expr(object, span), span);
}

ir::Var to_var(const Object& object) {
  const ir::Expr expr = try_expr(object);
  if (!expr.as<ir::Variable>()) refuse("a variable", object);
  return expr.as_var();
}

ir::Buffer try_buffer(const Object& object) {
  const Object plain = unwrapped(object);
  if (const auto* allocation = plain.as<Allocation>()) return allocation->buffer;
  const auto* buffer = plain.as<ir::Buffer>();
  return buffer ? *buffer : ir::Buffer();
}

ir::Buffer to_buffer(const Object& object) {
  ir::Buffer buffer = try_buffer(object);
  if (!buffer) refuse("a buffer", object);
  return buffer;
}

ir::Region to_region(const Object& object) {
  if (const ir::Buffer buffer = try_buffer(object)) return arith::whole_region(buffer);
  ir::Region region;
  if (const auto* selection = object.as<Selection>()) {
    region.buffer = selection->buffer;
    for (const Selection::Axis& axis : selection->axes) {
      region.ranges.push_back(axis.extent ? ir::Range{axis.start, axis.extent} : range_of(axis.start));
    }
    return region;
  }
  const ir::Expr expr = try_expr(object);
  const auto* load = expr.as<ir::Load>();
  if (!load) refuse("a region such as A[i, 0:16]", object);
  region.buffer = load->buffer;
  for (const ir::Expr& index : load->indices) region.ranges.push_back(range_of(index));
  return region;
}

int64_t to_integer(const Object& object) {
  const auto number = ir::as_integer(try_expr(object));
  if (!number) refuse("a constant integer", object);
  return *number;
}

std::string to_text(const Object& object) {
  if (const auto* text = object.as<std::string>()) return *text;
  const ir::Expr expr = try_expr(object);
  const auto* literal = expr.as<ir::StringLiteral>();
  if (!literal) refuse("a quoted text", object);
  return literal->value;
}

DType to_dtype(const Object& object) {
  if (const auto* type = object.as<Type>()) return type->dtype;
  if (const Foreign* foreign = as_foreign(object)) return foreign->dtype();
  const auto* name = object.as<std::string>();
  if (!name) refuse("a dtype such as \"float32\"", object);
  return name->empty() ? dtypes::none : DType::parse(*name);
}

ir::Scope to_scope(const Object& object) { return ir::parse_scope(to_text(object)); }

Value to_value(const Object& object) {
  if (object.is_none()) return {};
  if (const Foreign* foreign = as_foreign(object)) return foreign->value();
  if (const auto* value = object.as<Value>()) return *value;
  if (const auto* type = object.as<Type>()) return type->dtype.name();
  if (const auto* closure = object.as<Closure>()) return std::string(closure->tree->text(*closure->node));
  if (const ir::Buffer buffer = try_buffer(object)) return buffer->name;
  if (const auto* list = object.as<List>(); list && list->kind == List::Kind::dict) {
    return sorted_entries(list->items);
  } else if (list) {
    std::vector<Value> items;
    for (const Object& item : list->items) items.push_back(to_value(item));
    return items;
  }
  const ir::Expr expr = try_expr(object);
  if (!expr) refuse("a number, a text, a list or a dict", object);
  if (const auto number = ir::as_integer(expr)) return expr.dtype().is_bool() ? Value(*number != 0) : Value(*number);
  if (const auto* real = expr.as<ir::FloatLiteral>()) return real->value;
  ir::check_expression_size(expr);
  const auto* text = expr.as<ir::StringLiteral>();
  return text ? text->value : ir::to_script(expr);
}

Dict to_dict(const Object& object) {
  if (object.is_none()) return {};
  const Value value = to_value(object);
  if (value.kind() != Value::Kind::dict) refuse("a dict", object);
  return value.dict();
}

Objects to_list(const Object& object) {
  const Object plain = unwrapped(object);
  const auto* list = plain.as<List>();
  return list && list->kind <= List::Kind::list ? list->items : Objects{plain};
}

Objects iterate(const Object& object) {
  if (const Foreign* foreign = as_foreign(object)) return foreign->items();
  if (const auto* range = object.as<Loops>(); range && !range->is_grid) return count_through(range->loops[0]);
  const auto* list = object.as<List>();
  if (!list || list->kind == List::Kind::slice) refuse("a tuple or a list", object);
  Objects items = list->items;
  if (list->kind == List::Kind::dict) {
    for (Object& item : items) item = Object(item.as<List>()->items[0]);
  }
  return items;
}

bool truthy(const Object& object) {
  if (object.is_none() || object.is_number()) return object.real() != 0;
  if (const auto* text = object.as<std::string>()) return !text->empty();
  if (const auto* list = object.as<List>()) return !list->items.empty();
  if (const Foreign* foreign = as_foreign(object)) return foreign->truthy();
  if (!is_dynamic(object)) return true;
  const auto known = ir::as_integer(object.expr());
  if (!known) refuse("a condition that is known while parsing", object);
  return *known != 0;
}

ir::Expr extent_between(const ir::Expr& start, const ir::Expr& stop) {
  const auto* sum = stop.as<ir::Binary>();
  if (sum && sum->op == ir::BinaryOp::add && ir::equal(sum->a, ir::cast(stop.dtype(), start))) return sum->b;
  const ir::Expr difference = stop - start;
  return ir::is_integer(start, 0) || ir::as_integer(difference) ? difference : arith::Analyzer().simplify(difference);
}

Selection select_from(const ir::Buffer& buffer, const Object& index, const Span& span) {
  const Objects parts = to_list(index);
  if (parts.size() != buffer->shape.size()) {
    throw Error(cat("'", buffer->name, "' has ", buffer->shape.size(),
                    buffer->shape.size() == 1 ? " dimension" : " dimensions", ", and is given ", parts.size(),
                    parts.size() == 1 ? " index" : " indices"));
  }
  Selection selection{buffer, {}};
  for (const Object& part : parts) {
    const auto* slice = part.as<List>();
    selection.axes.push_back(slice && slice->kind == List::Kind::slice
                                 ? slice_of(buffer->shape[selection.axes.size()], slice->items, span)
                                 : Selection::Axis{to_expr(part, span)});
  }
  return selection;
}

ir::Exprs indices_of(const Selection& selection, const Span& span) {
  ir::Exprs indices;
  for (const Selection::Axis& axis : selection.axes) {
    if (!axis.extent) {
      indices.push_back(axis.start);
      continue;
    }
    const auto extent = ir::as_integer(axis.extent);
    const auto step = axis.step ? ir::as_integer(axis.step) : 1;
    if (!extent || !step || *step <= 0) {
      throw Error(span,
                  cat("a slice of '", selection.buffer->name,
                      "' that is read or written is a vector, so it needs a constant length and a positive step"));
    }
    const auto lanes = static_cast<int>(std::clamp<int64_t>(ceil_div(*extent, *step), INT32_MIN, INT32_MAX));
    indices.push_back(ir::ramp(axis.start, ir::integer(*step), lanes, span));
  }
  return indices;
}

}  // namespace stratir::script
