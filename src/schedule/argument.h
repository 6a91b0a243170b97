#pragma once
#include <string>
#include <vector>

#include "ir/expr.h"
#include "support/value.h"

namespace stratir::schedule {

/// What a schedule gives for a block, a loop or a sampled number. Its name starts with 'b', 'l' or 'v'. A number is an
/// int32, and can stand in expressions.
using Handle = ir::Var;
using Handles = std::vector<Handle>;

/// What a primitive is given. The default is `None`.
struct Argument {
  enum class Kind : uint8_t { data, expr, list, lambda };

  Argument() = default;
  Argument(Value given);
  Argument(bool flag) : data(flag) {}
  Argument(int number) : data(number) {}
  Argument(int64_t number) : data(number) {}
  Argument(const char* text) : data(text) {}
  Argument(ir::Expr given) : kind(Kind::expr), expr(std::move(given)) {}
  Argument(const Handle& handle) : kind(Kind::expr), expr(handle) {}
  Argument(std::vector<Argument> given) : kind(Kind::list), items(std::move(given)) {}
  /// An index map, whose results are expressions.
  Argument(std::vector<ir::Var> variables, std::vector<Argument> results)
      : kind(Kind::lambda), items(std::move(results)), params(std::move(variables)) {}

  [[nodiscard]] bool is_none() const { return kind == Kind::data && data.kind() == Value::Kind::none; }
  [[nodiscard]] bool is_text() const { return kind == Kind::data && data.kind() == Value::Kind::text; }

  Kind kind = Kind::data;
  Value data{};  ///< Never a list.
  ir::Expr expr{};
  std::vector<Argument> items{};
  std::vector<ir::Var> params{};
};
using Arguments = std::vector<Argument>;

/// Writes it as Python.
void append_text(std::string& out, const Argument& argument);

}  // namespace stratir::schedule
