#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stratir {

class Value;

/// Values by name, sorted by name.
class Dict {
 public:
  struct Entry;

  [[nodiscard]] const Value* find(std::string_view key) const;
  void set(std::string_view key, Value value);
  void erase(std::string_view key);

  [[nodiscard]] bool empty() const;
  [[nodiscard]] const Entry* begin() const;
  [[nodiscard]] const Entry* end() const;
  bool operator==(const Dict& other) const;

 private:
  std::vector<Entry> entries_;
};

/// Plain data of the shapes that JSON has: an annotation, a target's option, an argument in a trace.
class Value {
 public:
  enum class Kind : uint8_t { none, boolean, integer, real, text, list, dict };

  Value();
  Value(bool flag);
  Value(int number);
  Value(int64_t number);
  Value(double number);
  Value(const char* text);
  Value(std::string text);
  Value(std::vector<Value> items);
  Value(Dict entries);
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  [[nodiscard]] Kind kind() const { return kind_; }
  /// Each of these raises an `Error` for a value of another kind. A bool counts as an integer, and that as a real.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] const std::vector<Value>& list() const;
  [[nodiscard]] const Dict& dict() const;
  /// As Python's `bool`.
  [[nodiscard]] bool truthy() const;
  /// As in Python, `True == 1`.
  bool operator==(const Value& other) const;

 private:
  [[noreturn]] void refuse(const char* wanted) const;

  Kind kind_ = Kind::none;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<Value> list_;
  Dict dict_;
};

struct Dict::Entry {
  std::string key;
  Value value;
  bool operator==(const Entry& other) const = default;
};

/// Writes the value as a Python literal.
void append_text(std::string& out, const Value& value);

}  // namespace stratir
