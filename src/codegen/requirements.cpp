#include "codegen/requirements.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/printer.h"
#include "support/error.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::codegen {

int64_t constant_length(const ir::Buffer& buffer) {
  if (const std::optional<int64_t> size = ir::as_integer(buffer->shape[0])) return std::max<int64_t>(*size, 1);
  throw Error(buffer->span, cat("the size of the ", ir::name_of(buffer->scope), " buffer '", buffer->name,
                                "' must be a constant on this target"))
      .help("give it a constant size, or the scope \"shared.dyn\" or \"global\"");
}

void check_shuffle_width(const ir::Expr& shuffle, const Target& target) {
  const ir::Expr& width = shuffle.get<ir::Call>().args[3];
  const int64_t lanes = ir::as_integer(width).value_or(0);
  if (is_power_of_two(lanes) && lanes <= target.warp_size && target.warp_size > 1) return;
  throw Error(shuffle.span(),
              cat("this shuffle spans ", width, " lanes, and those of ", target.name, " reach ", target.warp_size))
      .help("exchange the values through a buffer of the scope \"warp\", which works on every target");
}

}  // namespace stratir::codegen
