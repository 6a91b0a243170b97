#include "bindings/producers.h"

#include <string_view>

namespace stratir::bindings {
namespace {

using runtime::dlpack::DLPackExchangeAPI;
using runtime::dlpack::DLPackExchangeAPIHeader;

const DLPackExchangeAPI* exchange_table_of(nb::handle type) {
  const char* const name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (header && header->version.major != 1) header = header->prev_api;
  const auto* table = reinterpret_cast<const DLPackExchangeAPI*>(header);
  return table && table->dltensor_from_py_object_no_sync ? table : nullptr;
}

Producer inspect_producer(nb::handle type) {
  Producer producer{.exchange = exchange_table_of(type)};
  for (const nb::handle base : type.attr("__mro__")) {
    const nb::str module(nb::getattr(base, "__module__", nb::none()));
    const std::string_view path = module.c_str();
    const std::string_view package = path.substr(0, path.find('.'));
    producer.is_torch |= package == "torch" && nb::hasattr(base, "requires_grad");
    producer.is_immutable |= package == "jax" || package == "jaxlib";
  }
  return producer;
}

/// Takes the reference that a call of Python's gave.
bool is_true_result(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result).is(nb::handle(Py_True));
}

}  // namespace

Producer producer_of(nb::handle object) {
  // The types that are seen are kept alive, so an address is never reused.
  static std::pair<PyObject*, Producer> seen[16];
  static size_t count = 0;
  const nb::handle type = object.type();
  for (size_t i = 0; i < count; ++i) {
    if (seen[i].first == type.ptr()) return seen[i].second;
  }
  const Producer found = inspect_producer(type);
  const nb::object dropped = nb::steal(count == std::size(seen) ? seen[--count].first : nullptr);
  seen[count++] = {Py_NewRef(type.ptr()), found};
  return found;
}

const char* torch_obstacle(nb::handle tensor) {
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
  static PyObject* const is_grad_enabled =
      nb::object(nb::module_::import_("torch").attr("is_grad_enabled")).release().ptr();
  if (is_true_result(PyObject_GetAttr(tensor.ptr(), requires_grad)) &&
      is_true_result(PyObject_CallNoArgs(is_grad_enabled))) {
    return "a tensor that requires grad, which the call would lose; use torch.no_grad(), .detach() or "
           "stratir.torch.register";
  }
  if (is_true_result(PyObject_CallMethodNoArgs(tensor.ptr(), is_neg)))
    return "a tensor whose negation is pending; use .resolve_neg()";
  return nullptr;
}

}  // namespace stratir::bindings
