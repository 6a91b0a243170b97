#pragma once
#include <unordered_map>
#include <unordered_set>

#include "script/builder.h"
#include "script/host.h"

namespace stratir::script {

/// Runs the syntax of a script. Python values are computed, and all else becomes IR.
class Interpreter {
 public:
  Interpreter() = default;
  Interpreter(const Interpreter&) = delete;

  /// The `ir::Function`s and `ir::Module`s that a whole file defines, by name and in order.
  using Definitions = std::vector<std::pair<std::string, Object>>;
  [[nodiscard]] Definitions read_file(const Ref<Source>& source, const Ref<Host>& host, bool checked);
  /// What a decorator makes of the `def` at the root of `tree`: an `ir::Function` or a `Closure`.
  [[nodiscard]] Object read_definition(const Ref<Tree>& tree, const Decorator& decorator, const Ref<Host>& host);

  Object call(const Object& callee, Arguments arguments, const Span& span);
  [[nodiscard]] Object attribute(const Object& object, std::string_view name);
  [[nodiscard]] Object subscript(const Object& object, const Object& index, const Span& span);
  /// The call that is being evaluated. Empty outside a script.
  [[nodiscard]] const Span& call_span() const { return call_span_; }

  // For the builtins.
  /// Raises an `Error` about `what` outside a function.
  FunctionBuilder& function_builder(std::string_view what) const;
  [[nodiscard]] bool in_body() const { return builder_ && !(active_ && active_->in_signature); }
  /// The attributes of the module whose class is being read, or null.
  [[nodiscard]] Dict* module_attrs() const { return module_attrs_; }
  [[nodiscard]] bool in_with_header() const { return in_with_header_; }
  /// The name that the `index`th result of the running call is about to get, or else `fallback`.
  [[nodiscard]] std::string target_name(std::string_view fallback, size_t index = 0) const;
  /// The symbolic size of that name. It is made if the function has none yet.
  ir::Var size(std::string_view name, DType dtype, const Span& span = {});
  /// A variable that something else is to define, such as `n = T.int32()`.
  ir::Var declare(ir::Variable fields, const Span& span);
  /// A size that is written in quotes. Its unknown names are symbolic sizes.
  [[nodiscard]] Object quoted_size(const std::string& text, const Span& span);
  /// A mutable scalar, as the load of its buffer.
  ir::Expr make_scalar(const std::string& name, DType dtype, ir::Scope scope, const Span& span);
  /// Emits what stands as a statement: a statement, or a value that is dropped.
  void emit(const Object& object, const Span& span);

 private:
  struct Binding {
    Object value;
    size_t scope;
    bool is_fixed;  ///< A loop variable, an axis or an immutable binding.
  };

  /// One run of a file, a class, a function, a macro or a lambda. It is the current one while it lives.
  struct Activation {
    Activation(Interpreter& owner, Ref<Tree> tree, const Node& node, Ref<Host> host, Dialect dialect,
               Activation* outer);
    Activation(const Activation&) = delete;
    ~Activation() { owner.active_ = caller; }

    Interpreter& owner;
    Ref<Tree> tree;
    const Node& node;
    Ref<Host> host;
    Dialect dialect;
    Activation* outer;  ///< Whose names it sees.
    Activation* caller;
    std::unordered_map<std::string_view, std::vector<Binding>> names{};
    std::vector<std::string_view> bound{};  ///< In order, so that a scope can end.
    size_t scope = 0;
    Span stands_for{};  ///< The span of all that is in a quoted size or annotation.
    bool is_function = false;
    bool in_signature = false;
    int loops = 0;
    int branches = 0;  ///< Loops, and conditions that are decided at run time.
    std::optional<Object> returned{};
  };

  // Names.
  [[nodiscard]] std::string_view text(const Node& node) const { return active_->tree->text(node); }
  [[nodiscard]] Span span(const Node& node) const;
  [[nodiscard]] const Binding* find_binding(std::string_view name) const;
  [[nodiscard]] std::optional<Object> find(std::string_view name);
  [[nodiscard]] Object lookup(const Node& name);
  void check_spelling(std::string_view name);
  void bind(std::string_view name, Object value, bool is_fixed = false);
  void scoped(FunctionRef<void()> run);
  void for_each_target(const Node& target, const Object& value, FunctionRef<void(const Node&, const Object&)> each);
  void bind_targets(const Node& target, const Object& value, bool is_fixed);
  void bind_quoted_names(const Node& node);

