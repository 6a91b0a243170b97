#include <algorithm>
#include <utility>

#include "ir/async_copies.h"
#include "ir/build.h"
#include "sim/compiler.h"
#include "support/numbers.h"

namespace stratir::sim {
namespace {

using ir::BinaryOp;

void add_once(std::vector<int>& list, int item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

}  // namespace

Compiler::Pointer Compiler::pointer(const ir::Expr& expr) {
  if (expr.as_var() && expr.dtype().is_handle()) return binding_of(expr.as_var(), expr.span()).pointer;
  if (const auto* element = expr.as<ir::Address>()) {
    Regs indices;
    for (const ir::Expr& each : element->indices) indices.push_back(index(each));
    return address(layout_of(element->buffer), indices);
  }
  if (const auto* cast = expr.as<ir::Cast>()) return pointer(cast->value);
  if (is_call_of(expr, ir::Intrinsic::reinterpret)) return pointer(expr.get<ir::Call>().args[0]);
  if (is_call_of(expr, ir::Intrinsic::access_ptr)) {
    const ir::Exprs& args = expr.get<ir::Call>().args;
    const Pointer data = pointer(args[1]);
    return {data.storage, as_.add(data.offset, as_.multiply(index(args[2]), as_.constant(args[0].dtype().bytes())))};
  }
  if (const auto* select = expr.as<ir::Select>()) {
    const Pointer a = pointer(select->if_true);
    const Pointer b = pointer(select->if_false);
    if (a.storage == b.storage) return {a.storage, as_.select(scalar(select->condition), a.offset, b.offset)};
  }
  throw Error(expr.span(), "the simulator cannot tell which buffer this points into");
}

Compiler::Layout Compiler::lay_out(const ir::Buffer& buffer) {
  const Reg element = as_.constant(buffer->dtype.bytes());
  Layout layout{.start = binding_of(buffer->data, buffer->span).pointer};
  layout.start.offset = as_.add(layout.start.offset, as_.multiply(index(buffer->elem_offset), element));
  for (const ir::Expr& extent : buffer->shape) layout.shape.push_back(index(extent));
  layout.strides.resize(layout.shape.size());
  Reg dense = element;
  for (size_t axis = layout.shape.size(); axis-- > 0;) {
    layout.strides[axis] = buffer->strides.empty() ? dense : as_.multiply(index(buffer->strides[axis]), element);
    if (axis > 0) dense = as_.multiply(dense, layout.shape[axis]);
  }
  return layout;
}

Compiler::Layout Compiler::layout_of(const ir::Buffer& buffer) {
  const auto found = frame_->layouts.find(buffer);
  return found != frame_->layouts.end() ? found->second : lay_out(buffer);
}

Reg Compiler::bytes_of(const Layout& layout, DType dtype) {
  Regs last;
  Reg is_empty;
  for (const Reg extent : layout.shape) {
    last.push_back(as_.add(extent, as_.constant(-1)));
    is_empty = as_.binary(BinaryOp::bit_or, dtypes::u8, is_empty, as_.binary(BinaryOp::le, dtypes::i64, extent, {}));
  }
  return as_.select(is_empty, {}, as_.add(address(layout, last).offset, as_.constant(dtype.bytes())));
}

Compiler::Pointer Compiler::address(const Layout& layout, const Regs& indices) {
  Pointer result = layout.start;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    result.offset = as_.add(result.offset, as_.multiply(indices[axis], layout.strides[axis]));
  }
  return result;
}

int Compiler::add_storage(Storage storage) {
  program_.storages.push_back(std::move(storage));
  usages_.push_back({.declared_in = context_.region, .declared_under = context_.under});
  return static_cast<int>(usages_.size()) - 1;
}

void Compiler::allocate(const ir::Buffer& buffer, bool is_arena, bool is_movable) {
  const int storage = add_storage({.name = buffer->name, .scope = buffer->scope, .is_arena = is_arena});
  usages_[storage].is_movable = is_movable;
  frame_->bindings[buffer->data] = {.pointer = {storage}, .in_kernel = context_.in_kernel};
  const Layout& layout = frame_->layouts[buffer] = lay_out(buffer);
  const Reg bytes = bytes_of(layout, buffer->dtype);
  as_.require(bytes, buffer->span);
  as_.emit({.op = Op::allocate, .a = bytes, .number = storage, .site = as_.site({buffer->span})});
}

void Compiler::view(const ir::Buffer& buffer) {
  Layout& layout = frame_->layouts[buffer] = lay_out(buffer);
  if (program_.storages[layout.start.storage].is_arena) layout.tenant = ++tenants_;
}

void Compiler::match(const ir::Match& match) {
  const ir::Buffer& buffer = match.buffer;
  const Layout parent = layout_of(match.source.buffer);
  const Reg element = as_.constant(buffer->dtype.bytes());
  const auto define = [&](const ir::Expr& expr, FunctionRef<Reg()> value) {
    const ir::Var var = expr.as_var();
    if (var && !frame_->bindings.contains(var)) frame_->bindings[var] = {{value()}, {}, context_.in_kernel};
  };
  const auto elements_in = [&](Reg bytes) { return as_.binary(BinaryOp::floor_div, dtypes::i64, bytes, element); };

  Layout layout{.tenant = parent.tenant, .parent = match.source.buffer};
  for (const ir::Range& range : match.source.ranges) layout.corner.push_back(index(range.min));
  layout.start = address(parent, layout.corner);
  if (buffer->shape.size() > parent.shape.size()) {
    throw Error(buffer->span, cat("'", buffer->name, "' has more axes than the region that it matches"));
  }
  const size_t dropped = parent.shape.size() - buffer->shape.size();
  for (size_t axis = 0; axis < buffer->shape.size(); ++axis) {
    define(buffer->shape[axis], [&] { return index(match.source.ranges[dropped + axis].extent); });
    layout.shape.push_back(index(buffer->shape[axis]));
    layout.strides.push_back(parent.strides[dropped + axis]);
    if (!buffer->strides.empty()) define(buffer->strides[axis], [&] { return elements_in(layout.strides.back()); });
  }
  const auto minus = [&](Reg bytes) { return as_.binary(BinaryOp::sub, dtypes::i64, layout.start.offset, bytes); };
  define(buffer->elem_offset, [&] { return elements_in(minus(pointer(match.source.buffer->data).offset)); });
  const Reg data = minus(as_.multiply(index(buffer->elem_offset), element));
  frame_->bindings[buffer->data] = {.pointer = {layout.start.storage, data}, .in_kernel = context_.in_kernel};
  frame_->layouts[buffer] = std::move(layout);
}

Compiler::Element Compiler::add_access(Access access, int site) {
  Storage& storage = program_.storages[access.storage];
  storage.cell_bytes = std::min(storage.cell_bytes, access.dtype.bytes());
  Usage& usage = usages_[access.storage];
  usage.always_under &= context_.under;
  if (usage.first_region == -2) usage.first_region = context_.region;
  usage.in_several_regions |= usage.first_region != context_.region;

  Reg offset = as_.make(access.base.varying, access.base.axes);
  for (const auto& [index, extent, stride] : access.dimensions) {
    offset.varying |= index.varying || extent.varying || stride.varying;
    offset.axes |= index.axes;
  }
  const auto number = static_cast<int32_t>(program_.accesses.size());
  program_.accesses.push_back(std::move(access));
  as_.emit({.op = Op::locate, .out = offset, .number = number, .site = site});
  return {number, site, offset};
}

Compiler::Element Compiler::locate(const ir::Buffer& buffer, const Regs& indices, int part, const Span& span) {
  if (buffer->dtype.is_handle()) throw Error(span, "the simulator cannot keep pointers in a buffer");
  const Layout layout = layout_of(buffer);
  const DType dtype = buffer->dtype.scalar();
  Access access{layout.start.storage, dtype, as_.add(layout.start.offset, as_.constant(int64_t{part} * dtype.bytes()))};
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    access.dimensions.push_back({indices[axis], layout.shape[axis], layout.strides[axis]});
  }
  const Element element = add_access(std::move(access), as_.site({span, buffer->name, layout.tenant}, buffer.node()));
  if (layout.parent) {
    Regs outer = layout.corner;
    const size_t dropped = outer.size() - indices.size();
    for (size_t axis = 0; axis < indices.size(); ++axis)
      outer[dropped + axis] = as_.add(outer[dropped + axis], indices[axis]);
    locate(layout.parent, outer, 0, span);
  }
  return element;
}

