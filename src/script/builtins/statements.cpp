#include "ir/script_format.h"
#include "script/builtins/call.h"

/// Attributes, threads, bindings, and the other statements that are written as calls.
namespace stratir::script {
namespace {

ir::Level parse_level(const std::string& name) {
  for (const ir::Level level : {ir::Level::blocks, ir::Level::loops, ir::Level::kernels, ir::Level::legal}) {
    if (ir::name_of(level) == name) return level;
  }
  throw Error(cat("there is no level '", name, "'")).help("the levels are blocks, loops, kernels and legal");
}

Object func_attr(Call& call) {
  ir::Function& function = call.builder().function();
  const Dict attrs = to_dict(call["attrs"]);
  for (const auto& [key, value] : attrs) {
    if (key == "global_symbol") {
      function.name = value.text();
    } else if (key == "stratir.level") {
      function.level = parse_level(value.text());
    } else if (key == "stratir.explicit_barriers") {
      function.explicit_barriers = value.truthy();
    } else if (key == "stratir.format") {
      if (value.integer() <= ir::script_format) continue;
      throw Error(
          cat("this script was printed in format ", value, ", and this version reads up to ", ir::script_format))
          .help("upgrade Stratir");
    } else {
      function.attrs.set(key.starts_with("tir.") ? "tirx." + key.substr(4) : key, value);
    }
  }
  return {};
}

Object module_attrs(Call& call) {
  Dict* attrs = call.interpreter.module_attrs();
  if (!attrs) throw Error("I.module_attrs must stand directly in a class under @I.ir_module");
  const Dict given = to_dict(call["attrs"]);
  for (const auto& [key, value] : given) attrs->set(key, value);
  return {};
}

Object target(Call& call) {
  const Value config = to_value(call["target_config"]);
  if (!call.has("host")) return Object::of(config);
  Dict options;
  if (config.kind() == Value::Kind::dict) {
    options = config.dict();
  } else {
    options.set("kind", config.text());
  }
  options.set("host", to_value(call["host"]));
  return Object::of(Value(std::move(options)));
}

ir::Var thread_variable(const Call& call, const Object& tag, DType dtype) {
  const ir::ThreadAxis axis = ir::parse_thread_axis(to_text(tag));
  if (!dtype.is_integer() || dtype.is_vector()) throw Error(cat("a thread axis cannot have the type ", dtype));
  const ir::Var var(call.interpreter.target_name(to_text(tag)), dtype, call.span);
  call.builder().announce_thread(var, axis);
  return var;
}

Object launch_thread(Call& call) {
  const ir::Expr extent = call.size("extent");
  const ir::Var var =
      call["thread"].as<std::string>() ? thread_variable(call, call["thread"], extent.dtype()) : to_var(call["thread"]);
  call.builder().launch_thread(var, extent, call.span);
  return var;
}

Object iter_var(Call& call) {
  const ir::Var var =
      call["v"].as<std::string>() ? ir::Var(to_text(call["v"]), dtypes::i32, call.span) : to_var(call["v"]);
  if (truthy(call["thread_tag"]) && var.dtype().is_integer() && !var.dtype().is_vector()) {
    call.builder().announce_thread(var, ir::parse_thread_axis(to_text(call["thread_tag"])));
  }
  return var;
}

void open_attribute(const Call& call, const Object& node, std::string key, const ir::Expr& value) {
  ir::Attribute attribute{std::move(key), value, {}};
  attribute.buffer = node.as<Allocation>() ? ir::Buffer() : try_buffer(node);
  if (!attribute.buffer && !node.is_number() && !node.as<std::string>()) attribute.subject = try_expr(node, call.span);
  if (!attribute.buffer && !attribute.subject) attribute.constant = to_value(node);
  call.builder().open_attribute(std::move(attribute), call.span);
}

Object attr(Call& call) {
  const Object node = unwrapped(call["node"]);
  if (const auto* entries = node.as<List>(); entries && entries->kind == List::Kind::dict && !call.has("attr_key")) {
    for (const Object& entry : entries->items) {
      open_attribute(call, Object::integer(0), to_text(entry.as<List>()->items[0]),
                     to_expr(entry.as<List>()->items[1], call.span));
    }
    return {};
  }
  std::string key = to_text(call["attr_key"]);
  if (const auto* reducer = node.as<ir::Reducer>()) {
    call.builder().open_reducer(*reducer, call.span);
  } else if ((key == "thread_extent" || key == "virtual_thread") && call.builder().is_thread(node.expr().as_var())) {
    call.builder().launch_thread(to_var(node), call.size("value"), call.span);
  } else {
    open_attribute(call, node, std::move(key), call.has("value") ? call.expr("value") : ir::Expr());
  }
  return {};
}

Object bind(Call& call) {
  const ir::Expr value = call.expr("value");
  ir::Var var = call.has("var") ? to_var(call["var"]) : ir::Var();
  if (!var) {
    const ir::Var like = call["type_annotation"].expr().as_var();
    ir::Variable fields =
        like ? like.get<ir::Variable>() : ir::Variable{"", call.dtype("type_annotation", value.dtype())};
    fields.name = call.interpreter.target_name("v");
    var = ir::Var(std::move(fields), call.span);
  }
  call.builder().bind(var, value, call.span);
  return var;
}

Object evaluate(Call& call) {
  call.interpreter.emit(call["value"].as<ir::Stmt>() ? call["value"] : to_operand(call["value"], call.span), call.span);
  return {};
}

Object assertion(Call& call) {
  std::string message;
  for (const Object& part : to_list(call["message"])) message += to_text(part);
  call.builder().emit(ir::Stmt(ir::Assert{to_condition(call["condition"], call.span), std::move(message)}, call.span));
  return {};
}

Object static_assertion(Call& call) {
  if (!truthy(call["condition"]))
    throw Error(cat("this assertion fails", call.has("message") ? ": " + to_text(call["message"]) : ""));
  return {};
}

Object barrier(Call& call) { return Object::of(ir::Stmt(ir::Barrier{to_scope(call["storage_scope"])}, call.span)); }

Object return_value(Call& call) {
  return Object::of(ir::Stmt(ir::Return{call.has("value") ? call.expr("value") : ir::Expr()}, call.span));
}

Object jump(Call& call) { return Object::of(ir::Stmt(ir::Jump{call.detail<bool>()}, call.span)); }

Object comm_reducer(Call& call) {
  ir::Reducer reducer{.identity = call.exprs("identity")};
  const auto* lambda = call["combiner"].as<Closure>();
  Arguments arguments;
  for (std::vector<ir::Var>* side : {&reducer.lhs, &reducer.rhs}) {
    for (const ir::Expr& identity : reducer.identity) {
      const size_t at = arguments.positional.size();
      const bool is_named = lambda && at < Def(*lambda->node).parameters.children.size();
      const std::string_view name = is_named               ? lambda->tree->text(Def(*lambda->node).parameters[at][0])
                                    : side == &reducer.lhs ? "x"
                                                           : "y";
      arguments.positional.emplace_back(side->emplace_back(std::string(name), identity.dtype(), call.span));
    }
  }
  const Objects results = to_list(call.interpreter.call(call["combiner"], std::move(arguments), call.span));
  if (results.size() != reducer.identity.size() || results.empty()) {
    throw Error(
        cat("this combiner gives ", results.size(), " values, and has ", reducer.identity.size(), " identities"));
  }
  for (const Object& result : results) {
    reducer.results.push_back(ir::cast(reducer.identity[reducer.results.size()].dtype(), to_expr(result, call.span)));
  }
  return Object::of(std::move(reducer));
}

ir::Expr destination_of(const Call& call, const Object& given) {
  const ir::Expr place = to_operand(given, call.span);
  if (const auto* load = place.as<ir::Load>()) return ir::address_of(load->buffer, load->indices, place.span());
  if (place.as<ir::Address>()) return place;
  const ir::Buffer buffer = call.builder().buffer_of(place.as_var());
  if (!buffer) refuse("an element of a buffer for the result", given);
  return ir::address_of(buffer, ir::Exprs(buffer->shape.size(), ir::integer(0)), call.span);
}

Object allreduce(Call& call) {
  const ir::Reducer* reducer = call.builder().reducer();
  if (!reducer) {
    throw Error("T.tvm_thread_allreduce needs a combiner")
        .help("put it under `with T.attr(T.comm_reducer(...), \"reduce_scope\", 0):`");
  }
  const size_t count = reducer->results.size();
  if (to_integer(call["count"]) != std::ssize(reducer->results) || call.rest.size() < 2 * count + 1) {
    throw Error(cat("the combiner has ", count, " values, so this takes ", count,
                    ", that many values, a condition, that many results, and the threads"));
  }
  ir::Allreduce reduce{*reducer, {}, to_condition(call.rest[count], call.span), {}, {}};
  for (size_t at = 0; at < count; ++at) {
    reduce.values.push_back(ir::cast(reducer->results[at].dtype(), to_expr(call.rest[at], call.span)));
    reduce.destinations.push_back(destination_of(call, call.rest[count + 1 + at]));
  }
  for (const ir::Expr& thread : call.operands(2 * count + 1)) {
    // TVM writes 0 for an axis of one thread.
    if (!ir::is_integer(thread, 0)) reduce.threads.push_back(to_var(thread));
  }
  return Object::of(ir::Stmt(std::move(reduce), call.span));
}

}  // namespace

void add_statements(Table& table) {
  table.add("T.func_attr", "attrs", func_attr);
  table.add("I.module_attrs", "attrs allow_overwrite?", module_attrs);
  table.add("T.target", "target_config host?", target);
  table.add("T.index_map", "mapping inverse_index_map? index_dtype?", [](Call& call) { return call["mapping"]; });
  table.add("T.attr", "node attr_key? value?", attr);
  table.add("T.env_thread", "thread_tag dtype?", [](Call& call) -> Object {
    return thread_variable(call, call["thread_tag"], call.dtype("dtype", dtypes::i32));
  });
  table.add("T.launch_thread", "thread extent", launch_thread);
  table.add("T.iter_var", "v dom? iter_type? thread_tag?", iter_var);
  for (const char* name : {"T.bind", "T.Bind", "T.LetStmt"}) table.add(name, "value type_annotation? var?", bind);
  table.add("T.evaluate", "value", evaluate);
  table.add("T.Assert", "condition message error_kind?", assertion);
  table.add("T.static_assert", "condition message?", static_assertion);
  table.add("T.tvm_storage_sync", "storage_scope is_load? num_blocks? dtype?", barrier);
  for (const char* name : {"T.ret", "T.Return", "T.thread_return"}) table.add(name, "value? dtype?", return_value);
  table.add("T.break_loop", "", jump, 1);
  table.add("T.continue_loop", "", jump, 0);
  table.add("T.comm_reducer", "combiner identity", comm_reducer);
  table.add("T.tvm_thread_allreduce", "count * dtype?", allreduce);
}

}  // namespace stratir::script
