#pragma once
#include <optional>
#include <string>

#include "ir/function.h"

/// Compares programs up to the names of variables, buffers and blocks, and up to spans.
namespace stratir::ir {

struct EqualityOptions {
  bool map_free_variables = false;  ///< Pair up variables and buffers that neither side defines.
  bool ignore_exported_names = false;
};

/// The first place, in program order, where two programs part.
struct Difference {
  std::string what;  ///< "the extent of a loop: 4 against 8".
  Stmt left;         ///< The innermost statements around it. Null if it lies in a function's header.
  Stmt right;

  /// `what`, and the first line of both statements.
  [[nodiscard]] std::string describe() const;
};

[[nodiscard]] std::optional<Difference> first_difference(const Module& a, const Module& b,
                                                         EqualityOptions options = {});
[[nodiscard]] std::optional<Difference> first_difference(const Function& a, const Function& b,
                                                         EqualityOptions options = {});
[[nodiscard]] std::optional<Difference> first_difference(const Stmt& a, const Stmt& b, EqualityOptions options = {});
[[nodiscard]] std::optional<Difference> first_difference(const Expr& a, const Expr& b, EqualityOptions options = {});
[[nodiscard]] std::optional<Difference> first_difference(const Buffer& a, const Buffer& b,
                                                         EqualityOptions options = {});

}  // namespace stratir::ir
