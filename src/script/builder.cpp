#include "script/builder.h"

#include <algorithm>

#include "arith/access_regions.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/sharing.h"
#include "script/limits.h"
#include "support/error.h"

namespace stratir::script {
namespace {

/// Whether `view` says no more than that the memory of `owner` has a shape.
bool only_shapes(const ir::Buffer& view, const ir::Buffer& owner) {
  const auto is_size = [](const ir::Expr& size) { return !size.reads_memory(); };
  return view->data == owner->data && view->dtype == owner->dtype && view->strides.empty() &&
         ir::is_integer(view->elem_offset, 0) && std::all_of(view->shape.begin(), view->shape.end(), is_size) &&
         ir::equal(ir::product(view->shape), ir::product(owner->shape));
}

/// Whether a region depends on a value or a buffer that `body` defines, which means nothing outside it.
bool names_inner(const std::vector<ir::Region>& regions, const ir::Stmt& body) {
  std::unordered_set<ir::Var> inner;
  for (const ir::Stmt& item : ir::items_of(body)) {
    if (const auto* let = item.as<ir::Let>()) inner.insert(let->var);
    if (const auto* allocate = item.as<ir::Allocate>()) inner.insert(allocate->buffer->data);
  }
  const auto is_inner = [&](const ir::Expr& part) {
    return inner.contains(part.as<ir::Load>() ? part.get<ir::Load>().buffer->data : part.as_var());
  };
  return !inner.empty() && std::any_of(regions.begin(), regions.end(), [&](const ir::Region& region) {
    return std::any_of(region.ranges.begin(), region.ranges.end(), [&](const ir::Range& range) {
      return ir::any_expr(range.min, is_inner) || ir::any_expr(range.extent, is_inner);
    });
  });
}

}  // namespace

FunctionBuilder::FunctionBuilder(ir::Function header) : function_(std::move(header)) { push(Frame::Kind::branch, {}); }

ir::Function FunctionBuilder::finish() {
  close_to(1);
  ir::Stmt body = with_root(ir::sequence(std::move(frames_[0].items)));
  const auto is_matched = [&](const ir::Expr& expr) {
    return expr.as<ir::Variable>() && matched_handles_.contains(expr.as_var());
  };
  if (!matched_handles_.empty() && ir::any_expr(body, is_matched)) body = ir::substitute(body, matched_handles_);
  function_.body = defines_twice_ ? ir::renew_definitions(body) : body;
  return std::move(function_);
}

ir::Stmt FunctionBuilder::with_root(const ir::Stmt& body) {
  if (root_buffers_.empty()) {
    if (!has_blocks_) return body;
    if (const auto* block = body.as<ir::Block>(); block && block->axes.empty() && as_root_) return as_root_;
  }
  return ir::Stmt(ir::Block{.name = "root", .buffers = std::move(root_buffers_), .body = body}, function_.span);
}

ir::Expr FunctionBuilder::returned(const ir::Expr& value) {
  DType& type = function_.return_type;
  if (type.is_void()) {
    type = value.dtype();
    infers_return_type_ = true;
  }
  if (infers_return_type_ && type != value.dtype()) {
    throw Error(cat("this returns ", value.dtype(), ", and an earlier line returns ", type))
        .help("give the function its type, as in `-> T.float32`");
  }
  return ir::cast(type, value);
}

void FunctionBuilder::emit(ir::Stmt stmt) {
  if (!stmt) return;
  ++progress_;
  if (const auto* result = stmt.as<ir::Return>(); result && result->value) {
    stmt = ir::Stmt(ir::Return{returned(result->value)}, stmt.span());
  }
  stmt = ir::name_repeated_parts(stmt);
  for (const ir::Stmt& item : ir::items_of(stmt)) {
    ir::for_each_child(item, [](const ir::Expr& expr) { ir::check_expression_size(expr); }, {});
  }
  frames_.back().items.push_back(std::move(stmt));
}

FunctionBuilder::Frame& FunctionBuilder::push(Frame::Kind kind, const Span& span) {
  if (frames_.size() > max_nesting) {
    throw Error(span, cat("loops, blocks and attributes are nested too deeply: the limit is ", max_nesting, " levels"));
  }
  ++progress_;
  return frames_.emplace_back(Frame{kind, span});
}

void FunctionBuilder::scope(FunctionRef<void()> fill) {
  const size_t depth = frames_.size();
  fill();
  close_to(depth);
}

ir::Stmt FunctionBuilder::collect(FunctionRef<void()> fill) {
  push(Frame::Kind::branch, {});
  scope(fill);
  ir::Stmt body = ir::sequence(std::move(frames_.back().items));
  frames_.pop_back();
  return body;
}

void FunctionBuilder::close_to(size_t depth) {
  while (frames_.size() > depth) {
    Frame frame = std::move(frames_.back());
    frames_.pop_back();
    emit(closed(frame));
  }
}

ir::Stmt FunctionBuilder::closed(Frame& frame) {
  ir::Stmt body = ir::sequence(std::move(frame.items));
  switch (frame.kind) {
    case Frame::Kind::reducer:
    case Frame::Kind::branch:
      return body;
    case Frame::Kind::attribute:
      frame.attribute.body = std::move(body);
      return ir::Stmt(std::move(frame.attribute), frame.span);
    case Frame::Kind::loop:
      frame.loop.body = std::move(body);
      return ir::Stmt(std::move(frame.loop), frame.span);
    case Frame::Kind::init:
      block("T.init").block.init = std::move(body);
      return {};
    case Frame::Kind::block:
      frame.open.block.body = std::move(body);
      return closed_block(frame.open, frame.span);
  }
  STRATIR_UNREACHABLE();
}

ir::Stmt FunctionBuilder::closed_block(OpenBlock& open, const Span& span) {
  has_blocks_ = true;
  if (frames_.size() == 1 && open.block.axes.empty()) as_root_ = ir::Stmt(open.block, span);
  open.has_reads = open.has_reads && !names_inner(open.block.reads, open.block.body);
  open.has_writes = open.has_writes && !names_inner(open.block.writes, open.block.body);
  if (!open.has_reads || !open.has_writes) {
    arith::AccessRegions regions =
        arith::infer_regions(open.block, [&](const ir::Var& data) { return buffer_of(data); });
    if (!open.has_reads) open.block.reads = std::move(regions.reads);
    if (!open.has_writes) open.block.writes = std::move(regions.writes);
  }
  return ir::Stmt(std::move(open.block), span);
}

void FunctionBuilder::open_loop(ir::For loop, const Span& span) {
  push(Frame::Kind::loop, span).loop = std::move(loop);
}

void FunctionBuilder::open_attribute(ir::Attribute attribute, const Span& span) {
  push(Frame::Kind::attribute, span).attribute = std::move(attribute);
}

void FunctionBuilder::open_reducer(ir::Reducer reducer, const Span& span) {
  push(Frame::Kind::reducer, span).reducer = std::move(reducer);
}

void FunctionBuilder::open_block(std::string name, const Span& span) {
  push(Frame::Kind::block, span).open.block.name = std::move(name);
}

void FunctionBuilder::open_init(const Span& span) {
  if (block("T.init").block.init) throw Error(span, "this block has a T.init already");
  push(Frame::Kind::init, span);
}

bool FunctionBuilder::in_block() const {
  return std::any_of(frames_.begin(), frames_.end(),
                     [](const Frame& frame) { return frame.kind == Frame::Kind::block; });
}

FunctionBuilder::OpenBlock& FunctionBuilder::block(std::string_view what) {
  auto frame = frames_.rbegin();
  while (frame->kind == Frame::Kind::attribute || frame->kind == Frame::Kind::reducer) ++frame;
  if (frame->kind == Frame::Kind::block) return frame->open;
  throw Error(cat(what, " must stand directly in a block")).help("put it under `with T.sblock(\"name\"):`");
}

std::optional<ir::Range> FunctionBuilder::range_of(const ir::Var& var) const {
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    if (frame->kind == Frame::Kind::loop && frame->loop.var == var)
      return ir::Range{frame->loop.min, frame->loop.extent};
    for (const ir::BlockAxis& axis : frame->open.block.axes) {
      if (axis.var == var) return axis.domain;
    }
  }
  return {};
}

