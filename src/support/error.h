#pragma once
#include <exception>
#include <string>
#include <vector>

#include "support/span.h"
#include "support/text.h"

namespace stratir {

/// A failure in the user's terms: the cause, the lines behind it, and a way out.
///
///     throw Error(store.span(), cat("'", name, "' is read-only")).label("written here").help("pass a copy");
class Error : public std::exception {
 public:
  /// Picks the Python class, which is always a `stratir.Error`.
  enum class Kind : uint8_t { general, schedule };

  explicit Error(std::string cause);
  Error(Span span, std::string cause);

  /// Text beside the marks under the line that was shown last.
  Error&& label(std::string text) &&;
  /// Shows one more line, such as the other side of a conflict.
  Error&& also(Span span, std::string label) &&;
  Error&& help(std::string text) &&;
  Error&& of_kind(Kind kind) &&;
  /// Gives a line to an error that has none.
  void locate(const Span& span);

  [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
  [[nodiscard]] const std::string& cause() const { return cause_; }
  [[nodiscard]] const Span& span() const { return marks_.front().span; }
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  struct Mark {
    Span span;
    std::string label;
  };
  Error&& rendered();

  std::string cause_;
  std::vector<Mark> marks_;
  std::string help_;
  std::string message_;
  Kind kind_ = Kind::general;
};

[[noreturn]] void fail_internally(const char* what, const char* file, int line);

}  // namespace stratir

/// For our own bugs alone: no program may be able to reach these.
#define STRATIR_ASSERT(condition) ((condition) ? void() : ::stratir::fail_internally(#condition, __FILE__, __LINE__))
#define STRATIR_UNREACHABLE() ::stratir::fail_internally("unreachable", __FILE__, __LINE__)
