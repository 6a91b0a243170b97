#pragma once
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/expr.h"

/// The parts of the printer that statements build on. Others use `ir/printer.h`.
namespace stratir::ir {

/// Gives variables and buffers Python names that differ from all others in scope.
class ScriptNames {
 public:
  /// Frees, when it ends, the names that were given since it began.
  class Scope {
   public:
    explicit Scope(ScriptNames& names) : names_(names), mark_(names.given_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    ScriptNames& names_;
    size_t mark_;
  };

  std::string fresh(std::string_view hint);
  std::string define(const Var& var);
  /// With `owns_data`, the buffer's pointer is from now on called "name.data".
  std::string declare(const Buffer& buffer, bool owns_data);
  [[nodiscard]] bool knows(const Var& var) const { return names_.contains(var.node()); }
  /// What was never defined is named when it is first met.
  std::string of(const Var& var);
  std::string of(const Buffer& buffer);

  /// What `of` has met outside any definition, in order.
  std::vector<Var> free_variables;
  std::vector<Buffer> free_buffers;

 private:
  struct Given {
    std::string name;
    std::string stem;
    int suffix_before;
    const void* node = nullptr;
  };
  std::string name_for_good(std::string_view hint);

  std::unordered_map<const void*, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> next_suffix_;
  std::vector<Given> given_;
};

class ExprPrinter {
 public:
  ScriptNames names;

  std::string print(const Expr& expr) { return print(expr, Precedence::lowest); }
  /// With commas between them.
  std::string print(const Exprs& exprs);
  std::string print(const Region& region);
  std::string tuple(const Exprs& exprs);
  std::string element(const Buffer& buffer, const Exprs& indices);
  /// The first value after the range.
  std::string stop_of(const Range& range);

 private:
  enum class Precedence : uint8_t {
    lowest,
    logical_or,
    logical_and,
    logical_not,
    comparison,
    bit_or,
    bit_xor,
    bit_and,
    shift,
    sum,
    product,
    atom
  };
  static Precedence precedence_of(BinaryOp op);

  /// In brackets if it binds less tightly than `least`.
  std::string print(const Expr& expr, Precedence least);
  std::string print_binary(const Binary& node, Precedence least);
  std::string print_call(const Call& call);
};

}  // namespace stratir::ir