const ir::Reducer* FunctionBuilder::reducer() const {
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    if (frame->kind == Frame::Kind::reducer) return &frame->reducer;
  }
  return nullptr;
}

void FunctionBuilder::remember(const ir::Buffer& buffer) { buffers_.try_emplace(buffer->data, buffer); }

ir::Buffer FunctionBuilder::buffer_of(const ir::Var& data) const {
  const auto found = buffers_.find(data);
  return found == buffers_.end() ? ir::Buffer() : found->second;
}

void FunctionBuilder::add_parameter(ir::Param param) {
  if (param.buffer) remember(param.buffer);
  waiting_views_.erase(param.var);
  parameters_[param.var] = function_.params.size();
  function_.params.push_back(std::move(param));
}

void FunctionBuilder::match_parameter(const ir::Var& handle, const ir::Buffer& buffer) {
  const auto found = parameters_.find(handle);
  if (found == parameters_.end() || !handle.dtype().is_handle()) {
    throw Error(cat("T.match_buffer takes a T.handle parameter or a region, and '", handle->name, "' is neither"))
        .help("use T.decl_buffer(shape, dtype, data=pointer) for any other pointer");
  }
  const size_t index = found->second;
  if (function_.params[index].buffer) throw Error(cat("'", handle->name, "' has been given a shape already"));
  function_.params[index] = {buffer->data, buffer};
  parameters_[buffer->data] = index;
  if (handle != buffer->data) matched_handles_[handle] = buffer->data;
  waiting_views_.erase(buffer->data);
  remember(buffer);
}

