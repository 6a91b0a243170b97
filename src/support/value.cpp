#include "support/value.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace stratir {
namespace {

template <class Entries>
auto place_of(Entries& entries, std::string_view key) {
  return std::partition_point(entries.begin(), entries.end(),
                              [&](const Dict::Entry& entry) { return entry.key.compare(key) < 0; });
}

void append_real(std::string& out, double number) {
  const std::string digits = cat(number);
  if (!std::isfinite(number)) return append(out, "float(", quote(digits), ')');
  append(out, digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "");
}

}  // namespace

const Value* Dict::find(std::string_view key) const {
  const auto place = place_of(entries_, key);
  return place != entries_.end() && place->key == key ? &place->value : nullptr;
}

void Dict::set(std::string_view key, Value value) {
  const auto place = place_of(entries_, key);
  if (place != entries_.end() && place->key == key) {
    place->value = std::move(value);
  } else {
    entries_.insert(place, {std::string(key), std::move(value)});
  }
}

void Dict::erase(std::string_view key) {
  if (find(key)) entries_.erase(place_of(entries_, key));
}

bool Dict::empty() const { return entries_.empty(); }
const Dict::Entry* Dict::begin() const { return entries_.data(); }
const Dict::Entry* Dict::end() const { return entries_.data() + entries_.size(); }
bool Dict::operator==(const Dict& other) const { return entries_ == other.entries_; }

Value::Value() = default;
Value::Value(bool flag) : kind_(Kind::boolean), integer_(flag ? 1 : 0) {}
Value::Value(int number) : Value(int64_t{number}) {}
Value::Value(int64_t number) : kind_(Kind::integer), integer_(number) {}
Value::Value(double number) : kind_(Kind::real), real_(number) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(std::string text) : kind_(Kind::text), text_(std::move(text)) {}
Value::Value(std::vector<Value> items) : kind_(Kind::list), list_(std::move(items)) {}
Value::Value(Dict entries) : kind_(Kind::dict), dict_(std::move(entries)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

void Value::refuse(const char* wanted) const { throw Error(cat("expected ", wanted, ", and got ", *this)); }

int64_t Value::integer() const {
  if (kind_ != Kind::integer && kind_ != Kind::boolean) refuse("an integer");
  return integer_;
}

double Value::real() const {
  if (kind_ == Kind::real) return real_;
  if (kind_ != Kind::integer && kind_ != Kind::boolean) refuse("a number");
  return static_cast<double>(integer_);
}

const std::string& Value::text() const {
  if (kind_ != Kind::text) refuse("a string");
  return text_;
}

const std::vector<Value>& Value::list() const {
  if (kind_ != Kind::list) refuse("a list");
  return list_;
}

const Dict& Value::dict() const {
  if (kind_ != Kind::dict) refuse("a dict");
  return dict_;
}

bool Value::truthy() const { return integer_ != 0 || real_ != 0 || !text_.empty() || !list_.empty() || !dict_.empty(); }

bool Value::operator==(const Value& other) const {
  const auto family = [](Kind kind) { return kind == Kind::boolean ? Kind::integer : kind; };
  return family(kind_) == family(other.kind_) && integer_ == other.integer_ &&
         (real_ == other.real_ || (std::isnan(real_) && std::isnan(other.real_))) && text_ == other.text_ &&
         list_ == other.list_ && dict_ == other.dict_;
}

void append_text(std::string& out, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none:
      return append(out, "None");
    case Value::Kind::boolean:
      return append(out, value.truthy() ? "True" : "False");
    case Value::Kind::integer:
      return append(out, value.integer());
    case Value::Kind::real:
      return append_real(out, value.real());
    case Value::Kind::text:
      return append(out, quote(value.text()));
    case Value::Kind::list:
      return append(out, '[', join(value.list()), ']');
    case Value::Kind::dict: {
      std::vector<std::string> entries;
      for (const Dict::Entry& entry : value.dict()) entries.push_back(cat(quote(entry.key), ": ", entry.value));
      return append(out, '{', join(entries), '}');
    }
  }
}

}  // namespace stratir
