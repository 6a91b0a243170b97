#include <algorithm>

#include "bindings/convert.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

/// A file as `linecache` last gave it.
struct File {
  nb::object lines;
  Ref<Source> source;
  std::vector<uint32_t> line_starts;
};

/// Nearly all calls come from the file of the call before. The GIL guards it, and it is never destroyed because it
/// holds a Python object.
const File& file_named(nb::handle name, nb::handle globals) {
  static File& last = *new File;
  nb::object lines = nb::module_::import_("linecache").attr("getlines")(name, globals);
  if (lines.is(last.lines)) return last;
  File file;
  std::string text;
  for (const nb::handle line : lines) {
    file.line_starts.push_back(static_cast<uint32_t>(text.size()));
    text += to_text(line);
  }
  file.line_starts.push_back(static_cast<uint32_t>(text.size()));
  file.source = Ref<Source>(new Source(to_text(name), std::move(text)));
  file.lines = std::move(lines);
  return last = std::move(file);
}

bool is_ours(nb::handle globals) {
  const nb::handle name = PyDict_GetItemString(globals.ptr(), "__name__");
  return name.is_valid() && PyUnicode_Check(name.ptr()) && to_text(name).starts_with("stratir.");
}

Span span_of(PyFrameObject* frame, nb::handle globals) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  const nb::object owned = nb::steal(reinterpret_cast<PyObject*>(code));
  int line = 0;
  int column = 0;
  int last_line = 0;
  int last_column = 0;
  PyCode_Addr2Location(code, PyFrame_GetLasti(frame), &line, &column, &last_line, &last_column);
  const File& file = file_named(code->co_filename, globals);
  if (line < 1 || static_cast<size_t>(line) >= file.line_starts.size()) return {};
  const uint32_t start = file.line_starts[line - 1];
  const uint32_t stop = std::max(start + 1, file.line_starts[line]) - 1;
  const bool on_one_line = last_line == line && last_column >= 0;
  return {file.source, std::min(stop, start + std::max(column, 0)),
          on_one_line ? std::min(stop, start + last_column) : stop};
}

}  // namespace

Span caller_span() {
  nb::object current = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (current.is_valid()) {
    auto* frame = reinterpret_cast<PyFrameObject*>(current.ptr());
    const nb::object globals = nb::steal(PyFrame_GetGlobals(frame));
    if (!is_ours(globals)) return span_of(frame, globals);
    current = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return {};
}

nb::object located(FunctionRef<nb::object()> action) {
  try {
    return action();
  } catch (Error& error) {
    error.locate(caller_span());
    throw;
  }
}

}  // namespace stratir::bindings
