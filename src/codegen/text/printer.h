#pragma once
#include <unordered_map>

#include "codegen/emitter.h"
#include "codegen/memory_use.h"
#include "codegen/text/names.h"
#include "support/function_ref.h"
#include "support/text.h"

namespace stratir::codegen {

/// From the loosest to the tightest.
enum class Precedence : uint8_t { choice, logical, bits, comparison, shift, sum, product, prefix, atom };

/// The text of an expression.
struct Code {
  std::string text;
  Precedence precedence = Precedence::atom;

  /// In brackets if it binds less tightly than `least`.
  [[nodiscard]] std::string at(Precedence least) const { return precedence < least ? cat('(', text, ')') : text; }
};
void append_text(std::string& out, const Code& code);

/// Writes a legal kernel as C. A language derives from it, writes the function's head, and overrides where it differs.
/// Operators of different kinds get brackets where C's rules are hard to remember, which also satisfies WGSL.
class Printer {
 public:
  Printer(const ir::Function& kernel, bool (*is_reserved)(std::string_view name));
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  virtual ~Printer() = default;

 protected:
  Code print(const ir::Expr& expr);
  void print(const ir::Stmt& stmt);

  // Types.
  virtual std::string type(DType dtype) = 0;
  /// The type of a buffer's elements.
  virtual std::string element_type(const ir::Buffer& buffer) { return type(buffer->dtype); }
  /// The type under which an aligned vector is loaded or stored.
  virtual std::string vector_in_memory(DType dtype) { return type(dtype); }
  /// A pointer to `element` in the memory of `buffer`, const if the kernel never writes there.
  virtual std::string pointer_type(const ir::Buffer& buffer, const std::string& element);
  /// "const int name", or without the "const".
  virtual std::string declaration(DType dtype, const std::string& name, bool is_constant);
  /// What follows the digits of a 32- or 64-bit literal.
  virtual std::string_view literal_suffix(DType dtype);

  // Expressions. Each takes a node of its own kind.
  virtual Code print_integer(const ir::Expr& expr);
  virtual Code print_float(const ir::Expr& expr);
  virtual Code print_cast(const ir::Expr& expr);
  virtual Code print_not(const ir::Expr& expr);
  /// `min` and `max` come out as calls of those names.
  virtual Code print_binary(const ir::Expr& expr);
  virtual Code print_select(const ir::Expr& expr);
  /// A scalar, or a vector that is aligned and has no predicate. So for `print_store`.
  virtual Code print_load(const ir::Expr& expr);
  virtual Code print_address(const ir::Expr& expr);
  /// Writes `bit_not`, `access_ptr` and external calls, and refuses the rest by name.
  virtual Code print_call(const ir::Expr& expr);
  /// A ramp, a broadcast or a shuffle, for a language that keeps vectors.
  virtual Code print_lanes(const ir::Expr& expr);

  // Statements.
  virtual void print_let(const ir::Let& let);
  /// A local array, or a plain variable where `is_scalar`.
  virtual void print_allocate(const ir::Buffer& buffer);
  /// A pointer with the view's name.
  virtual void print_view(const ir::Buffer& view);
  virtual void print_store(const ir::Store& store);
  virtual void print_loop(const ir::For& loop);
  virtual void print_evaluate(const ir::Expr& value);
  virtual void print_return(const ir::Stmt& stmt);
  virtual void print_barrier(const ir::Barrier& barrier) = 0;
  /// What a failed assertion does to report `number`.
  virtual void print_failure(int number) = 0;
  /// Whether a buffer of one element is held as a plain variable.
  [[nodiscard]] virtual bool is_scalar(const ir::Buffer& buffer) const;

  // Names. One lasts until the end of the scope in which it was defined.
  const std::string& define(const ir::Var& var, std::string_view wanted);
  const std::string& define(const ir::Var& var) { return define(var, var->name); }
  /// A tensor or an allocation lends its name to its `data`, and a view has a name of its own.
  const std::string& define(const ir::Buffer& buffer) { return define(buffer->data, buffer->name); }
  const std::string& define_view(const ir::Buffer& view);
  [[nodiscard]] const std::string& name_of(const ir::Var& var) const;
  [[nodiscard]] const std::string& name_of(const ir::Buffer& buffer) const;
  [[nodiscard]] bool is_view(const ir::Buffer& buffer) const { return views_.contains(buffer); }
  /// For names that the language or the launch has fixed.
  void reserve(const std::string& name) { names_.reserve(name); }
  void name_exactly(const ir::Var& var, std::string name) { variables_[var] = std::move(name); }
  [[nodiscard]] std::string claim(std::string_view wanted) { return names_.claim(wanted); }

  // Pieces.
  /// "A[index]". Of a vector index it takes the first lane.
  std::string element(const ir::Buffer& buffer, const ir::Expr& index);
  /// Without a literal's suffix, where the type follows from what is around it.
  Code print_operand(const ir::Expr& expr);
  std::string arguments(const ir::Exprs& args);
  [[nodiscard]] static Code c_cast(const std::string& type, const Code& value);
  [[nodiscard]] static Code infix(ir::BinaryOp op, const Code& a, const Code& b);
  /// "  // text", with nothing in it that could end the comment. Empty for no text.
  [[nodiscard]] static std::string comment(std::string_view text);

  // Output.
  template <class... Parts>
  void line(const Parts&... parts) {
    // Beyond this, the spaces would be most of the text.
    constexpr size_t deepest_indent = 32;
    const size_t depth = scopes_.size() - outer_scopes_;
    code_.append(2 * (depth < deepest_indent ? depth : deepest_indent), ' ');
    append(code_, parts..., '\n');
  }
  /// Writes "head {", and starts a scope.
  void open(std::string_view head);
  void close(std::string_view tail = "}");
  /// What `write` writes goes before the function in hand, from the left margin.
  void hoist(FunctionRef<void()> write);
  /// A definition or a directive that the code needs. It is kept once, after those that were asked for earlier.
  void require(std::string helper);
  [[nodiscard]] PrintedKernel finish();

  const ir::Function& kernel_;
  const MemoryUse memory_;

 private:
  Code place_of(const ir::Buffer& buffer, const ir::Expr& index);
  void print_sequence(const ir::Stmts& items);
  void print_branch(const ir::If& branch);
  void print_assertion(const ir::Stmt& stmt);

  Names names_;
  std::unordered_map<ir::Var, std::string> variables_;
  std::unordered_map<ir::Buffer, std::string> views_;
  std::vector<size_t> scopes_;  ///< For each open one, the mark of its names.
  size_t outer_scopes_ = 0;     ///< Those of a function that `hoist` has set aside.
  std::string code_;
  PrintedKernel result_;
};

/// C's name for a scalar type of numbers other than a 16-bit float, or for a pointer. A `long` has 64 bits.
[[nodiscard]] std::string_view c_type_of(DType dtype);
/// C's name for a math function on doubles, which with an "f" after it works on floats.
[[nodiscard]] std::string_view c_name_of(ir::Intrinsic intrinsic);

}  // namespace stratir::codegen
