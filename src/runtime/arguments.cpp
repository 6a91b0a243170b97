#include "runtime/arguments.h"

#include <algorithm>

#include "runtime/device.h"
#include "runtime/small_array.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime {
namespace {

template <class Items>
std::string tuple_text(const Items& items) {
  return cat("(", join(items), items.size() == 1 ? ",)" : ")");
}

std::string declared_text(const std::vector<Size>& sizes) {
  std::vector<std::string_view> texts;
  for (const Size& size : sizes) texts.push_back(size.text);
  return tuple_text(texts);
}

std::string describe(const Argument& argument) {
  switch (argument.kind) {
    case Argument::Kind::other:
      return argument.description;
    case Argument::Kind::none:
      return "None";
    case Argument::Kind::integer:
      return cat("the integer ", argument.number.integer);
    case Argument::Kind::large_unsigned:
      return cat("the integer ", static_cast<uint64_t>(argument.number.integer));
    case Argument::Kind::real:
      return cat("the float ", argument.number.real);
    case Argument::Kind::tensor:
      return cat("an array of shape ", shape_text(argument.tensor.shape));
  }
  STRATIR_UNREACHABLE();
}

std::string strides_text(const TensorView& tensor) {
  const int item = tensor.dtype.bytes();
  std::vector<std::string> texts;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const int64_t stride = tensor.byte_stride(axis);
    texts.push_back(stride % item == 0 ? cat(stride / item) : cat(stride, "/", item));
  }
  return tuple_text(texts);
}

bool fits(DType dtype, int64_t value) {
  if (dtype == dtypes::i32) return value == static_cast<int32_t>(value);
  return value >= lowest_integer(dtype) && value <= highest_integer(dtype);
}

class Binder {
 public:
  Binder(const Plan& plan, std::span<Argument> arguments, Number* variables)
      : plan_(plan), arguments_(arguments), variables_(variables), givers_(plan.symbolic_sizes) {}