  // Expressions.
  Object evaluate(const Node& node, const Node* target = nullptr);
  Object evaluate_kind(const Node& node, const Node* target);
  Object evaluate_text(const Node& node);
  Object evaluate_list(const Node& node, const Node* target);
  Object evaluate_dict(const Node& node);
  Object evaluate_chain(const Node& node);
  Object evaluate_comparison(const Node& node);
  Object evaluate_conditional(const Node& node, const Node* target);
  Object evaluate_call(const Node& node, const Node* target);
  void comprehend(const Node& node, size_t clause, Objects& items);
  Object operate(Operator op, const Object& a, const Object& b, const Span& span);
  Object ask_host(std::string_view expression, const Object& a, const Object& b, std::string cause);
  Object closure_of(const Node& node, Dialect dialect, bool hygienic);
  Object call_closure(const Closure& closure, const Arguments& arguments, const Span& span);
  void bind_arguments(const Def& def, const Arguments& arguments);
  Object sibling(const OpenModule& module, std::string_view name);
  void count_steps(size_t steps);

  // Statements.
  void execute(const Node& node);
  void execute_kind(const Node& node);
  void execute_assign(const Node& node);
  void execute_augmented(const Node& node);
  void execute_annotated(const Node& node);
  void execute_for(const Node& node);
  void execute_while(const Node& node);
  void execute_branch(const Node& node);
  void execute_with(const Node& node);
  void execute_assert(const Node& node);
  void execute_return(const Node& node);
  void execute_import(const Node& node);
  ir::Stmt collect(const Node& body);
  Object open_loop(const Loops::Loop& loop, std::string name, const Span& span);
  void assign(const Node& target, const Object& value, const Span& span);
  void assign_name(const Node& name, const Object& value, const Span& span);
  void bind_immutable(const Node& name, ir::Variable fields, const ir::Expr& value, const Span& span);
  void check_assignable(const Node& name) const;
  [[nodiscard]] ir::Buffer assigned_buffer(std::string_view name) const;

  // Definitions.
  void execute_def(const Node& node);
  void execute_class(const Node& node);
  std::optional<Decorator> decorator_of(const Node& decorators);
  ir::Function read_function(const Ref<Tree>& tree, const Node& node, const Decorator& decorator,
                             const Ref<Host>& host);
  void read_parameters(const Def& def);
  ir::Param read_parameter(const Node& parameter);
  Object read_annotation(const Node& annotation, const Node* target);
  DType result_type(const Def& def);

  Activation* active_ = nullptr;
  FunctionBuilder* builder_ = nullptr;
  Dict* module_attrs_ = nullptr;
  Definitions* definitions_ = nullptr;
  bool checked_ = true;
  const Node* target_ = nullptr;
  Span call_span_;
  bool in_with_header_ = false;
  int depth_ = 0;
  int repeating_ = 0;
  size_t repeated_steps_ = 0;
  std::unordered_map<std::string, ir::Var> sizes_;
  /// Variables that have a name in the script. Assigning any other only names it.
  std::unordered_set<ir::Var> named_;
  std::unordered_set<ir::Buffer> scalars_;
  std::unordered_map<std::string, std::string> spellings_;  ///< Of names beyond ASCII, by their normal form.
};

/// The last module of a file, or else its one function, or else a module of its functions.
[[nodiscard]] Object read_program(Interpreter& interpreter, const Ref<Source>& source, const Ref<Host>& host,
                                  bool checked);

/// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& place, std::type_identity_t<T> value) : place_(place), before_(std::exchange(place, std::move(value))) {}
  Override(const Override&) = delete;
  ~Override() { place_ = std::move(before_); }

 private:
  T& place_;
  T before_;
};

}  // namespace stratir::script
