#pragma once
#include "ir/build.h"
#include "script/builtins/table.h"
#include "script/coerce.h"
#include "script/interpreter.h"
#include "support/error.h"

namespace stratir::script {

/// One call of a builtin, with the arguments matched to its signature.
class Call {
 public:
  Call(Interpreter& running, const Native& called, Arguments arguments, const Span& place);

  /// None if it was left out.
  [[nodiscard]] const Object& operator[](std::string_view parameter) const;
  [[nodiscard]] bool has(std::string_view parameter) const { return !(*this)[parameter].is_none(); }
  [[nodiscard]] ir::Expr expr(std::string_view parameter) const { return to_expr((*this)[parameter], span); }
  [[nodiscard]] ir::Expr size(std::string_view parameter) const { return to_size((*this)[parameter], span); }
  [[nodiscard]] DType dtype(std::string_view parameter, DType fallback) const;
  /// A list of expressions, or one alone.
  [[nodiscard]] ir::Exprs exprs(std::string_view parameter) const;
  /// What `rest` holds from `first` on, as the operands of a call in the program.
  [[nodiscard]] ir::Exprs operands(size_t first = 0) const;
  /// The type of the result: `dtype=` if it is given, or else the first of `rest`, which is taken off.
  DType take_dtype();

  [[nodiscard]] const std::string& name() const { return native.builtin->name; }
  template <class Enum>
  [[nodiscard]] Enum detail() const {
    return static_cast<Enum>(native.builtin->detail);
  }
  /// Raises an `Error` outside a function.
  [[nodiscard]] FunctionBuilder& builder() const;

  Interpreter& interpreter;
  const Native& native;
  const Span& span;
  Objects rest;

 private:
  struct Slot {
    std::string_view name;
    bool is_required;
    bool is_given = false;
    Object value{};
  };
  void take_named(const std::string& name, Object value);

  std::vector<Slot> slots_;
};

class Table {
 public:
  void add(std::string name, std::string_view signature, Object (*run)(Call&), int detail = 0);
  template <class Enum>
    requires std::is_enum_v<Enum>
  void add(std::string name, std::string_view signature, Object (*run)(Call&), Enum detail) {
    add(std::move(name), signature, run, static_cast<int>(detail));
  }
  [[nodiscard]] const Builtin* find(std::string_view name) const;
  [[nodiscard]] const std::deque<Builtin>& all() const { return builtins_; }

 private:
  std::deque<Builtin> builtins_;
  std::unordered_map<std::string_view, const Builtin*> by_name_;
};

/// The float that the text "inf", "-inf" or "nan" names.
[[nodiscard]] Object named_real(const Object& text);

void add_arithmetic(Table& table);
void add_values(Table& table);
void add_calls(Table& table);
void add_async_copies(Table& table);
void add_buffers(Table& table);
void add_blocks(Table& table);
void add_statements(Table& table);
void add_python(Table& table);

}  // namespace stratir::script
