#include "bindings/convert.h"
#include "ir/build.h"
#include "support/error.h"
#include "te/create_function.h"
#include "te/lower_stages.h"

/// What `stratir.te` is made of. A tensor is passed as its handle, and an axis as (var, min, extent, reduces).
namespace stratir::bindings {
namespace {

using te::Definition;
using te::Operation;
using te::Stage;
using te::StageGraph;

te::Axis to_axis(nb::handle parts) {
  te::Axis axis{to_var(parts[0]), {}, nb::cast<bool>(parts[3])};
  if (!parts[2].is_none()) axis.domain = {to_expr(parts[1]), to_expr(parts[2])};
  return axis;
}

nb::object from_axis(const te::Axis& axis) {
  return nb::make_tuple(to_python(axis.var), to_python(axis.domain.min), to_python(axis.domain.extent), axis.reduces);
}

template <class Item>
std::vector<Item> to_vector(nb::handle objects, Item (*convert)(nb::handle)) {
  std::vector<Item> items;
  for (const nb::handle object : objects) items.push_back(convert(object));
  return items;
}

nb::object from_axes(const std::vector<te::Axis>& axes) {
  nb::list items;
  for (const te::Axis& axis : axes) items.append(from_axis(axis));
  return items;
}

Operation to_operation(nb::handle object) { return nb::cast<Operation>(object); }

te::Tensor to_tensor(nb::handle object) {
  const ir::Buffer handle = to_buffer(object);
  if (const te::Tensor* tensor = te::tensor_of(handle)) return *tensor;
  throw Error(caller_span(), cat("expected a tensor, and got the buffer '", handle->name, "'"));
}

/// A buffer, a variable, or a pair of a tensor and None or its buffer.
te::Argument to_argument(nb::handle object) {
  if (nb::isinstance<ir::Buffer>(object)) return {.buffer = to_buffer(object)};
  if (!is_sequence(object)) return {.scalar = to_var(object)};
  return {to_tensor(object[0]), object[1].is_none() ? ir::Buffer() : to_buffer(object[1])};
}

Operation make_operation(const nb::kwargs& fields) {
  const auto field = [&](const char* name) { return fields.get(name, nb::tuple()); };
  Definition definition{.name = to_text(fields["name"]), .tag = to_text(fields["tag"]), .span = caller_span()};
  definition.attrs = to_dict(fields.get("attrs", nb::none()));
  for (const nb::handle output : field("outputs")) {
    definition.outputs.push_back({to_dtype(output[0]), to_exprs(output[1])});
  }
  if (fields.contains("values")) {
    definition.kind = Definition::Kind::compute;
    definition.axes = to_vector(field("axes"), to_axis);
    definition.values = to_exprs(field("values"), definition.span);
    definition.reduce_axes = to_vector(field("reduce_axes"), to_axis);
    definition.reducer = {to_vector(field("lhs"), to_var), to_vector(field("rhs"), to_var), to_exprs(field("results")),
                          to_exprs(field("identity"))};
    definition.condition = try_expr(field("condition"));
    definition.init = to_exprs(field("init"));
  } else if (fields.contains("inputs")) {
    definition.kind = fields.contains("body") ? Definition::Kind::external : Definition::Kind::scan;
    for (const te::Tensor& input : to_vector(field("inputs"), to_tensor)) definition.inputs.push_back(input.handle());
    definition.stand_ins = to_vector(field("stand_ins"), to_buffer);
    if (fields.contains("body")) definition.body = to_stmt(field("body"));
  }
  return Operation(std::move(definition));
}

nb::object operation_fields(const Operation& op) {
  nb::dict fields;
  fields["name"] = to_str(op->name);
  fields["tag"] = to_str(op->tag);
  fields["attrs"] = to_python(op->attrs);
  fields["outputs"] = op->outputs.size();
  fields["axes"] = from_axes(op->axes);
  fields["reduce_axes"] = from_axes(op->reduce_axes);
  fields["values"] = to_python(op->values);
  if (op->time.var) fields["time"] = from_axis(op->time);
  fields["body"] = to_python(op->body);
  return fields;
}

nb::object inputs_of(const Operation& op) {
  nb::list inputs;
  for (const te::Tensor& tensor : te::inputs_of(*op)) inputs.append(nb::make_tuple(Operation(tensor.op), tensor.index));
  return inputs;
}

ir::LoopKind loop_kind_named(std::string_view name) {
  if (name == "vectorize") return ir::LoopKind::vectorized;
  return name == "unroll" ? ir::LoopKind::unrolled : ir::LoopKind::parallel;
}

/// One entry point for all primitives keeps the extension small.
nb::object apply_primitive(StageGraph& graph, const Operation& op, std::string_view name, const nb::args& args) {
  Stage& stage = graph.stage_of(op);
  if (name == "op") return nb::cast(Operation(stage.op));
  if (name == "scope") return stage.scope ? to_str(ir::name_of(*stage.scope)) : nb::str("");
  if (name == "position") return nb::int_(stage.position_of(to_var(args[0])));
  if (name == "leaves") {
    nb::list leaves;
    for (const te::Leaf& leaf : stage.leaves) leaves.append(from_axis(leaf.axis));
    return leaves;
  }
  if (name == "split" || name == "split_into_parts") {
    const auto kind = name == "split" ? te::Relation::Kind::split_by_factor : te::Relation::Kind::split_into_parts;
    const auto [outer, inner] = stage.split(to_var(args[0]), to_expr(args[1]), kind);
    return from_axes({outer, inner});
  }
  if (name == "tile")
    return from_axes(stage.tile(to_var(args[0]), to_var(args[1]), to_expr(args[2]), to_expr(args[3])));
  if (name == "fuse") return from_axis(stage.fuse(to_vector(args, to_var)));
  if (name == "cache_write") return nb::cast(graph.cache_write(op, ir::parse_scope(to_text(args[0]))));
  if (name == "rfactor") return nb::cast(graph.rfactor(op, to_var(args[0]), to_integer(args[1])));
  if (name == "cache_read") {
    return nb::cast(
        graph.cache_read(to_tensor(args[0]), ir::parse_scope(to_text(args[1])), to_vector(args[2], to_operation)));
  }
  if (name == "reorder") {
    stage.reorder(to_vector(args, to_var));
  } else if (name == "bind") {
    stage.bind(to_var(args[0]), ir::parse_thread_axis(to_text(args[1])), to_axis(args[2]));
  } else if (name == "annotate") {
    stage.annotate(to_var(args[0]), to_text(args[1]), to_value(args[2]));
  } else if (name == "storage_align") {
    stage.align_storage({to_var(args[0]), to_integer(args[1]), to_integer(args[2])});
  } else if (name == "compute_at") {
    stage.compute_at(graph.stage_of(to_operation(args[0])), to_var(args[1]), caller_span());
  } else if (name == "compute_inline") {
    stage.compute_inline();
    stage.attach_span = caller_span();
  } else if (name == "compute_root") {
    stage.place = Stage::Place::root;
  } else if (name == "set_scope") {
    stage.scope = ir::parse_scope(to_text(args[0]));
  } else if (name == "set_store_predicate") {
    const ir::Expr predicate = to_expr(args[0]);
    if (predicate.dtype() != dtypes::boolean) te::refuse("a store predicate must be a bool");
    stage.store_predicate = predicate;
  } else if (name == "double_buffer") {
    stage.double_buffered = true;
  } else {
    stage.set_kind(to_var(args[0]), loop_kind_named(name));
  }
  return nb::none();
}

}  // namespace

void bind_te(nb::module_& module) {
  nb::class_<Operation>(module, "_Operation")
      .def_static("make", make_operation)
      .def("fields", operation_fields)
      .def("kind", [](const Operation& self) { return static_cast<int>(self->kind); })
      .def("inputs", inputs_of)
      .def("address", [](const Operation& self) { return reinterpret_cast<intptr_t>(self.node()); })
      .def("handle", [](const Operation& self, int64_t given) {
        const auto index = static_cast<size_t>(given);
        if (index >= self->outputs.size()) throw Error(caller_span(), cat("'", self->name, "' has no output ", given));
        return to_python(te::Tensor{self, index}.handle());
      });

  nb::class_<StageGraph>(module, "_StageGraph")
      .def("__init__", [](StageGraph* self, nb::handle ops) { new (self) StageGraph(to_vector(ops, to_operation)); })
      .def("origins",
           [](const StageGraph& self) -> nb::object {
             nb::list origins;
             for (const Stage& stage : self.stages()) origins.append(Operation(stage.origin));
             return origins;
           })
      .def("bounds", [](const StageGraph& self) -> nb::object { return from_axes(te::infer_bounds(self)); })
      .def("apply",
           [](StageGraph& self, const Operation& op, nb::handle name, const nb::args& args) {
             return located([&] { return apply_primitive(self, op, to_text(name), args); });
           })
      .def("lower", [](const StageGraph& self, nb::handle arguments) {
        return located([&] { return nb::cast(te::lower_stages(self, to_vector(arguments, to_argument))); });
      });

  module.def("_create_function", [](nb::handle arguments) {
    return located([&] { return nb::cast(te::create_function(to_vector(arguments, to_argument))); });
  });
}

}  // namespace stratir::bindings
