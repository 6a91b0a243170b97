#include <cstring>

#include "bindings/areas.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* name = error.kind() == Error::Kind::schedule ? "ScheduleError" : "Error";
    const nb::object type = nb::module_::import_("stratir._errors").attr(name);
    // A message quotes the user's file, which need not be UTF-8.
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "replace"));
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

}  // namespace

void bind_errors(nb::module_& /*module*/) { nb::register_exception_translator(translate); }

}  // namespace stratir::bindings
