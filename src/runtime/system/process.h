#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace stratir::runtime {

/// The path of a program, looked for on PATH unless it has a slash. Empty if there is none.
[[nodiscard]] std::string find_program(const std::string& name);

/// Runs the program at `words[0]` without a shell, sends all its output to the file `log`, and says if it succeeded.
[[nodiscard]] bool run_program(const std::vector<std::string>& words, const std::string& log);

}  // namespace stratir::runtime
