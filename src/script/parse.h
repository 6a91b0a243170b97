#pragma once
#include <string>

#include "ir/fwd.h"

namespace stratir::script {

/// Reads the functions of a script, with no Python present. `file_name` is for messages.
[[nodiscard]] ir::Module parse_module(std::string text, std::string file_name = "<script>");
/// As `parse_module`, for a script that holds one function.
[[nodiscard]] ir::Function parse_function(std::string text, std::string file_name = "<script>");

}  // namespace stratir::script
