#include "te/signature.h"

#include <algorithm>

#include "support/error.h"

namespace stratir::te {

ir::Buffer Storage::find(const Tensor& tensor) const {
  const auto found = buffers_.find({tensor.op.node(), tensor.index});
  return found == buffers_.end() ? ir::Buffer() : found->second;
}

void Storage::set(const Tensor& tensor, ir::Buffer buffer) {
  buffers_[{tensor.op.node(), tensor.index}] = std::move(buffer);
}

ir::Buffer Storage::add(const Tensor& tensor) {
  ir::Buffer buffer = tensor.new_buffer(plain_name(tensor.name()));
  set(tensor, buffer);
  return buffer;
}

void Storage::check_given(const Operation& placeholder) const {
  if (find({placeholder})) return;
  throw Error(placeholder->span, cat("the placeholder '", placeholder->name, "' is read, and is not an argument"))
      .help("add it to the list of arguments");
}

ir::Function declare_function(const std::vector<Argument>& arguments, Storage& storage) {
  ir::Function function;
  function.attrs.set("tirx.noalias", true);
  for (const Argument& argument : arguments) {
    ir::Buffer buffer = argument.buffer;
    if (const Tensor& tensor = argument.tensor; tensor.op.node() != nullptr) {
      if (storage.find(tensor)) throw Error(tensor.op->span, cat("'", tensor.name(), "' is an argument twice"));
      if (!buffer) buffer = storage.add(tensor);
      const Definition::Output& output = tensor.op->outputs[tensor.index];
      if (buffer->dtype != output.dtype || buffer->shape.size() != output.shape.size()) {
        throw Error(buffer->span, cat("the buffer '", buffer->name, "' does not have the dtype and the axes of '",
                                      tensor.name(), "'"));
      }
      storage.set(tensor, buffer);
    }
    function.params.push_back({buffer ? buffer->data : argument.scalar, buffer});
  }
  return function;
}

std::string plain_name(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

}  // namespace stratir::te
