#include "lower/flatten.h"

#include <numeric>
#include <unordered_map>

#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/layout.h"

namespace stratir::lower {
namespace {

using namespace ir;

bool is_flat(const Buffer& buffer) {
  return buffer->shape.size() == 1 && buffer->strides.empty() && !buffer->dtype.is_vector();
}

Buffer flat_form(const Buffer& buffer) {
  BufferFields fields = *buffer;
  // Sizes that each fit in 32 bits may have a product that does not.
  for (Expr& extent : fields.shape) {
    if (!extent.as<IntLiteral>()) extent = cast(dtypes::i64, extent);
  }
  const int lanes = buffer->dtype.lanes;
  fields.shape = {product({flat_size(Buffer(fields)), integer(lanes)})};
  fields.strides.clear();
  fields.dtype = buffer->dtype.scalar();
  fields.elem_offset = buffer->elem_offset * lanes;
  fields.offset_factor *= lanes;
  return Buffer(std::move(fields));
}

/// The scalars that make up the vectors of `lanes` at `index`.
Expr scalar_indices(const Expr& index, int lanes) {
  const int count = index.dtype().lanes;
  const auto* steps = index.as<Ramp>();
  if (count == 1 || (steps && is_integer(steps->stride, 1)))
    return ramp(lane_of(index, 0) * lanes, integer(1), count * lanes);
  Shuffle all{{}, std::vector<int>(static_cast<size_t>(count) * lanes)};
  for (int lane = 0; lane < count; ++lane) all.vectors.push_back(scalar_indices(lane_of(index, lane), lanes));
  std::iota(all.indices.begin(), all.indices.end(), 0);
  return Expr(std::move(all), index.span());
}

class Flattener final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  Stmt run(const Function& function) {
    const Stmt body = rewrite(function.body);
    Stmts items;
    for (const Param& param : function.params) {
      if (flat_.contains(param.buffer)) items.emplace_back(View{flat_.at(param.buffer)}, param.buffer->span);
    }
    items.push_back(body);
    return sequence(std::move(items));
  }

 private:
  Expr visit(const Expr& before) override {
    if (!before.reads_memory() && !before.dtype().is_handle() && !before.as<Call>()) return before;
    Expr expr = descend(before);
    if (expr.as<Load>()) return flattened<Load>(expr);
    return expr.as<Address>() ? flattened<Address>(expr) : expr;
  }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    if (const auto* allocate = stmt.as<Allocate>(); allocate && !is_flat(allocate->buffer)) {
      return Stmt(Allocate{flat(allocate->buffer), allocate->annotations}, stmt.span());
    }
    if (const auto* view = stmt.as<View>(); view && !is_flat(view->buffer))
      return Stmt(View{flat(view->buffer)}, stmt.span());
    return stmt.as<Store>() ? flattened<Store>(stmt) : stmt;
  }

  template <class Fields, class Node>
  Node flattened(const Node& node) {
    if (is_flat(node.template get<Fields>().buffer)) return node;
    Fields access = node.template get<Fields>();
    const int lanes = access.buffer->dtype.lanes;
    Expr index = flat_index(access.buffer, access.indices);
    access.buffer = flat(access.buffer);
    if (as_integer(access.buffer->shape[0]) > INT32_MAX)
      index = cast(dtypes::i64.with_lanes(index.dtype().lanes), index);
    index = analyzer().simplify_index(index);
    if (lanes > 1) index = std::is_same_v<Fields, Address> ? index * lanes : scalar_indices(index, lanes);
    access.indices = {index};
    return Node(std::move(access), node.span());
  }

  const Buffer& flat(const Buffer& buffer) {
    Buffer& found = flat_[buffer];
    if (!found) found = flat_form(buffer);
    return found;
  }

  std::unordered_map<Buffer, Buffer> flat_;
};

}  // namespace

Function flatten_buffers(const Function& function) {
  arith::Analyzer analyzer(function);
  return function.with_body(Flattener(analyzer).run(function));
}

}  // namespace stratir::lower