Compiler::Element Compiler::locate(const ir::Buffer& buffer, const ir::Exprs& indices, int lane, bool whole,
                                   const Span& span) {
  const int parts = buffer->dtype.lanes;
  Regs values;
  for (const ir::Expr& each : indices) values.push_back(index(each, lane / parts));
  const Element element = locate(buffer, values, lane % parts, span);

  const auto* ramp = indices.empty() ? nullptr : indices.back().as<ir::Ramp>();
  const bool is_dense_ramp = parts == 1 && whole && ramp && ir::is_integer(ramp->stride, 1);
  const int bytes = buffer->dtype.bytes() * (is_dense_ramp ? ramp->lanes : 1);
  if (context_.in_kernel && lane == 0 && (is_dense_ramp || parts > 1) && is_power_of_two(bytes)) {
    // A thread's own array lives in registers, which need no alignment.
    if (owner_of(program_.storages[program_.accesses[element.access].storage].scope) != ir::Owner::thread) {
      as_.emit({Op::aligned,
                {},
                element.offset,
                as_.constant(std::min(bytes, widest_access)),
                as_.constant(is_dense_ramp ? 1 : 0),
                element.access,
                element.site});
    }
  }
  return element;
}

Compiler::Element Compiler::locate(const ir::Expr& address, DType dtype, int lane, const Span& span) {
  if (const auto* element = address.as<ir::Address>(); element && !dtype.is_vector()) {
    if (element->buffer->dtype == dtype) return locate(element->buffer, element->indices, 0, false, span);
  }
  const Pointer target = pointer(address);
  const Reg offset = as_.add(target.offset, as_.constant(int64_t{lane} * dtype.scalar().bytes()));
  return add_access({target.storage, dtype.scalar(), offset}, as_.site({span, program_.storages[target.storage].name}));
}