  bool bind() {
    if (arguments_.size() != plan_.parameters.size()) refuse_count();
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (plan_.parameters[i].kind == Parameter::Kind::scalar) variables_[i] = scalar(i);
    }
    for_each_array(&Binder::bind_array);
    if (has_late_sizes_) {
      for_each_array(&Binder::bind_free_sizes);
      for_each_array(&Binder::check_late_sizes);
    }
    for_each_array(&Binder::check_written);
    return has_overlap_;
  }

 private:
  void for_each_array(void (Binder::*action)(size_t)) {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Parameter& parameter = plan_.parameters[i];
      const bool may_be_null = parameter.kind == Parameter::Kind::pointer && !parameter.is_used;
      if (may_be_null && arguments_[i].kind == Argument::Kind::none) continue;
      if (parameter.kind != Parameter::Kind::scalar) (this->*action)(i);
    }
  }

  [[noreturn]] void refuse_count() const {
    std::vector<std::string_view> names;
    for (const Parameter& parameter : plan_.parameters) names.push_back(parameter.name);
    std::string cause = cat("'", plan_.name, "' takes ", names.size(), names.size() == 1 ? " argument" : " arguments",
                            " (", join(names), "), and was given ", arguments_.size());
    if (arguments_.size() < names.size()) append(cause, ": there is none for '", names[arguments_.size()], "'");
    throw Error(plan_.span, std::move(cause));
  }

  [[nodiscard]] Number scalar(size_t i) const {
    const DType dtype = plan_.parameters[i].dtype;
    const Argument& argument = arguments_[i];
    const Number number = argument.number;
    if (argument.kind == Argument::Kind::integer) {
      if (dtype.is_float()) return {.real = round_to(dtype, static_cast<double>(number.integer))};
      if (fits(dtype, number.integer)) return number;
    } else if (argument.kind == Argument::Kind::large_unsigned) {
      if (dtype.is_float())
        return {.real = round_to(dtype, static_cast<double>(static_cast<uint64_t>(number.integer)))};
      if (dtype == dtypes::u64) return number;
    } else if (argument.kind == Argument::Kind::real && dtype.is_float()) {
      return {.real = round_to(dtype, number.real)};
    } else {
      refuse_argument(plan_, i, cat("is a scalar of dtype ", dtype, ", and was given ", describe(argument)));
    }
    refuse_argument(plan_, i, cat("has dtype ", dtype, ", which cannot hold ", describe(argument)));
  }

  void bind_array(size_t i) {
    const Parameter& parameter = plan_.parameters[i];
    const Argument& argument = arguments_[i];
    const TensorView& tensor = argument.tensor;
    if (argument.kind != Argument::Kind::tensor) {
      refuse_argument(plan_, i, cat("needs an array, and was given ", describe(argument)),
                      "pass a NumPy array, a stratir.Tensor, or anything with DLPack");
    }
    if (tensor.dtype.is_void() || (tensor.dtype != parameter.dtype && !parameter.dtype.is_void())) refuse_dtype(i);
    if (parameter.kind == Parameter::Kind::tensor) {
      if (tensor.shape.size() != parameter.shape.size()) refuse_shape(i, ", with another number of dimensions");
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        if (!bind_size(parameter.shape[axis], tensor.shape[axis], i)) refuse_shape(i, known(parameter.shape[axis]));
      }
      has_late_sizes_ |= parameter.offset.formula != no_formula;
    }
    if (parameter.strides.empty()) {
      measure_dense(i);
    } else {
      bind_strides(i);
    }
  }

  void measure_dense(size_t i) {
    Argument& argument = arguments_[i];
    if (!argument.tensor.is_dense()) {
      refuse_argument(plan_, i,
                      cat("must be contiguous, in row-major order, and was given shape ",
                          shape_text(argument.tensor.shape), " with strides ", strides_text(argument.tensor)),
                      "pass a contiguous array, as numpy.ascontiguousarray or .contiguous() makes, or declare the "
                      "buffer's strides");
    }
    argument.bytes = argument.tensor.dtype.bytes();
    for (const int64_t extent : argument.tensor.shape) argument.bytes *= extent;
  }

  /// The stride of an axis that is never stepped along says nothing, so those wait for `bind_free_sizes`.
  void bind_strides(size_t i) {
    const Parameter& parameter = plan_.parameters[i];
    Argument& argument = arguments_[i];
    const TensorView& tensor = argument.tensor;
    has_late_sizes_ = true;
    if (tensor.is_empty()) return;
    const int item = tensor.dtype.bytes();
    argument.bytes = item;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      if (tensor.shape[axis] == 1) continue;
      const int64_t stride = tensor.byte_stride(axis);
      if (stride < 0 || stride % item != 0) refuse_strides(i, ", and each must be a whole number that is not negative");
      if (stride == 0 && parameter.is_written) refuse_strides(i, ", so elements that are written would overlap");
      if (!bind_size(parameter.strides[axis], stride / item, i)) refuse_strides(i, known(parameter.strides[axis]));
      argument.bytes += stride * (tensor.shape[axis] - 1);
    }
  }

  void bind_free_sizes(size_t i) {
    const Parameter& parameter = plan_.parameters[i];
    const TensorView& tensor = arguments_[i].tensor;
    for (size_t axis = 0; axis < parameter.strides.size(); ++axis) {
      const int64_t stride = std::clamp<int64_t>(tensor.byte_stride(axis) / tensor.dtype.bytes(), 0, INT32_MAX);
      if (is_unbound(parameter.strides[axis])) bind_size(parameter.strides[axis], stride, i);
    }
    if (parameter.offset.formula != no_formula && is_unbound(parameter.offset)) bind_size(parameter.offset, 0, i);
  }

  void check_late_sizes(size_t i) {
    const Parameter& parameter = plan_.parameters[i];
    Argument& argument = arguments_[i];
    const TensorView& tensor = argument.tensor;
    for (size_t axis = 0; axis < parameter.shape.size(); ++axis) {
      if (value_of(parameter.shape[axis]) != tensor.shape[axis]) refuse_shape(i, known(parameter.shape[axis]));
      if (parameter.strides.empty() || tensor.shape[axis] == 1 || tensor.is_empty()) continue;
      const Size& stride = parameter.strides[axis];
      if (value_of(stride) != tensor.byte_stride(axis) / tensor.dtype.bytes()) refuse_strides(i, known(stride));
    }
    if (parameter.offset.formula == no_formula) return;
    const int64_t offset = value_of(parameter.offset);
    if (offset < 0 || offset > INT32_MAX) refuse_argument(plan_, i, cat("cannot have an elem_offset of ", offset));
    argument.leading_bytes = offset * tensor.dtype.bytes();
  }

  void check_written(size_t i) {
    if (!plan_.parameters[i].is_written) return;
    const Argument& written = arguments_[i];
    if (written.tensor.is_read_only) {
      refuse_argument(plan_, i, "is written, and was given a read-only array",
                      "pass a writable array; those of JAX never are");
    }
    for (size_t j = 0; j < arguments_.size(); ++j) {
      if (j == i || !overlap(written, arguments_[j])) continue;
      if (plan_.noalias) refuse_overlap(plan_, i, j, "the function is declared noalias");
      has_overlap_ = true;
    }
  }

  /// The position among the symbolic sizes, or a negative number for a size that is not just one of them.
  [[nodiscard]] int64_t symbol_of(const Size& size) const {
    const Term& term = plan_.terms[size.formula];
    return term.op == Term::Op::variable ? term.value.integer - std::ssize(plan_.parameters) : -1;
  }

  [[nodiscard]] bool is_unbound(const Size& size) const {
    const int64_t symbol = symbol_of(size);
    return symbol >= 0 && !givers_[symbol];
  }

  [[nodiscard]] int64_t value_of(const Size& size) const {
    return evaluate(plan_.terms, size.formula, variables_).integer;
  }

  /// Gives false if the size is known to have another value.
  bool bind_size(const Size& size, int64_t value, size_t i) {
    const Term& term = plan_.terms[size.formula];
    if (term.op == Term::Op::constant) return term.value.integer == value;
    if (term.op != Term::Op::variable) {
      has_late_sizes_ = true;
      return true;
    }
    if (!is_unbound(size)) return value_of(size) == value;
    if (!fits(term.dtype, value)) {
      refuse_argument(plan_, i,
                      cat("gives ", size.text, " the value ", value, ", which its dtype ", term.dtype, " cannot hold"),
                      "declare the size as int64");
    }
    variables_[term.value.integer].integer = value;
    givers_[symbol_of(size)] = &plan_.parameters[i];
    return true;
  }

  /// Where a size that is no constant has its value from.
  [[nodiscard]] std::string known(const Size& size) const {
    if (plan_.terms[size.formula].op == Term::Op::constant) return {};
    const std::string value = cat(", but ", size.text, " is ", value_of(size));
    const int64_t symbol = symbol_of(size);
    return symbol >= 0 ? cat(value, ", as '", givers_[symbol]->name, "' has it") : value;
  }

  [[noreturn]] void refuse_dtype(size_t i) const {
    const DType wanted = plan_.parameters[i].dtype;
    const Argument& argument = arguments_[i];
    const std::string given = argument.tensor.dtype.is_void() ? argument.description : argument.tensor.dtype.name();
    if (wanted.is_void()) refuse_argument(plan_, i, cat("cannot take an array of dtype ", given));
    refuse_argument(plan_, i, cat("has dtype ", wanted, ", and was given an array of ", given),
                    cat("convert it, as with .astype(\"", wanted, "\")"));
  }

  [[noreturn]] void refuse_shape(size_t i, std::string_view detail) const {
    refuse_argument(plan_, i,
                    cat("has shape ", declared_text(plan_.parameters[i].shape), ", and was given shape ",
                        shape_text(arguments_[i].tensor.shape), detail));
  }

  [[noreturn]] void refuse_strides(size_t i, std::string_view detail) const {
    refuse_argument(plan_, i,
                    cat("has strides ", declared_text(plan_.parameters[i].strides),
                        " in elements, and was given strides ", strides_text(arguments_[i].tensor), detail));
  }

  const Plan& plan_;
  std::span<Argument> arguments_;
  Number* variables_;
  /// For each symbolic size, the parameter that gave it its value.
  SmallArray<const Parameter*> givers_;
  bool has_late_sizes_ = false;
  bool has_overlap_ = false;
};

}  // namespace

