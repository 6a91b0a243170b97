#include <algorithm>

#include "ir/layout.h"
#include "script/builtins/call.h"

/// Declaring buffers, and reaching into them.
namespace stratir::script {
namespace {

#define STRATIR_BUFFER_OPTIONS \
  "dtype? data? strides? elem_offset? scope? align? offset_factor? buffer_type? axis_separators? layout? byte_offset?"

ir::Expr size_of(const Call& call, const Object& size) {
  const auto* quoted = size.as<std::string>();
  if (quoted && quoted->empty()) return ir::Var("size", dtypes::i32, call.span);
  return to_size(quoted ? call.interpreter.quoted_size(*quoted, call.span) : size, call.span);
}

ir::Exprs sizes_of(const Call& call, std::string_view parameter) {
  ir::Exprs sizes;
  if (!call.has(parameter)) return sizes;
  for (const Object& size : to_list(call[parameter])) sizes.push_back(size_of(call, size));
  return sizes;
}

int count_of(const Call& call, std::string_view parameter) {
  return call.has(parameter) ? static_cast<int>(std::clamp<int64_t>(to_integer(call[parameter]), 0, INT32_MAX)) : 0;
}

/// What the call says of a buffer, over what `fields` holds already.
ir::BufferFields described(const Call& call, ir::BufferFields fields = {.dtype = dtypes::f32}) {
  fields.name = call.interpreter.target_name("buffer");
  fields.span = call.span;
  fields.dtype = call.dtype("dtype", fields.dtype);
  if (fields.dtype.is_void()) throw Error("a buffer needs the type of its elements");
  if (call.has("shape")) fields.shape = sizes_of(call, "shape");
  if (call.has("scope")) fields.scope = to_scope(call["scope"]);
  if (call.has("data")) fields.data = to_var(call["data"]);
  if (fields.data && !fields.data.dtype().is_handle()) refuse("a pointer for `data`", call["data"]);
  fields.strides = sizes_of(call, "strides");
  if (!fields.strides.empty() && fields.strides.size() != fields.shape.size()) {
    throw Error(
        cat("'", fields.name, "' has ", fields.shape.size(), " dimensions, but ", fields.strides.size(), " strides"));
  }
  if (call.has("elem_offset")) fields.elem_offset = size_of(call, call["elem_offset"]);
  if (call.has("byte_offset")) fields.elem_offset = ir::floordiv(call.size("byte_offset"), fields.dtype.bytes());
  fields.alignment = count_of(call, "align");
  fields.offset_factor = count_of(call, "offset_factor");
  if (call.has("layout") && to_value(call["layout"]) != Value("default"))
    throw Error("only the default layout is supported");
  return fields;
}

/// With an offset factor and no offset, a buffer that is handed in may start anywhere.
ir::Buffer handed_in(ir::BufferFields fields) {
  if (fields.offset_factor != 0 && !fields.elem_offset) {
    const bool is_wide = !fields.shape.empty() && fields.shape[0].dtype() == dtypes::i64;
    fields.elem_offset = ir::Var(fields.name + "_offset", is_wide ? dtypes::i64 : dtypes::i32, fields.span);
  }
  return ir::Buffer(std::move(fields));
}

Object buffer(Call& call) {
  const ir::Buffer made = call.has("data") ? ir::Buffer(described(call)) : handed_in(described(call));
  if (!call.interpreter.in_body()) return Object::of(made);
  if (call.has("data")) {
    call.builder().declare_view_when_bound(made, call.span);
  } else {
    call.builder().announce(made->data);
  }
  return Object::of(made);
}

Object match_buffer(Call& call) {
  if (const ir::Var handle = call["param"].expr().as_var()) {
    if (!call.has("shape")) throw Error("T.match_buffer of a parameter needs a shape");
    const ir::Buffer matched = handed_in(described(call));
    call.builder().match_parameter(handle, matched);
    return Object::of(matched);
  }
  ir::Region source = to_region(call["param"]);
  ir::BufferFields defaults{.dtype = source.buffer->dtype, .scope = source.buffer->scope};
  for (const ir::Range& range : source.ranges) defaults.shape.push_back(range.extent);
  const ir::Buffer view = handed_in(described(call, std::move(defaults)));
  if (view->dtype != source.buffer->dtype) {
    throw Error(cat("'", view->name, "' is ", view->dtype, ", and the region of '", source.buffer->name,
                    "' that it matches is ", source.buffer->dtype));
  }
  call.builder().add_match({view, std::move(source)});
  return Object::of(view);
}

Object block_buffer(Call& call) {
  const ir::Buffer made(described(call));
  call.builder().add_block_buffer(made);
  return Object::of(made);
}

Object declared_buffer(Call& call) {
  const ir::Buffer made(described(call, {.dtype = dtypes::f32, .scope = call.detail<ir::Scope>()}));
  if (call.has("data")) {
    call.builder().declare_view(made, call.span);
  } else {
    call.builder().allocate(made, to_dict(call["annotations"]), call.span);
  }
  return Object::of(made);
}

Object alloc_buffer(Call& call) {
  return call.native.dialect == Dialect::tir ? block_buffer(call) : declared_buffer(call);
}

Object scalar(Call& call) {
  const ir::Scope scope = call.has("scope") ? to_scope(call["scope"]) : call.detail<ir::Scope>();
  Object value = call.interpreter.make_scalar(call.interpreter.target_name("scalar"), call.dtype("dtype", dtypes::f32),
                                              scope, call.span);
  value.is_meta = true;
  return value;
}

Object allocate(Call& call) {
  ir::BufferFields fields = described(call);
  fields.shape = sizes_of(call, "extents");
  const ir::Buffer made(std::move(fields));
  call.builder().allocate_pointer(made, to_dict(call["annotations"]), call.span);
  return Object::of(Allocation{made});
}

/// The numbers of nested lists or of an array, row by row.
Objects flattened(const Object& values, size_t dimensions) {
  Objects numbers;
  for (const Object& item : iterate(values)) {
    for (Object& number : dimensions <= 1 || try_expr(item) ? Objects{item} : flattened(item, dimensions - 1)) {
      numbers.push_back(std::move(number));
    }
    check_item_count(numbers.size());
  }
  return numbers;
}

Object allocate_constants(Call& call) {
  const ir::Exprs extents = sizes_of(call, "extents");
  const Objects values = flattened(call["data"], extents.size());
  const ir::Buffer made({.name = call.interpreter.target_name("constants"),
                         .dtype = to_dtype(call["dtype"]),
                         .shape = {ir::product(extents)},
                         .span = call.span});
  if (ir::as_integer(made->shape[0]).value_or(0) < std::ssize(values))
    throw Error("there are more values than elements");
  call.builder().allocate(made, to_dict(call["annotations"]), call.span);
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    call.builder().emit(ir::store(made, {ir::integer(at)}, to_typed(made->dtype, values[at], call.span), call.span));
  }
  return Object::of(Allocation{made});
}

Object realize(Call& call) {
  const ir::Buffer realized = to_region(call["buffer_slice"]).buffer;
  if (call.builder().buffer_of(realized->data) != realized) call.builder().allocate(realized, {}, call.span);
  return {};
}

Object preflattened_buffer(Call& call) {
  const ir::Buffer flat = to_buffer(call["postflattened"]);
  ir::BufferFields fields = described(call, {.dtype = flat->dtype});
  fields.name = flat->name;
  fields.data = flat->data;
  call.builder().reshape_parameter(flat, ir::Buffer(std::move(fields)), call.span);
  return {};
}

ir::Buffer subject_of(const Call& call) { return to_buffer(call.has("buffer") ? call["buffer"] : call.native.self); }

/// With `lanes` lanes from the last index on, if that is a scalar.
ir::Exprs vector_indices(const Call& call, const Object& index, DType dtype) {
  const ir::Buffer subject = subject_of(call);
  ir::Exprs indices = indices_of(select_from(subject, index, call.span), call.span);
  if (dtype.lanes > subject->dtype.lanes && !indices.empty() && !indices.back().dtype().is_vector()) {
    indices.back() = ir::ramp(indices.back(), ir::integer(1), dtype.lanes / subject->dtype.lanes, call.span);
  }
  return indices;
}

ir::Expr mask_of(const Call& call, const Object& predicate, DType masked) {
  if (predicate.is_none()) return {};
  ir::Expr mask = to_expr(predicate, call.span);
  if (!mask.dtype().is_bool() || (mask.dtype().is_vector() && mask.dtype().lanes != masked.lanes)) {
    refuse(cat("a predicate of ", dtypes::boolean.with_lanes(masked.lanes)), predicate);
  }
  return mask;
}

Object loaded(const Call& call, const Object& index, const Object& predicate) {
  const ir::Buffer subject = subject_of(call);
  const DType wanted = call.dtype("dtype", subject->dtype);
  if (wanted.scalar() != subject->dtype.scalar())
    throw Error(cat("'", subject->name, "' holds ", subject->dtype, ", and not ", wanted));
  const ir::Expr plain = ir::load(subject, vector_indices(call, index, wanted), call.span);
  ir::Load load = plain.get<ir::Load>();
  load.predicate = mask_of(call, predicate, plain.dtype());
  return ir::Expr(std::move(load), call.span);
}

Object stored(const Call& call, const Object& index, const Object& predicate) {
  const ir::Expr value = call.expr("value");
  ir::Store store =
      ir::store(subject_of(call), vector_indices(call, index, value.dtype()), value, call.span).get<ir::Store>();
  store.predicate = mask_of(call, predicate, store.value.dtype());
  return Object::of(ir::Stmt(std::move(store), call.span));
}

/// The indices and then the mask.
Object masked(Call& call) {
  if (call.rest.empty()) throw Error(cat(call.name(), " needs indices and a mask"));
  const Object index = make_list({call.rest.begin(), call.rest.end() - 1});
  return (call.has("value") ? stored : loaded)(call, index, call.rest.back());
}

Object buffer_store(Call& call) {
  call.interpreter.emit(stored(call, call["indices"], call["predicate"]), call.span);
  return {};
}

Object address_of(Call& call) {
  if (const ir::Buffer whole = try_buffer(call["element"])) {
    return ir::address_of(whole, ir::Exprs(whole->shape.size(), ir::integer(0)), call.span);
  }
  const ir::Region place = to_region(call["element"]);
  ir::Exprs indices;
  for (const ir::Range& range : place.ranges) indices.push_back(range.min);
  return ir::address_of(place.buffer, std::move(indices), call.span);
}

ir::Expr pointer_into(DType element, const ir::Expr& data, const ir::Expr& offset, const ir::Expr& extent,
                      const ir::Expr& mask, const Span& span) {
  if (!data.dtype().is_handle()) refuse("a pointer", data);
  return ir::call(ir::Intrinsic::access_ptr,
                  {ir::Expr(ir::Call{element, ir::Intrinsic::undef, {}}, span), data, offset, extent, mask}, span);
}

Object tvm_access_ptr(Call& call) {
  const DType element = call["ptype"].expr() ? call["ptype"].expr().dtype() : to_dtype(call["ptype"]);
  return pointer_into(element, to_operand(call["data"], call.span), call.size("offset"), call.size("extent"),
                      call.size("rw_mask"), call.span);
}

Object access_ptr(Call& call) {
  const ir::Buffer subject = subject_of(call);
  const auto* letters = call["access_mask"].as<std::string>();
  if (letters && letters->find_first_not_of("rw") != std::string::npos)
    refuse("\"r\", \"w\" or \"rw\"", call["access_mask"]);
  const auto bit = [&](char letter, int value) { return letters->find(letter) != std::string::npos ? value : 0; };
  const ir::Expr mask = letters ? ir::integer(bit('r', 1) | bit('w', 2)) : call.size("access_mask");
  const ir::Expr offset = call.has("offset") ? call.size("offset") : ir::integer(0);
  const ir::Expr whole =
      subject->strides.empty() ? ir::product(subject->shape) : subject->strides[0] * subject->shape[0];
  const int lanes = std::clamp(count_of(call, "content_lanes"), 1, max_lanes);
  const ir::Expr extent = call.has("extent") ? call.size("extent") : ir::floordiv(whole - offset, lanes);
  return pointer_into(lanes > 1 ? subject->dtype.with_lanes(lanes) : subject->dtype, subject->data,
                      ir::floordiv(subject->elem_offset + offset, lanes), extent, mask, call.span);
}

/// The same elements in another shape, where one extent may be -1. With no shape given, the buffer is flattened.
Object reshaped(Call& call) {
  const ir::Buffer subject = subject_of(call);
  if (!subject->strides.empty() && !call.rest.empty())
    throw Error(cat("'", subject->name, "' has strides, so it cannot be reshaped"));
  ir::Exprs shape;
  for (const Object& extent : call.rest) shape.push_back(to_size(extent, call.span));
  if (shape.empty()) shape.push_back(ir::flat_size(subject));
  const auto open =
      std::find_if(shape.begin(), shape.end(), [](const ir::Expr& extent) { return ir::is_integer(extent, -1); });
  if (open != shape.end()) {
    *open = ir::integer(1);
    *open = ir::floordiv(ir::flat_size(subject), ir::product(shape));
  }
  const auto before = ir::as_integer(ir::flat_size(subject));
  const auto after = ir::as_integer(ir::product(shape));
  if (before && after && before != after)
    throw Error(cat("'", subject->name, "' has ", *before, " elements, and this view has ", *after));
  ir::BufferFields fields = *subject.with_shape(std::move(shape));
  fields.name = call.interpreter.target_name(subject->name);
  const ir::Buffer view(std::move(fields));
  call.builder().declare_view_when_bound(view, call.span);
  return Object::of(view);
}

Object offset_of(Call& call) {
  const ir::Buffer subject = subject_of(call);
  const ir::Expr element = ir::load(subject, call.exprs("indices"), call.span);
  return make_tuple({subject->elem_offset + ir::flat_index(subject, element.get<ir::Load>().indices)});
}

}  // namespace

