#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/matrix.h"
#include "ir/rewrite.h"
#include "lower/matrices/places.h"
#include "lower/matrices/tensor_cores.h"

namespace stratir::lower {
namespace {

using namespace ir;

class MatrixAddresser final : public Rewriter {
 public:
  explicit MatrixAddresser(const Function& function) {
    for_each_stmt(function.body, [&](const Stmt& stmt) {
      if (!stmt.as<Block>()) return;
      for (const Match& match : stmt.get<Block>().matches) matches_[match.buffer->data] = &match;
    });
  }

 private:
  Expr visit(const Expr& expr) override {
    if (!is_fragment_call(expr)) return expr;
    Call call = expr.get<Call>();
    Exprs& args = call.args;
    switch (call.intrinsic) {
      case Intrinsic::load_matrix_sync:
      case Intrinsic::store_matrix_sync:
        name_matrix(args[5], args[6]);
        [[fallthrough]];
      case Intrinsic::fill_fragment:
        name_fragment(args[0], args[4]);
        break;
      case Intrinsic::mma_sync:
        for (size_t at = 0; at < 8; at += 2) name_fragment(args[at], args[at + 1]);
        break;
      case Intrinsic::ptx_mma:
        for (size_t at = 6; at < 12; at += 2) name_element(args[at], args[at + 1]);
        break;
      case Intrinsic::ptx_ldmatrix:
        name_element(args[3], args[4]);
        gathers_bytes(args[0], args[3]) ? name_matrix(args[5], args[6]) : name_element(args[5], args[6]);
        break;
      case Intrinsic::mma_store:
        name_matrix(args[2], args[5]);
        name_element(args[3], args[4]);
        break;
      default:
        name_element(args[1], args[2]);
    }
    return Expr(std::move(call), expr.span());
  }

  /// The match that `pointer` leads into, or null. It adds the pointer's own offset to `offset`.
  const Match* match_at(const Expr& pointer, Expr& offset) const {
    const auto* access = pointer.as<Call>();
    const bool has_offset = access && access->intrinsic == Intrinsic::access_ptr;
    const auto found = matches_.find((has_offset ? access->args[1] : pointer).as_var());
    if (found == matches_.end() || (has_offset && access->args[0].dtype() != found->second->buffer->dtype))
      return nullptr;
    if (has_offset) offset = access->args[2] + offset;
    return found->second;
  }

  void name_element(Expr& pointer, Expr& offset) {
    if (!offset.dtype().is_integer()) return;
    Expr whole = offset;
    const Match* match = match_at(pointer, whole);
    if (!match || match->buffer->shape.empty()) return;
    const Buffer& view = match->buffer;
    const Expr rest = analyzer_.simplify_index(whole - view->elem_offset);
    if (view->elem_offset.as_var() && uses(rest, view->elem_offset.as_var())) return;
    const Exprs indices = indices_at(view, rest);
    if (indices.empty()) return;
    pointer = address_of(view, indices, pointer.span());
    offset = integer(0);
  }

  /// None if the offset is no sum of indices times the view's strides.
  Exprs indices_at(const Buffer& view, Expr offset) {
    if (view->strides.empty()) return ElementPlace::first_of(view).advanced(offset).indices;
    Exprs indices;
    for (size_t axis = 0; axis + 1 < view->shape.size(); ++axis) {
      const Var stride = view->strides[axis].as_var();
      if (!stride) return is_integer(offset, 0) ? ElementPlace::first_of(view).indices : Exprs();
      const Expr rest = analyzer_.simplify_index(substitute(offset, {{stride, integer(0)}}));
      indices.push_back(analyzer_.simplify_index(substitute(offset, {{stride, integer(1)}}) - rest));
      if (!analyzer_.prove_equal(indices.back() * stride + rest, offset)) return {};
      offset = rest;
    }
    indices.push_back(offset);
    return indices;
  }

  /// The rows of a view without strides lie as far apart as those of the buffer that it views.
  void name_matrix(Expr& pointer, Expr& stride) {
    Expr offset = integer(0);
    const Match* match = match_at(pointer, offset);
    offset = integer(0);
    name_element(pointer, offset);
    if (!match || !pointer.as<Address>() || match->buffer->shape.size() < 2 || !match->buffer->strides.empty()) return;
    if (equal(stride, match->buffer->shape.back())) stride = strides_of(match->source.buffer).end()[-2];
  }

  /// Users number a fragment by the offset of its view, in the buffer as TVM has shrunk it. Its corner says the same.
  void name_fragment(Expr& data, Expr& index) {
    const auto found = matches_.find(data.as_var());
    if (found == matches_.end() || !index.dtype().is_integer()) return;
    const Buffer& view = found->second->buffer;
    Substitution at_corner;
    if (view->elem_offset.as_var()) at_corner[view->elem_offset.as_var()] = integer(0);
    for (const Expr& stride : view->strides) {
      if (stride.as_var()) at_corner[stride.as_var()] = integer(1024);
    }
    if (!analyzer_.prove_equal(substitute(index, at_corner), integer(0))) return;
    data = address_of(view, ElementPlace::first_of(view).indices, data.span());
    index = integer(0);
  }

  arith::Analyzer analyzer_;
  std::unordered_map<Var, const Match*> matches_;
};

}  // namespace

bool has_fragment_calls(const Function& function) {
  return any_stmt(function.body,
                  [](const Stmt& stmt) { return stmt.as<Evaluate>() && is_fragment_call(stmt.get<Evaluate>().value); });
}

Function address_matrices(const Function& function) {
  return has_fragment_calls(function) ? MatrixAddresser(function).rewrite(function) : function;
}

}  // namespace stratir::lower