Reg Compiler::read(const Element& element, Op op, Reg b, Reg c) {
  const int storage = program_.accesses[element.access].storage;
  const ir::Owner owner = owner_of(program_.storages[storage].scope);
  const Axes declared_under = owner == ir::Owner::block ? 0 : usages_[storage].declared_under;
  const bool has_copies = owner >= ir::Owner::warp || (declared_under & ~block_axes) != 0;
  // Whether each virtual thread has a copy is not settled yet, so assume that it may.
  const Axes axes = element.offset.axes | (has_copies ? context_.under & virtual_axes : 0);
  Reg out = as_.make(context_.in_kernel && (element.offset.varying || has_copies || op == Op::atomic), axes);
  out.is_data = true;
  as_.emit({op, out, element.offset, b, c, element.access, element.site});
  return out;
}

void Compiler::note_write(int storage) {
  if (context_.region < 0) return;
  Region& region = program_.regions[context_.region];
  const ir::Owner owner = owner_of(program_.storages[storage].scope);
  const bool is_outer = usages_[storage].declared_in != context_.region;
  if (context_.in_kernel ? owner != ir::Owner::thread : is_outer) add_once(region.watched, storage);
  if (context_.in_kernel && is_outer && owner != ir::Owner::grid) add_once(region.borrowed, storage);
}

void Compiler::write(const Element& element, Reg value) {
  Access& access = program_.accesses[element.access];
  note_write(access.storage);
  usages_[access.storage].not_indexed_by |= context_.under & virtual_axes & ~element.offset.axes;
  const ir::Owner owner = owner_of(program_.storages[access.storage].scope);
  if (owner >= ir::Owner::warp && access.storage < context_.first_storage_of_reduction) {
    access.across = context_.reduced & ~(owner == ir::Owner::warp ? bit_of(ir::ThreadAxis::thread_x) : 0);
  }
  as_.emit({Op::store, {}, element.offset, value, {}, element.access, element.site});
}

Reg Compiler::load(const ir::Expr& expr, int lane) {
  const auto& load = expr.get<ir::Load>();
  const auto value = [&] {
    const Element element = locate(load.buffer, load.indices, lane, !load.predicate, expr.span());
    probe_lane(element, load.indices, load.buffer->dtype.lanes, lane, !load.predicate, false);
    return read(element, Op::load);
  };
  if (!load.predicate) return value();
  const Reg wanted = scalar(load.predicate, lane * load.predicate.dtype().lanes / expr.dtype().lanes);
  return as_.select(wanted, guarded(wanted, true, value), {});
}

Axes Compiler::repeating_axes(int storage) const {
  if (!context_.in_kernel) return 0;
  const ir::Owner owner = owner_of(program_.storages[storage].scope);
  Axes shared_along = virtual_axes;
  if (owner == ir::Owner::warp) shared_along |= bit_of(ir::ThreadAxis::thread_x);
  if (owner <= ir::Owner::block) shared_along |= thread_axes;
  if (owner == ir::Owner::grid && usages_[storage].declared_in != context_.region) shared_along |= block_axes;
  return shared_along & ~context_.under;
}

void Compiler::emit_once(int storage, Code stores) {
  const Axes axes = repeating_axes(storage);
  if (axes == 0) return as_.emit(std::move(stores));
  as_.emit({.op = Op::once, .number = axes, .body = std::move(stores)});
}