void add_buffers(Table& table) {
  for (const char* name : {"T.Buffer", "T.buffer", "T.buffer_decl"})
    table.add(name, "shape " STRATIR_BUFFER_OPTIONS, buffer);
  table.add("T.match_buffer", "param shape? " STRATIR_BUFFER_OPTIONS, match_buffer);
  table.add("T.preflattened_buffer", "postflattened shape " STRATIR_BUFFER_OPTIONS, preflattened_buffer);
  constexpr std::string_view allocation = "shape " STRATIR_BUFFER_OPTIONS " annotations?";
  table.add("T.sblock_alloc_buffer", allocation, block_buffer);
  table.add("T.alloc_buffer", allocation, alloc_buffer);
  table.add("T.decl_buffer", allocation, declared_buffer);
  table.add("T.alloc_local", allocation, declared_buffer, ir::Scope::local);
  table.add("T.alloc_shared", allocation, declared_buffer, ir::Scope::shared);
  table.add("T.alloc_scalar", "dtype? scope?", scalar);
  table.add("T.local_scalar", "dtype?", scalar, ir::Scope::local);
  table.add("T.shared_scalar", "dtype?", scalar, ir::Scope::shared);
  // Memory that a false condition would leave out is never used, so it may as well exist.
  table.add("T.allocate", "extents dtype scope? condition? annotations?", allocate);
  table.add("T.allocate_const", "data dtype extents annotations?", allocate_constants);
  table.add("T.prefetch", "buffer bounds", [](Call&) { return Object(); });  // A hint, which is dropped.
  table.add("T.realize", "buffer_slice storage_scope? condition?", realize);

  table.add("Buffer.vload", "begin dtype? predicate?",
            [](Call& call) { return loaded(call, call["begin"], call["predicate"]); });
  table.add("Buffer.vstore", "begin value predicate?",
            [](Call& call) { return stored(call, call["begin"], call["predicate"]); });
  table.add("T.BufferLoad", "buffer indices predicate?",
            [](Call& call) { return loaded(call, call["indices"], call["predicate"]); });
  table.add("T.buffer_store", "buffer value indices predicate?", buffer_store);
  table.add("T.masked_load", "dtype buffer *", masked);
  table.add("T.masked_store", "buffer value *", masked);
  table.add("T.address_of", "element dtype?", address_of);
  table.add("Buffer.ptr_to", "indices",
            [](Call& call) -> Object { return ir::address_of(subject_of(call), call.exprs("indices"), call.span); });
  table.add("T.tvm_access_ptr", "ptype data offset extent rw_mask dtype?", tvm_access_ptr);
  table.add("Buffer.access_ptr", "access_mask ptr_type? content_lanes? offset? extent?", access_ptr);
  table.add("Buffer.view", "*", reshaped);
  table.add("Buffer.get_flattened_buffer", "", reshaped);
  table.add("Buffer.offset_of", "indices", offset_of);
  table.add("Buffer.scope", "",
            [](Call& call) { return make_text(std::string(ir::name_of(subject_of(call)->scope))); });
}

}  // namespace stratir::script