int64_t TensorView::byte_stride(size_t axis) const {
  if (strides) return strides_are_bytes ? strides[axis] : strides[axis] * dtype.bytes();
  int64_t stride = dtype.bytes();
  for (const int64_t extent : shape.subspan(axis + 1)) stride *= extent;
  return stride;
}

bool TensorView::is_empty() const { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

bool TensorView::is_dense() const {
  if (!strides) return true;
  int64_t dense = strides_are_bytes ? dtype.bytes() : 1;
  for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    if (strides[axis] != dense && shape[axis] != 1) return is_empty();
  }
  return true;
}

bool overlap(const Argument& a, const Argument& b) {
  if (a.bytes == 0 || b.bytes == 0 || a.tensor.is_on_host() != b.tensor.is_on_host()) return false;
  const auto first = reinterpret_cast<uintptr_t>(a.tensor.data);
  const auto second = reinterpret_cast<uintptr_t>(b.tensor.data);
  if (a.tensor.device && !a.tensor.device->facts().has_addresses) return first == second;
  return first < second + b.bytes && second < first + a.bytes;
}

bool bind_arguments(const Plan& plan, std::span<Argument> arguments, Number* variables) {
  return Binder(plan, arguments, variables).bind();
}

void refuse_argument(const Plan& plan, size_t index, std::string_view problem, std::string help) {
  const Parameter& parameter = plan.parameters[index];
  throw Error(parameter.span, cat("parameter '", parameter.name, "' of '", plan.name, "' ", problem))
      .help(std::move(help));
}

void refuse_overlap(const Plan& plan, size_t written, size_t other, std::string_view reason) {
  refuse_argument(plan, written,
                  cat("is written and overlaps '", plan.parameters[other].name, "' in memory, but ", reason),
                  "pass a copy for one of them, so that they do not alias");
}

std::string shape_text(std::span<const int64_t> shape) { return tuple_text(shape); }

}  // namespace stratir::runtime
