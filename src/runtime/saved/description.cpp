#include "runtime/saved/description.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "support/error.h"

namespace stratir::runtime {
namespace {

using Values = std::vector<Value>;

template <class Enum>
struct Spelling {
  Enum member;
  std::string_view name;
};

std::span<const Spelling<Parameter::Kind>> spellings(Parameter::Kind /*kind*/) {
  using enum Parameter::Kind;
  static constexpr Spelling<Parameter::Kind> all[] = {{scalar, "scalar"}, {pointer, "pointer"}, {tensor, "tensor"}};
  return all;
}

std::span<const Spelling<Step::Kind>> spellings(Step::Kind /*kind*/) {
  using enum Step::Kind;
  static constexpr Spelling<Step::Kind> all[] = {{assign, "assign"},          {assign_element, "assign_element"},
                                                 {require, "require"},        {allocate, "allocate"},
                                                 {branch, "branch"},          {loop, "loop"},
                                                 {while_loop, "while"},       {break_loop, "break"},
                                                 {continue_loop, "continue"}, {finish, "return"},
                                                 {launch, "launch"}};
  return all;
}

std::span<const Spelling<Term::Op>> spellings(Term::Op /*op*/) {
  using enum Term::Op;
  static constexpr Spelling<Term::Op> all[] = {{constant, "constant"},
                                               {variable, "variable"},
                                               {element, "element"},
                                               {cast, "cast"},
                                               {reinterpret, "reinterpret"},
                                               {select, "select"},
                                               {logical_and, "and"},
                                               {logical_or, "or"},
                                               {math, "math"},
                                               {leading_zeros, "leading_zeros"},
                                               {count_ones, "count_ones"},
                                               {add, "add"},
                                               {sub, "sub"},
                                               {mul, "mul"},
                                               {div, "div"},
                                               {mod, "mod"},
                                               {floor_div, "floor_div"},
                                               {floor_mod, "floor_mod"},
                                               {min, "min"},
                                               {max, "max"},
                                               {bit_and, "bit_and"},
                                               {bit_or, "bit_or"},
                                               {bit_xor, "bit_xor"},
                                               {shift_left, "shift_left"},
                                               {shift_right, "shift_right"},
                                               {eq, "eq"},
                                               {ne, "ne"},
                                               {lt, "lt"},
                                               {le, "le"},
                                               {gt, "gt"},
                                               {ge, "ge"}};
  return all;
}

[[noreturn]] void refuse_name(std::string_view name) {
  throw Error(cat("it uses ", quote(name), ", which this release of Stratir does not know"));
}

/// The source lines of a module's spans, each once.
class Lines {
 public:
  Lines() = default;
  explicit Lines(const Values& described) {
    for (const Value& line : described) {
      const Values& parts = triple(line);
      sources_.emplace_back(new Source(parts[0].text(), parts[2].text(), static_cast<int>(parts[1].integer())));
    }
  }

  Value describe(const Span& span) {
    if (!span) return {};
    const std::string text(span.line_text());
    const auto [place, is_new] = places_.try_emplace(cat(span.line(), ':', span.source->name(), '\n', text), size());
    if (is_new) described.emplace_back(Values{span.source->name(), span.line(), text});
    const int64_t begin = span.column() - 1;
    return Values{place->second, begin, std::min<int64_t>(begin + (span.end - span.begin), std::ssize(text))};
  }

  [[nodiscard]] Span span(const Value& value) const {
    if (value.kind() == Value::Kind::none) return {};
    const Values& parts = triple(value);
    const int64_t line = parts[0].integer();
    if (line < 0 || line >= std::ssize(sources_)) throw Error("it names a source line that it does not hold");
    return {sources_[line], static_cast<uint32_t>(parts[1].integer()), static_cast<uint32_t>(parts[2].integer())};
  }

  Values described;

 private:
  [[nodiscard]] int64_t size() const { return std::ssize(described); }

  static const Values& triple(const Value& value) {
    if (value.list().size() < 3) throw Error("a source line in it is malformed");
    return value.list();
  }

  std::vector<Ref<Source>> sources_;
  std::unordered_map<std::string, int64_t> places_;
};

/// Reads or writes the fields of one struct, so that each struct lists its fields once.
class Fields {
 public:
  /// Writes if `from` is null.
  Fields(Lines& lines, const Dict* from) : lines_(lines), from_(from) {}

  template <class T>
  Fields& operator()(std::string_view key, T& field) {
    if (!from_) {
      written.set(key, write(field));
    } else if (const Value* value = from_->find(key)) {
      read(*value, field);
    }
    return *this;
  }

  Dict written;

 private:
  template <class T>
  Value write(T& field) {
    if constexpr (std::is_enum_v<T>) {
      for (const auto& [member, name] : spellings(field)) {
        if (member == field) return std::string(name);
      }
      STRATIR_UNREACHABLE();
    } else if constexpr (std::is_constructible_v<Value, T>) {
      return field;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<int64_t>(field);
    } else if constexpr (requires { field.begin(); }) {
      Values items;
      for (auto& item : field) items.push_back(write(item));
      return items;
    } else {
      Fields fields(lines_, nullptr);
      list_fields(fields, field);
      return std::move(fields.written);
    }
  }
  Value write(Span& span) { return lines_.describe(span); }
  static Value write(DType& dtype) { return dtype.name(); }
  static Value write(std::vector<uint32_t>& words) {
    return std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t));
  }

