#include "translate.h"

#include <algorithm>
#include <vector>

#include "embedded.h"
#include "support/text.h"

namespace standin {
namespace {

using stratir::append;
using stratir::cat;

struct Entry {
  std::string name;
  std::string max_threads;
  std::string shared_bytes = "0";
};

/// Removes `word(...)` from the text, and gives what stood between the brackets.
std::string take_call(std::string& text, std::string_view word, std::string otherwise) {
  const size_t start = text.find(cat(word, "("));
  if (start == std::string::npos) return otherwise;
  const size_t inside = start + word.size() + 1;
  const size_t end = text.find(')', inside);
  const std::string argument = text.substr(inside, text.find_first_of(",)", inside) - inside);
  text.erase(start, end + 1 - start);
  return argument;
}

/// Where the name that ends at `end` starts.
size_t name_before(const std::string& text, size_t end) { return text.find_last_of(" *", end - 1) + 1; }

Entry read_entry(std::string line) {
  const std::string max_threads = take_call(line, "__launch_bounds__", "1024");
  const size_t end = line.find('(');
  const size_t start = name_before(line, end);
  return {line.substr(start, end - start), max_threads};
}

/// `[extern] __shared__ [__align__(n)] type name[count];` becomes a reference to memory of the driver's.
std::string shared_declaration(std::string line, Entry& kernel) {
  const bool is_dynamic = line.find("extern ") < line.find("__shared__");
  line.erase(0, line.find("__shared__") + std::string_view("__shared__").size());
  line.erase(line.find(';'));
  const std::string alignment = take_call(line, "__align__", "1");
  const size_t end = std::min(line.find('['), line.size());
  const size_t start = name_before(line, end);
  const std::string name = line.substr(start, end - start);
  const std::string type = line.substr(0, start);
  const std::string extents = line.substr(end);
  if (is_dynamic) return cat(type, "* const ", name, " = (", type, "*)standin::services->dynamic_shared();");
  append(kernel.shared_bytes, " + sizeof(", type, extents, ")");
  return cat("auto& ", name, " = *(", type, "(*)", extents, ")standin::services->shared_array(__LINE__, sizeof(", type,
             extents, "), alignof(", type, ") | ", alignment, ");");
}

/// `asm volatile("cp.async... %0 ...;" :: "r"(a), ...)` becomes a call that is given the instruction's operands.
std::string copy_instruction(const std::string& line) {
  const size_t start = line.find('"') + 1, end = line.find(";\"");
  std::vector<std::string> values;
  for (size_t at = line.find("\"(", end); at != std::string::npos; at = line.find("\"(", at + 1)) {
    values.push_back(line.substr(at + 2, line.find(')', at) - at - 2));
  }
  const size_t space = std::min(line.find(' ', start), end);
  const std::string name = line.substr(start, space - start);
  std::string operands;
  for (size_t at = space; at < end; ++at) {
    if (line[at] == '%') {
      operands += values.at(line[++at] - '0');
    } else if (line[at] != '[' && line[at] != ']') {
      operands += line[at];
    }
  }
  const bool starts_copy = name.ends_with(".shared.global");
  return cat("standin::", starts_copy ? "start_copy" : name.substr(name.rfind('.') + 1), '(', operands, ");");
}

/// Each `asm` statement with `mma.sync` or `ldmatrix` becomes a call that is given its text and its operands.
std::string with_matrix_calls(std::string text) {
  for (const std::string_view name : {"mma.sync.", "ldmatrix.sync."}) {
    const std::string head = cat("asm volatile(\"", name);
    for (size_t start = text.find(head); start != std::string::npos; start = text.find(head, start)) {
      const size_t quote = text.find('"', start), operands = text.find('"', quote + 1) + 1,
                   end = text.find(';', operands);
      std::string call = cat("standin::matrix_instruction(", text.substr(quote, operands - quote));
      for (size_t at = text.find("\"(", operands); at < end; at = text.find("\"(", at)) {
        const size_t open = ++at;
        for (int depth = 0; at == open || depth > 0; ++at)
          depth += (text[at] == '(' ? 1 : 0) - (text[at] == ')' ? 1 : 0);
        append(call, ", ", text.substr(open, at - open));
      }
      call.append(std::count(&text[start], &text[end], '\n'), '\n');
      text.replace(start, end - start, call + ')');
    }
  }
  return text;
}

}  // namespace

std::string translate(std::string_view given) {
  const std::string cuda = with_matrix_calls(std::string(given));
  std::string out = cat(prelude_text, "\n#line 1 \"kernel.cu\"\n");
  const bool has_copies = cuda.find("cp.async.") != std::string_view::npos;
  if (has_copies) out.insert(std::string_view(prelude_text).size(), copies_text);
  std::vector<Entry> entries(1);
  for (size_t start = 0; start < cuda.size();) {
    const size_t end = std::min(cuda.find('\n', start), cuda.size());
    std::string line(cuda.substr(start, end - start));
    start = end + 1;
    const std::string code = line.substr(0, line.find("//"));
    if (code.find("__global__") != std::string::npos) entries.push_back(read_entry(code));
    if (code.find("__shared__") != std::string::npos) line = shared_declaration(code, entries.back());
    if (code.find("asm volatile(\"cp.async.") != std::string::npos) line = copy_instruction(code);
    if (code.starts_with("#include <cuda_fp16.h>")) line = "STANDIN_FP16";
    if (code.starts_with("#include <cuda_bf16.h>")) line = "STANDIN_BF16";
    append(out, line, '\n');
  }
  for (size_t i = 1; i < entries.size(); ++i) {
    const auto& [name, max_threads, shared_bytes] = entries[i];
    append(out, "extern \"C\" __attribute__((visibility(\"default\"))) const standin::Kernel standin_", name,
           "{&standin::services, [](void** standin_arguments) { standin::call(", name, ", standin_arguments); ",
           has_copies ? "standin::forget_copies(); " : "", "}, ", shared_bytes, ", ", max_threads, "};\n");
  }
  return out;
}

}  // namespace standin
