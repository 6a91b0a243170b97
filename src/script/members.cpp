#include <algorithm>

#include "ir/build.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "script/operators.h"
#include "support/error.h"

/// Calls, attributes and subscripts of each kind of object.
namespace stratir::script {
namespace {

std::optional<Object> method(std::string_view owner, std::string_view name, const Object& self) {
  const Builtin* builtin = find_builtin(cat(owner, ".", name));
  return builtin ? Object::of(Native{builtin, Dialect::tirx, self}) : std::optional<Object>();
}

std::optional<Object> buffer_member(const ir::Buffer& buffer, std::string_view name) {
  if (name == "data") return buffer->data;
  if (name == "shape") return make_tuple(buffer->shape);
  if (name == "strides") return make_tuple(buffer->strides);
  if (name == "elem_offset") return buffer->elem_offset;
  if (name == "dtype") return make_text(buffer->dtype.name());
  if (name == "name") return make_text(buffer->name);
  if (name == "data_alignment") return Object::integer(buffer->alignment);
  if (name == "offset_factor") return Object::integer(buffer->offset_factor);
  return method("Buffer", name, Object::of(buffer));
}

std::optional<Object> expr_member(const ir::Expr& expr, std::string_view name) {
  if (name == "dtype") return make_text(expr.dtype().name());
  if (const auto* load = expr.as<ir::Load>(); load && name == "buffer") return Object::of(load->buffer);
  if (const auto number = ir::as_integer(expr); number && name == "value") return Object::integer(*number);
  return method("Expr", name, expr);
}

Object slice_items(const List& list, const Objects& slice) {
  const auto size = static_cast<int64_t>(list.items.size());
  const int64_t step = slice[2].is_none() ? 1 : std::clamp(to_integer(slice[2]), -size - 1, size + 1);
  if (step == 0) throw Error("the step of a slice cannot be zero");
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto bound = [&](const Object& given, bool is_last) {
    if (given.is_none()) return is_last ? lowest + size : lowest;
    const int64_t at = to_integer(given);
    return std::clamp(at < 0 ? at + size : at, lowest, lowest + size);
  };
  Objects items;
  const int64_t stop = bound(slice[1], step > 0);
  for (int64_t at = bound(slice[0], step < 0); step > 0 ? at < stop : at > stop; at += step) {
    items.push_back(list.items[static_cast<size_t>(at)]);
  }
  return make_list(std::move(items), list.kind);
}

Object item_of(const List& list, const Object& index) {
  if (list.kind == List::Kind::dict) {
    const Value key = to_value(index);
    for (auto entry = list.items.rbegin(); entry != list.items.rend(); ++entry) {
      if (to_value(entry->as<List>()->items[0]) == key) return entry->as<List>()->items[1];
    }
    throw Error(cat("this dict has no key ", key));
  }
  if (const auto* slice = index.as<List>(); slice && slice->kind == List::Kind::slice)
    return slice_items(list, slice->items);
  const int64_t at = to_integer(index);
  const auto size = static_cast<int64_t>(list.items.size());
  if (at < -size || at >= size) throw Error(cat("the index ", at, " is outside these ", size, " items"));
  return list.items[static_cast<size_t>(at < 0 ? at + size : at)];
}

Object element_of(const ir::Buffer& buffer, const Object& index, const Span& span) {
  Selection selection = select_from(buffer, index, span);
  const auto is_slice = [](const Selection::Axis& axis) { return static_cast<bool>(axis.extent); };
  if (std::any_of(selection.axes.begin(), selection.axes.end(), is_slice)) return Object::of(std::move(selection));
  return ir::load(buffer, indices_of(selection, span), span);
}

Object refined(Type type, const Object& index, const Span& span) {
  if (type.is_let) {
    type.dtype = index.expr() ? index.expr().dtype() : to_dtype(index);
    return index.expr() ? index : Object::of(std::move(type));
  }
  type.shape.emplace();
  for (const Object& size : to_list(index)) type.shape->push_back(to_size(size, span));
  return Object::of(std::move(type));
}

Object with_options(Decorator decorator, const Arguments& arguments) {
  if (!arguments.positional.empty()) refuse("a function or a class under this decorator", arguments.positional[0]);
  for (const auto& [name, value] : arguments.named) {
    if (name == "private") {
      decorator.is_private = truthy(value);
    } else if (name == "check_well_formed") {
      decorator.checked = truthy(value);
    } else if (name == "hygienic") {
      decorator.hygienic = truthy(value);
    } else if (name != "s_tir") {
      throw Error(cat("this decorator has no option '", name, "'"))
          .help("the options are private, check_well_formed, hygienic and s_tir");
    }
  }
  return Object::of(decorator);
}

Object call_sibling(const Sibling& sibling, const Arguments& arguments, const Span& span) {
  ir::Call call{sibling.result, ir::Intrinsic::call_function, {}, sibling.name};
  for (const Object& argument : arguments.positional) call.args.push_back(to_operand(argument, span));
  for (const auto& [name, value] : arguments.named) {
    if (name != "dtype") throw Error(cat("the arguments of '", sibling.name, "' are passed by position"));
    call.dtype = to_dtype(value);
  }
  return ir::Expr(std::move(call), span);
}

}  // namespace

Object Interpreter::call(const Object& callee, Arguments arguments, const Span& span) {
  if (const auto* native = callee.as<Native>()) return call_builtin(*this, *native, std::move(arguments), span);
  if (const auto* type = callee.as<Type>()) {
    const char* name = type->is_let ? "Type.let" : type->dtype.is_handle() ? "Type.handle" : "Type.number";
    return call_builtin(*this, {find_builtin(name), Dialect::tirx, callee}, std::move(arguments), span);
  }
  if (const auto* closure = callee.as<Closure>()) return call_closure(*closure, arguments, span);
  if (const auto* decorator = callee.as<Decorator>()) return with_options(*decorator, arguments);
  if (const auto* sibling = callee.as<Sibling>()) return call_sibling(*sibling, arguments, span);
  if (const auto* package = callee.as<Package>(); package && package->is_instruction) {
    ir::Call kept{dtypes::handle, ir::Intrinsic::unsupported, {}, package->path.substr(2)};
    for (const Object& argument : arguments.positional) kept.args.push_back(to_operand(argument, span));
    for (const auto& [name, value] : arguments.named) kept.args.push_back(to_operand(value, span));
    return ir::Expr(std::move(kept), span);
  }
  if (const Foreign* foreign = as_foreign(callee)) return foreign->call(arguments);
  if (callee.as<ir::Function>()) {
    throw Error("a function can only be called from its own module")
        .help("put both in one @I.ir_module class and write Module.name(...), or make it a @T.macro");
  }
  throw Error(cat(describe(callee), " cannot be called"));
}

Object Interpreter::attribute(const Object& object, std::string_view name) {
  if (const Foreign* foreign = as_foreign(object)) return foreign->attribute(name);
  if (const auto* module = object.as<OpenModule>()) return sibling(*module, name);
  if (const auto* package = object.as<Package>())
    return member_of(*package, name, active_ ? active_->host.get() : nullptr);
  if (const auto* missing = object.as<Unavailable>()) return Object::of(Unavailable{cat(missing->name, ".", name)});
  std::optional<Object> member;
  if (const ir::Buffer buffer = try_buffer(object)) {
    member = buffer_member(buffer, name);
  } else if (const auto* part = object.as<Selection>()) {
    member = name == "buffer" ? Object::of(part->buffer) : expr_member(to_expr(object), name);
  } else if (object.expr()) {
    member = expr_member(object.expr(), name);
  } else if (const auto* module = object.as<ir::Module>(); module && module->find(name)) {
    member = Object::of(Sibling{std::string(name), module->find(name)->return_type});
  }
  if (member) return *member;
  std::string cause = cat(describe(object), " has no member '", name, "'");
  // The host works on a copy of a list, so only the methods that change nothing may go to it.
  const bool only_reads =
      name == "index" || name == "count" || name == "get" || name == "keys" || name == "values" || name == "items";
  const bool host_knows =
      object.expr() || object.is_number() || object.as<std::string>() || (object.as<List>() && only_reads);
  if (!host_knows) throw Error(std::move(cause));
  return ask_host(cat("a.", name), object, {}, std::move(cause));
}

Object Interpreter::subscript(const Object& object, const Object& index, const Span& span) {
  if (const Foreign* foreign = as_foreign(object)) return foreign->subscript(index);
  if (const ir::Buffer buffer = try_buffer(object)) return element_of(buffer, index, span);
  if (const auto* list = object.as<List>()) return item_of(*list, index);
  if (const auto* type = object.as<Type>()) return refined(*type, index, span);
  if (const auto* native = object.as<Native>();
      native && (native->builtin->name == "T.Buffer" || native->builtin->name == "T.Ptr")) {
    const Objects parts = to_list(index);
    // `T.Buffer[4, 8]` is a shape alone, and `T.Buffer[(4, 8), "int8"]` has a dtype.
    const bool is_shape =
        native->builtin->name == "T.Buffer" && (parts.size() < 2 || unwrapped(parts[1]).is_number() || parts[1].expr());
    return call(object, {is_shape ? Objects{parts.size() == 1 ? parts[0] : index} : parts}, span);
  }
  if (const ir::Expr& vector = object.expr(); vector && vector.dtype().is_vector()) {
    const int64_t lane = to_integer(index);
    if (lane < 0 || lane >= vector.dtype().lanes) throw Error(cat(vector.dtype(), " has no lane ", lane));
    return ir::Expr(ir::Shuffle{{vector}, {static_cast<int>(lane)}}, span);
  }
  if (const auto* load = object.expr().as<ir::Load>(); load && scalars_.contains(load->buffer)) {
    return element_of(load->buffer, index, span);
  }
  std::string cause = cat(describe(object), " cannot be indexed");
  if (!object.as<std::string>()) throw Error(std::move(cause));
  return ask_host("a[b]", object, index, std::move(cause));
}

Object Interpreter::sibling(const OpenModule& module, std::string_view name) {
  const auto found = module.functions.find(name);
  if (found == module.functions.end()) {
    std::vector<std::string_view> known;
    for (const auto& entry : module.functions) known.push_back(entry.first);
    throw Error(cat("the module '", module.name, "' has no function '", name, "'"))
        .help(cat("its functions are ", join(known)));
  }
  const Node& def = *found->second;
  const Activation activation(*this, module.tree, def, active_ ? active_->host : Ref<Host>(), Dialect::python, active_);
  return Object::of(Sibling{std::string(name), result_type(Def(def))});
}

}  // namespace stratir::script
