#include "codegen/shader/storage.h"

#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "ir/build.h"

namespace stratir::codegen {

using namespace ir;

namespace {

constexpr int most_cells_in_a_vector = 4;

/// Whether the memory can be held in pieces of `bits`. A store to a part of a vector may rewrite all of it, and a piece
/// that reaches past the end of a binding is out of bounds as a whole.
bool has_whole_pieces(const Storage& storage, const Buffer& root, int bits) {
  if (root->scope == Scope::local || storage.has_atomics || storage.widest_vector < bits ||
      storage.narrowest_store < bits)
    return false;
  if (root->scope == Scope::global && storage.narrowest_access >= bits) return true;
  return !root->shape.empty() && is_integer(root->elem_offset, 0) &&
         arith::Analyzer().stride(root->shape[0]).is_multiple_of(std::max(bits / root->dtype.bits, 1));
}

Expr vector_number(const Expr& index, int group) {
  return apply(BinaryOp::shift_right, index, std::countr_zero(static_cast<unsigned>(group)));
}

}  // namespace

void Storage::lay_out(const Buffer& root, const HeldValues& held) {
  if (accessed.empty()) accessed.push_back(dtypes::u32);
  const DType first = accessed.front();
  const bool is_uniform = accessed.size() == 1;
  DType element = dtypes::u32;
  if (has_atomics) {
    if (is_uniform && first == dtypes::i32) element = first;
  } else if (is_uniform) {
    const DType type = held.type_of(first.is_bool() && root->scope != Scope::local ? dtypes::u8 : first);
    // A vector has four cells at most, so narrow elements reach 16 bytes only as words.
    const bool prefers_words =
        first.bits * most_cells_in_a_vector < widest_vector && has_whole_pieces(*this, root, widest_vector);
    if ((type.bits == first.bits && !prefers_words) || root->scope == Scope::local) {
      element = type;
      cell_bits = first.bits;
    }
  }
  for (group = most_cells_in_a_vector; group > 1 && !has_whole_pieces(*this, root, group * cell_bits);) group /= 2;
  Expr count = root->shape.empty() ? integer(1) : root->shape[0];
  if (const int bits = root->dtype.bits, piece = group * cell_bits; bits != piece)
    count = bits > piece ? count * (bits / piece) : ceildiv(count, integer(piece / bits));
  array = Buffer(BufferFields{.name = root->name,
                              .dtype = element,
                              .shape = group > 1 ? Exprs{count, integer(group)} : Exprs{count},
                              .scope = root->scope,
                              .elem_offset = integer(0),
                              .span = root->span});
}

Exprs Storage::cell_at(const Expr& index) const {
  if (group == 1) return {index};
  return {vector_number(index, group), apply(BinaryOp::bit_and, index, group - 1)};
}

Exprs Storage::vector_at(const Expr& index, int later) const {
  return {vector_number(index, group) + later, ramp(integer(0), integer(1), group)};
}

std::unordered_map<Var, Storage> survey_storage(const Stmt& body) {
  std::unordered_map<Var, Storage> storages;
  for_each_access(body, [&](const Access& access) {
    Storage& storage = storages[access.buffer->data];
    const DType dtype = access.buffer->dtype;
    const int lanes = access.indices[0].dtype().lanes, bits = dtype.bits * lanes;
    if (std::find(storage.accessed.begin(), storage.accessed.end(), dtype) == storage.accessed.end())
      storage.accessed.push_back(dtype);
    storage.has_atomics |= access.kind == Access::Kind::address;
    if (access.kind == Access::Kind::store) storage.narrowest_store = std::min(storage.narrowest_store, bits);
    storage.narrowest_access = std::min(storage.narrowest_access, bits);
    if (lanes > 1) storage.widest_vector = std::max(storage.widest_vector, bits);
  });
  return storages;
}

}  // namespace stratir::codegen
