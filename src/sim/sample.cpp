#include "sim/sample.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/layout.h"
#include "ir/visit.h"
#include "sim/operations.h"
#include "support/numbers.h"

namespace stratir::sim {
namespace {

constexpr int64_t bytes_behind_bare_pointer = 1 << 20;
constexpr int64_t max_made_up_bytes = int64_t{1} << 30;

class Random {
 public:
  int64_t below(int64_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>((state_ >> 33) % static_cast<uint64_t>(limit));
  }

 private:
  uint64_t state_ = 1;
};

std::vector<ir::Var> inputs_of(const ir::Function& function) {
  std::vector<ir::Var> inputs;
  for (const ir::Param& param : function.params) inputs.push_back(param.var);
  for (const ir::Var& size : ir::symbolic_sizes(function)) inputs.push_back(size);
  return inputs;
}

std::unordered_set<ir::Var> sizes_in_shapes(const ir::Function& function) {
  std::unordered_set<ir::Var> sizes;
  for (const ir::Param& param : function.params) {
    if (!param.buffer) continue;
    for (const ir::Var& var : ir::variables_of(ir::product(param.buffer->shape))) sizes.insert(var);
  }
  return sizes;
}

/// For the `data` of each buffer whose elements are indices, the extents that they must stay below.
std::unordered_map<ir::Var, ir::Exprs> extents_indexed_by(const ir::Function& function) {
  std::unordered_map<ir::Var, ir::Exprs> extents;
  ir::for_each_access(function.body, [&](const ir::Access& access) {
    for (size_t axis = 0; axis < access.indices.size(); ++axis) {
      ir::Expr index = access.indices[axis];
      while (const auto* cast = index.as<ir::Cast>()) index = ir::Expr(cast->value);
      if (const auto* load = index.as<ir::Load>()) extents[load->buffer->data].push_back(access.buffer->shape[axis]);
    }
  });
  return extents;
}

/// Sizes first, and then the strides and offsets that dense tensors of those sizes have.
std::vector<Argument> make_up_scalars(const ir::Function& function, const Sample::Recipe& recipe) {
  const std::vector<ir::Var> inputs = inputs_of(function);
  std::vector<Argument> arguments(inputs.size());
  const std::unordered_set<ir::Var> sizes = sizes_in_shapes(function);
  int64_t size = recipe.size;
  for (size_t i = 0; i < inputs.size(); ++i) {
    arguments[i].integer = inputs[i].dtype().is_bool() ? 1 : 3;
    arguments[i].real = 0.75;
    if (!sizes.contains(inputs[i])) continue;
    arguments[i].integer = size;
    if (!is_power_of_two(recipe.size)) size = size / 2 + 3;
  }
  const auto set = [&](const ir::Expr& expr, const ir::Expr& value) {
    const auto found = std::find(inputs.begin(), inputs.end(), expr.as_var());
    if (found == inputs.end() || sizes.contains(*found)) return;
    arguments[found - inputs.begin()].integer = evaluate_size(function, arguments, value);
  };
  for (const ir::Param& param : function.params) {
    if (!param.buffer) continue;
    set(param.buffer->elem_offset, ir::integer(0));
    const ir::Exprs dense = ir::strides_of(param.buffer.with_shape(param.buffer->shape));
    for (size_t axis = 0; axis < param.buffer->strides.size(); ++axis) set(param.buffer->strides[axis], dense[axis]);
  }
  return arguments;
}

/// `limit` is what integers must stay below as indices, or 0.
void fill(std::vector<char>& block, DType dtype, int64_t limit, bool any_sign, Random& random) {
  const auto size = static_cast<size_t>(dtype.bytes());
  for (size_t i = 0; i < block.size() / size; ++i) {
    int64_t number = any_sign && !dtype.is_unsigned() ? random.below(33) - 16 : random.below(15) + 1;
    if (dtype.is_bool()) number &= 1;
    if (dtype.is_integer() && !any_sign) number = number / 2 + 1;
    if (limit > 0) number = static_cast<int64_t>(i) % limit;
    const Word word = dtype.is_float() ? word_of(dtype, static_cast<double>(number) / 8) : static_cast<Word>(number);
    char* const element = &block[i * size];
    std::memcpy(element, &word, size);
    if (limit > 0) std::swap_ranges(element, element + size, element - random.below(number + 1) * size);
  }
}

Word word_at(const Argument& argument, DType dtype, int64_t element) {
  Word word = 0;
  std::memcpy(&word, static_cast<const char*>(argument.data) + element * dtype.bytes(), dtype.bytes());
  return Wrap(dtype)(word);
}

/// The first element that differs, or -1. An error in a sum goes with its terms, which may be far larger than it is.
int64_t first_mismatch(DType dtype, const Argument& wanted, const Argument& got, double tolerance) {
  const int64_t count = wanted.bytes / dtype.bytes();
  double largest = 0;
  for (int64_t i = 0; dtype.is_float() && i < count; ++i) {
    const double value = std::fabs(real_of(dtype, word_at(wanted, dtype, i)));
    if (value < highest_float(dtype) / 2) largest = std::max(largest, value);
  }
  for (int64_t i = 0; i < count; ++i) {
    const Word a = word_at(wanted, dtype, i);
    const Word b = word_at(got, dtype, i);
    if (a == b) continue;
    if (!dtype.is_float()) return i;
    const double x = real_of(dtype, a);
    const double y = real_of(dtype, b);
    if (std::isnan(x) && std::isnan(y)) continue;
    if (!std::isfinite(x) || !(std::fabs(x - y) <= tolerance * (std::fabs(x) + largest / 4))) return i;
  }
  return -1;
}

/// That of the narrowest float that the function computes with.
double tolerance_of(const ir::Function& function) {
  double tolerance = 1e-10;
  ir::for_each_expr(function.body, [&](const ir::Expr& expr) {
    const DType dtype = expr.dtype().scalar();
    if (dtype == dtypes::f32) tolerance = std::max(tolerance, 1e-4);
    if (dtype == dtypes::f16) tolerance = std::max(tolerance, 3e-2);
    if (dtype == dtypes::bf16) tolerance = std::max(tolerance, 2e-1);
  });
  return tolerance;
}

std::string text_of(DType dtype, Word word) {
  if (dtype.is_float()) return cat(real_of(dtype, word));
  return dtype.is_signed() ? cat(static_cast<int64_t>(word)) : cat(word);
}

}  // namespace

int64_t evaluate_size(const ir::Function& function, std::span<const Argument> arguments, const ir::Expr& size) {
  if (const auto known = ir::as_integer(size)) return *known;
  ir::Function formula{.body = ir::Stmt(ir::Return{size}), .return_type = dtypes::i64};
  for (const ir::Var& input : inputs_of(function)) formula.params.push_back({input});
  std::vector<Argument> scalars(arguments.begin(), arguments.end());
  for (Argument& scalar : scalars) scalar.data = nullptr;
  return Program(formula).run(scalars).returned.integer;
}

Sample::Sample(std::span<const Argument> arguments) : arguments_(arguments.begin(), arguments.end()) {
  std::vector<Argument*> by_address;
  for (Argument& argument : arguments_) {
    if (argument.data && argument.bytes > 0) by_address.push_back(&argument);
  }
  const auto start_of = [](const Argument* argument) { return static_cast<const char*>(argument->data); };
  std::sort(by_address.begin(), by_address.end(),
            [&](auto* a, auto* b) { return std::less()(start_of(a), start_of(b)); });
  for (size_t first = 0, next = 0; first < by_address.size(); first = next) {
    const char* const start = start_of(by_address[first]);
    int64_t bytes = 1;
    for (; next < by_address.size() && start_of(by_address[next]) - start < bytes; ++next) {
      bytes = std::max(bytes, start_of(by_address[next]) - start + by_address[next]->bytes);
    }
    char* const copy = blocks_.emplace_back(start, start + bytes).data();
    for (size_t i = first; i < next; ++i) by_address[i]->data = copy + (start_of(by_address[i]) - start);
  }
}

Sample Sample::make_up(const ir::Function& function, const Recipe& recipe) {
  Sample sample;
  sample.arguments_ = make_up_scalars(function, recipe);
  const auto evaluate = [&](const ir::Expr& size) { return evaluate_size(function, sample.arguments_, size); };
  const std::vector<ir::Var> inputs = inputs_of(function);
  const auto is_known = [&](const ir::Var& var) {
    return std::find(inputs.begin(), inputs.end(), var) != inputs.end();
  };
  auto indexed = extents_indexed_by(function);
  Random random;
  for (size_t i = 0; i < function.params.size(); ++i) {
    const auto& [var, buffer] = function.params[i];
    if (!var.dtype().is_handle()) continue;
    DType dtype = buffer ? buffer->dtype : var->pointee;
    if (dtype.is_void()) dtype = dtypes::u8;
    const int64_t count = buffer ? evaluate(buffer->elem_offset) + evaluate(ir::flat_size(buffer)) : 0;
    if (count > max_made_up_bytes / dtype.bytes()) {
      throw Error(buffer->span, cat("'", buffer->name, "' is too large to make up: it has ", count, " elements"))
          .help("check the program at a smaller size");
    }
    int64_t limit = 0;
    for (const ir::Expr& extent : indexed[var]) {
      const std::vector<ir::Var> variables = ir::variables_of(extent);
      if (extent.reads_memory() || !std::all_of(variables.begin(), variables.end(), is_known)) continue;
      limit = std::min(limit > 0 ? limit : highest_integer(dtype.is_integer() ? dtype : dtypes::i8), evaluate(extent));
    }
    const int64_t bytes = buffer ? std::max<int64_t>(count, 0) * dtype.bytes() : bytes_behind_bare_pointer;
    std::vector<char>& block = sample.blocks_.emplace_back(bytes);
    fill(block, dtype.scalar(), dtype.is_integer() ? limit : 0, recipe.any_sign, random);
    sample.arguments_[i] = {block.data(), bytes};
  }
  return sample;
}

std::optional<std::string> first_difference(const ir::Function& function, const Sample& wanted, const Sample& got) {
  const double tolerance = tolerance_of(function);
  for (size_t i = 0; i < function.params.size(); ++i) {
    const auto& [var, buffer] = function.params[i];
    const DType dtype = (buffer ? buffer->dtype : var->pointee).scalar();
    if (!var.dtype().is_handle() || dtype.is_void()) continue;
    const int64_t at = first_mismatch(dtype, wanted.arguments()[i], got.arguments()[i], tolerance);
    if (at < 0) continue;
    std::vector<int64_t> index{at};
    for (size_t axis = buffer && buffer->strides.empty() ? buffer->shape.size() : 0; axis > 1; --axis) {
      const int64_t extent = evaluate_size(function, wanted.arguments(), buffer->shape[axis - 1]);
      index.insert(index.begin(), index.front() / extent);
      index[1] %= extent;
    }
    return cat("'", buffer ? buffer->name : var->name, "' at [", join(index), "] is ",
               text_of(dtype, word_at(got.arguments()[i], dtype, at)), " instead of ",
               text_of(dtype, word_at(wanted.arguments()[i], dtype, at)));
  }
  return std::nullopt;
}

}  // namespace stratir::sim