  template <class T>
  void read(const Value& value, T& field) {
    if constexpr (std::is_enum_v<T>) {
      for (const auto& [member, name] : spellings(field)) {
        if (name == value.text()) return void(field = member);
      }
      refuse_name(value.text());
    } else if constexpr (std::is_integral_v<T>) {
      field = static_cast<T>(value.integer());
    } else if constexpr (requires { field.begin(); }) {
      if constexpr (requires { field.clear(); }) field.resize(value.list().size());
      for (size_t i = 0; i < std::min(field.size(), value.list().size()); ++i) read(value.list()[i], field[i]);
    } else {
      Fields fields(lines_, &value.dict());
      list_fields(fields, field);
    }
  }
  void read(const Value& value, Span& span) { span = lines_.span(value); }
  static void read(const Value& value, double& real) { real = value.real(); }
  static void read(const Value& value, std::string& text) { text = value.text(); }
  static void read(const Value& value, DType& dtype) {
    const std::optional<DType> found = DType::find(value.text());
    if (!found) refuse_name(value.text());
    dtype = *found;
  }
  static void read(const Value& value, std::vector<uint32_t>& words) {
    words.resize(value.text().size() / sizeof(uint32_t));
    if (!words.empty()) std::memcpy(words.data(), value.text().data(), words.size() * sizeof(uint32_t));
  }

  friend void list_fields(Fields& field, Size& size) { field("formula", size.formula)("text", size.text); }

  friend void list_fields(Fields& field, Parameter& parameter) {
    field("name", parameter.name)("kind", parameter.kind)("dtype", parameter.dtype)("span", parameter.span);
    field("shape", parameter.shape)("strides", parameter.strides)("offset", parameter.offset);
    field("alignment", parameter.alignment)("is_used", parameter.is_used)("is_written", parameter.is_written);
  }

  friend void list_fields(Fields& field, Term& term) {
    field("op", term.op)("dtype", term.dtype)("a", term.a)("b", term.b)("c", term.c)("saturates", term.saturates);
    if (term.op == Term::Op::math) {
      std::string name(math_function_name(static_cast<int>(term.value.integer)));
      field("function", name);
      term.value.integer = find_math_function(name);
      if (term.value.integer < 0) refuse_name(name);
    } else if (term.op == Term::Op::constant && term.dtype.is_float()) {
      field("value", term.value.real);
    } else {
      field("value", term.value.integer);
    }
  }

  friend void list_fields(Fields& field, Launch& launch) {
    field("kernel", launch.kernel)("arguments", launch.arguments)("grid", launch.grid)("block", launch.block);
    field("shared_counts", launch.shared_counts)("index_bounds", launch.index_bounds);
    field("wide_program", launch.wide_program)("aliasing_program", launch.aliasing_program);
  }

  friend void list_fields(Fields& field, Step& step) {
    field("kind", step.kind)("variable", step.variable)("a", step.a)("b", step.b)("c", step.c);
    field("body", step.body)("otherwise", step.otherwise)("text", step.text)("span", step.span);
  }

  friend void list_fields(Fields& field, Plan& plan) {
    field("name", plan.name)("key", plan.key)("span", plan.span)("parameters", plan.parameters);
    field("return_type", plan.return_type)("noalias", plan.noalias);
    field("variables", plan.variables)("symbolic_sizes", plan.symbolic_sizes);
    field("terms", plan.terms)("launches", plan.launches)("steps", plan.steps);
  }

  friend void list_fields(Fields& field, Kernel::Parameter& parameter) {
    field("dtype", parameter.dtype)("is_written", parameter.is_written);
  }

  friend void list_fields(Fields& field, Kernel::Failure& failure) {
    field("message", failure.message)("span", failure.span);
  }

  friend void list_fields(Fields& field, Kernel::SharedArray& array) {
    field("element_bytes", array.element_bytes)("is_symbolic", array.is_symbolic);
  }

  friend void list_fields(Fields& field, Kernel& kernel) {
    field("name", kernel.name)("entry", kernel.entry)("span", kernel.span);
    field("source", kernel.source)("spirv", kernel.words);
    field("parameters", kernel.parameters)("failures", kernel.failures)("shared_arrays", kernel.shared_arrays);
    field("static_shared_bytes", kernel.static_shared_bytes)("block_is_symbolic", kernel.block_is_symbolic);
  }

  friend void list_fields(Fields& field, Image& image) { field("machine", image.machine)("bytes", image.bytes); }

  friend void list_fields(Fields& field, Program& program) {
    field("kernels", program.kernels)("source", program.source)("compiler_options", program.compiler_options);
    field("warp_size", program.warp_size)("images", program.images);
  }

  friend void list_fields(Fields& field, Limits& limits) {
    field("threads_per_block", limits.threads_per_block)("block", limits.block)("grid", limits.grid);
    field("blocks", limits.blocks)("shared_bytes", limits.shared_bytes);
    field("buffer_bytes", limits.buffer_bytes)("buffers", limits.buffers);
  }

  Lines& lines_;
  const Dict* from_;
};

void list_module_fields(Fields& field, ModuleData& data) {
  field("kind", data.kind)("target_name", data.target_name)("limits", data.limits)("can_alias", data.can_alias);
  field("plans", data.plans)("programs", data.programs);
}

}  // namespace

Dict describe_module(ModuleData data) {
  Lines lines;
  Fields fields(lines, nullptr);
  list_module_fields(fields, data);
  fields.written.set("lines", std::move(lines.described));
  return std::move(fields.written);
}

ModuleData module_from(const Dict& description) {
  const Value* described = description.find("lines");
  Lines lines = described ? Lines(described->list()) : Lines();
  Fields fields(lines, &description);
  ModuleData data;
  list_module_fields(fields, data);
  return data;
}

}  // namespace stratir::runtime