void FunctionBuilder::reshape_parameter(const ir::Buffer& flat, const ir::Buffer& shaped, const Span& span) {
  const auto found = parameters_.find(flat->data);
  if (found == parameters_.end() || function_.params[found->second].buffer != flat) {
    throw Error(cat("'", flat->name, "' is not a parameter"));
  }
  function_.params[found->second].buffer = shaped;
  declare_view(flat, span);
}

void FunctionBuilder::add_match(ir::Match match) {
  remember(match.buffer);
  waiting_views_.erase(match.buffer->data);
  block("T.match_buffer of a region").block.matches.push_back(std::move(match));
}

void FunctionBuilder::add_block_buffer(const ir::Buffer& buffer) {
  remember(buffer);
  const auto is_block = [](const Frame& frame) { return frame.kind == Frame::Kind::block; };
  const auto nearest = std::find_if(frames_.rbegin(), frames_.rend(), is_block);
  (nearest == frames_.rend() ? root_buffers_ : nearest->open.block.buffers).push_back(buffer);
}

void FunctionBuilder::allocate(const ir::Buffer& buffer, Dict annotations, const Span& span) {
  remember(buffer);
  emit(ir::Stmt(ir::Allocate{buffer, std::move(annotations)}, span));
  define(buffer->data);
}

void FunctionBuilder::allocate_pointer(const ir::Buffer& buffer, Dict annotations, const Span& span) {
  allocate(buffer, std::move(annotations), span);
  bare_pointer_ = frames_.back().items.back();
}

void FunctionBuilder::declare_view(const ir::Buffer& buffer, const Span& span) {
  ir::Stmts& items = frames_.back().items;
  if (bare_pointer_ && !items.empty() && items.back().same_as(bare_pointer_)) {
    const auto& pointer = bare_pointer_.get<ir::Allocate>();
    if (only_shapes(buffer, pointer.buffer)) {
      items.back() = ir::Stmt(ir::Allocate{buffer, pointer.annotations}, span);
      buffers_[buffer->data] = buffer;
      ++progress_;
      return;
    }
  }
  remember(buffer);
  emit(ir::Stmt(ir::View{buffer}, span));
}

void FunctionBuilder::declare_view_when_bound(const ir::Buffer& buffer, const Span& span) {
  const auto waiting = waiting_views_.find(buffer->data);
  if (waiting == waiting_views_.end()) return declare_view(buffer, span);
  waiting->second.emplace_back(ir::View{buffer}, span);
}

void FunctionBuilder::announce(const ir::Var& var) {
  if (var.dtype().is_handle()) waiting_views_[var];
}

void FunctionBuilder::define(const ir::Var& var) {
  if (!defined_.insert(var).second) defines_twice_ = true;
  if (auto waiting = waiting_views_.extract(var)) {
    for (ir::Stmt& view : waiting.mapped()) emit(std::move(view));
  }
}

void FunctionBuilder::bind(const ir::Var& var, const ir::Expr& value, const Span& span) {
  if (value.dtype().is_void()) throw Error(span, cat("'", var->name, "' is given something that has no value"));
  emit(ir::Stmt(ir::Let{var, ir::cast(var.dtype(), value, span)}, span));
  define(var);
}

void FunctionBuilder::launch_thread(const ir::Var& var, const ir::Expr& extent, const Span& span) {
  const auto found = threads_.find(var);
  if (found == threads_.end()) {
    throw Error(span, cat("'", var->name, "' is not a thread axis"))
        .help("declare it with T.env_thread(\"threadIdx.x\")");
  }
  define(var);
  const ir::Expr zero = ir::constant(var.dtype(), 0);
  open_loop({var,
             zero,
             ir::as_integer(extent).value_or(0) < 0 ? zero : ir::cast(var.dtype(), extent),
             {},
             ir::LoopKind::thread,
             found->second},
            span);
}

}  // namespace stratir::script
