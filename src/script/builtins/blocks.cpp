#include <algorithm>

#include "ir/printer.h"
#include "script/builtins/call.h"
#include "support/numbers.h"

/// Loops and blocks.
namespace stratir::script {
namespace {

using ir::AxisKind;
using ir::LoopKind;

DType wider(DType a, DType b) { return b.bits > a.bits ? b : a; }

/// A length that the ends' type cannot hold makes it an int64.
ir::Range constant_range(DType dtype, int64_t start, int64_t stop) {
  const Integer length = std::max<Integer>(Integer{stop} - start, INT64_MIN);
  if (length > INT64_MAX) throw Error("this range is too long: its length does not fit in 64 bits");
  if (length > highest_integer(dtype) || length < lowest_integer(dtype)) dtype = dtypes::i64;
  return {ir::constant(dtype, start), ir::constant(dtype, static_cast<int64_t>(length))};
}

/// Both ends get one type.
ir::Range range_between(const Object& start, const Object& stop, const Span& span) {
  ir::Expr last = to_size(stop, span);
  const bool from_zero = !start.expr() && (start.is_none() || ir::is_integer(to_size(start), 0));
  ir::Expr first = from_zero ? ir::constant(last.dtype(), 0) : to_size(start, span);
  if (first.has_effect())
    throw Error("the start of this range has an effect, which would happen twice").help("give it a name first");
  if (first.dtype().is_signed() != last.dtype().is_signed()) first = ir::cast(dtypes::i64, first);
  if (first.dtype() == dtypes::i64) last = ir::cast(dtypes::i64, last);
  ir::promote(first, last, span);
  const auto low = ir::as_integer(first);
  const auto high = ir::as_integer(last);
  if (low && high && first.dtype() != dtypes::u64) return constant_range(first.dtype(), *low, *high);
  const ir::Expr extent = extent_between(first, last);
  // An unsigned difference would wrap where the range is empty.
  const auto* sum = last.as<ir::Binary>();
  const bool may_wrap = first.dtype().is_unsigned() && !ir::is_integer(first, 0) && !(sum && sum->b.same_as(extent));
  return {first, may_wrap ? ir::max(first, last) - first : extent};
}

/// An extent, or a pair of a start and a stop.
ir::Range domain_of(const Object& domain, const Span& span) {
  const Objects ends = to_list(domain);
  if (ends.empty() || ends.size() > 2) refuse("an extent, or a start and a stop", domain);
  return range_between(ends.size() == 2 ? ends[0] : Object(), ends.back(), span);
}

Loops::Loop loop_over(const Call& call, ir::Range range) {
  const DType dtype = call.dtype("dtype", range.extent.dtype());
  if (!dtype.is_integer() || dtype.is_vector()) refuse("a type of integers", call["dtype"]);
  Loops::Loop loop{ir::cast(dtype, range.min), ir::cast(dtype, range.extent)};
  if (const ir::Expr step = call.has("step") ? call.size("step") : ir::Expr(); step && !ir::is_integer(step, 1)) {
    if (step.has_effect() || loop.extent.has_effect()) {
      throw Error("a bound of this loop has an effect, which would happen twice").help("give it a name first");
    }
    if (ir::is_integer(step, 0)) throw Error("the step of a loop must be positive");
    loop.step = ir::cast(dtype, step);
    loop.extent = ir::ceildiv(loop.extent, loop.step, call.span);
  }
  if (ir::as_integer(loop.extent).value_or(0) < 0) loop.extent = ir::constant(dtype, 0);
  return loop;
}

Object loop(Call& call) {
  const auto kind = call.detail<LoopKind>();
  // In `T.thread_binding(n, "threadIdx.x")` the tag stands in the place of the stop.
  const bool tag_is_second = kind == LoopKind::thread && call["stop"].as<std::string>() && !call.has("thread");
  const bool has_start = call.has("stop") && !tag_is_second;
  Loops::Loop made = loop_over(
      call, range_between(has_start ? call["start"] : Object(), call[has_start ? "stop" : "start"], call.span));
  made.kind = kind;
  made.annotations = to_dict(call["annotations"]);
  if (call.has("unroll") && truthy(call["unroll"])) made.kind = LoopKind::unrolled;
  if (kind == LoopKind::thread) {
    if (!tag_is_second && !call.has("thread"))
      throw Error("T.thread_binding needs its axis").help("add thread=\"threadIdx.x\" or the like");
    made.axis = ir::parse_thread_axis(to_text(call[tag_is_second ? "stop" : "thread"]));
  }
  return Object::of(Loops{{std::move(made)}});
}

Object grid(Call& call) {
  Loops nest{{}, true};
  for (const Object& extent : call.rest) nest.loops.push_back(loop_over(call, domain_of(extent, call.span)));
  return Object::of(std::move(nest));
}

void check_in_with(const Call& call) {
  if (!call.interpreter.in_with_header()) throw Error(cat(call.name(), " must follow `with`"));
}

Object block(Call& call) {
  check_in_with(call);
  call.builder().open_block(call.has("name") ? to_text(call["name"]) : "", call.span);
  return {};
}

Object init(Call& call) {
  check_in_with(call);
  call.builder().open_init(call.span);
  return {};
}

ir::Var add_axis(const Call& call, size_t index, AxisKind kind, const ir::Range& domain, const ir::Expr& value) {
  const DType dtype = call.dtype("dtype", wider(domain.extent.dtype(), value.dtype()));
  if (!dtype.is_integer() || dtype.is_vector()) refuse("a type of integers", call["dtype"]);
  const ir::Var var(call.interpreter.target_name("v", index), dtype, call.span);
  call.builder().block("T.axis").block.axes.push_back(
      {var, kind, {ir::cast(dtype, domain.min), ir::cast(dtype, domain.extent)}, value});
  return var;
}

Object axis(Call& call) {
  return add_axis(call, 0, call.detail<AxisKind>(), domain_of(call["dom"], call.span), call.size("binding"));
}

Object remap(Call& call) {
  const std::string kinds = to_text(call["kinds"]);
  const ir::Exprs values = call.exprs("bindings");
  if (kinds.size() != values.size())
    throw Error(cat("T.axis.remap is given ", kinds.size(), " letters and ", values.size(), " loop variables"));
  if (kinds.find_first_not_of("SR") != std::string::npos)
    throw Error("each letter must be S for spatial or R for reduce");
  Objects axes;
  for (const ir::Expr& value : values) {
    const std::optional<ir::Range> domain = call.builder().range_of(to_size(value).as_var());
    if (!domain) {
      throw Error(cat("T.axis.remap takes the variables of loops around the block, and ", value, " is none"))
          .help("use T.axis.spatial(extent, value) or T.axis.reduce(extent, value)");
    }
    const AxisKind kind = kinds[axes.size()] == 'S' ? AxisKind::spatial : AxisKind::reduce;
    axes.emplace_back(add_axis(call, axes.size(), kind, *domain, value));
  }
  return axes.size() == 1 ? axes[0] : make_list(std::move(axes));
}

Object where(Call& call) {
  ir::Block& open = call.builder().block(call.name()).block;
  if (open.predicate) throw Error("this block has a T.where already").help("join the conditions with `and`");
  open.predicate = to_condition(call["predicate"], call.span);
  return {};
}

Object regions(Call& call) {
  FunctionBuilder::OpenBlock& open = call.builder().block(call.name());
  const bool writes = call.detail<bool>();
  if (std::exchange(writes ? open.has_writes : open.has_reads, true))
    throw Error(cat("this block has a ", call.name(), " already"));
  for (const Object& given : call.rest) {
    for (const Object& region : to_list(given))
      (writes ? open.block.writes : open.block.reads).push_back(to_region(region));
  }
  return {};
}

Object block_attr(Call& call) {
  Dict& annotations = call.builder().block(call.name()).block.annotations;
  const Dict given = to_dict(call["attrs"]);
  for (const Dict::Entry& entry : given) {
    // TVM's parser keeps this note to itself.
    if (!entry.key.ends_with(".script_parsing_detect_access")) annotations.set(entry.key, entry.value);
  }
  return {};
}

}  // namespace

void add_blocks(Table& table) {
  table.add("range", "start stop? step? annotations?", loop, LoopKind::serial);
  constexpr std::string_view bounds = "start stop? annotations? step? dtype?";
  table.add("T.serial", "start stop? annotations? step? dtype? unroll?", loop, LoopKind::serial);
  table.add("T.parallel", bounds, loop, LoopKind::parallel);
  table.add("T.vectorized", bounds, loop, LoopKind::vectorized);
  table.add("T.unroll", bounds, loop, LoopKind::unrolled);
  table.add("T.thread_binding", "start stop? thread? annotations?", loop, LoopKind::thread);
  table.add("T.grid", "* dtype?", grid);
  for (const char* name : {"T.Range", "I.Range"})
    table.add(name, "begin end", [](Call& call) { return make_list({call["begin"], call["end"]}); });

  for (const char* name : {"T.sblock", "T.block"}) table.add(name, "name? no_realize?", block);
  for (const char* name : {"T.sblock_attr", "T.block_attr"}) table.add(name, "attrs", block_attr);
  table.add("T.init", "", init);
  constexpr std::pair<const char*, AxisKind> axes[] = {
      {"spatial", AxisKind::spatial}, {"S", AxisKind::spatial}, {"reduce", AxisKind::reduce},
      {"R", AxisKind::reduce},        {"scan", AxisKind::scan}, {"opaque", AxisKind::opaque},
  };
  for (const auto& [name, kind] : axes) table.add(cat("T.axis.", name), "dom binding dtype?", axis, kind);
  table.add("T.axis.remap", "kinds bindings dtype?", remap);
  table.add("T.where", "predicate", where);
  table.add("T.reads", "*", regions, 0);
  table.add("T.writes", "*", regions, 1);
}

}  // namespace stratir::script
