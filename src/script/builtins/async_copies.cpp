#include "ir/async_copies.h"

#include "script/builtins/call.h"

/// Copies that land later, under the names that TVM's releases have had for them.
namespace stratir::script {
namespace {

/// The dtype that TVM's scripts give, first or by name, says nothing that the pointers do not.
Object start_async_copy(Call& call) {
  ir::Exprs operands = call.operands();
  if (!operands.empty() && operands[0].as<ir::StringLiteral>()) operands.erase(operands.begin());
  const auto is_index = [&](size_t at) {
    return operands[at].dtype().is_integer() && !operands[at].dtype().is_vector();
  };
  if (operands.size() < 5 || operands.size() > 6 || !is_index(1) || !is_index(3) || !is_index(4)) {
    throw Error(call.span, cat(call.name(), " takes a shared pointer and an offset, a global pointer and an offset, ",
                               "the bytes, and perhaps a condition"));
  }
  return ir::Expr(ir::Call{dtypes::none, ir::Intrinsic::cp_async, std::move(operands)}, call.span);
}

Object commit_group(Call& call) { return ir::commit_copies(call.span).get<ir::Evaluate>().value; }

Object wait_group(Call& call) {
  return ir::wait_for_copies(call.has("num") ? call.expr("num") : ir::integer(0), call.span).get<ir::Evaluate>().value;
}

}  // namespace

void add_async_copies(Table& table) {
  table.add("T.ptx_cp_async", "* dtype?", start_async_copy);
  for (const char* prefix : {"T.ptx_", "T.ptx.cp_async.", "T.ptx.cp.async_."}) {
    table.add(cat(prefix, "commit_group"), "dtype?", commit_group);
    table.add(cat(prefix, "wait_group"), "num? dtype?", wait_group);
  }
}

}  // namespace stratir::script
