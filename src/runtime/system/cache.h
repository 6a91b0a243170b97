#pragma once
#include <string>
#include <vector>

#include "support/function_ref.h"

namespace stratir::runtime {

/// What `make` gives, kept on disk under STRATIR_CACHE_DIR. `key` must hold all that the result depends on.
///
/// Any number of threads and processes may share the cache. An entry that is damaged is made again. A cache that
/// cannot be written, or that another user could write, is passed over, since what it holds is run.
[[nodiscard]] std::string cached(const std::vector<std::string>& key, FunctionRef<std::string()> make);

}  // namespace stratir::runtime
