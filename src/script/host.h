#pragma once
#include "script/object.h"
#include "support/function_ref.h"

namespace stratir::script {

/// An object of the host language that has no counterpart in the parser. An `Object` holds it as a `Ref<Foreign>`.
class Foreign : public RefCounted {
 public:
  [[nodiscard]] virtual std::string description() const = 0;
  [[nodiscard]] virtual Object attribute(std::string_view name) const = 0;
  [[nodiscard]] virtual Object subscript(const Object& index) const = 0;
  [[nodiscard]] virtual Object call(const Arguments& arguments) const = 0;
  [[nodiscard]] virtual bool truthy() const = 0;
  /// What iterating over it gives.
  [[nodiscard]] virtual Objects items() const = 0;
  /// The list, dict, expression or buffer that it stands for, if there is one.
  [[nodiscard]] virtual std::optional<Object> unwrapped() const = 0;
  [[nodiscard]] virtual DType dtype() const = 0;
  [[nodiscard]] virtual Value value() const = 0;
};

using NameLookup = FunctionRef<std::optional<Object>(std::string_view)>;

/// The language around a function or a macro, which is Python. A script can also be read with no host at all.
class Host : public RefCounted {
 public:
  /// A signature also sees the names of the class that it stands in. That class's own name is an `OpenModule`.
  [[nodiscard]] virtual std::optional<Object> lookup(std::string_view name, bool in_signature) const = 0;
  /// For suggestions.
  [[nodiscard]] virtual std::vector<std::string> names() const = 0;
  /// The value that the host gave a parameter's annotation, if the names in its text can no longer be had.
  [[nodiscard]] virtual std::optional<Object> annotation(std::string_view parameter) const = 0;
  [[nodiscard]] virtual Object evaluate(std::string_view expression, NameLookup names) const = 0;
  /// `member` may be empty.
  [[nodiscard]] virtual Object import(std::string_view module, std::string_view member) const = 0;
};

/// A macro, a lambda, or a plain function of a script file.
struct Closure {
  Ref<Tree> tree;
  const Node* node;
  Dialect dialect;
  Ref<Host> host;
  const Node* defined_in = nullptr;  ///< The file or function whose names it sees, while that is being read.
  bool hygienic = true;
};

}  // namespace stratir::script