Reg Compiler::atomic(const ir::Expr& expr, ir::Intrinsic intrinsic, int lane) {
  const ir::Exprs& args = expr.get<ir::Call>().args;
  const auto* target = args[0].as<ir::Address>();
  const DType given = args.back().dtype();
  const DType dtype = target ? target->buffer->dtype.with_lanes(given.lanes) : given;
  const auto operand = [&](const ir::Expr& arg) {
    return as_.convert(arg.dtype().scalar(), dtype.scalar(), scalar(arg, lane), arg.span());
  };
  const Reg b = operand(args[1]);
  const Reg c = args.size() > 2 ? operand(args[2]) : Reg{};
  const Element element = locate(args[0], dtype, lane, expr.span());
  Access& access = program_.accesses[element.access];
  access.atomic = intrinsic;
  access.across = repeating_axes(access.storage);
  note_write(access.storage);
  probe_access(element, access.dtype.bytes(), true);
  const Reg old = read(element, Op::atomic, b, c);
  return expr.dtype().is_void() ? old : as_.convert(dtype.scalar(), expr.dtype().scalar(), old, expr.span());
}

void Compiler::store(const ir::Stmt& stmt) {
  const auto& store = stmt.get<ir::Store>();
  if (is_call_of(store.value, ir::Intrinsic::undef)) return;
  const int lanes = store.value.dtype().lanes;
  const bool is_async = context_.in_kernel && is_async_copy(stmt) && source_of_copy(store);
  program_.has_async_copies |= is_async;
  Axes value_axes = context_.decided_by;
  Axes place_axes = 0;
  Code code = as_.capture([&] {
    // All lanes are read before any is written.
    Regs wanted(lanes, as_.constant(1));
    Regs values(lanes);
    std::vector<Element> elements(lanes);
    const auto where_wanted = [&](int lane, FunctionRef<Reg()> part) {
      return store.predicate ? guarded(wanted[lane], true, part) : part();
    };
    for (int lane = 0; lane < lanes; ++lane) {
      if (store.predicate) {
        wanted[lane] = scalar(store.predicate, lane * store.predicate.dtype().lanes / lanes);
        as_.require(wanted[lane], stmt.span());
      }
      values[lane] = scalar(store.value, lane);
      place_axes |= where_wanted(lane, [&] {
                      elements[lane] = locate(store.buffer, store.indices, lane, !store.predicate, stmt.span());
                      return elements[lane].offset;
                    }).axes;
      value_axes |= values[lane].axes;
    }
    for (int lane = 0; lane < lanes; ++lane) {
      where_wanted(lane, [&] {
        probe_lane(elements[lane], store.indices, store.buffer->dtype.lanes, lane, !store.predicate, true);
        program_.accesses[elements[lane].access].is_async = is_async;
        write(elements[lane], values[lane]);
        return Reg{};
      });
    }
  });
  // The virtual threads of a thread run one after another, so several can add to one place.
  const int storage = layout_of(store.buffer).start.storage;
  const bool has_copies = owner_of(program_.storages[storage].scope) != ir::Owner::block;
  const Axes own = has_copies ? usages_[storage].declared_under : 0;
  if (const Axes turns = value_axes & ~place_axes & ~own & context_.under & virtual_axes) {
    code = {Instruction{.op = Op::in_turn, .number = turns, .body = std::move(code)}};
  }
  emit_once(storage, std::move(code));
}

void Compiler::settle_storages() {
  for (size_t i = 0; i < usages_.size(); ++i) {
    const Usage& usage = usages_[i];
    const Axes virtual_copies = (usage.declared_under | (usage.always_under & usage.not_indexed_by)) & virtual_axes;
    Storage& storage = program_.storages[i];
    switch (owner_of(storage.scope)) {
      case ir::Owner::grid:
        storage.copies = usage.declared_under & ~block_axes;
        break;
      case ir::Owner::block:
        break;
      case ir::Owner::warp:
        storage.copies = virtual_copies | (thread_axes & ~bit_of(ir::ThreadAxis::thread_x));
        break;
      case ir::Owner::thread:
        storage.copies = virtual_copies | thread_axes;
        break;
    }
  }
  for (Region& region : program_.regions) {
    if (region.exit >= 0) continue;
    // A block's buffer that only one parallel loop uses is placed inside it, where each iteration has its own.
    std::erase_if(region.watched,
                  [&](int storage) { return usages_[storage].is_movable && !usages_[storage].in_several_regions; });
  }
}

}  // namespace stratir::sim
