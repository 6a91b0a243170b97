#pragma once
#include <map>
#include <vector>

#include "ir/function.h"
#include "te/operation.h"

namespace stratir::te {

/// A tensor, with or without a buffer that is to hold it; a buffer alone; or a scalar.
struct Argument {
  Tensor tensor{};
  ir::Buffer buffer{};
  ir::Var scalar{};
};

/// The memory that holds each tensor.
class Storage {
 public:
  /// Null if the tensor has none yet.
  [[nodiscard]] ir::Buffer find(const Tensor& tensor) const;
  void set(const Tensor& tensor, ir::Buffer buffer);
  /// A new buffer for the whole tensor.
  ir::Buffer add(const Tensor& tensor);
  /// Refuses a placeholder that has no memory.
  void check_given(const Operation& placeholder) const;

 private:
  std::map<std::pair<const void*, size_t>, ir::Buffer> buffers_;
};

/// A function with these parameters and no body. The tensors among them are entered in `storage`.
[[nodiscard]] ir::Function declare_function(const std::vector<Argument>& arguments, Storage& storage);

/// Python and C have no dots in names.
[[nodiscard]] std::string plain_name(std::string name);

}  // namespace stratir::te
